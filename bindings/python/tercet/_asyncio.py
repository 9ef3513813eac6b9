"""Waiting for launches in an event loop, which watches one descriptor for all of them."""

import asyncio
import itertools
from weakref import WeakKeyDictionary

from . import _native


class _Watcher:
    """The tasks of one loop that await a launch, each by the number that the bell gives for it."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell, self.numbers = _native.Bell(), itertools.count()
        self.waiting: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.bell.fileno(), self._wake)

    def _wake(self) -> None:
        for number in self.bell.take():
            woken = self.waiting.get(number)
            if woken and not woken.done():
                woken.set_result(None)


_watchers: WeakKeyDictionary[asyncio.AbstractEventLoop, _Watcher] = WeakKeyDictionary()


async def until_done(pending: _native.Pending) -> None:
    loop = asyncio.get_running_loop()
    watcher = _watchers.get(loop) or _watchers.setdefault(loop, _Watcher(loop))
    number = next(watcher.numbers)
    try:
        while not pending.done_or_ring(watcher.bell, number):
            watcher.waiting[number] = loop.create_future()
            await watcher.waiting[number]
    except asyncio.CancelledError:
        pending.cancel()
        raise
    finally:
        watcher.waiting.pop(number, None)
