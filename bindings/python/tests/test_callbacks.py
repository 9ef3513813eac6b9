"""Listeners, logging and acceptance checks."""

import asyncio
import gc
import logging
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
import tercet
from conftest import ADD


def step(rt, add, y, n=1):
    return add.launch(np.int32([0, 0]), tercet.inout(y), n, global_size=2)


async def wait_for(awaitable):
    await awaitable


def quarantine_a_lane(rt):
    add, y = rt.kernel("add", portable=ADD), rt.zeros(2, np.int32)
    with rt.inject("bitflip:lane=1,persistent=true"):
        step(rt, add, y).run()
        rt.settle()


def test_a_quarantine_is_heard_and_logged_and_again_after_a_restart(tmp_path, caplog):
    heard = []
    with tercet.Runtime(state=tmp_path, listener=heard.append) as rt:
        quarantine_a_lane(rt)
        [event] = [it for it in heard if it.name == "quarantined"]
    assert (event.level, event.fields["id"]) == (logging.WARNING, "cpu/native/1")
    assert event in [it.event for it in caplog.records if it.name == "tercet"]

    caplog.clear()
    tercet.Runtime(state=tmp_path).close()
    assert "degraded: cpu/native/1 is out of service since" in caplog.text


def test_a_listener_that_raises_is_logged_and_hears_the_rest(caplog):
    names = []

    def listener(event):
        names.append(event.name)
        raise OSError("the pager is down")

    with tercet.Runtime(stateless=True, listener=listener) as rt:
        quarantine_a_lane(rt)
    assert {"quarantined", "degraded"} <= set(names)
    assert "the pager is down" in caplog.text


def test_a_listener_that_refers_to_its_runtime_does_not_keep_it():
    class Controller:
        def __init__(self):
            self.rt = tercet.Runtime(stateless=True, listener=self.hear)

        def hear(self, event):
            pass

    runtime = weakref.ref(Controller().rt)
    gc.collect()
    assert runtime() is None


@pytest.mark.parametrize("body", ["time.sleep(60)", "while True: pass", "print(event)"])
def test_a_program_with_a_busy_listener_exits_cleanly(body, tmp_path):
    script = f"""
import time, numpy as np, tercet
def listener(event):
    {body}
rt = tercet.Runtime(stateless=True, listener=listener)
add, y = rt.kernel("add", portable={ADD!r}), rt.zeros(2, np.int32)
with rt.inject("bitflip:lane=1"):
    add(np.int32([0, 0]), tercet.inout(y), 1, global_size=2).verdict
"""
    command = [sys.executable, "-c", script]
    ended = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=50, check=False
    )
    assert ended.returncode == 0, ended.stderr
    assert "cpu/native/1" in ended.stderr


def test_a_refused_result_is_not_committed_however_the_launch_is_run(rt, add):
    y, into = rt.zeros((1, 2), np.int32), np.full((1, 2), -1, np.int32)
    checked = step(rt, add, y, 3).with_check(lambda outputs: outputs[y][0, 1] <= 5)
    checked.run()

    for run in (
        checked.run,
        lambda: checked.submit().wait(),
        lambda: asyncio.run(wait_for(checked)),
        lambda: rt.run(step(rt, add, y, 0), checked),
        lambda: rt.cycle(30).transact(checked, read={y: into}),
    ):
        with pytest.raises(tercet.KernelReportedError, match="returned False"):
            run()
    assert (y.numpy().tolist(), into.tolist()) == ([[3, 3]], [[-1, -1]])


@pytest.mark.parametrize(
    ("check", "words"),
    [
        (lambda outputs, y, x: None, "returned NoneType"),
        (lambda outputs, y, x: "too hot", "returned str"),
        (lambda outputs, y, x: outputs[y] < 9, "returned ndarray"),
        (lambda outputs, y, x: outputs["y"], "with a buffer, not with this str"),
        (lambda outputs, y, x: y.numpy(), "cannot call the runtime"),
        (lambda outputs, y, x: 1 / 0, "ZeroDivisionError"),
        (lambda outputs, y, x: sys.exit(0), "SystemExit"),
        (
            lambda outputs, y, x: outputs[x],
            "does not write `x`",
        ),
    ],
)
def test_only_true_accepts(rt, add, check, words):
    x, y = rt.zeros(2, np.int32, "x"), rt.zeros(2, np.int32)
    launch = add.launch(x, tercet.inout(y), 1, global_size=2)
    with pytest.raises(tercet.KernelReportedError, match=words):
        launch.with_check(lambda outputs: check(outputs, y, x)).run()
    assert y.numpy().tolist() == [0, 0]


@pytest.mark.parametrize(
    "call",
    [
        lambda rt, launch, pending: launch.run(),
        lambda rt, launch, pending: launch.submit(),
        lambda rt, launch, pending: rt.submit(launch),
        lambda rt, launch, pending: asyncio.run(wait_for(launch)),
        lambda rt, launch, pending: asyncio.run(wait_for(pending)),
        lambda rt, launch, pending: pending.wait(),
        lambda rt, launch, pending: rt.close(),
    ],
)
def test_a_check_cannot_call_its_runtime(rt, add, call):
    y, other = rt.zeros(2, np.int32), rt.zeros(2, np.int32)
    launch = step(rt, add, other)
    pending = launch.submit()
    with pytest.raises(tercet.KernelReportedError, match="cannot call the runtime"):
        step(rt, add, y).with_check(lambda _: call(rt, launch, pending)).run()
    pending.wait()
    assert (y.numpy().tolist(), other.numpy().tolist()) == ([0, 0], [1, 1])


def test_a_check_can_call_another_runtime(rt, add):
    with tercet.Runtime(stateless=True) as other:
        y = other.zeros(2, np.int32)
        launch = step(other, other.kernel("add", portable=ADD), y)
        checked = step(rt, add, rt.zeros(2, np.int32))
        checked.with_check(lambda _: bool(launch.submit().wait())).run()
        assert y.numpy().tolist() == [1, 1]


def test_a_check_cannot_outlast_the_deadline_or_change_the_result(rt, add):
    y, release = rt.zeros(2, np.int32), threading.Event()
    with pytest.raises(tercet.DeadlineError):
        rt.cycle(0.5).run(step(rt, add, y).with_check(lambda _: release.wait()))
    release.set()

    step(rt, add, y).with_check(lambda outputs: outputs[y].fill(9) is None).run()
    assert y.numpy().tolist() == [1, 1]


def test_a_check_sees_a_resizable_output(rt):
    doubled, y, seen = rt.protect(lambda x: x * 2), rt.resizable(np.int32), []
    launch = doubled.launch(np.int32([[1, 2], [3, 4]]), tercet.out(y))
    launch.with_check(lambda outputs: seen.extend(outputs[y]) is None).run()
    assert seen == [2, 4, 6, 8]
