"""Buffers, which stay on the lanes between launches."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _native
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

    def _check(self, array: NDArray[Any]) -> None:
        if (array.shape, _arrays.lane_dtype(array.dtype)) != (self.shape, self._dtype):
            raise InvalidInputError(
                f"`{self._name}` is {self._dtype} {self.shape}, "
                f"and the array is {array.dtype} {array.shape}"
            )

    def _write(self, cycle: _native.Cycle, data: object, digest: bytes | None) -> None:
        array = _arrays.on_host(data)
        self._check(array)
        cycle.write(self._native, _arrays.flat_bytes(_arrays.packed(array)), digest)

    def _read(self, cycle: _native.Cycle, out: NDArray[Any] | None) -> NDArray[Any]:
        if out is None:
            out = np.empty(self.shape, self._dtype)
            cycle.read(self._native, _arrays.flat_bytes(out))
            return out
        if not isinstance(out, np.ndarray) or not out.flags.writeable:
            raise InvalidInputError("`out` must be a NumPy array that can be written")
        self._check(out)
        packed = _arrays.packed(out)
        cycle.read(self._native, _arrays.flat_bytes(packed))
        if packed is not out:
            out[...] = packed
        return out
