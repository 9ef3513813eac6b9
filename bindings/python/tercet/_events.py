"""Events, on their way to `logging` and to a runtime's listener."""

import atexit
import json
import logging
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _native

_LOG = logging.getLogger("tercet")
_LEVELS = {"ERROR": logging.ERROR, "WARN": logging.WARNING, "INFO": logging.INFO}


@dataclass(frozen=True)
class Event:
    """Something that happened besides a plain result."""

    name: str
    """What happened, such as `strike` or `degraded`."""
    level: int
    """`logging.ERROR`, `logging.WARNING` or `logging.INFO`."""
    message: str
    """One line for a person."""
    fields: dict[str, Any]
    """The details, such as the `id` of a lane."""


Listener = Callable[[Event], object]


class EventSource:
    """Opens a native runtime, and holds its listener.

    The native runtime refers to this only weakly. The garbage collector cannot see into it, so a
    listener that refers to its runtime would otherwise keep the workers running for good.
    """

    def __init__(self, options: dict[str, object], listener: Listener | None) -> None:
        self._listener = listener
        source = weakref.ref(self)

        def hear(level: str, message: str, details: str) -> None:
            fields = json.loads(details)
            event = Event(fields.pop("event"), _LEVELS[level], message, fields)
            _LOG.log(event.level, "%s", message, extra={"event": event})
            if (alive := source()) and alive._listener:
                try:
                    alive._listener(event)
                except Exception:  # noqa: BLE001
                    _LOG.exception("the listener failed on the event `%s`", event.name)

        self.native = _native.Runtime(options, hear)
        _OPEN.add(self)


_OPEN: weakref.WeakSet[EventSource] = weakref.WeakSet()


@atexit.register
def _deliver_last_events() -> None:
    for source in list(_OPEN):
        source.native.flush_events()
    _native.stop_callbacks()
