"""Networks as PyTorch modules: to train, to export, and to run where they are the user's own."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain
from threading import RLock
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from briskmap.parametric.network import Layers, Network, Scaling, from_extra
from briskmap.runtime.arrays import Array
from briskmap.runtime.files import replacing

_turn = RLock()  # PyTorch's seed and thread count belong to the whole process


def tensor(values: Array, device: Any = "cpu") -> Tensor:
    """A float32 copy."""
    return torch.tensor(values, dtype=torch.float32, device=device)


def device_named(name: Any) -> torch.device:
    if name == "auto":
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise ValueError(f"PyTorch cannot use device={name!r} here: {error}") from error


@contextmanager
def seeded(key: int, device: torch.device, n_threads: int = 1) -> Iterator[None]:
    """Give PyTorch this seed and thread count, and afterward its own again."""
    on_cpu = device.type == "cpu"
    devices = [] if on_cpu else range(torch.accelerator.device_count())
    with _turn, torch.random.fork_rng(devices, device_type=device.type), torch.enable_grad():
        (torch.default_generator.manual_seed if on_cpu else torch.manual_seed)(key)
        threads = torch.get_num_threads()
        torch.set_num_threads(n_threads)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


class Perceptron(nn.Module):
    """The default body. It takes dense rows, or CSR's columns, row starts and values."""

    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.weights = nn.ParameterList(tensor(weights) for weights, _ in layers)
        self.biases = nn.ParameterList(tensor(biases) for _, biases in layers)

    def forward(self, x: Any) -> Tensor:
        for number, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            if isinstance(x, tuple):
                columns, starts, values = x
                x = biases + functional.embedding_bag(
                    columns, weights, starts, mode="sum", per_sample_weights=values
                )
            else:
                x = torch.addmm(biases, functional.silu(x) if number else x, weights)
        return x

    def layers(self) -> Layers:
        pairs = zip(self.weights, self.biases, strict=True)
        return [(weights.numpy(force=True), biases.numpy(force=True)) for weights, biases in pairs]


class Scaler(nn.Module):
    """A `Scaling` in float32."""

    offset: Tensor
    scale: Tensor
    columns: Tensor | None

    def __init__(self, scaling: Scaling) -> None:
        super().__init__()
        self.unit, columns = scaling.unit, scaling.columns
        self.register_buffer("offset", tensor(scaling.offset))
        self.register_buffer("scale", tensor(scaling.scale))
        self.register_buffer("columns", None if columns is None else torch.tensor(columns))

    def inward(self, x: Tensor) -> Tensor:
        x = x if self.columns is None else x.index_select(1, self.columns)
        return ((functional.normalize(x) if self.unit else x) - self.offset) / self.scale

    def outward(self, x: Tensor) -> Tensor:
        return torch.addcmul(self.offset, x, self.scale)


class Whole(nn.Module):
    """A copy of a network, from the user's values to the user's values. Its results are flat."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.before, self.after = Scaler(network.before), Scaler(network.after)
        self.body = Perceptron(network.body) if network.default else deepcopy(network.body).float()
        self.shape = None if network.default else network.shape

    def inner(self, x: Any) -> Tensor:
        """From scaled values to scaled values."""
        return (
            self.body(x) if self.shape is None else self.body(x.unflatten(1, self.shape)).flatten(1)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.after.outward(self.inner(self.before.inward(x.flatten(1))))


def checked(module: Any, name: str, shape: tuple[int, ...], width: int) -> nn.Module:
    """A copy of a user's module, if it turns rows of this shape into `width` values."""
    if not isinstance(module, nn.Module):
        raise TypeError(f"{name} must be a torch.nn.Module, not {type(module).__name__}.")
    module = deepcopy(module).to("cpu", torch.float32).eval()
    try:
        with torch.no_grad():
            result = module(torch.zeros(2, *shape))
    except (RuntimeError, ValueError, IndexError) as error:
        raise ValueError(f"{name} does not take float32 rows of shape {shape}: {error}") from error
    if not isinstance(result, Tensor) or result.ndim < 2 or result[0].numel() != width:
        found = tuple(result.shape[1:]) if isinstance(result, Tensor) else type(result).__name__
        raise ValueError(f"{name} must give {width} values for each row, but it gives {found}.")
    if not any(weights.requires_grad for weights in module.parameters()):
        raise ValueError(f"{name} has no weights to train.")
    return module


def run(network: Network, batches: Iterable[Array], name: Any) -> list[Array]:
    """The results of a user's module. It is kept on the CPU, where any machine can open it."""
    device = device_named(name)
    body = network.body if device.type == "cpu" else deepcopy(network.body).to(device)
    with torch.no_grad():
        results = (body(tensor(batch, device).unflatten(1, network.shape)) for batch in batches)
        return [result.flatten(1).numpy(force=True) for result in results]


def state_of(module: nn.Module) -> dict[str, Array]:
    return {name: value.numpy(force=True) for name, value in module.state_dict().items()}


def with_state(module: nn.Module, state: Mapping[str, Array]) -> nn.Module:
    module = deepcopy(module).to("cpu", torch.float32).eval()
    module.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    return module


def export(network: Network, n_features: int, path: str | os.PathLike[str]) -> None:
    """Write an ONNX model from `rows` to `embedding`, for any number of rows."""
    from_extra("onnxscript")
    program = torch.onnx.export(
        Whole(network).eval(),
        (torch.zeros(2, *((n_features,) if network.default else network.shape)),),
        input_names=["rows"],
        output_names=["embedding"],
        dynamic_shapes=({0: "n_rows"},),
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    for part in chain([model.graph], model.graph.node):
        del part.metadata_props[:]  # stack traces, with the paths of this machine
    with replacing(path) as file:
        file.write(model.SerializeToString())
