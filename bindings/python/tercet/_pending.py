"""Launches that are submitted now, and waited for or awaited later."""

from collections.abc import Generator
from typing import Any

from . import _native
from ._acceptance import CheckGuard
from ._receipt import Receipt


class Pending:
    """A launch in flight. If it is dropped, the launch goes on, and `settle` gives its error."""

    def __init__(self, native: _native.Pending, guard: CheckGuard) -> None:
        self._unguarded, self._guard = native, guard

    @property
    def _native(self) -> _native.Pending:
        self._guard.refuse_in_check()
        return self._unguarded

    def wait(self) -> Receipt:
        """Waits until a quorum agrees, or raises the launch's error. It may be called again."""
        return Receipt(self._native.wait())

    def done(self) -> bool:
        """Whether it has its result, so that `wait` would return at once."""
        return self._native.done()

    def cancel(self) -> None:
        """Fails it with `CancelledError`, unless it has already committed. `wait` says which."""
        self._native.cancel()

    def __await__(self) -> Generator[Any, None, Receipt]:
        """As `wait`, under asyncio. Cancelling the task that awaits it cancels the launch."""
        # Importing asyncio is slow, and neither workers nor most programs need it.
        from ._asyncio import until_done

        yield from until_done(self._native).__await__()
        return self.wait()
