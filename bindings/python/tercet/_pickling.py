"""Pickles code as it is now, and keeps track of the classes and functions that were copied.

A copy of a class is another class. So each end keeps a list of the *definitions* that it has sent or
got, and later pickles name those by their places in it.
"""

import functools
import io
import os
import pickle
import re
import site
import sys
import sysconfig
import threading
from collections.abc import Sequence
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

Definitions = Sequence[object]

# cloudpickle's list of the modules that it copies is the whole program's.
_REGISTERING = threading.Lock()


@functools.cache
def _is_own_file(path: str) -> bool:
    installed = (
        *site.getsitepackages(),
        site.getusersitepackages(),
        sysconfig.get_path("stdlib"),
    )
    return (
        path.endswith(".py")
        and not path.startswith(installed)
        and not re.search("/(site|dist)-packages/", path)
        and not _is_in_a_wheel(Path(path))
    )


def _is_in_a_wheel(path: Path) -> bool:
    """`pip install --target` can put a package in any folder."""
    # This import is slow, and a worker seldom needs it.
    from importlib.metadata import distributions

    return any(
        path.relative_to(folder) in (package.files or ())
        for folder in map(os.path.abspath, sys.path)
        if path.is_relative_to(folder)
        for package in distributions(path=[folder])
        if package.read_text("RECORD")
    )


def _own_module(value: Any) -> ModuleType | None:
    """The module that is or defines `value`, if it is neither Python's nor installed."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    module = sys.modules.get(name)
    path = getattr(module, "__dict__", {}).get("__file__")
    is_own = isinstance(path, str) and _is_own_file(path) and module.__name__ == name  # type: ignore[union-attr]
    return (
        module
        if is_own and name.partition(".")[0] not in ("__main__", "tercet")
        else None
    )


class Pickler(cloudpickle.Pickler):
    """With `copies_own`, the program's own modules are copied too. Imported again, they would lack
    whatever the program has changed in them, and their files may have been edited since."""

    def __init__(self, known: Definitions, copies_own: bool) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self._known, self._copies_own = known, copies_own
        self._copied: list[object] = []

    def pickle(self, value: object) -> tuple[bytes, Definitions]:
        """Also gives the known definitions, and then those that this has copied."""
        self.dump(value)
        self.dump(self._copied)
        return self._file.getvalue(), [*self._known, *self._copied]

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, type | FunctionType):
            return next((at for at, it in enumerate(self._known) if it is value), None)
        return self.set_aside(value)

    def set_aside(self, value: Any) -> tuple[object, ...] | None:
        """What stands for a value that travels apart; `None` for one that is to be pickled."""
        raise NotImplementedError

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type | FunctionType | ModuleType):
            return NotImplemented
        own = self._copies_own and _own_module(value)
        with _REGISTERING:
            if own and own.__name__ not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(own)
                try:
                    return self._reduce(value)
                finally:
                    cloudpickle.unregister_pickle_by_value(own)
            return self._reduce(value)

    def _reduce(self, value: Any) -> Any:
        if type(value) is ModuleType:
            return self.dispatch_table[ModuleType](value)
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) == 2:
            return reduced
        self._copied.append(value)
        if not isinstance(value, type):
            return reduced
        # With its tracking id, loading a class would overwrite each earlier copy and the original.
        make, (*definition, _, extra), *rest = reduced
        return make, (*definition, None, extra), *rest


class Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, known: Definitions) -> None:
        super().__init__(io.BytesIO(data))
        self._known = known

    def unpickle(self) -> tuple[Any, Definitions]:
        """As `Pickler.pickle` gave them."""
        value = self.load()
        return value, [*self._known, *self.load()]

    def persistent_load(self, pid: Any) -> object:
        return self._known[pid] if isinstance(pid, int) else self.put_back(*pid)

    def put_back(self, *stand_in: Any) -> object:
        """The value that was set aside."""
        raise NotImplementedError
