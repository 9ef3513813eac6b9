"""Packs a callable for the workers, and says what would make its answers vary."""

import pickle
import re
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import cloudpickle

from . import _gpu, _structure, _weights
from ._errors import InvalidInputError, NondeterministicError

# cloudpickle's list of the modules that it copies is the whole program's.
_PICKLING = threading.Lock()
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
                f"the module is in training mode, in which its {type(layer).__name__} "
                f"`{name}` is random or keeps state; {EVAL_ADVICE}"
            )
            error.blame = "kernel"
            raise error


def _own_modules() -> Iterator[ModuleType]:
    """The imported modules that are neither Python's nor installed."""
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    installed = (*folders, sysconfig.get_path("stdlib"))
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if (
            isinstance(path, str)
            and path.endswith(".py")
            and not path.startswith(installed)
            and name.partition(".")[0] not in ("__main__", "tercet")
            and module.__name__ == name
            and not re.search("/(site|dist)-packages/", path)
        ):
            yield module


def pack(
    function: Callable[..., object], example: tuple[object, ...]
) -> _weights.Extracted:
    """The callable as it is now, with what a worker needs to load it.

    The program's own modules are copied. Imported again, they would lack whatever the program has
    changed in them, and their files may have been edited since.
    """
    if (module := torch_module(function)) is not None:
        _check_module(module)
    gpu = None
    for array in _structure.split_arguments(example)[1]:
        if (kind := _gpu.kind_of(array)) and (found := _gpu.find(array)):
            gpu = kind, found.device
    with _PICKLING:
        listed = cloudpickle.list_registry_pickle_by_value()
        copied = [own for own in _own_modules() if own.__name__ not in listed]
        for own in copied:
            cloudpickle.register_pickle_by_value(own)
        try:
            code, weights, gpu = _weights.extract(function, gpu)
        except Exception as cause:
            raise InvalidInputError(
                f"the callable cannot be sent to a worker ({cause}); it and all that it uses must "
                "be picklable, so open files, locks and connections inside it"
            ) from cause
        finally:
            for own in copied:
                cloudpickle.unregister_pickle_by_value(own)
    code = pickle.dumps((sys.path, gpu[:1] if gpu else (), code, len(weights)))
    return _weights.Extracted(code, weights, gpu)
