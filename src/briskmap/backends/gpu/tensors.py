"""The device, the way to it and back, and the array steps of `runtime/places.py` for tensors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from numpy.typing import DTypeLike
from torch import Tensor

from briskmap.runtime import places
from briskmap.runtime.arrays import Array
from briskmap.runtime.threads import over
from briskmap.values import Graph

INTERPRETED = bool(triton.knobs.runtime.interpret)
"""With TRITON_INTERPRET=1 the CPU stands in for the device, slowly."""
_STAGED = 1 << 23  # bytes that a thread moves at a time


def device_named(name: str) -> torch.device:
    if INTERPRETED:
        return torch.device("cpu")
    count, number = torch.cuda.device_count(), torch.device(name).index
    if (number or 0) >= count:
        raise ValueError(
            f"device={name!r} needs a GPU, but PyTorch finds {count or 'none'}. Use device='cpu'."
        )
    return torch.device("cuda", torch.cuda.current_device() if number is None else number)


def free_bytes(device: torch.device) -> float:
    if device.type == "cpu":
        return np.inf
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + idle


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run a kernel on the device of its first argument. Triton warns if fusion is left unsaid."""
    if min(grid):
        with torch.cuda.device(arguments[0].get_device()):
            kernel[grid](*arguments, enable_fp_fusion=True, **constants)


def block(on_device: int, interpreted: int) -> int:
    """A kernel's block size. The interpreter pays for each program, so it takes larger ones."""
    return interpreted if INTERPRETED else on_device


def _torch_type(dtype: DTypeLike) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


def _in_stages(host: Array, tensor: Tensor, upward: bool) -> None:
    """Copy through pinned memory on all threads, which is several times faster than one copy."""
    stream = torch.cuda.current_stream(tensor.device) if tensor.is_cuda else None

    def move(start: int, stop: int) -> None:
        part = tensor[start:stop]
        staged = torch.empty(part.shape, dtype=part.dtype, pin_memory=tensor.is_cuda)
        with torch.cuda.stream(stream):
            if upward:
                np.copyto(staged.numpy(), host[start:stop])
                part.copy_(staged)
            else:
                np.copyto(host[start:stop], staged.copy_(part).numpy())

    over(len(host), max(1, _STAGED * len(host) // (1 + host.nbytes)), move)


def upload(array: Array, device: torch.device) -> Tensor:
    tensor = torch.empty(array.shape, dtype=_torch_type(array.dtype.name), device=device)
    _in_stages(array, tensor, upward=True)
    return tensor


@places.on_host.register
def download(tensor: Tensor) -> Array:
    tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    host = np.empty(tensor.shape, str(tensor.dtype).removeprefix("torch."))
    _in_stages(host, tensor, upward=False)
    return host


@dataclass(frozen=True)
class DeviceGraph:
    """A square CSR matrix."""

    indptr: Tensor
    indices: Tensor
    data: Tensor
    host: Graph | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, len(self.indptr) - 1

    @cached_property
    def totals(self) -> Tensor:
        """The running sum of the weights, in whole numbers so that its order cannot matter."""
        totals = self.data.new_zeros(len(self.data) + 1, dtype=torch.int64)
        torch.cumsum((self.data * 2.0**30).ceil_().int(), 0, dtype=torch.int64, out=totals[1:])
        return totals


@places.on_host.register
def _(graph: DeviceGraph) -> Graph | None:
    return graph.host


@triton.jit
def splitmix(key: tl.tensor, counter: tl.tensor) -> tl.tensor:
    """As in `runtime/random.py`, for uint64."""
    bits = key + counter * 0x9E3779B97F4A7C15
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


@triton.jit(do_not_specialize=["key", "count"])
def _draws(out: tl.tensor, key: tl.int64, count: tl.int64, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    bits = splitmix(tl.full([BLOCK], key, tl.int64).to(tl.uint64), (at + 1).to(tl.uint64))
    tl.store(out + at, bits.to(tl.int64), at < count)


def draws(like: Tensor, key: int, count: int) -> Tensor:
    """The bits of `runtime.random.draws`, as int64."""
    out = like.new_empty(count, dtype=torch.int64)
    launch(_draws, (triton.cdiv(count, 1024),), out, key, count, BLOCK=1024)
    return out


def offsets(counts: Tensor) -> Tensor:
    return torch.nn.functional.pad(counts.cumsum(0), (1, 0))


def segment_sums(values: Tensor, starts: Tensor) -> Tensor:
    """The sum of each stretch of rows, added in order."""
    return torch.segment_reduce(values, "sum", offsets=starts, unsafe=True)


@places.beside.register
def _(like: Tensor, values: Any) -> Tensor:
    return values if isinstance(values, Tensor) else upload(values, like.device)


@places.zeros_beside.register
def _(like: Tensor, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Tensor:
    return like.new_zeros(shape, dtype=_torch_type(dtype))


@places.counting_beside.register
def counting(like: Tensor, n: int) -> Tensor:
    return torch.arange(n, dtype=torch.int32, device=like.device)


@places.uniform_beside.register
def _(like: Tensor, key: int, shape: tuple[int, int]) -> Tensor:
    return (draws(like, key, shape[0] * shape[1]) >> 40 & 0xFFFFFF).view(shape) / 2**23 - 1


@places.rows_at.register
def _(array: Tensor, numbers: Tensor) -> Tensor:
    return array[numbers]


@places.group_means.register
def group_means(array: Tensor, groups: Tensor) -> Tensor:
    sizes = torch.bincount(groups)
    sums = segment_sums(array[groups.argsort(stable=True)].double(), offsets(sizes))
    return (sums / sizes.clamp(min=1)[:, None]).float()
