"""The record of a launch."""

import json
import threading
from collections.abc import Callable
from typing import Any, Literal

from . import _native


class Receipt:
    """What a launch gives.

    A launch returns as soon as a quorum agrees, so a look at its receipt may wait for a late
    ballot, or for the examination of a lane that dissented. It waits for at most half of the time
    that the launch left of its deadline, and in a cycle a quarter. It then sees the record as it
    stands, and a later look may see more.
    """

    def __init__(self, native: _native.Receipt) -> None:
        self._native = native
        self._complete: dict[str, Any] = {}

    def _look(self, part: str, look: Callable[[], Any]) -> Any:
        if part in self._complete:
            return self._complete[part]
        found, is_complete = look()
        return self._complete.setdefault(part, found) if is_complete else found

    @property
    def is_settled(self) -> bool:
        """Whether the record is complete. This never waits."""
        return "report" in self._complete or self._native.is_settled()

    @property
    def report(self) -> dict[str, Any]:
        """All of it, as one of a receipt file's `launches`."""

        def look() -> tuple[Any, bool]:
            text, is_complete = self._native.report()
            return json.loads(text), is_complete

        report: dict[str, Any] = self._look("report", look)
        return report

    @property
    def is_routine(self) -> bool:
        """Whether all the lanes that the policy asks for gave one answer at the first attempt.

        There is then nothing else to report. If it asks for one lane, the answer is unchecked.
        """
        return bool(self._look("is_routine", lambda: self._native.is_routine()))

    @property
    def verdict(self) -> Literal["unanimous", "majority", "unchecked", "none"]:
        """How the last attempt's vote ended. One lane's answer is "unchecked"."""
        return self.report["verdict"]

    @property
    def ballots(self) -> list[dict[str, Any]]:
        """Every attempt's lanes, in placement order."""
        return self.report["ballots"]

    def __getstate__(self) -> dict[str, Any]:
        return {"_complete": {"report": self.report, "is_routine": self.is_routine}}

    def __repr__(self) -> str:
        outcomes = ", ".join(ballot["outcome"] for ballot in self.ballots)
        return f"<Receipt of {self.report['kernel']}: {self.verdict} ({outcomes})>"


class LastReceipt:
    """For what returns its results, and so keeps its receipts."""

    def __init__(self) -> None:
        self._latest = threading.local()

    @property
    def receipt(self) -> Receipt | None:
        """The receipt of this thread's latest call that was voted on and succeeded."""
        return getattr(self._latest, "receipt", None)

    def _keep(self, receipt: Receipt) -> None:
        self._latest.receipt = receipt
