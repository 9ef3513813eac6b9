"""A protected callable, in a worker. `_protected.py` is the other end."""

import importlib
import math
import pickle
import sys
import traceback
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _gpu, _graphs, _native, _structure, _torch_settings, _weights

Input = tuple[int, str, list[int]]
"""A buffer's address, type and shape."""


class Arrays(NamedTuple):
    """As `Arrays` in `worker.rs`."""

    outputs: list[tuple[int, tuple[int, ...]]]
    graph: tuple[int, list[int]] | None
    owners: object


class _Packed(NamedTuple):
    """An array of any kind, in C order."""

    owner: Any
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    address: int


def _packed(array: Any) -> _Packed:
    if on_gpu := _gpu.find(array):
        return _Packed(on_gpu.owner, on_gpu.dtype, on_gpu.shape, on_gpu.address)
    on_host = _arrays.packed(_arrays.on_host(array))
    return _Packed(on_host, on_host.dtype, on_host.shape, on_host.ctypes.data)


def _copy_of(site: _native.Site, kind: str, buffer: Input) -> Any:
    """A callable gets copies, so nothing that it keeps can point into the lane."""
    address, dtype, shape = buffer[0], _arrays.dtype_of(buffer[1]), tuple(buffer[2])
    if kind in (_gpu.TORCH, _gpu.CUPY):
        copy = _packed(_gpu.empty(kind, dtype, shape, site.device).owner)
    else:
        copy = _packed(np.empty(shape, dtype))
    site.copy(copy.address, address, math.prod(shape) * dtype.itemsize)
    return copy.owner


def _are_equal(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray):
        return np.array_equal(_arrays.flat_bytes(one), _arrays.flat_bytes(other))
    return _gpu.are_equal(one, other)


class Hosted:
    """One lane's copy of a callable."""

    def __init__(self, packed: bytes, site: _native.Site) -> None:
        path, kinds, self._code, self._size = pickle.loads(packed)
        sys.path[:] = dict.fromkeys([*path, *sys.path])
        _import_libraries(kinds)
        # Loaded now on zeros, so that its first call need not wait for its imports.
        self._load(site, None)

    def _load(self, site: _native.Site, weights_at: int | None) -> None:
        with _gpu.on_lane(site):
            self._function = _weights.insert(self._code, self._size, site, weights_at)
        self._weights_at = weights_at

    def __call__(
        self, site: _native.Site, inputs: list[Input], outputs: list[str], capture: bool
    ) -> Arrays | str:
        """The outputs, which are to have these types, or else what went wrong.

        The first input is the weights, and the second is the call without its arrays. The first
        output is the same of the result, with the types of its arrays. If those are not the types
        of the other outputs, those stay empty and the caller tries again.
        """
        weights, given, *buffers = inputs
        if self._size and weights[0] != self._weights_at:
            self._load(site, weights[0])
        form, kinds, is_step, settings = pickle.loads(_copy_of(site, _structure.NUMPY, given))
        _import_libraries(kinds)

        def call(arrays: list[Any]) -> tuple[bytes, list[Any]]:
            args, named = _structure.join(form, lambda kind, at: _structure.from_numpy(kind, arrays[at]))
            rest, found = _structure.split(self._function(*args, **named))
            return rest, [_packed(array).owner for array in found]

        def copies() -> list[Any]:
            return [_copy_of(site, kind, buffer) for kind, buffer in zip(kinds, buffers, strict=True)]

        with _gpu.on_lane(site), _torch_settings.applied(settings, site.on_gpu, site.threads):
            arrays = copies()
            try:
                rest, found = call(arrays)
            except BaseException as error:  # noqa: BLE001
                return _describe(error)
            if not all(map(_are_equal, arrays, copies())):
                return (
                    "the callable changes an array that it is given, which its caller would never "
                    "see; have it return the new array"
                )
            types = [_arrays.element(_packed(array).dtype) for array in found]
            graph = None
            if types != outputs[1:]:
                if is_step:
                    return f"it returns arrays of {types}, and got buffers of {outputs[1:]}"
                found = []
            elif capture and site.on_gpu:
                graph = _graphs.capture(call, arrays, (rest, found))
            summary = np.frombuffer(pickle.dumps((" ".join(types), rest)), np.uint8)
            results = [_packed(it) for it in (summary, *(graph.outputs if graph else found))]
        replay = graph and (graph.graph.raw_cuda_graph_exec(), [it.data_ptr() for it in graph.inputs])
        owners = results, graph, self._function
        return Arrays([(it.address, it.shape) for it in results], replay, owners)


def _import_libraries(kinds: list[str]) -> None:
    """Only a library that is imported can be told the lane's stream and the caller's settings."""
    for kind in set(kinds) - {_structure.NUMPY, _structure.SCALAR}:
        importlib.import_module("cupy" if kind == _gpu.CUPY else "torch")


def _describe(error: BaseException) -> str:
    # The first two frames are this file's.
    frames = error.__traceback__
    for _ in range(2):
        frames = frames and frames.tb_next
    lines = traceback.format_exception(type(error), error, frames)
    return f"the callable raised an exception:\n{''.join(lines)}"
