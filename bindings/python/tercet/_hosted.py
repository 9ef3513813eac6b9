"""A protected callable, in a worker. `_protected.py` is the other end."""

import importlib
import math
import pickle
import sys
import traceback
from collections.abc import Callable
from functools import partial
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


def _import_libraries(kinds: list[str]) -> None:
    """Only a library that is imported can be told the lane's stream and the caller's settings."""
    for kind in set(kinds) - {_structure.NUMPY, _structure.SCALAR}:
        importlib.import_module("cupy" if kind == _gpu.CUPY else "torch")


class _Refusal(Exception):
    """What the caller is told."""


def _call(
    function: Any, form: bytes, kinds: list[str], arrays: list[Any]
) -> tuple[bytes, list[Any]]:
    """The result without its arrays, and those in C order."""
    args, named = _structure.join(
        form, lambda _, at: _structure.from_numpy(kinds[at], arrays[at])
    )
    try:
        rest, found = _structure.split(function(*args, **named))
    except BaseException as error:  # noqa: BLE001
        # The first frame is this one.
        frames = error.__traceback__ and error.__traceback__.tb_next
        lines = traceback.format_exception(type(error), error, frames)
        raise _Refusal(f"the callable raised an exception:\n{''.join(lines)}") from None
    return rest, [_packed(array).owner for array in found]


class Hosted:
    """One lane's copy of a callable."""

    def __init__(self, packed: bytes, site: _native.Site) -> None:
        path, kinds, self._code, self._size = pickle.loads(packed)
        sys.path[:] = dict.fromkeys([*path, *sys.path])
        _import_libraries(kinds)
        # Loaded now on zeros, so that its first call need not wait for its imports.
        with _gpu.on_lane(site):
            self._function = _weights.insert(
                self._code, _weights.view(site, None, self._size)
            )
        self._weights_at: int | None = None

    def __call__(
        self, site: _native.Site, inputs: list[Input], outputs: list[str], capture: bool
    ) -> Arrays | str:
        """The outputs, which are to have these types, or else what went wrong.

        The first input is the weights, and the second is the call without its arrays. Unless the
        call is a step of a sequence, the first output is the same of the result, with the types of
        its arrays. If those are not the other outputs' types, the caller tries again.
        """
        weights, given, *buffers = inputs
        form, kinds, is_step, settings = pickle.loads(
            _copy_of(site, _structure.NUMPY, given)
        )
        _import_libraries(kinds)

        def copies() -> list[Any]:
            return list(map(partial(_copy_of, site), kinds, buffers))

        with (
            _gpu.on_lane(site),
            _torch_settings.applied(settings, site.on_gpu, site.threads),
        ):
            try:
                self._bind(
                    site, weights[0], lambda it: _call(it, form, kinds, copies())
                )
                call, arrays = partial(_call, self._function, form, kinds), copies()
                rest, found = call(arrays)
            except _Refusal as refusal:
                return str(refusal)
            if not all(map(_are_equal, arrays, copies())):
                return (
                    "the callable changes an array that it is given, which its caller would never "
                    "see; have it return the new array"
                )
            types, graph = (
                [_arrays.element(_packed(array).dtype) for array in found],
                None,
            )
            if types != (outputs if is_step else outputs[1:]):
                if is_step:
                    return f"it returns arrays of {types}, and got buffers of {outputs}"
                found = []
            elif (
                capture
                and site.on_gpu
                and (graph := _graphs.capture(call, arrays, (rest, found)))
            ):
                found = graph.outputs
            summary = np.frombuffer(pickle.dumps((" ".join(types), rest)), np.uint8)
            results = list(map(_packed, found if is_step else [summary, *found]))
        replay = graph and (
            graph.graph.raw_cuda_graph_exec(),
            [it.data_ptr() for it in graph.inputs],
        )
        owners = results, graph, self._function
        return Arrays([(it.address, it.shape) for it in results], replay, owners)

    def _bind(
        self, site: _native.Site, address: int, call: Callable[[Any], object]
    ) -> None:
        """Has the callable use the weights that lie at `address`."""
        if not self._size or address == self._weights_at:
            return
        weights = _weights.view(site, address, self._size)
        if self._weights_at is None:
            # The lane's weights are read-only, so a write to them would only be seen as a crash.
            self._function, copy = None, weights.clone()
            call(_weights.insert(self._code, copy))
            if not copy.equal(weights):
                raise _Refusal(
                    "the callable keeps state in its own tensors, which no lane could recover; "
                    "take that state as an argument, and return its new value"
                )
        self._function, self._weights_at = _weights.insert(self._code, weights), address
