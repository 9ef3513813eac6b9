"""The runtime, and injected faults."""

import itertools
import json
import math
import operator
import os
import re
import sys
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arrays, _gpu, _native, _shipping
from ._acceptance import CheckGuard
from ._buffer import NO_DEADLINE, Buffer, Scratch
from ._cycle import Cycle
from ._errors import InvalidInputError, check_callable
from ._events import EventSource, Listener
from ._kernel import Kernel, Launch, Priority, with_priority
from ._model import Model
from ._pending import Pending
from ._protected import Protected
from ._receipt import Receipt

File = str | os.PathLike[str]
Text = str | os.PathLike[str] | None
"""Source code, or a `Path` to it."""
Compiled = bytes | File | None
"""Compiled code, or the name of its file."""
Shape = int | Sequence[int]


def wheel_folders() -> list[str]:
    """Where this interpreter's packages are, NVRTC and ONNX Runtime among them."""
    return [
        entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)
    ]


class Choices(TypedDict, total=False):
    """What goes into a runtime, besides its policy's file."""

    policy_toml: str | None
    devices: str | None
    prefer: str | None
    state: File | None
    stateless: bool
    cache: File | None
    virtual_devices: int | None
    nats: str | None


def options(policy: File | None, choices: Choices) -> dict[str, object]:
    """Every choice, checked and ready for the native module."""
    defaults = dict.fromkeys(Choices.__annotations__) | {"stateless": False}
    if unknown := choices.keys() - defaults.keys():
        raise TypeError(
            f"a runtime has no option {min(unknown)}; it has {', '.join(defaults)}"
        )
    if policy is not None and choices.get("policy_toml"):
        raise InvalidInputError("give `policy` or `policy_toml`, not both")
    if choices.get("state") is not None and choices.get("stateless"):
        raise InvalidInputError("give `state` or `stateless`, not both")
    _native.find_wheels_in(wheel_folders())
    return {**defaults, **choices, "policy_file": policy}


@dataclass(frozen=True, kw_only=True)
class Tolerance:
    """How far float outputs may differ between lanes: `rel` and `abs`, or `ulp`."""

    rel: float = 0.0
    abs: float = 0.0
    ulp: int | None = None

    def __post_init__(self) -> None:
        if self.ulp is not None and (
            self.rel or self.abs or not 0 <= self.ulp < 1 << 32
        ):
            raise InvalidInputError(
                "give `rel` and `abs`, or else a `ulp` that is not negative"
            )


@dataclass
class Faults:
    """The faults of one `with runtime.inject(...)` block."""

    fired: dict[str, int] = field(default_factory=dict)
    """How often each fired. It is filled in when the block ends."""


class Runtime:
    """Runs kernels redundantly. Any thread may use it.

    Its workers end with `close`, with its `with` block, or when it and all its kernels and buffers
    are gone.
    """

    _policy: File | None = None

    def __init__(
        self,
        policy: File | None = None,
        *,
        listener: Listener | None = None,
        **choices: Unpack[Choices],
    ) -> None:
        """Takes the policy's file, and as keywords `policy_toml` (its text), `devices`, `prefer`,
        `state`, `stateless`, `cache`, `virtual_devices` and `nats`.

        Each event goes to the logger `tercet`, and then to `listener`, on a thread of Tercet's.
        """
        if listener is not None:
            check_callable(listener)
        self._events = EventSource(options(policy, choices), listener)
        self._unguarded, self._guard = self._events.native, CheckGuard()
        self._policy = policy
        weakref.finalize(self, _warn_of_unclaimed_error, self._native)

    @classmethod
    def _from_native(cls, native: _native.Runtime) -> Self:
        runtime = cls.__new__(cls)
        runtime._unguarded, runtime._guard = native, CheckGuard()
        return runtime

    @property
    def _native(self) -> _native.Runtime:
        self._guard.refuse_in_check()
        return self._unguarded

    @cached_property
    def _numbers(self) -> Iterator[int]:
        return itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the workers. Calls under way, and later ones, raise `CancelledError`."""
        self._native.close()
        _warn_of_unclaimed_error(self._native)

    def kernel(
        self,
        name: str,
        *,
        portable: Text = None,
        opencl: Text = None,
        cuda: Text = None,
        image: Compiled = None,
        cubin: Compiled = None,
        ptx: Compiled = None,
        spirv: Compiled = None,
        opencl_binary: Compiled = None,
        native: Compiled = None,
        library: Compiled = None,
        cuda_library: Compiled = None,
        onnx: Compiled = None,
        signature: Sequence[str] = (),
        processor: str | None = None,
        entry: str | None = None,
        include: File | Sequence[File] = (),
        defines: Mapping[str, str | float] | None = None,
        needs: Sequence[str] = (),
        tolerance: Tolerance | None = None,
        fast_floats: bool = False,
        device_floats: bool = False,
    ) -> Kernel:
        """Places a kernel and builds it. Each keyword is as in a job file."""
        sources = {"portable": portable, "opencl": opencl, "cuda": cuda}
        for kind, text in sources.items():
            if isinstance(text, str) and re.fullmatch(r"[^\n{;]*\.(cl|cu)", text):
                raise InvalidInputError(
                    f"a str is taken as source code; for a file, give `{kind}=Path({text!r})`"
                )
        forms = {
            kind: it.encode() if isinstance(it, str) else it
            for kind, it in sources.items()
        }
        compiled = {"image": image, "cubin": cubin, "ptx": ptx, "spirv": spirv}
        compiled |= {"opencl_binary": opencl_binary, "native": native}
        compiled |= {"library": library, "cuda_library": cuda_library, "onnx": onnx}
        return self._load(
            name,
            forms | compiled,
            tolerance,
            signature=signature,
            processor=processor,
            entry=entry,
            include=[include] if isinstance(include, str | os.PathLike) else include,
            defines=defines,
            needs=needs,
            fast_floats=fast_floats,
            device_floats=device_floats,
        )

    def model(
        self, path: File, *, name: str | None = None, tolerance: Tolerance | None = None
    ) -> Model:
        """Loads an ONNX model on CPU lanes. Its name in policies is its file's, without `.onnx`."""
        kernel = self._load(name or Path(path).stem, {"onnx": path}, tolerance)
        return Model(kernel, self.resizable)

    def protect(
        self,
        function: Callable[..., object],
        /,
        *example: object,
        name: str | None = None,
        tolerance: Tolerance | None = None,
    ) -> Protected:
        """Copies a callable or a PyTorch module to the lanes, and tries it on the `example`.

        They are CUDA lanes if it or the example has an array on a GPU, and else CPU lanes.
        """
        check_callable(function)
        packed = _shipping.pack(function, example)
        script = Path(__file__).with_name("_worker.py")
        command = [sys.executable, "-P", str(script)]
        self._native.use_interpreter(command, packed.gpu is not None)
        name = name or getattr(function, "__name__", None) or type(function).__name__
        form = "cuda_python" if packed.gpu else "python"
        kernel = self._load(name, {form: packed.code}, tolerance)
        weights = self.upload(packed.weights, f"weights of {name}")
        module = _shipping.torch_module(function)
        protected = Protected(kernel, weights, self.resizable, module, packed)
        if example:
            protected(*example)
        return protected

    def _load(
        self,
        name: str,
        forms: Mapping[str, Compiled],
        tolerance: Tolerance | None,
        *,
        signature: Sequence[str] = (),
        processor: str | None = None,
        entry: str | None = None,
        include: Sequence[File] = (),
        defines: Mapping[str, str | float] | None = None,
        needs: Sequence[str] = (),
        fast_floats: bool = False,
        device_floats: bool = False,
    ) -> Kernel:
        description = {
            "name": name,
            "forms": [(kind, it) for kind, it in forms.items() if it is not None],
            "entry": entry,
            "include": include,
            "defines": [
                (macro, str(int(value) if isinstance(value, bool) else value))
                for macro, value in (defines or {}).items()
            ],
            "needs": [needs] if isinstance(needs, str) else needs,
            "signature": signature,
            "processor": processor,
            "within": (tolerance.rel, tolerance.abs)
            if tolerance and tolerance.ulp is None
            else None,
            "fast_floats": fast_floats,
            "device_floats": device_floats,
            "ulp": tolerance and tolerance.ulp,
        }
        native = self._native.kernel(description)
        if message := native.cpu_fallback():
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return Kernel(native, name, self.upload, self._guard)

    def upload(self, data: object, name: str | None = None) -> Buffer:
        """A buffer with the shape, dtype and values of a NumPy, CuPy or PyTorch array."""
        if on_gpu := _gpu.find(data):
            name, element = self._named(name), _arrays.element(on_gpu.dtype)
            if native := self._native.device_buffer(name, element, on_gpu.span):
                return Buffer(native, name, on_gpu.shape, on_gpu.dtype)
            data = on_gpu.owner
        array = _arrays.packed(_arrays.on_host(data))
        return self._buffer(name, array.shape, array.dtype, _arrays.flat_bytes(array))

    def zeros(self, shape: Shape, dtype: DTypeLike, name: str | None = None) -> Buffer:
        """A buffer of zeros."""
        return self._buffer(name, _shape(shape), _arrays.lane_dtype(dtype), None)

    def resizable(self, dtype: DTypeLike, name: str | None = None) -> Buffer:
        """An output that takes whatever shape a function or a model gives it."""
        name, dtype = self._named(name), _arrays.lane_dtype(dtype)
        native = self._native.resizable(name, _arrays.element(dtype))
        return Buffer(native, name, None, dtype)

    def scratch(
        self, shape: Shape, dtype: DTypeLike, name: str | None = None
    ) -> Scratch:
        """Working memory for sequences. Its first use in each must be as `out`."""
        name, shape, dtype = self._named(name), _shape(shape), _arrays.lane_dtype(dtype)
        native = self._native.scratch(name, _arrays.element(dtype), math.prod(shape))
        return Scratch(native, name, shape, dtype)

    def _named(self, name: str | None) -> str:
        return name or f"buffer{next(self._numbers)}"

    def _buffer(
        self,
        name: str | None,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        data: NDArray[np.uint8] | None,
    ) -> Buffer:
        name, element = self._named(name), _arrays.element(dtype)
        native = self._native.buffer(name, element, math.prod(shape), data)
        return Buffer(native, name, shape, dtype)

    def run(
        self, *launches: Launch, iterations: int | range = 1, priority: Priority = None
    ) -> Receipt:
        """Runs a sequence: all the launches for each iteration, with one vote and one commit."""
        return Cycle(NO_DEADLINE).run(
            *launches, iterations=iterations, priority=priority
        )

    def submit(
        self, *launches: Launch, iterations: int | range = 1, priority: Priority = None
    ) -> Pending:
        """As `Launch.submit`, for a sequence."""
        return Cycle(NO_DEADLINE).submit(
            *launches, iterations=iterations, priority=priority
        )

    def run_job(self, job: File, out: File = "out") -> dict[str, Any]:
        """Runs a job file as `tercet run` does, and returns the receipt.

        The saved buffers and `receipt.json` go to the folder `out`, all or none. Ctrl-C stops the
        job, and closes the runtime.
        """

        def warn(message: str) -> None:
            warnings.warn(message, RuntimeWarning, stacklevel=3)

        return json.loads(_native.run_job(self._native, (job, out, self._policy), warn))

    def cycle(
        self, seconds: float | None = None, *, priority: Priority = None
    ) -> Cycle:
        """Begins a cycle that must be over in this time, or in the policy's `[deadline] cycle`."""
        return Cycle(with_priority(self._native.cycle(seconds), priority))

    def settle(self) -> None:
        """Waits for earlier calls, late ballots, repairs, restarts, the ledger and the listener.

        It raises the error of a launch whose `Pending` was dropped.
        """
        self._native.settle()

    def devices(self) -> dict[str, list[dict[str, Any]]]:
        """The devices and their health, as `tercet devices --json` prints them."""
        return json.loads(self._native.inventory())

    def health(self, id: str) -> str:
        """How a device or a lane stands, such as `healthy` or `quarantined`."""
        return self._native.health(id)

    def out_of_service(self) -> list[dict[str, Any]]:
        """The lanes and devices that cast no votes: since when, why, and what happens next."""
        return self.devices().get("out_of_service", [])

    def quarantined(self) -> list[str]:
        """The ids of all that is out of service, whoever took it out."""
        return self._native.quarantined()

    def release(self, id: str) -> None:
        """Ends a device's or a lane's quarantine, if it passes its known-answer test."""
        self._native.release(id)

    def metrics(self) -> str:
        """Votes, latencies, recoveries and health, as OpenMetrics text."""
        return self._native.metrics()

    def worker_pids(self) -> list[int]:
        """The ids of the processes that hold lanes now."""
        return self._native.worker_pids()

    @contextmanager
    def inject(self, *faults: str, must_fire: bool = True) -> Iterator[Faults]:
        """Injects faults, such as `bitflip:lane=1`, for the length of a `with` block.

        A fault that never fired tested nothing, so the block then ends in an `AssertionError`.
        """
        if self._native.faults_fired():
            raise InvalidInputError(
                "faults are injected already; give them all to one `inject`"
            )
        block = Faults()
        try:
            for fault in faults:
                self._native.inject(fault)
            yield block
        finally:
            for fault, count in zip(faults, self._native.faults_fired(), strict=False):
                block.fired[fault] = block.fired.get(fault, 0) + count
            self._native.clear_faults()
        idle = [fault for fault, count in block.fired.items() if count == 0]
        if must_fire and idle:
            raise AssertionError(f"these faults never fired: {', '.join(idle)}")


def _warn_of_unclaimed_error(native: _native.Runtime) -> None:
    if message := native.take_unclaimed_error():
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _shape(shape: Shape) -> tuple[int, ...]:
    sizes = tuple(
        map(operator.index, shape if isinstance(shape, Sequence) else [shape])
    )
    if min(sizes, default=0) < 0 or math.prod(sizes) >= 1 << 64:
        raise InvalidInputError(f"a buffer cannot have the shape {sizes}")
    return sizes
