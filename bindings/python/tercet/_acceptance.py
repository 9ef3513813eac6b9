"""Acceptance checks, which see a launch's outputs between the vote and the commit."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._buffer import Buffer
from ._errors import InvalidInputError


class Outputs:
    """What a launch wrote, verified and not yet committed."""

    def __init__(self, native: _native.Outputs) -> None:
        self._native = native

    def __getitem__(self, buffer: Buffer) -> NDArray[Any]:
        """What `buffer` will hold if the launch commits. A resizable buffer comes flat."""
        if not isinstance(buffer, Buffer):
            raise InvalidInputError(
                f"index the outputs with a buffer, not with this {type(buffer).__name__}"
            )
        contents = self._native.contents(buffer._native)
        if contents is None:
            raise InvalidInputError(f"the launch does not write `{buffer.name}`")
        shape = buffer._shape
        if shape is None:
            shape = (contents.size() // buffer.dtype.itemsize,)
        return buffer._array(contents, shape, None)


Check = Callable[[Outputs], object]


class CheckGuard(threading.local):
    """Refuses calls on one runtime from a thread that is running one of its acceptance checks.

    The Rust crate refuses only the calls that can block.
    """

    in_check = False

    def refuse_in_check(self) -> None:
        if self.in_check:
            raise InvalidInputError(
                "an acceptance check cannot call the runtime; use the outputs that it is given"
            )


def judge(check: Check, guard: CheckGuard, outputs: _native.Outputs) -> str | None:
    """Why `check` refuses the outputs. Only a plain yes accepts, so a forgotten `return` cannot."""
    guard.in_check = True
    try:
        answer = check(Outputs(outputs))
    finally:
        guard.in_check = False
    if isinstance(answer, bool | np.bool_):
        return None if answer else "it returned False"
    return f"it returned {type(answer).__name__}, where it must return True or False"
