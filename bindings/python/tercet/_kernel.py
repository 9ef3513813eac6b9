"""Kernels, their arguments, and launches."""

import functools
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _arrays, _native
from ._acceptance import Check, CheckGuard, judge
from ._buffer import NO_DEADLINE, Buffer, Operand
from ._errors import InvalidInputError, check_callable
from ._native import Argument
from ._pending import Pending
from ._receipt import Receipt

Sizes = SupportsIndex | Sequence[SupportsIndex] | None
Symbols = Mapping[str, object] | None
Priority = Literal["normal", "urgent"] | None
"""`None` leaves it to the cycle or the policy."""

# Looking these up by type keeps NumPy's slower calls off a launch's path.
_AS_GIVEN = frozenset({Argument, int, float, bool})
_SCALARS = {
    dtype.type: _arrays.element(dtype) for dtype in map(np.dtype, "?bBhHiIlLqQefdFD")
}


def _not_a_buffer(given: object) -> InvalidInputError:
    return InvalidInputError(
        f"a kernel cannot write to this {type(given).__name__}; make a buffer with `upload` or "
        "`zeros`, and read it with `numpy()`"
    )


def out(buffer: Operand) -> Argument:
    """A buffer that the kernel writes. It starts as zeros in every attempt."""
    if not isinstance(buffer, Operand):
        raise _not_a_buffer(buffer)
    return buffer._out


def inout(buffer: Operand) -> Argument:
    """A buffer that the kernel reads and writes."""
    if not isinstance(buffer, Operand):
        raise _not_a_buffer(buffer)
    return buffer._inout


def local(size: int) -> Argument:
    """This many bytes of work-group memory: a `__local` pointer, or `extern __shared__`."""
    if not 0 <= size < 1 << 32:
        raise InvalidInputError(f"work-group memory cannot have {size} bytes")
    return Argument.local(size)


def status() -> Argument:
    """A `uint` in global memory that starts as 0. A code written there fails the launch."""
    return Argument.status()


def iteration(dtype: DTypeLike) -> Argument:
    """The number of the sequence's current iteration, as this integer type."""
    return Argument.iteration(_arrays.element(_arrays.lane_dtype(dtype)))


def with_priority(cycle: _native.Cycle, priority: Priority) -> _native.Cycle:
    return cycle if priority is None else cycle.with_priority(str(priority))


class Launch:
    """A launch that has not run. It can be run many times, alone or in a sequence."""

    def __init__(self, native: _native.Launch, guard: CheckGuard) -> None:
        self._native, self._guard = native, guard

    def with_check(self, check: Check) -> "Launch":
        """A copy of the launch, with a check of its outputs after the vote and before the commit.

        Unless `check(outputs)` returns True, the launch raises `KernelReportedError` and every
        buffer stays as it was. The check runs on another thread, within the launch's deadline, and
        must not call the runtime. In a sequence it sees the outputs of the whole sequence.
        """
        check_callable(check)
        guarded = functools.partial(judge, check, self._guard)
        return Launch(self._native.with_check(guarded), self._guard)

    def run(self, *, priority: Priority = None) -> Receipt:
        """Runs it, and returns as soon as a quorum agrees."""
        if priority is None:
            return Receipt(self._native.run())
        return Receipt(with_priority(NO_DEADLINE, priority).run(([self._native], 0, 1)))

    def submit(self, *, priority: Priority = None) -> Pending:
        """Starts it, and returns without its result. It waits only if the queue is full.

        Later calls that use its buffers see what it wrote, or what was there before if it fails.
        """
        self._guard.refuse_in_check()
        cycle = with_priority(NO_DEADLINE, priority)
        return Pending(cycle.submit(([self._native], 0, 1)), self._guard)

    def __await__(self) -> Generator[Any, None, Receipt]:
        """Runs it under asyncio, and does not block the loop even if the queue is full."""
        return Pending(self._native.awaited(), self._guard).__await__()

    def check(self) -> None:
        """Checks its range and arguments, and runs nothing."""
        self._guard.refuse_in_check()
        self._native.check()


class Kernel:
    """A kernel that is built and ready on its lanes."""

    def __init__(
        self,
        native: _native.Kernel,
        name: str,
        upload: Callable[[object], Buffer],
        guard: CheckGuard,
    ) -> None:
        self._native, self._upload, self._guard = native, upload, guard
        self.name = name

    def __call__(
        self,
        /,
        *args: object,
        global_size: Sizes = None,
        local_size: Sizes = None,
        grid: Sizes = None,
        block: Sizes = None,
        symbols: Symbols = None,
        **named: object,
    ) -> Receipt:
        """Runs it, and returns as soon as a quorum agrees.

        The range is `global_size` work-items, in work-groups of `local_size` if that is given; or
        `grid` work-groups of `block`. The arguments come in order, by name, or as one dict.
        `symbols` gives buffers for the kernel's `__constant__` and `__device__` variables.
        """
        sizes = global_size, local_size, grid, block
        return Receipt(self._bind(args, named, sizes, symbols).run())

    def launch(
        self,
        /,
        *args: object,
        global_size: Sizes = None,
        local_size: Sizes = None,
        grid: Sizes = None,
        block: Sizes = None,
        symbols: Symbols = None,
        **named: object,
    ) -> Launch:
        """Takes what a call takes, and runs nothing yet."""
        sizes = global_size, local_size, grid, block
        return Launch(self._bind(args, named, sizes, symbols), self._guard)

    def concurrent_groups(self, size: int, local_memory: int = 0) -> int:
        """The most work-groups of this size that are sure to run at once on every lane."""
        return self._native.concurrent_groups(size, local_memory)

    def _bind(
        self,
        args: Sequence[Any],
        named: dict[str, Any],
        sizes: Sequence[Sizes],
        symbols: Symbols,
    ) -> _native.Launch:
        if not named and len(args) == 1 and isinstance(args[0], dict):
            named = args[0]
            args = ()
        if args and "priority" in named:
            raise InvalidInputError(
                "give a priority as `kernel.launch(...).run(priority=...)`"
            )
        if named and args:
            raise InvalidInputError(
                f"name all the arguments or none, not only {', '.join(named)}; the range is "
                "`global_size` and `local_size`, or `grid` and `block`"
            )
        given: list[Argument | float] = []
        for arg in args or named.values():
            kind = type(arg)
            if kind is Buffer:
                given.append(arg._in)
            else:
                given.append(arg if kind in _AS_GIVEN else self._argument(arg))
        bound = None if symbols is None else self._symbols(symbols)
        launch = self._native.launch(given, tuple(named), sizes)
        return launch.with_symbols(bound) if bound else launch

    def _symbols(self, symbols: object) -> list[tuple[str, Argument]]:
        if not isinstance(symbols, Mapping):
            raise InvalidInputError(
                "`symbols` is a dict of buffers by their variables' names; if a parameter has "
                "that name, give the arguments as one dict"
            )
        bound = []
        for name, given in symbols.items():
            if type(given) in (int, float, bool):
                raise InvalidInputError(
                    f"`{name}` needs a value with a type, such as `np.int32(3)`"
                )
            if not isinstance(given, Argument | Operand):
                given = self._upload(given)
            bound.append((name, given._in if isinstance(given, Operand) else given))
        return bound

    def _argument(self, arg: Any) -> Argument | float:
        if isinstance(arg, Operand):
            return arg._in
        if element := _SCALARS.get(type(arg)):
            return Argument.value(element, bytes(arg.data))
        if isinstance(arg, np.generic):
            value = _arrays.packed(np.asarray(arg))
            if layout := _arrays.layout(value.dtype):
                return Argument.record(value.tobytes(), layout)
            return Argument.value(_arrays.element(value.dtype), value.tobytes())
        return arg if isinstance(arg, int | float) else self._upload(arg)._in

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"
