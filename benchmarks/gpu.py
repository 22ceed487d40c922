"""Time `UMAP(device="cuda")` from host memory, beside our own CPU fit. It needs no network."""

import argparse

import numpy as np
import torch
from fidelity import TOLERANCES, K, Truth, scores
from jobs import OURS, STAGES, timed_fits
from tables import header, line

import briskmap

SHAPES = {
    "70k": (70_000, 784),
    "1m": (1_000_000, 960),
    "10m": (10_000_000, 96),
    "20m": (20_000_000, 384),
}


def synthetic(n, d):
    """100 overlapping clusters in 10 families, each varying along 24 directions, plus noise."""
    torch.manual_seed(0)
    with torch.device("cuda"):
        centers = torch.randn(10, d).repeat(10, 1) + 0.5 * torch.randn(100, d)
        directions = torch.randn(100, 24, d) * (0.4 / torch.arange(1, 25) ** 0.5)[:, None]
        X, labels = torch.empty(n, d, device="cpu"), torch.randint(100, (n,))
        for start in range(0, n, 1 << 20):
            some = labels[start : start + (1 << 20)]
            rows = centers[some] + 0.15 * torch.randn(len(some), d)
            for label in range(100):
                inside = (some == label).nonzero()[:, 0]
                rows[inside] += torch.randn(len(inside), 24) @ directions[label]
            X[start : start + len(some)] = rows.cpu()
    return X.numpy(), labels.cpu().numpy()


class DeviceTruth(Truth):
    """The same measures, with exact neighbors by brute force in float64 on the device."""

    def _nearest(self, points, count):
        queries, best = torch.from_numpy(points[self.rows]).cuda().double(), []
        for start in range(0, len(points), 1 << 18):
            some = torch.from_numpy(points[start : start + (1 << 18)]).cuda().double()
            distances, found = torch.cdist(queries, some).topk(count + 1, largest=False)
            best.append((distances, found + start))
        distances, found = (torch.cat(each, 1) for each in zip(*best, strict=True))
        distances[found == torch.from_numpy(self.rows).cuda()[:, None]] = torch.inf
        return found.gather(1, distances.argsort()[:, :count]).cpu().numpy()

    def in_input(self, X, metric):
        return self._nearest(X, K)

    def in_layout(self, Y):
        return self._nearest(Y, K)


def compare(name, X, labels, repeats, cpu_rows):
    truth = DeviceTruth(X, labels, "euclidean")
    for device in ["cuda", "cpu"][: 1 + (len(X) <= cpu_rows)]:
        briskmap.UMAP(device=device).fit(X[: 100_000 if device == "cpu" else None])  # compiles
        result = timed_fits(OURS, X, {"device": device}, repeats, truth.rows)
        measures = scores(truth, result)
        line(
            f"{name}, {len(X):,} × {X.shape[1]}",
            device,
            np.median(result["seconds"]),
            *(np.median(result["stages"][stage]) for stage in STAGES),
            *(f"{measures[m]:.3f}" if m in measures else "" for m in TOLERANCES),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"{', '.join(SHAPES)}, or a .npz with X and y")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs after the warm-up")
    parser.add_argument("--cpu-rows", type=int, default=10**6, help="the most to fit on the CPU")
    given = parser.parse_args()
    print(torch.cuda.get_device_name())
    header("Rows", "Device", "Seconds", *STAGES, *TOLERANCES)
    for case in given.cases or SHAPES:
        if case in SHAPES:
            compare("synthetic", *synthetic(*SHAPES[case]), given.repeats, given.cpu_rows)
        else:
            with np.load(case) as arrays:
                compare(case, arrays["X"], arrays.get("y"), given.repeats, given.cpu_rows)


if __name__ == "__main__":
    main()
