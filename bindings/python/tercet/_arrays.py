"""From other libraries' arrays to the bytes that lanes hold. No value is ever converted."""

import functools
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import InvalidInputError

_ELEMENTS = {np.dtype(bool): "bool"} | {
    np.dtype(f"<{kind}{size}"): f"{kind}{8 * size}"
    for kind, sizes in {
        "i": (1, 2, 4, 8),
        "u": (1, 2, 4, 8),
        "f": (2, 4, 8),
        "c": (8, 16),
    }.items()
    for size in sizes
}


def lane_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The same type, little-endian."""
    found = np.dtype(dtype)
    if found.kind == "V" and found.name == "bfloat16":
        return found
    return found.newbyteorder("<")


@functools.cache
def dtype_of(name: str) -> np.dtype[Any]:
    """The type that the runtime has this name for."""
    if name == "bf16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return next(dtype for dtype, known in _ELEMENTS.items() if known == name)


def all_dtypes() -> list[np.dtype[Any]]:
    """The runtime's own types."""
    return [*_ELEMENTS, dtype_of("bf16")]


def to_torch(array: NDArray[Any]) -> Any:
    """A tensor on the same memory."""
    import torch

    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def holds_numbers(dtype: np.dtype[Any]) -> bool:
    """Whether it is one of the runtime's own types, in either byte order."""
    return dtype.kind in "biufcV" and (
        dtype.name == "bfloat16" or lane_dtype(dtype) in _ELEMENTS
    )


def element(dtype: np.dtype[Any]) -> str:
    """The runtime's name for a type."""
    if name := _ELEMENTS.get(dtype):
        return name
    if dtype.names and not dtype.hasobject:
        return f"struct{dtype.itemsize}"
    if dtype.name == "bfloat16":
        return "bf16"
    raise InvalidInputError(f"kernels cannot take the dtype {dtype}")


@functools.lru_cache(maxsize=256)
def layout(dtype: np.dtype[Any]) -> _native.Layout | None:
    """Where a struct's members lie. Other types have no layout."""
    members = list(_members(dtype, "", 0))
    return _native.Layout(members) if members else None


def _members(
    dtype: np.dtype[Any], prefix: str, start: int
) -> Iterator[tuple[str, int, str, int]]:
    """The path, offset, type and length of each member. Members that are not numbers are bytes."""
    for name, (member, offset, *title) in (dtype.fields or {}).items():
        base, count = member.base, math.prod(member.shape)
        # NumPy lists a field that has a title twice: by its name, and by the title.
        if title == [name] or not member.itemsize:
            continue
        if base.names:
            for index in range(count):
                path = f"{prefix}{name}[{index}]." if count > 1 else f"{prefix}{name}."
                yield from _members(base, path, start + offset + index * base.itemsize)
        else:
            kind = _ELEMENTS.get(base, f"struct{base.itemsize}")
            yield prefix + name, start + offset, kind, count


def on_host(data: object) -> NDArray[Any]:
    """`data` as a NumPy array, if it has a type of its own."""
    if isinstance(data, np.ma.MaskedArray):
        raise InvalidInputError(
            "a masked array would lose its mask; pass its `filled()` or `data`"
        )
    if isinstance(data, np.ndarray | np.generic):
        return np.asarray(data)
    # Never imported here: a caller with a PyTorch or CuPy array has imported the library.
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    try:
        if torch and isinstance(data, torch.Tensor):
            if data.dtype == torch.bfloat16:
                bits = data.detach().view(torch.int16).numpy(force=True)
                return bits.view(dtype_of("bf16"))
            return data.numpy(force=True)
        if cupy and isinstance(data, cupy.ndarray):
            return data.get()
        if hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
            return np.from_dlpack(data)  # type: ignore[arg-type]
        return np.asarray(data if hasattr(data, "__array__") else memoryview(data))  # type: ignore[arg-type]
    except TypeError as cause:
        raise InvalidInputError(
            f"this {type(data).__name__} is not an array with a NumPy dtype; make one, as with "
            "`np.array(values, np.float32)`"
        ) from cause


def packed(array: NDArray[Any]) -> NDArray[Any]:
    """The same values, little-endian and in C order."""
    dtype = lane_dtype(array.dtype)
    element(dtype)
    if array.flags.c_contiguous and array.dtype == dtype:
        return array
    # Zeros, so that a struct's padding does not change its digest from run to run.
    copy = np.zeros(array.shape, dtype)
    copy[...] = array
    return copy


def flat_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A packed array's memory."""
    return np.asarray(array).reshape(-1).view(np.uint8)
