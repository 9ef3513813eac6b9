"""Packs a callable for the workers, and says what would make its answers vary."""

import pickle
import re
import sys
from collections.abc import Callable
from typing import Any

from . import _gpu, _structure, _weights
from ._errors import InvalidInputError, NondeterministicError

_VARIES_IN_TRAINING = re.compile("Dropout|BatchNorm|InstanceNorm|RReLU")
EVAL_ADVICE = "call `eval()` on it before you protect it"


def torch_module(function: object) -> Any:
    """The PyTorch module that this is, or is a method of; else `None`."""
    torch, owner = sys.modules.get("torch"), getattr(function, "__self__", function)
    return owner if torch and isinstance(owner, torch.nn.Module) else None


def _check_module(module: Any) -> None:
    for name, layer in module.named_modules():
        kinds = " ".join(kind.__name__ for kind in type(layer).__mro__)
        if layer.training and _VARIES_IN_TRAINING.search(kinds):
            error = NondeterministicError(
                f"the module is in training mode, in which {type(layer).__name__} "
                f"{name and f'`{name}` '}is random or keeps state; {EVAL_ADVICE}"
            )
            error.blame = "kernel"
            raise error


def pack(
    function: Callable[..., object], example: tuple[object, ...]
) -> _weights.Extracted:
    """The callable as it is now, with what a worker needs to load it."""
    if (module := torch_module(function)) is not None:
        _check_module(module)
    gpu = None
    for array in _structure.split_arguments(example).arrays:
        if (kind := _gpu.kind_of(array)) and (on_gpu := _gpu.find(array)):
            gpu = kind, on_gpu.device
    try:
        found = _weights.extract(function, gpu)
    except Exception as cause:
        raise InvalidInputError(
            f"the callable cannot be sent to a worker ({cause}); it and all that it uses must be "
            "picklable. Have it make any file, lock or connection itself, and protect a plain module in "
            "place of a scripted or parametrized one"
        ) from cause
    kinds = found.gpu[:1] if found.gpu else ()
    return found._replace(
        code=pickle.dumps((sys.path, kinds, found.code, len(found.weights)))
    )
