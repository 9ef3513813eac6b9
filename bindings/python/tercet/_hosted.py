"""A protected callable, in a worker. `_protected.py` is the other end."""

import ctypes
import pickle
import sys
import traceback
from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _structure, _weights

# Bytes, and their shape.
Output = tuple[NDArray[np.uint8], tuple[int, ...]]


class Hosted:
    """One lane's copy of a callable."""

    def __init__(self, packed: bytes, threads: int) -> None:
        path, default_dtype, self._code, size = pickle.loads(packed)
        sys.path[:] = dict.fromkeys([*path, *sys.path])
        # Loaded now on zeros, so that its first call need not wait for its imports.
        self._function = _weights.insert(self._code, np.zeros(size, np.uint8))
        self._weights_at = 0
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(threads)
            name = (default_dtype or "torch.float32").removeprefix("torch.")
            torch.set_default_dtype(getattr(torch, name))

    def __call__(
        self,
        weights: tuple[int, int],
        inputs: list[tuple[bytearray, str, list[int]]],
        outputs: list[str],
    ) -> tuple[str | None, list[Output]]:
        """What went wrong, or else the outputs, which are to have these types.

        `weights` is an address and a length, which are valid until this returns.

        The first input is the call without its arrays. The first output is the same of the
        result, with the types of its arrays. If those are not the types of the other outputs,
        those stay empty and the caller tries again.
        """
        address, size = weights
        if size and address != self._weights_at:
            memory = (ctypes.c_char * size).from_address(address)
            self._function = _weights.insert(self._code, memory)
            self._weights_at = address
        arrays = [
            np.frombuffer(data, _arrays.dtype_of(of)).reshape(shape)
            for data, of, shape in inputs[1:]
        ]
        args, named, is_step = _structure.join(bytes(inputs[0][0]), arrays)
        torch = sys.modules.get("torch")
        try:
            with torch.no_grad() if torch else nullcontext():
                result = self._function(*args, **named)
            rest, found = _structure.split(result)
        except BaseException as error:  # noqa: BLE001
            # The first frame is this one.
            frames = error.__traceback__ and error.__traceback__.tb_next
            lines = traceback.format_exception(type(error), error, frames)
            return f"the callable raised an exception:\n{''.join(lines)}", []

        results = [_arrays.packed(np.asarray(array)) for array in found]
        types = [_arrays.element(array.dtype) for array in results]
        if types != outputs[1:]:
            if is_step:
                return (
                    f"it returns arrays of {types}, and got buffers of {outputs[1:]}",
                    [],
                )
            results = []
        summary = np.frombuffer(pickle.dumps((" ".join(types), rest)), np.uint8)
        return None, [(_arrays.flat_bytes(it), it.shape) for it in [summary, *results]]
