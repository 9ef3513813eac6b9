"""Splits any value into its arrays, which travel in buffers, and a pickle of all the rest."""

import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _gpu, _pickling
from ._buffer import Operand
from ._errors import InvalidInputError
from ._pickling import Definitions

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


class Split(NamedTuple):
    rest: bytes
    arrays: list[Any]
    definitions: Definitions


class _Splitter(_pickling.Pickler):
    def __init__(self, known: Definitions, copies_own: bool, buffer_kind: str) -> None:
        super().__init__(known, copies_own)
        self._buffer_kind = buffer_kind
        self._arrays: list[Any] = []
        self._numbers: dict[int, int] = {}

    def split(self, value: object) -> Split:
        rest, definitions = self.pickle(value)
        return Split(rest, self._arrays, definitions)

    def set_aside(self, value: Any) -> tuple[str, int] | None:
        """An array's kind and its number."""
        if (kind := kind_of(value, self._buffer_kind)) is None:
            return None
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._arrays)
            self._arrays.append(value)
        return kind, self._numbers[id(value)]


class _Joiner(_pickling.Unpickler):
    def __init__(
        self, rest: bytes, known: Definitions, make: Callable[[str, int], object]
    ) -> None:
        super().__init__(rest, known)
        self._make = make
        self._made: dict[int, object] = {}

    def put_back(self, *stand_in: Any) -> object:
        kind, number = stand_in
        if number not in self._made:
            self._made[number] = self._make(kind, number)
        return self._made[number]


def split(value: object, known: Definitions) -> Split:
    """For a worker."""
    return _Splitter(known, False, NUMPY).split(value)


def split_arguments(
    value: object, known: Definitions = (), buffer_kind: str = NUMPY
) -> Split:
    """For a caller. A buffer among the arrays will be joined as `buffer_kind`."""
    try:
        return _Splitter(known, True, buffer_kind).split(value)
    except (pickle.PicklingError, TypeError) as cause:
        raise InvalidInputError(
            f"an argument cannot be sent to a worker ({cause}); it must be picklable"
        ) from cause


def join(
    rest: bytes, known: Definitions, make: Callable[[str, int], object]
) -> tuple[Any, Definitions]:
    """What was split. `make` gives each array, from its kind and its number."""
    return _Joiner(rest, known, make).unpickle()
