"""The journal, saved receipts and lost redundancy, as Python has them."""

import json
import subprocess
import sys

import tercet

PROGRAM = """
import json, numpy as np, tercet
rt = tercet.Runtime("policy.toml", state="state", devices="native")
k = rt.kernel("k", portable="kernel void k(global uint *y) { *y += 1; }")
step = k.launch(tercet.inout(rt.zeros(1, np.uint32)), global_size=1)
with rt.inject("bitflip:lane=1,persistent=true"):
    step.run()
    rt.settle()
print(json.dumps(step.run().report))
"""


def test_a_program_that_just_ends_leaves_a_whole_journal_and_a_known_outage(tmp_path):
    (tmp_path / "policy.toml").write_text(f"journal.path = '{tmp_path}/log'")
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True, capture_output=True
    )
    assert json.loads(ended.stdout)["degraded"]
    lines = (tmp_path / "log/journal-00000001.jsonl").read_text().splitlines()
    kinds = [json.loads(line)["record"] for line in lines]
    assert (kinds.count("launch"), kinds[-1]) == (2, "stop")

    with tercet.Runtime(state=tmp_path / "state", devices="native") as rt:
        (outage,) = rt.out_of_service()
        assert rt.quarantined() == [outage["id"]] == ["cpu/native/1"]
        assert "probation" in outage["next"]
