"""Dense rows into a metric's coordinates on the device, with the bits that the CPU gives them."""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from briskmap.backends.gpu.tensors import counting, download, launch, splitmix, upload
from briskmap.metrics import changes, identity
from briskmap.metrics.block import as_block
from briskmap.metrics.checks import check_values
from briskmap.metrics.space import FARTHEST, Prepared, Space
from briskmap.runtime.arrays import Array
from briskmap.runtime.places import on_host

ON_DEVICE = ("euclidean", "l2", "sqeuclidean", "cosine")
"""The metrics whose rows the device prepares."""
_ENTRIES = 1 << 26  # changed at a time


@triton.jit(do_not_specialize=["n"])
def _hash(
    words: tl.tensor,
    out: tl.tensor,
    n: tl.tensor,
    n_words: tl.tensor,
    ROWS: tl.constexpr,
    WORDS: tl.constexpr,
) -> None:
    """The sum of splitmix(word, its place + 1) over each row of (n, n_words) int64."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    sums = tl.zeros([ROWS, WORDS], tl.uint64)
    for first in range(0, n_words, WORDS):
        at = first + tl.arange(0, WORDS)[None, :]
        inside = (row[:, None] < n) & (at < n_words)
        word = tl.load(words + row[:, None] * n_words + at, inside, 0).to(tl.uint64)
        sums += tl.where(inside, splitmix(word, (at + 1).to(tl.uint64)), 0)
    tl.store(out + row, tl.sum(sums.to(tl.int64), 1), row < n)


def hash_rows(rows: Tensor) -> Tensor:
    words, out = rows.view(torch.int64), rows.new_empty(len(rows), dtype=torch.int64)
    launch(_hash, (triton.cdiv(len(rows), 64),), words, out, *words.shape, ROWS=64, WORDS=16)
    return out


def _coordinates(space: Space, block: Tensor, largest: Tensor) -> Tensor:
    if space.metric.change is changes.unit:
        exponents = torch.frexp(largest).exponent.clamp(min=-1000).long()
        block = block * ((1023 - exponents).clamp(min=1) << 52).view(torch.float64)  # no overflow
        lengths = block.square().sum(1, keepdim=True).sqrt()
        return torch.where(lengths > 0, block * (1 / lengths), changes.BLANK / space.width**0.5)
    if space.offset is not None:
        block = block - upload(space.offset, block.device)
    elif block.dtype != torch.float32 or not 1e-30 < space.scale < 1e30:
        block = block.double()
    return (block * (1 / space.scale)).clamp_(-FARTHEST, FARTHEST)


def prepare(space: Space, X: Any, device: torch.device, first_row: int = 0) -> Prepared:
    """Like `Space.prepare` for an array or a tensor. The rows and hashes stay on the device."""
    if space.name not in ON_DEVICE:
        on_cpu: Any = space.prepare(on_host(X), first_row)
        return on_cpu._replace(rows=upload(on_cpu.rows, device))
    n, step = X.shape[0], 1 + _ENTRIES // space.width
    out: Any = torch.zeros((n, space.columns), dtype=torch.float32, device=device)
    ends = out.new_empty((n, 2), dtype=torch.float64)
    for start in range(0, n, step):
        block, some = X[start : start + step], slice(start, start + step)
        if isinstance(block, np.ndarray):
            block = upload(block if block.itemsize <= 8 else block.astype(np.float64), device)
        elif not isinstance(block, Tensor):
            block = upload(block.toarray(), device)
        block = block.to(device, torch.float32 if block.dtype == torch.float32 else torch.float64)
        ends[some] = torch.stack(block.aminmax(dim=1), 1)
        out[some, : space.width] = _coordinates(space, block, ends[some].abs().amax(1, True))
        out[some] += 0.0  # -0.0 becomes 0.0
    if not (finite := ends.isfinite().all(1)).all():
        row = int(finite.byte().argmin())
        check_values(as_block(on_host(X[row : row + 1])), space.metric, space.name, first_row + row)
    ranges = download(ends) if space.forgets_range else np.empty((n, 0))
    return Prepared(out, hash_rows(out), ranges)


@identity.distinct.register
def _(hashes: Tensor) -> tuple[Array, Array]:
    ordered, order = hashes.sort(stable=True)
    opens = torch.nn.functional.pad(ordered[1:] != ordered[:-1], (1, 0), value=True)
    if opens.all():
        everyone = download(counting(hashes, len(hashes)))
        return everyone, everyone
    firsts, kinds = order[opens], torch.empty_like(order, dtype=torch.int32)
    kept = firsts.sort().values
    kinds[order] = torch.searchsorted(kept, firsts, out_int32=True)[opens.cumsum(0) - 1]
    return download(kept.int()), download(kinds)
