"""The caller's folder and environment, which may have changed since the workers were started."""

import os
from typing import NamedTuple


class Surroundings(NamedTuple):
    folder: str
    variables: dict[str, str]


def current() -> Surroundings:
    return Surroundings(os.getcwd(), dict(os.environ))


_entered: list[Surroundings] = []


def enter(wanted: Surroundings) -> None:
    """For a worker, which keeps the variables that are Tercet's own."""
    if _entered == [wanted]:
        return
    if os.path.isdir(wanted.folder):
        os.chdir(wanted.folder)
    for name in os.environ.keys() | wanted.variables.keys():
        value = wanted.variables.get(name)
        if name.startswith("TERCET_") or value == os.environ.get(name):
            continue
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value
    _entered[:] = [wanted]
