"""Tercet inside a Python process: threads, signals, forks, and the installed files."""

import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tercet


def once_hung(rt, action):
    """Does something on another thread, which can run only if a waiting call releases the GIL."""

    def wait():
        while rt._native.faults_fired() != [3]:
            time.sleep(0.01)
        action()

    threading.Thread(target=wait, daemon=True).start()


def test_ctrl_c_cancels_a_launch_and_changes_nothing():
    source = "kernel void grow(global int *y) { *y += 1; }"
    with tercet.Runtime(policy_toml="deadline.attempt = '3s'", stateless=True) as rt:
        y = rt.zeros(1, np.int32)
        launch = rt.kernel("grow", portable=source).launch(
            tercet.inout(y), global_size=1
        )
        launch.run()
        rt.settle()
        # Left alone, this launch would succeed at its second attempt.
        with rt.inject("hang:lane=all"), pytest.raises(KeyboardInterrupt):
            once_hung(rt, lambda: os.kill(os.getpid(), signal.SIGINT))
            launch.run()
        assert y.numpy() == 1
        launch.run()
        assert y.numpy() == 2


def test_a_signal_handler_may_use_the_runtime(rt, add):
    y, before = (
        rt.zeros(1, np.int32),
        signal.signal(signal.SIGUSR1, lambda *_: rt.close()),
    )
    try:
        with rt.inject("hang:lane=all"), pytest.raises(tercet.CancelledError):
            once_hung(rt, lambda: os.kill(os.getpid(), signal.SIGUSR1))
            add(y, tercet.inout(y), 1, global_size=1)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_threads_share_a_runtime(rt, add):
    x, y = rt.zeros(1, np.int32), rt.zeros(1, np.int32)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: add(x, tercet.inout(y), n, global_size=1), range(200)))
    assert y.numpy() == sum(range(200))


def test_a_forked_child_is_refused_and_can_open_its_own(rt, add):
    # Large enough to be hashed on threads that the child will not have.
    large = np.ones(1 << 20, np.int32)
    y, workers = rt.upload(large), rt.worker_pids()

    def child():
        for call in (
            y.numpy,
            rt.settle,
            lambda: add(y, tercet.inout(y), 1, global_size=1),
        ):
            pytest.raises(tercet.InvalidInputError, call).match("forked")
        rt.close()
        with tercet.Runtime(stateless=True) as own:
            assert own.upload(large).numpy().all()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    assert add(y, tercet.inout(y), 1, global_size=1).is_routine
    assert rt.worker_pids() == workers


def test_the_command_finds_nvrtc_in_this_interpreters_wheel(tmp_path):
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    job = (
        "kernels.k.cuda = 'k.cu'\nlaunch = [{ kernel = 'k', global = [1], args = [] }]"
    )
    (tmp_path / "job.toml").write_text(job)
    command = [
        Path(sys.executable).with_name("tercet"),
        "build",
        "job.toml",
        "--arch",
        "sm_90",
    ]
    subprocess.run(command, cwd=tmp_path, env={"TERCET_CACHE": "/dev/null"}, check=True)
    assert b"cubin" in (tmp_path / "k.image").read_bytes()


def test_a_kernel_that_cannot_use_the_gpu_warns(tmp_path, monkeypatch):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/nv_tegra_release").touch()
    (tmp_path / "libcuda.so.1").touch()
    monkeypatch.setenv("TERCET_SYSROOT", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    with (
        tercet.Runtime(devices="cuda,native", stateless=True) as rt,
        pytest.warns(RuntimeWarning, match="runs on the CPU.*libcuda.so.1") as caught,
    ):
        rt.kernel("k", portable="kernel void k() {}")
    assert caught[0].filename == __file__


def test_workers_are_told_where_this_interpreters_wheels_are(rt, add):
    environment = Path(f"/proc/{rt.worker_pids()[0]}/environ").read_text()
    assert (
        str(Path(np.__file__).parents[1])
        in re.findall("TERCET_PYTHON_PATH=[^\0]*", environment)[0]
    )


def test_the_stubs_match_the_module(tmp_path):
    stubtest = [sys.executable, "-m", "mypy.stubtest", "tercet._native"]
    subprocess.run(stubtest, cwd=tmp_path, check=True)


def test_the_manuals_examples_run():
    manual = (Path(__file__).parents[3] / "docs/reference/python.md").read_text()
    examples = re.findall("```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    exec("\n".join(examples), {})  # noqa: S102


def test_a_broker_elsewhere_is_refused_without_tls_before_any_connection():
    with pytest.raises(tercet.InvalidInputError, match="needs TLS"):
        tercet.Runtime(nats="nats://broker.invalid:4222", stateless=True)


UPGRADED = """
import os, re, signal, numpy as np, tercet
from pathlib import Path
rt = tercet.Runtime(policy_toml="deadline.launch = '3s'", state="state")
double = rt.protect(lambda x: x * 2, np.int32([1]))

library = Path(tercet._native.__file__)
source = re.search(rb"source ([0-9a-f]{16})", os.environb[b"BUILD"])[1]
library.with_name("new").write_bytes(library.read_bytes().replace(source, source[::-1]))
library.with_name("new").replace(library)
for pid in rt.worker_pids():
    os.kill(pid, signal.SIGKILL)
try:
    double(np.int32([2]))
except tercet.Error as error:
    print(error)
print(rt.quarantined())
"""


def test_a_worker_refuses_a_program_from_before_an_upgrade(tmp_path):
    package = shutil.copytree(Path(tercet.__file__).parent, tmp_path / "tercet")
    asking = {"TERCET_WORKER_OF": "which-build"}
    build = subprocess.check_output(package / "tercet-worker", env=asking, text=True)
    said = subprocess.check_output(
        [sys.executable, "-c", UPGRADED],
        cwd=tmp_path,
        env=os.environ | {"BUILD": build},
        text=True,
    )
    assert "the worker is of another build" in said
    assert said.endswith("[]\n")
