"""The scenarios that Rust and C pass too."""

import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import tercet

_, *SCENARIOS = (
    (Path(__file__).parents[3] / "tests/scenarios.txt").read_text().split("\nscenario ")
)


def text(name, rest):
    return f"""kernel void {name}(global uint *state, global uint *status) {{
        size_t i = get_global_id(0); state[i] += 1; {rest} }}"""


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda it: it.splitlines()[0])
def test_scenario(scenario):
    given = defaultdict(list)
    for line in scenario.strip().splitlines()[1:]:
        key, value = line.split(" ", 1)
        given[key].append(value)
    where = (
        {"devices": given["devices"][0]} if given["devices"] else {"virtual_devices": 3}
    )
    forms = {
        it: text("subject", *given[it])
        for it in ("portable", "opencl", "cuda")
        if given[it]
    }
    start = np.arange(64, dtype=np.uint32)

    with tercet.Runtime(
        policy_toml="\n".join(given["policy"]), stateless=True, **where
    ) as rt:
        state = rt.upload(start, "state")
        args = tercet.inout(state), tercet.status()
        grow = rt.kernel("grow", portable=text("grow", ";"))
        for _ in range(3):
            grow(*args, global_size=64)
        rt.settle()
        try:
            with rt.inject(*given["fault"]):
                kernel = rt.kernel(
                    "subject", **forms or {"portable": text("subject", ";")}
                )
                if given["before"]:
                    rt.close()
                receipt = kernel(
                    *args, global_size=int(*given["items"] or [64]), local_size=4
                )
                outcome, grown = f"ok {receipt.verdict}", 4
        except tercet.Error as raised:
            # As it would reach the parent of a `multiprocessing` worker.
            error = pickle.loads(pickle.dumps(raised))
            assert type(error) is getattr(tercet, type(raised).__name__)
            assert error.lost_buffers == (
                ("state",) if error.guarantee == "basic" else ()
            )
            outcome = f"{error.kind} {error.blame} {error.guarantee} {error.code or ''}".strip()
            grown = error.guarantee == "strong" and not given["before"] and 3

        assert [outcome] == given["expect"]
        if grown:
            np.testing.assert_array_equal(state.numpy(), start + grown)
        else:
            pytest.raises(tercet.Error, state.numpy)
