"""Splits any value into its arrays, which travel in buffers, and a pickle of all the rest."""

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from . import _arrays, _gpu
from ._buffer import Operand
from ._errors import InvalidInputError

NUMPY, SCALAR, TORCH = "numpy", "NumPy scalar", "torch"
"""The kinds of array on the host. `_gpu` has the others."""


def kind_of(value: Any, buffer_kind: str = NUMPY) -> str | None:
    """`None` for what is no array of numbers."""
    if isinstance(value, Operand):
        return buffer_kind
    if type(value) is np.ndarray or isinstance(value, np.generic):
        kind = SCALAR if isinstance(value, np.generic) else NUMPY
        return kind if _arrays.holds_numbers(value.dtype) else None
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.is_cpu:
        return TORCH
    return _gpu.kind_of(value)


def from_numpy(kind: str, array: NDArray[Any]) -> Any:
    """The same values, as one of the host's kinds."""
    if kind == TORCH:
        return _arrays.to_torch(array)
    return array[()] if kind == SCALAR else array


class _Splitter(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, buffer_kind: str) -> None:
        super().__init__(file)
        self.arrays: list[Any] = []
        self._buffer_kind = buffer_kind
        self._numbers: dict[int, int] = {}

    def persistent_id(self, value: Any) -> tuple[str, int] | None:
        """An array's kind and its number; `None` for what is to be pickled."""
        if (kind := kind_of(value, self._buffer_kind)) is None:
            return None
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.arrays)
            self.arrays.append(value)
        return kind, self._numbers[id(value)]


class _Joiner(pickle.Unpickler):
    def __init__(self, rest: bytes, make: Callable[[str, int], object]) -> None:
        super().__init__(io.BytesIO(rest))
        self._make = make
        self._made: dict[int, object] = {}

    def persistent_load(self, pid: Any) -> object:
        kind, number = pid
        if number not in self._made:
            self._made[number] = self._make(kind, number)
        return self._made[number]


def split(value: object, buffer_kind: str = NUMPY) -> tuple[bytes, list[Any]]:
    """A buffer among the arrays will be joined as `buffer_kind`."""
    rest = io.BytesIO()
    splitter = _Splitter(rest, buffer_kind)
    splitter.dump(value)
    return rest.getvalue(), splitter.arrays


def split_arguments(value: object, buffer_kind: str = NUMPY) -> tuple[bytes, list[Any]]:
    """The same, with the error for a caller."""
    try:
        return split(value, buffer_kind)
    except (pickle.PicklingError, TypeError) as cause:
        raise InvalidInputError(
            f"an argument cannot be sent to a worker ({cause}); it must be picklable"
        ) from cause


def join(rest: bytes, make: Callable[[str, int], object]) -> Any:
    """The value that was split. `make` gives each array, from its kind and its number."""
    return _Joiner(rest, make).load()
