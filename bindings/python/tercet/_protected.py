"""A Python callable that runs on the lanes. `_hosted.py` is the other end."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _shipping, _structure
from ._buffer import Buffer
from ._errors import InvalidInputError, NondeterministicError
from ._kernel import Kernel, Launch
from ._native import Argument
from ._receipt import LastReceipt

_MOST_CALL_FORMS = 64


@dataclass
class _CallForm:
    """A call without its arrays."""

    rest: Buffer
    returns: list[str] = field(default_factory=list)
    """The types of the arrays that it returned last time."""


class Protected(LastReceipt):
    """A copy of a callable, as it was when it was protected. Call it as you would the original."""

    def __init__(
        self,
        kernel: Kernel,
        weights: Buffer,
        resizable: Callable[[DTypeLike, str], Buffer],
        module: Any,
    ) -> None:
        super().__init__()
        self.name = kernel.name
        self._kernel, self._weights, self._resizable = kernel, weights, resizable
        self._is_training = module is not None and module.training
        self._buffer_kind = "numpy" if module is None else "torch"
        self._returns: list[str] = []
        upload = kernel._upload
        self._form = functools.lru_cache(_MOST_CALL_FORMS)(
            lambda rest: _CallForm(upload(np.frombuffer(rest, np.uint8)))
        )

    def __call__(self, /, *args: object, **named: object) -> Any:
        """Returns what the original returns, once the lanes have agreed on all of it."""
        form, inputs = self._split(args, named, is_step=False)
        types = form.returns or self._returns
        # A callable is asked again if it returns other arrays than were expected.
        for _ in range(2):
            summary = self._resizable(np.uint8, "result")
            outputs = [
                self._resizable(_arrays.dtype_of(of), f"result{at}")
                for at, of in enumerate(types)
            ]
            self._run(*inputs, *(it._out for it in [summary, *outputs]))
            returned, rest = pickle.loads(summary.numpy().tobytes())
            if returned.split() == types:
                form.returns = self._returns = types
                return _structure.join(rest, [output.numpy() for output in outputs])
            types = returned.split()
        raise NondeterministicError(f"`{self.name}` returns other arrays each time")

    def launch(self, /, *args: object, **named: object) -> Launch:
        """A step for a sequence. After the arguments, give `out(buffer)` for each array returned."""
        outputs = [arg for arg in args if isinstance(arg, Argument)]
        given = tuple(arg for arg in args if not isinstance(arg, Argument))
        _, inputs = self._split(given, named, is_step=True)
        summary = self._resizable(np.uint8, "result")
        return self._kernel.launch(*inputs, summary._out, *outputs)

    def _split(
        self, args: tuple[object, ...], named: dict[str, object], is_step: bool
    ) -> tuple[_CallForm, list[object]]:
        try:
            rest, arrays = _structure.split((args, named, is_step), self._buffer_kind)
        except (pickle.PicklingError, TypeError) as cause:
            raise InvalidInputError(
                f"an argument cannot be sent to a worker ({cause}); it must be picklable"
            ) from cause
        upload = self._kernel._upload
        inputs = [upload(it) if isinstance(it, np.ndarray) else it for it in arrays]
        form = self._form(rest)
        return form, [self._weights, form.rest, *inputs]

    def _run(self, *args: object) -> None:
        try:
            self._keep(self._kernel(*args))
        except NondeterministicError as error:
            if self._is_training:
                advice = f"The module is in training mode; {_shipping.EVAL_ADVICE}"
                error.args = (f"{error}. {advice}",)
            raise

    def __repr__(self) -> str:
        return f"<Protected {self.name}>"
