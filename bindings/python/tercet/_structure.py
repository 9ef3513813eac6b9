"""Splits any value into its arrays, which travel in buffers, and a pickle of all the rest."""

import io
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from . import _arrays
from ._buffer import Operand
from ._errors import UnsupportedError

Array = NDArray[Any] | Operand


class _Splitter(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, buffer_kind: str) -> None:
        super().__init__(file)
        self.arrays: list[Array] = []
        self._buffer_kind = buffer_kind
        # Each with the object itself, so that its id is not used again.
        self._seen: dict[int, tuple[object, tuple[str, int]]] = {}

    def persistent_id(self, value: Any) -> tuple[str, int] | None:
        """An array's kind and its number; `None` for what is to be pickled."""
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        torch = sys.modules.get("torch")
        if isinstance(value, Operand):
            kind = self._buffer_kind
        elif type(value) is np.ndarray or isinstance(value, np.generic):
            if not _arrays.holds_numbers(value.dtype):
                return None
            kind = "scalar" if isinstance(value, np.generic) else "numpy"
        elif torch and isinstance(value, torch.Tensor) and value.is_cpu:
            kind = "torch"
        elif hasattr(value, "__cuda_array_interface__") and not isinstance(value, type):
            raise UnsupportedError(
                "a protected callable runs on the CPU; move its arrays there"
            )
        else:
            return None
        self._seen[id(value)] = value, (kind, len(self.arrays))
        is_buffer = isinstance(value, Operand)
        self.arrays.append(value if is_buffer else _arrays.on_host(value))
        return self._seen[id(value)][1]


class _Joiner(pickle.Unpickler):
    def __init__(self, rest: bytes, arrays: Sequence[NDArray[Any]]) -> None:
        super().__init__(io.BytesIO(rest))
        self._arrays = arrays

    def persistent_load(self, pid: Any) -> object:
        kind, number = pid
        array = self._arrays[number]
        if kind != "torch":
            return array[()] if kind == "scalar" else array
        import torch

        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)


def split(value: object, buffer_kind: str = "numpy") -> tuple[bytes, list[Array]]:
    """A buffer among the arrays will be joined as `buffer_kind`: `numpy` or `torch`."""
    rest = io.BytesIO()
    splitter = _Splitter(rest, buffer_kind)
    splitter.dump(value)
    return rest.getvalue(), splitter.arrays


def join(rest: bytes, arrays: Sequence[NDArray[Any]]) -> Any:
    """The value that was split."""
    return _Joiner(rest, arrays).load()
