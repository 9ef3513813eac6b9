"""Acceptance checks, which see a launch's outputs between the vote and the commit."""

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


def judge(check: Check, outputs: _native.Outputs) -> str | None:
    """Why `check` refuses the outputs. Only a plain yes accepts, so a forgotten `return` cannot."""
    answer = check(Outputs(outputs))
    if isinstance(answer, bool | np.bool_):
        return None if answer else "it returned False"
    return f"it returned {type(answer).__name__}, where it must return True or False"
