"""Buffers, which stay on the lanes between launches."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _gpu, _native
from ._errors import InvalidInputError

NO_DEADLINE = _native.Cycle()


class Operand:
    """What buffers and scratch buffers have in common."""

    def __init__(
        self,
        native: _native.Buffer,
        name: str,
        shape: tuple[int, ...] | None,
        dtype: np.dtype[Any],
    ) -> None:
        self._native, self._name, self._shape, self._dtype = native, name, shape, dtype
        if shape is not None and (len(shape) != 1 or dtype.names):
            native.describe(shape, _arrays.layout(dtype))
        self._in, self._out, self._inout = native.arguments()

    @property
    def name(self) -> str:
        """What receipts and errors call it."""
        return self._name

    @property
    def shape(self) -> tuple[int, ...]:
        """Its shape. Kernels see it in C order."""
        return tuple(self._native.shape()) if self._shape is None else self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """What it holds."""
        return self._dtype

    @property
    def size(self) -> int:
        """How many elements it has."""
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._name}: {self._dtype} {self.shape}>"


def check_digest(digest: bytes | None) -> None:
    if digest is not None and len(digest) != 32:
        raise InvalidInputError("a digest is 32 bytes, as `digest()` gives, not hex")


class Scratch(Operand):
    """Working memory for the launches of one sequence. It is not voted on, and cannot be read."""


class Buffer(Operand):
    """An array that stays on the lanes. Passed as it is, a kernel may only read it."""

    def write(self, data: object, digest: bytes | None = None) -> None:
        """Replaces its contents with an array of the same shape and dtype.

        `digest` is the BLAKE3 that the data's producer took of its bytes, little-endian and in C
        order. Other data is then refused with `MismatchError`.
        """
        self._write(NO_DEADLINE, data, digest)

    def numpy(self, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Its contents, verified on the host. After an error `out` is untouched."""
        return self._read(NO_DEADLINE, out)

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]:
        if copy is False:
            raise InvalidInputError(
                "a buffer is on the lanes, so reading it makes a copy"
            )
        return np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        """A GPU, if the runtime has CUDA lanes and the program has imported PyTorch or CuPy."""
        kind = self._native.may_lie_on_gpu() and _gpu.library_in_use()
        return (
            (_gpu.DLPACK_CUDA, _gpu.current_device(kind))
            if kind
            else (_gpu.DLPACK_CPU, 0)
        )

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """A verified copy of its contents, for `torch.from_dlpack` and its like."""
        if copy is False:
            raise BufferError("a buffer is on the lanes, so reading it makes a copy")
        # NumPy names no stream, and can only take the host's memory.
        usual = (_gpu.DLPACK_CPU, 0) if stream is None else self.__dlpack_device__()
        (where, device), kind = dl_device or usual, _gpu.library_in_use()
        if where == _gpu.DLPACK_CUDA and kind:
            return self._on_gpu(kind, device).__dlpack__(
                stream=stream, max_version=max_version
            )
        if where != _gpu.DLPACK_CPU:
            raise BufferError(
                "a copy on a device needs PyTorch or CuPy, and a CUDA GPU"
            )
        array: Any = self.numpy()
        if array.dtype.name == "bfloat16" and "torch" in sys.modules:
            array = _arrays.to_torch(array)
        return array.__dlpack__(**({"max_version": max_version} if max_version else {}))

    def _on_gpu(self, kind: str, device: int) -> Any:
        array = _gpu.empty(kind, self._dtype, self.shape, device)
        # Another thread's launch may give a resizable buffer another shape before the read.
        was_read = NO_DEADLINE.read_device(self._native, array.span)
        if was_read and array.shape == self.shape:
            return array.owner
        return _gpu.from_host(kind, self.numpy(), device)

    def _check(
        self, array: NDArray[Any] | _gpu.GpuArray, shape: tuple[int, ...]
    ) -> None:
        if (array.shape, _arrays.lane_dtype(array.dtype)) != (shape, self._dtype):
            raise InvalidInputError(
                f"`{self._name}` is {self._dtype} {shape}, "
                f"and the array is {array.dtype} {array.shape}"
            )

    def _write(self, cycle: _native.Cycle, data: object, digest: bytes | None) -> None:
        check_digest(digest)
        if on_gpu := _gpu.find(data):
            self._check(on_gpu, self.shape)
            if cycle.write_device(self._native, on_gpu.span, digest):
                return
            data = on_gpu.owner
        cycle.write(self._native, self._source(data), digest)

    def _source(self, data: object) -> NDArray[np.uint8]:
        """The bytes that a write of `data` stores."""
        array = _arrays.on_host(data)
        self._check(array, self.shape)
        return _arrays.flat_bytes(_arrays.packed(array))

    def _target(self, out: object, shape: tuple[int, ...]) -> NDArray[Any]:
        """What a read into `out` fills: that array, or a packed copy of it."""
        if not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise InvalidInputError(
                f"`{self._name}` can only be read into a NumPy array that can be written"
            )
        self._check(out, shape)
        return _arrays.packed(out)

    def _read(self, cycle: _native.Cycle, out: NDArray[Any] | None) -> NDArray[Any]:
        contents = cycle.read(self._native)
        # Another thread's launch may already have given a resizable buffer its next shape.
        resized = contents.shape()
        shape = self.shape if resized is None else tuple(resized)
        return self._array(contents, shape, out)

    def _array(
        self,
        contents: _native.Contents,
        shape: tuple[int, ...],
        out: NDArray[Any] | None,
    ) -> NDArray[Any]:
        if out is None:
            out = packed = np.empty(shape, self._dtype)
        else:
            packed = self._target(out, shape)
        contents.copy_to(_arrays.flat_bytes(packed))
        if packed is not out:
            out[...] = packed
        return out
