"""The record of a launch."""

import json
from functools import cached_property
from typing import Any, Literal

from . import _native


class Receipt:
    """What a launch gives.

    A launch returns as soon as a quorum agrees, so the first look at its receipt may wait for a
    late ballot, or for the examination of a lane that dissented.
    """

    def __init__(self, native: _native.Receipt) -> None:
        self._native = native

    @cached_property
    def report(self) -> dict[str, Any]:
        """All of it, as one of a receipt file's `launches`."""
        report: dict[str, Any] = json.loads(self._native.report())
        return report

    @cached_property
    def is_routine(self) -> bool:
        """Whether all the lanes that the policy asks for gave one answer at the first attempt.

        There is then nothing else to report. If it asks for one lane, the answer is unchecked.
        """
        return self._native.is_routine()

    @property
    def verdict(self) -> Literal["unanimous", "majority", "unchecked", "none"]:
        """How the last attempt's vote ended. One lane's answer is "unchecked"."""
        return self.report["verdict"]

    @property
    def ballots(self) -> list[dict[str, Any]]:
        """Every attempt's lanes, in placement order."""
        return self.report["ballots"]

    def __getstate__(self) -> dict[str, Any]:
        return {"report": self.report, "is_routine": self.is_routine}

    def __repr__(self) -> str:
        outcomes = ", ".join(ballot["outcome"] for ballot in self.ballots)
        return f"<Receipt of {self.report['kernel']}: {self.verdict} ({outcomes})>"
