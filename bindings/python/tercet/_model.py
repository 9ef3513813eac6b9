"""ONNX models, called with arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays
from ._buffer import Buffer, Operand
from ._errors import InvalidInputError
from ._kernel import Kernel, Launch
from ._receipt import LastReceipt


class Model(LastReceipt):
    """An ONNX model that is loaded on its lanes."""

    def __init__(
        self, kernel: Kernel, resizable: Callable[[DTypeLike, str], Buffer]
    ) -> None:
        super().__init__()
        self._kernel, self._resizable = kernel, resizable
        self.name = kernel.name
        params = kernel._native.buffers()
        self.inputs = {name: _arrays.dtype_of(of) for name, of, read in params if read}
        """The dtype of each input, by its name and in order."""
        self.outputs = {
            name: _arrays.dtype_of(of) for name, of, read in params if not read
        }
        """The same for the outputs."""

    def __call__(
        self, /, *args: object, **named: object
    ) -> NDArray[Any] | tuple[NDArray[Any], ...]:
        """Runs it on arrays or buffers, given in order, by name, or as one dict.

        One output is returned as an array, and several as a tuple.
        """
        if not named and len(args) == 1 and isinstance(args[0], dict):
            named = args[0]
            args = ()
        missing = list(self.inputs)[len(args) :]
        if len(args) > len(self.inputs) or named.keys() != set(missing):
            given = ", ".join([*["an array"] * len(args), *named]) or "nothing"
            raise InvalidInputError(
                f"`{self.name}` takes {', '.join(self.inputs)}, and got {given}"
            )
        given_in_order = [*args, *(named[name] for name in missing)]
        inputs = map(self._buffer, self.inputs, given_in_order)
        outputs = [self._resizable(dtype, name) for name, dtype in self.outputs.items()]
        self._keep(self._kernel(*inputs, *(output._out for output in outputs)))
        arrays = tuple(output.numpy() for output in outputs)
        return arrays[0] if len(arrays) == 1 else arrays

    def _buffer(self, name: str, given: object) -> object:
        """A model takes even a single number as a tensor."""
        if type(given) in (int, float, bool):
            dtype = self.inputs[name]
            if not np.can_cast(type(given), dtype, "same_kind"):
                raise InvalidInputError(f"`{name}` is {dtype}, but got {given}")
            given = np.array(given, dtype)
        return given if isinstance(given, Operand) else self._kernel._upload(given)

    def launch(self, /, *args: Any, **named: Any) -> Launch:
        """A step for a sequence. It takes the inputs, and then each output as `out(buffer)`."""
        return self._kernel.launch(*args, **named)

    def __repr__(self) -> str:
        return f"<Model {self.name}: {', '.join(self.inputs)} -> {', '.join(self.outputs)}>"
