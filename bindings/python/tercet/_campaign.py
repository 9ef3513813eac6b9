"""Many injected faults, judged against a run without any."""

import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from datetime import timedelta
from typing import Any, Unpack

from . import _arrays, _native
from ._errors import Error, InvalidInputError
from ._runtime import Choices, File, Runtime, options


@dataclass(frozen=True)
class Claim:
    """That at least `coverage` of the faults with an effect are corrected or detected in time.

    With `availability`, at least that share of them are corrected, and so give no error.
    """

    coverage: float
    confidence: float = 0.95
    time_limit: timedelta | None = None
    availability: float | None = None


def campaign(
    prepare: Callable[[Runtime], Callable[[], object]],
    trials: int | Claim,
    *,
    seed: int = 0,
    mix: str | Mapping[str, int] = "single",
    control: int | None = None,
    jobs: int = 1,
    report: File | None = None,
    policy: File | None = None,
    **choices: Unpack[Choices],
) -> dict[str, Any]:
    """Runs a workload once for each trial with one fault, and again with no protection.

    `prepare` builds kernels and buffers on a runtime, and returns a function that writes their
    starting contents, runs the launches, and returns the outputs: an array, or a tuple of them.
    A `tercet.Error` from it is a detected fault; any other exception ends the campaign.
    `report` names an HTML file to write. `policy` and further keywords are those of `Runtime`.
    """
    if jobs < 1:
        raise InvalidInputError("`jobs` must be at least 1")
    stops: list[BaseException] = []

    def progress() -> None:
        if stops:
            raise stops[0]

    def prepare_native(native: _native.Runtime) -> Callable[[], bytes]:
        run = prepare(Runtime._from_native(native))

        def outputs() -> bytes:
            try:
                given = run()
                arrays = given if isinstance(given, tuple) else (given,)
                return b"".join(
                    _arrays.packed(_arrays.on_host(it)).tobytes() for it in arrays
                )
            except BaseException as raised:
                if not isinstance(raised, Error):
                    stops.append(raised)
                raise

        return outputs

    plan = {
        "trials": 0 if isinstance(trials, Claim) else trials,
        "claim": astuple(trials) if isinstance(trials, Claim) else None,
        "control": control,
        "mix": mix if isinstance(mix, str) else list(mix.items()),
        "seed": seed,
        "jobs": jobs,
    }
    name = getattr(prepare, "__qualname__", type(prepare).__qualname__)
    policy_file = None if policy is None else os.fspath(policy)
    page = None if report is None else (os.fspath(report), name, policy_file)
    # On another thread, so that this one is free to take Ctrl-C.
    with ThreadPoolExecutor(1) as pool:
        arguments = options(policy, choices), plan, prepare_native, progress, page
        try:
            return json.loads(pool.submit(_native.campaign, *arguments).result())
        except BaseException as raised:
            stops.append(raised)
            raise
