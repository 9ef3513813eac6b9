"""Takes the PyTorch tensors out of a pickled callable, and puts them back.

They lie side by side in one buffer, so Tercet hashes, scrubs and repairs them like any data.
"""

import ctypes
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _gpu, _native, _pickling
from ._pickling import Definitions

# As PyTorch aligns its own memory. Its libraries may round differently at another alignment.
_ALIGNMENT = {"cpu": 64, "cuda": 256}


class Extracted(NamedTuple):
    code: bytes
    """The pickle of a callable without its weights."""
    definitions: Definitions
    weights: NDArray[np.uint8]
    gpu: tuple[str, int] | None
    """The kind and the device of an array that it has on a GPU."""


class _Extractor(_pickling.Pickler):
    def __init__(self, on_gpu: bool) -> None:
        super().__init__((), copies_own=True)
        self._device_type = "cuda" if on_gpu else "cpu"
        self.size = 0
        self.found: dict[tuple[int, int], tuple[int, Any]] = {}
        self.gpu: tuple[str, int] | None = None

    def set_aside(self, value: Any) -> tuple[object, int, int] | None:
        """A storage's dtype, and its start and length among the weights."""
        if kind := _gpu.kind_of(value):
            self.gpu = (
                kind,
                value.get_device() if kind == _gpu.TORCH else value.device.id,
            )
        torch = sys.modules.get("torch")
        if not torch or not isinstance(value, torch.TypedStorage):
            return None
        storage = value._untyped_storage
        if storage.device.type != self._device_type or not (size := storage.nbytes()):
            return None
        if (span := (storage.data_ptr(), size)) not in self.found:
            self.found[span] = self.size, storage
            self.size += size + -size % _ALIGNMENT[self._device_type]
        return value.dtype, self.found[span][0], size


class _Inserter(_pickling.Unpickler):
    def __init__(self, code: bytes, weights: Any) -> None:
        super().__init__(code, ())
        self._weights = weights

    def put_back(self, *stand_in: Any) -> object:
        dtype, start, size = stand_in
        storage = self._weights.untyped_storage()[start : start + size]
        return sys.modules["torch"].TypedStorage(
            wrap_storage=storage, dtype=dtype, _internal=True
        )


def extract(function: object, gpu: tuple[str, int] | None) -> Extracted:
    """The weights are its tensors on a GPU if `gpu` is given or it has any, and else all."""
    if (
        gpu is None
        and (torch := sys.modules.get("torch"))
        and isinstance(function, torch.nn.Module)
    ):
        # This saves a second pass, and copying all the weights in the first.
        first = next((it for it in function.parameters() if it.is_cuda), None)
        gpu = None if first is None else (_gpu.TORCH, first.get_device())
    extractor = _Extractor(gpu is not None)
    code, definitions = extractor.pickle(function)
    if extractor.gpu and not gpu:
        return extract(function, extractor.gpu)
    weights = np.zeros(extractor.size, np.uint8)
    for start, storage in extractor.found.values():
        torch = sys.modules["torch"]
        data = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
        weights[start : start + len(data)] = data.numpy(force=True)
    return Extracted(code, definitions, weights, gpu)


def view(site: _native.Site, address: int | None, size: int) -> Any:
    """The lane's memory at `address` as a tensor of bytes, or else zeros. `None` if it is empty."""
    if not size:
        return None
    import torch

    device = torch.device("cuda", site.device) if site.on_gpu else "cpu"
    if address is None:
        return torch.zeros(size, dtype=torch.uint8, device=device)
    if not site.on_gpu:
        return torch.frombuffer(
            (ctypes.c_char * size).from_address(address), dtype=torch.uint8
        )
    array = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return torch.as_tensor(
        SimpleNamespace(__cuda_array_interface__=array), device=device
    )


def insert(code: bytes, weights: Any) -> tuple[Any, Definitions]:
    """A copy of the callable that shares only `weights`, of which its tensors are views."""
    return _Inserter(code, weights).unpickle()
