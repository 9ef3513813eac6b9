"""Job files."""

import json
import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import tercet

COMMAND = [sys.executable, "-m", "tercet"]


@pytest.fixture
def job(tmp_path):
    subprocess.run([*COMMAND, "init", tmp_path], check=True, capture_output=True)
    return tmp_path / "job.toml"


def test_a_job_masks_a_fault_and_its_receipt_verifies(job, tmp_path):
    policy, out = tmp_path / "policy.toml", tmp_path / "out"
    with tercet.Runtime(policy, stateless=True) as rt, rt.inject("bitflip:lane=1"):
        receipt = rt.run_job(job, out)
    assert (np.load(out / "y.npy") == 2 * np.arange(1024)).all()
    assert receipt == json.loads((out / "receipt.json").read_text())
    assert (receipt["summary"]["masked"], receipt["injected"]) == (1, True)
    assert receipt["policy"]["file"] == str(policy)
    subprocess.run([*COMMAND, "verify", out / "receipt.json"], check=True)


def test_a_mistake_names_its_line_and_leaves_the_runtime_usable(rt, job, tmp_path):
    sound, out = job.read_text(), tmp_path / "out"
    job.write_text(sound.replace('kernel = "saxpy"', 'kernel = "saxp"'))
    with pytest.raises(tercet.InvalidInputError, match=r"job.toml:\d+"):
        rt.run_job(job, out)
    assert [it.name for it in out.glob("[!.]*")] == ["receipt.failed.json"]

    job.write_text(sound.replace("f32 = 2.0", "f32 = 16777217"))
    with pytest.warns(RuntimeWarning, match="16777217"):
        assert rt.run_job(job, out)["ok"]


def test_a_failed_launch_raises_its_own_error(rt, job, tmp_path):
    with (
        rt.inject("oom:lane=all,rate=1"),
        pytest.raises(tercet.ResourcesError) as raised,
    ):
        rt.run_job(job, tmp_path / "out")
    assert raised.value.receipt.verdict == "none"


def test_ctrl_c_stops_a_job_of_short_launches(rt, job, tmp_path):
    job.write_text("run.repeat = 1000000000\n" + job.read_text())
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        rt.run_job(job, tmp_path / "out")
    failed = json.loads((tmp_path / "out/receipt.failed.json").read_text())
    assert failed["error"]["kind"] == "cancelled"
