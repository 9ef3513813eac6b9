"""PyTorch's and CuPy's arrays on a GPU.

Neither library is imported until one of its arrays is wanted.
"""

import functools
import math
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _native

TORCH, CUPY = "torch on a GPU", "cupy"
"""The kinds of array."""
DLPACK_CPU, DLPACK_CUDA = 1, 2


class GpuArray(NamedTuple):
    """An array in C order."""

    owner: Any
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    device: int
    address: int
    stream: int
    """The one that its library is using."""

    @property
    def span(self) -> tuple[int, int, int, int]:
        """As the native module takes it."""
        size = math.prod(self.shape) * self.dtype.itemsize
        return self.device, self.address, size, self.stream


def kind_of(value: object) -> str | None:
    """`None` for anything but these two libraries' arrays on a GPU."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        return TORCH if value.is_cuda else None
    return CUPY if cupy and isinstance(value, cupy.ndarray) else None


def library_in_use() -> str | None:
    """The kind of array that this program can have on a GPU without another import."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        return TORCH
    return CUPY if "cupy" in sys.modules else None


def current_device(kind: str) -> int:
    """CUDA's number for the GPU on which the library makes its arrays."""
    if kind == TORCH:
        return int(sys.modules["torch"].cuda.current_device())
    return int(sys.modules["cupy"].cuda.Device().id)


@functools.cache
def _torch_dtypes() -> dict[Any, Any]:
    """Each of the runtime's types, by PyTorch's name for it and back."""
    torch = sys.modules["torch"]
    pairs: dict[Any, Any] = {}
    for dtype in _arrays.all_dtypes():
        if theirs := getattr(torch, dtype.name, None):
            pairs |= {theirs: dtype, dtype: theirs}
    return pairs


def _of_torch(tensor: Any, dtype: np.dtype[Any]) -> GpuArray:
    device = tensor.get_device()
    stream = sys.modules["torch"].cuda.current_stream(device).cuda_stream
    return GpuArray(
        tensor, dtype, tuple(tensor.shape), device, tensor.data_ptr(), stream
    )


def _of_cupy(array: Any) -> GpuArray:
    device = array.device.id
    stream = sys.modules["cupy"].cuda.get_current_stream(device).ptr
    return GpuArray(array, array.dtype, array.shape, device, array.data.ptr, stream)


def find(value: Any) -> GpuArray | None:
    """The values of an array on a GPU, if they are numbers that can be copied from there."""
    if type(value) is np.ndarray:
        return None
    kind = kind_of(value) or _by_dlpack(value)
    if kind == TORCH:
        torch = sys.modules["torch"]
        tensor = value if isinstance(value, torch.Tensor) else torch.from_dlpack(value)
        is_plain = tensor.layout == torch.strided and not tensor.is_nested
        if is_plain and (dtype := _torch_dtypes().get(tensor.dtype)) is not None:
            # PyTorch conjugates and negates lazily.
            return _of_torch(tensor.resolve_conj().resolve_neg().contiguous(), dtype)
    elif kind == CUPY:
        cupy = sys.modules["cupy"]
        array = value if isinstance(value, cupy.ndarray) else cupy.from_dlpack(value)
        if _arrays.holds_numbers(array.dtype) and array.dtype.isnative:
            with array.device:
                return _of_cupy(array if array.flags.c_contiguous else array.copy())
    return None


def _by_dlpack(value: Any) -> str | None:
    """The kind of array that another library's array on a GPU can be seen as."""
    if hasattr(value, "__dlpack_device__") and not isinstance(value, type):
        return library_in_use() if value.__dlpack_device__()[0] == DLPACK_CUDA else None
    return None


def empty(
    kind: str, dtype: np.dtype[Any], shape: tuple[int, ...], device: int
) -> GpuArray:
    """A new array, with the room after it that hashing it needs."""
    count = math.prod(shape) + -(-_native.SLACK // dtype.itemsize)
    if kind == TORCH:
        import torch

        flat = torch.empty(count, dtype=_torch_dtypes()[dtype], device=device)
        return _of_torch(flat.resize_(shape), dtype)
    import cupy

    with cupy.cuda.Device(device):
        return _of_cupy(
            cupy.ndarray(shape, dtype, cupy.cuda.alloc(count * dtype.itemsize))
        )


def from_host(kind: str, array: NDArray[Any], device: int) -> Any:
    """A copy on a GPU."""
    if kind == TORCH:
        return _arrays.to_torch(array).cuda(device)
    with sys.modules["cupy"].cuda.Device(device):
        return sys.modules["cupy"].asarray(array)


def are_equal(one: Any, other: Any) -> bool:
    """Whether two arrays of one kind, in C order, have the same type, shape and bits."""
    byte = sys.modules["torch"].uint8 if kind_of(one) == TORCH else np.uint8
    return (one.dtype, one.shape) == (other.dtype, other.shape) and bool(
        (one.reshape(-1).view(byte) == other.reshape(-1).view(byte)).all()
    )


@contextmanager
def on_lane(site: _native.Site) -> Iterator[None]:
    """Has the libraries that are imported put their work on a lane's stream."""
    with ExitStack() as stack:
        if torch := site.on_gpu and sys.modules.get("torch"):
            stack.enter_context(torch.cuda.device(site.device))
            stream = torch.cuda.ExternalStream(site.stream, site.device)
            stack.enter_context(torch.cuda.stream(stream))
        if cupy := site.on_gpu and sys.modules.get("cupy"):
            stack.enter_context(cupy.cuda.Device(site.device))
            stack.enter_context(cupy.cuda.ExternalStream(site.stream, site.device))
        yield
