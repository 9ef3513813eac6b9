"""A Python callable that runs on the lanes. `_hosted.py` is the other end."""

import functools
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _gpu, _process, _shipping, _structure, _torch_settings
from ._buffer import Buffer, Operand
from ._errors import NondeterministicError, UnsupportedError
from ._kernel import Kernel, Launch
from ._native import Argument
from ._pickling import Definitions
from ._receipt import LastReceipt
from ._weights import Extracted

_MOST_CALL_FORMS = 64
_ON_GPU = (_gpu.TORCH, _gpu.CUPY)


@dataclass
class _CallForm:
    """A call without its arrays."""

    rest: Buffer
    returns: list[str] = field(default_factory=list)
    """The types of the arrays that it returned last time."""
    result: tuple[bytes | None, list[str], bytes] = (None, [], b"")
    """The digest of its last result without the arrays, their types, and that result."""


class Protected(LastReceipt):
    """A copy of a callable, as it was when it was protected. Call it as you would the original."""

    def __init__(
        self,
        kernel: Kernel,
        weights: Buffer,
        resizable: Callable[[DTypeLike, str], Buffer],
        module: Any,
        packed: Extracted,
    ) -> None:
        super().__init__()
        self.name = kernel.name
        self._kernel, self._weights, self._resizable = kernel, weights, resizable
        self._is_training = module is not None and module.training
        on_host = _structure.NUMPY if module is None else _structure.TORCH
        gpu, self._definitions = packed.gpu, packed.definitions
        self._buffer_kind = gpu[0] if gpu else on_host
        self._device = gpu[1] if gpu else None
        self._returns: list[str] = []
        upload, surroundings = kernel._upload, _process.current()
        self._form = functools.lru_cache(_MOST_CALL_FORMS)(
            lambda *form: _CallForm(
                upload(np.frombuffer(pickle.dumps((*form, surroundings)), np.uint8))
            )
        )

    def __call__(self, /, *args: object, **named: object) -> Any:
        """Returns what the original returns, once the lanes have agreed on all of it."""
        form, inputs, known = self._split(args, named, is_step=False)
        types = form.returns or self._returns
        # A callable is asked again if it returns other arrays than were expected.
        for _ in range(2):
            summary = self._resizable(np.uint8, "result")
            outputs = [
                self._resizable(_arrays.dtype_of(of), f"result{at}")
                for at, of in enumerate(types)
            ]
            self._run(*inputs, *(it._out for it in [summary, *outputs]))
            digest, returned, rest = form.result
            if digest is None or digest != summary._native.digest():
                names, rest = pickle.loads(summary.numpy().tobytes())
                returned = names.split()
                form.result = summary._native.digest(), returned, rest
            if returned == types:
                form.returns = self._returns = types
                return _structure.join(
                    rest, known, functools.partial(self._read, outputs)
                )[0]
            types = returned
        raise NondeterministicError(
            f"`{self.name}` returns a different number or type of arrays each time"
        )

    def launch(self, /, *args: object, **named: object) -> Launch:
        """A step for a sequence. After the arguments, give `out(buffer)` for each array returned."""
        outputs = [arg for arg in args if isinstance(arg, Argument)]
        given = tuple(arg for arg in args if not isinstance(arg, Argument))
        _, inputs, _ = self._split(given, named, is_step=True)
        return self._kernel.launch(*inputs, *outputs)

    def _read(self, outputs: list[Buffer], kind: str, at: int) -> Any:
        if kind in _ON_GPU:
            return outputs[at]._on_gpu(kind, self._device or 0)
        return _structure.from_numpy(kind, outputs[at].numpy())

    def _split(
        self, args: tuple[object, ...], named: dict[str, object], is_step: bool
    ) -> tuple[_CallForm, list[object], Definitions]:
        rest, arrays, known = _structure.split_arguments(
            (args, named), self._definitions, self._buffer_kind
        )
        kinds = tuple(_structure.kind_of(it, self._buffer_kind) for it in arrays)
        on_gpu = self._device is not None
        if not on_gpu and any(kind in _ON_GPU for kind in kinds):
            raise UnsupportedError(
                f"`{self.name}` runs on the CPU, and got an array on a GPU; protect it with an "
                "example on the GPU"
            )
        inputs = [
            it if isinstance(it, Operand) else self._kernel._upload(it) for it in arrays
        ]
        raised = tuple(kind for kind, mode in np.geterr().items() if mode == "raise")
        form = self._form(rest, kinds, is_step, _torch_settings.current(on_gpu), raised)
        return form, [self._weights, form.rest, *inputs], known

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
