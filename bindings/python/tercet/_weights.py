"""Takes the PyTorch tensors out of a pickled callable, and puts them back.

They lie side by side in one buffer, so Tercet hashes, scrubs and repairs them like any data.
"""

import io
import pickle
import sys
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

# As PyTorch aligns its own memory. Its libraries may round differently at another alignment.
_ALIGNMENT = 64


class _Extractor(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.size = 0
        self.found: dict[int, tuple[int, NDArray[np.uint8]]] = {}

    def persistent_id(self, value: Any) -> tuple[object, int, int] | None:
        """A storage's dtype, and its start and length among the weights."""
        torch = sys.modules.get("torch")
        if not torch or not isinstance(value, torch.TypedStorage):
            return None
        storage = value._untyped_storage
        if storage.device.type != "cpu":
            raise ValueError(
                f"it holds a tensor on {storage.device}, and runs on the CPU"
            )
        if not storage.nbytes():
            return None
        if storage.data_ptr() not in self.found:
            data = torch.empty(0, dtype=torch.uint8).set_(storage).numpy()
            self.found[storage.data_ptr()] = self.size, data
            self.size += len(data) + -len(data) % _ALIGNMENT
        return value.dtype, self.found[storage.data_ptr()][0], storage.nbytes()


class _Inserter(pickle.Unpickler):
    def __init__(self, code: bytes, weights: Any) -> None:
        super().__init__(io.BytesIO(code))
        self._weights = weights

    def persistent_load(self, pid: Any) -> object:
        import torch

        dtype, offset, count = pid
        data = torch.frombuffer(
            self._weights, dtype=torch.uint8, offset=offset, count=count
        )
        storage = data.untyped_storage()
        return torch.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)


def extract(function: object) -> tuple[bytes, NDArray[np.uint8]]:
    """The pickle of a callable without its weights, and those weights."""
    code = io.BytesIO()
    extractor = _Extractor(code)
    extractor.dump(function)
    weights = np.zeros(extractor.size, np.uint8)
    for start, data in extractor.found.values():
        weights[start : start + len(data)] = data
    return code.getvalue(), weights


def insert(code: bytes, weights: object) -> Any:
    """The callable, whose tensors are views of `weights`."""
    return _Inserter(code, weights).load()
