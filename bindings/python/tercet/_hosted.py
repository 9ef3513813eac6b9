"""A protected callable, in a worker. `_protected.py` is the other end."""

import importlib
import math
import operator
import pickle
import sys
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import (
    _arrays,
    _gpu,
    _graphs,
    _native,
    _process,
    _state,
    _structure,
    _torch_settings,
    _weights,
)
from ._pickling import Definitions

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


Loaded = tuple[Any, Definitions]
"""One copy of the callable."""
Result = tuple[bytes, list[Any]]
_ALWAYS_LOOK = 16
"""For this many calls, each looks for a change in the callable. Then only each power of 2 does."""
_KEEPS_STATE = (
    "the callable keeps state from call to call, which no lane could recover; take that state as "
    "an argument, and return its new value"
)
_CHANGES = "the callable changes an argument, which its caller would never see; have it return the new value"


def _call(loaded: Loaded, form: bytes, kinds: list[str], arrays: list[Any]) -> Result:
    """The result without its arrays, and those in C order."""
    function, known = loaded
    given, known = _structure.join(
        form, known, lambda _, at: _structure.from_numpy(kinds[at], arrays[at])
    )
    before = _structure.split(given, known)
    try:
        rest, found, _ = _structure.split(function(*given[0], **given[1]), known)
        after = _structure.split(given, known)
    except BaseException as error:  # noqa: BLE001
        # The first frame is this one.
        frames = error.__traceback__ and error.__traceback__.tb_next
        lines = traceback.format_exception(type(error), error, frames)
        raise _Refusal(f"the callable raised an exception:\n{''.join(lines)}") from None
    if before.rest != after.rest or not all(
        map(operator.is_, before.arrays, after.arrays)
    ):
        raise _Refusal(_CHANGES)
    return rest, [_packed(array).owner for array in found]


def _same_result(one: Result, other: Result) -> bool:
    return one[0] == other[0] and all(map(_are_equal, one[1], other[1]))


class Hosted:
    """One lane's copy of a callable."""

    def __init__(self, packed: bytes, site: _native.Site) -> None:
        path, kinds, self._code, self._size = pickle.loads(packed)
        sys.path[:] = dict.fromkeys([*path, *sys.path])
        _import_libraries(kinds)
        # Loaded now on zeros, so that its first call need not wait for its imports.
        with _gpu.on_lane(site):
            self._loaded = _weights.insert(
                self._code, _weights.view(site, None, self._size)
            )
        self._weights = range(0)
        self._calls = 0
        # Its digest before any call, or `None` once it is seen to have changed.
        self._as_loaded: bytes | None = None

    def __call__(
        self, site: _native.Site, inputs: list[Input], outputs: list[str], capture: bool
    ) -> Arrays | str:
        """The outputs, which are to have these types, or else what went wrong.

        The first input is the weights, and the second is the call without its arrays. Unless the
        call is a step of a sequence, the first output is the same of the result, with the types of
        its arrays. If those are not the other outputs' types, the caller tries again.
        """
        (weights_at, *_), given, *buffers = inputs
        about = pickle.loads(_copy_of(site, _structure.NUMPY, given))
        form, kinds, is_step, settings, raised, surroundings = about
        _import_libraries(kinds)
        _process.enter(surroundings)

        def copies() -> list[Any]:
            return list(map(partial(_copy_of, site), kinds, buffers))

        def call(loaded: Loaded) -> Result:
            arrays = copies()
            result = _call(loaded, form, kinds, arrays)
            if not all(map(_are_equal, arrays, copies())):
                raise _Refusal(_CHANGES)
            return result

        with (
            _gpu.on_lane(site),
            _torch_settings.applied(settings, site.on_gpu, site.threads),
            np.errstate(**dict.fromkeys(raised, "raise")),  # type: ignore[arg-type]
        ):
            try:
                self._bind(site, weights_at, call)
                rest, found = self._call_without_state(site, call)
            except _Refusal as refusal:
                return str(refusal)
            types, graph = (
                [_arrays.element(_packed(array).dtype) for array in found],
                None,
            )
            if types != (outputs if is_step else outputs[1:]):
                if is_step:
                    return f"the callable returns arrays of {types}, but got buffers of {outputs}"
                found = []
            elif (
                capture
                and site.on_gpu
                and _graphs.may_capture([*(arrays := copies()), *found])
            ):
                # A graph gets a copy of its own, whose tensors no later call can replace.
                own = self._load(site)
                before = _state.digest(own[0], self._weights)
                graph = _graphs.capture(
                    partial(_call, own, form, kinds), arrays, (rest, found)
                )
                if before is None or _state.digest(own[0], self._weights) != before:
                    graph = None
            summary = np.frombuffer(pickle.dumps((" ".join(types), rest)), np.uint8)
            found = graph.outputs if graph else found
            results = list(map(_packed, found if is_step else [summary, *found]))
        replay = graph and (
            graph.graph.raw_cuda_graph_exec(),
            [it.data_ptr() for it in graph.inputs],
        )
        return Arrays(
            [(it.address, it.shape) for it in results], replay, (results, graph)
        )

    def _load(self, site: _native.Site) -> Loaded:
        return _weights.insert(
            self._code, _weights.view(site, self._weights.start, self._size)
        )

    def _bind(
        self, site: _native.Site, address: int, call: Callable[[Loaded], Result]
    ) -> None:
        """Has the callable use the weights that lie at `address`."""
        weights = range(address, address + self._size)
        if self._calls and weights == self._weights:
            return
        if self._size and not self._calls:
            # The lane's weights are read-only, so a write to them would only be seen as a crash.
            original = _weights.view(site, address, self._size)
            self._loaded, copy = (None, ()), original.clone()
            call(_weights.insert(self._code, copy))
            if not copy.equal(original):
                raise _Refusal(_KEEPS_STATE)
        self._weights, self._calls = weights, 0
        self._loaded = self._load(site)
        self._as_loaded = _state.digest(self._loaded[0], weights)

    def _call_without_state(
        self, site: _native.Site, call: Callable[[Loaded], Result]
    ) -> Result:
        """A callable that changes itself may only be caching. It must then agree with a new copy."""
        # Looking takes a while, so it is done less and less often.
        looks = self._calls <= _ALWAYS_LOOK or self._calls.bit_count() == 1
        if (
            self._calls
            and looks
            and self._as_loaded != _state.digest(self._loaded[0], self._weights)
        ):
            self._as_loaded = None
        self._calls += 1
        result = call(self._loaded)
        if self._as_loaded is None and not _same_result(result, call(self._load(site))):
            raise _Refusal(_KEEPS_STATE)
        return result
