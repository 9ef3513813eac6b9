"""Cycles, and the sequences and transactions that run in them."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from . import _arrays, _native
from ._buffer import Buffer, check_digest
from ._errors import InvalidInputError
from ._kernel import Launch, Priority, with_priority
from ._pending import Pending
from ._receipt import Receipt


class Cycle:
    """One deadline and one priority for several calls. Each commits or fails on its own."""

    def __init__(self, native: _native.Cycle) -> None:
        self._native = native

    def write(self, buffer: Buffer, data: object, digest: bytes | None = None) -> None:
        """As `Buffer.write`."""
        buffer._write(self._native, data, digest)

    def read(self, buffer: Buffer, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """As `Buffer.numpy`."""
        return buffer._read(self._native, out)

    def run(
        self, *launches: Launch, iterations: int | range = 1, priority: Priority = None
    ) -> Receipt:
        """As `Runtime.run`."""
        cycle = with_priority(self._native, priority)
        return Receipt(cycle.run(_steps(launches, iterations)))

    def submit(
        self, *launches: Launch, iterations: int | range = 1, priority: Priority = None
    ) -> Pending:
        """As `Runtime.submit`."""
        cycle = with_priority(self._native, priority)
        steps = _steps(launches, iterations)
        for launch in launches:
            launch._guard.refuse_in_check()
        return Pending(cycle.submit(steps), launches[0]._guard)

    def transact(
        self,
        *launches: Launch,
        write: Mapping[Buffer, object] | None = None,
        read: Mapping[Buffer, NDArray[Any]] | None = None,
        digests: Mapping[Buffer, bytes] | None = None,
        iterations: int | range = 1,
    ) -> Receipt:
        """Writes buffers, runs a sequence, and reads buffers into arrays, wholly or not at all.

        After any `tercet.Error` but `InternalError`, every buffer and every array is as it was, so
        the call can be made again. `digests` are for the writes, as in `Buffer.write`.
        """
        write, read, digests = map(_by_buffer, (write, read, digests))
        if not digests.keys() <= write.keys():
            raise InvalidInputError("`digests` has a buffer that `write` does not")
        if any(buffer._shape is None for buffer in (*write, *read)):
            raise InvalidInputError(
                "a transaction cannot write or read a resizable buffer"
            )
        for digest in digests.values():
            check_digest(digest)
        writes = [
            (to._native, to._source(data), digests.get(to))
            for to, data in write.items()
        ]
        targets = {
            buffer: buffer._target(out, buffer.shape) for buffer, out in read.items()
        }
        reads = [(it._native, _arrays.flat_bytes(to)) for it, to in targets.items()]
        try:
            return Receipt(
                self._native.transact(_steps(launches, iterations), writes, reads)
            )
        finally:
            # Ctrl-C may be raised after the commit. A copy that was not filled has the old values.
            for buffer, out in read.items():
                if targets[buffer] is not out:
                    out[...] = targets[buffer]


def _by_buffer(given: object) -> Mapping[Buffer, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(
        isinstance(it, Buffer) for it in given
    ):
        raise InvalidInputError(
            "`write`, `read` and `digests` are dicts whose keys are buffers"
        )
    return given


def _steps(
    launches: Sequence[Launch], iterations: int | range
) -> tuple[list[_native.Launch], int, int]:
    numbers = iterations if isinstance(iterations, range) else range(iterations)
    if numbers.step != 1 or not 0 <= numbers.start < numbers.stop < 1 << 64:
        raise InvalidInputError(
            "`iterations` is a count of at least 1, or a range that counts up by 1 from 0 or "
            f"more; {iterations} is neither"
        )
    for launch in launches:
        if not isinstance(launch, Launch):
            raise InvalidInputError(
                f"this {type(launch).__name__} is not a launch; make each with "
                "`kernel.launch(...)`, and pass a list of them as `*launches`"
            )
    return [launch._native for launch in launches], numbers.start, numbers.stop
