"""Sees, in a worker, whether a callable has changed itself."""

import hashlib
import sys
from typing import Any

from . import _pickling


class _Pickler(_pickling.Pickler):
    def __init__(self, weights: range) -> None:
        super().__init__((), copies_own=False)
        self._weights = weights

    def set_aside(self, value: Any) -> tuple[int, int] | None:
        """The weights cannot change, so only their places count."""
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.TypedStorage):
            storage = value._untyped_storage
            if storage.data_ptr() in self._weights:
                return storage.data_ptr(), storage.nbytes()
        return None


def digest(function: object, weights: range) -> bytes | None:
    """Of all that it holds, its classes and globals too. `None` if that cannot be pickled."""
    try:
        return hashlib.blake2b(_Pickler(weights).pickle(function)[0]).digest()
    except Exception:  # noqa: BLE001
        return None
