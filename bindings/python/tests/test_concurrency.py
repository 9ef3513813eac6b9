"""Launches in flight, asyncio, priorities and transactions."""

import asyncio
import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tercet

APPEND = """
    kernel void append(global const int *x, global int *y, int n, global uint *status) {
        *y = *y * 10 + *x + n;
        if (*x + n > 9) *status = 7;
    }"""


class Digits:
    """`y` shows which launches committed, and in what order."""

    def __init__(self, rt):
        self.kernel = rt.kernel("append", portable=APPEND)
        self.x, self.y = rt.zeros(1, np.int32), rt.zeros(1, np.int32)
        self.append(0).run()
        rt.settle()

    def append(self, digit):
        return self.kernel.launch(
            self.x, tercet.inout(self.y), digit, tercet.status(), global_size=1
        )


@pytest.fixture
def digits(rt):
    return Digits(rt)


@contextmanager
def frozen(rt):
    """No launch can end within the block."""
    workers = rt.worker_pids()
    for worker in workers:
        os.kill(worker, signal.SIGSTOP)
        while Path(f"/proc/{worker}/stat").read_text().rpartition(") ")[2][0] != "T":
            time.sleep(0.001)
    try:
        yield
    finally:
        for worker in workers:
            os.kill(worker, signal.SIGCONT)


async def started(awaitable):
    task = asyncio.ensure_future(awaitable)
    await asyncio.sleep(0)
    return task


def test_launches_take_effect_in_order_and_fail_at_the_wait(rt, digits):
    with frozen(rt):
        first, failing = digits.append(1).submit(), digits.append(10).submit()
        rt.submit(digits.append(2), digits.append(3), iterations=2)
        last = rt.cycle(60).submit(digits.append(4))
        assert not first.done() and not last.done()
    for _ in range(2):
        assert last.wait().verdict in ("unanimous", "majority")
        assert pytest.raises(tercet.KernelReportedError, failing.wait).value.code == 7
    first.cancel()
    assert first.done() and failing.done() and first.wait()
    assert digits.y.numpy() == 123234


@pytest.mark.parametrize("is_closed", [True, False])
def test_an_unclaimed_error_is_raised_by_settle_or_else_warned_of(is_closed):
    rt = tercet.Runtime(stateless=True, devices="native")
    digits = Digits(rt)
    digits.append(10).submit()
    with pytest.raises(tercet.KernelReportedError, match="nobody waited"):
        rt.settle()
    rt.settle()
    digits.append(10).submit()
    assert digits.y.numpy() == 0

    def end():
        nonlocal rt, digits
        if is_closed:
            rt.close()
        rt = digits = None
        gc.collect()

    with pytest.warns(RuntimeWarning, match="nobody waited"):
        end()


def test_a_launch_outlives_its_pending_its_kernel_and_its_array(rt, digits):
    x, y = np.int32([5]), digits.y
    with frozen(rt):
        digits.kernel.launch(
            x, tercet.inout(y), 0, tercet.status(), global_size=1
        ).submit()
        x[0] = 6
        del digits.kernel
        gc.collect()
    assert y.numpy() == 5


def test_a_launch_is_cancelled_while_threads_wait(rt, digits):
    with ThreadPoolExecutor(2) as pool, frozen(rt):
        pending, next_one = digits.append(1).submit(), digits.append(2).submit()
        waits = [pool.submit(pending.wait) for _ in range(2)]
        while not all(wait.running() for wait in waits):
            time.sleep(0.001)
        pending.cancel()
        assert all(isinstance(it.exception(), tercet.CancelledError) for it in waits)
    next_one.wait()
    assert digits.y.numpy() == 2


def test_ctrl_c_in_a_wait_cancels_the_launch(rt, digits):
    with frozen(rt):
        pending = digits.append(1).submit()
        # With no switching, the other thread runs only once the wait has released the GIL.
        interval, go = sys.getswitchinterval(), threading.Event()
        threading.Thread(
            target=lambda: go.wait() and os.kill(os.getpid(), signal.SIGINT)
        ).start()
        sys.setswitchinterval(60)
        try:
            go.set()
            pytest.raises(KeyboardInterrupt, pending.wait)
        finally:
            sys.setswitchinterval(interval)
    pytest.raises(tercet.CancelledError, pending.wait)
    assert digits.y.numpy() == 0


def test_a_forked_child_cannot_wait_or_cancel(rt, digits):
    def child():
        for call in pending.wait, pending.done, pending.cancel, digits.append(2).submit:
            pytest.raises(tercet.InvalidInputError, call).match("forked")

    with frozen(rt):
        pending = digits.append(1).submit()
        process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
        process.start()
        process.join(60)
    assert process.exitcode == 0 and pending.wait() and digits.y.numpy() == 1


def test_gather_takes_no_thread_and_gives_each_result(rt, digits):
    async def main():
        with frozen(rt):
            shared, threads = digits.append(1).submit(), threading.active_count()
            each = [
                shared,
                shared,
                digits.append(2),
                digits.append(10),
                digits.append(3),
            ]
            tasks = [await started(it) for it in each]
            assert not any(task.done() for task in tasks)
            assert threading.active_count() == threads
        return await asyncio.gather(*tasks, shared, return_exceptions=True)

    kinds = [type(result) for result in asyncio.run(main())]
    assert kinds.pop(3) is tercet.KernelReportedError
    assert kinds == [tercet.Receipt] * 5 and digits.y.numpy() == 123


def test_cancelling_a_task_cancels_its_launch(rt, digits):
    async def main():
        with frozen(rt):
            pending = digits.append(1).submit()
            for task in await started(pending), await started(digits.append(2)):
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
        await digits.append(3)
        with pytest.raises(tercet.CancelledError):
            await pending

    asyncio.run(main())
    assert digits.y.numpy() == 3


def test_awaiting_a_launch_leaves_the_loop_free_while_the_queue_is_full():
    async def main():
        with frozen(rt):
            tasks = [await started(digits.append(digit)) for digit in range(1, 7)]
        await asyncio.gather(*tasks)

    with tercet.Runtime(policy_toml="queue.depth = 2", stateless=True) as rt:
        digits = Digits(rt)
        asyncio.run(main())
        assert digits.y.numpy() == 123456


def test_closing_the_runtime_ends_an_await(rt, digits):
    async def main():
        with rt.inject("hang:lane=all", must_fire=False):
            task = await started(digits.append(1))
            rt.close()
        await task

    pytest.raises(tercet.CancelledError, asyncio.run, main())


def test_a_launch_may_outlive_its_loop_and_the_interpreter():
    program = """if True:
        import asyncio, tercet
        from test_concurrency import Digits, frozen, started
        rt = tercet.Runtime(stateless=True)
        digits, loop = Digits(rt), asyncio.new_event_loop()
        with frozen(rt):
            task = loop.run_until_complete(started(digits.append(1).submit()))
            loop.close()
        assert digits.y.numpy() == 1
        with rt.inject("hang:lane=all", must_fire=False):
            other = asyncio.new_event_loop()
            hung = other.run_until_complete(started(digits.append(2)))
    """
    subprocess.run(
        [sys.executable, "-Bc", program],
        cwd=Path(__file__).parent,
        check=True,
        timeout=120,
    )


def test_a_priority_keeps_the_order_and_the_deadline(rt, digits):
    digits.append(1).submit(priority="normal")
    digits.append(2).run(priority="urgent")
    rt.submit(digits.append(3), priority="urgent")
    rt.run(digits.append(4), priority="normal")
    cycle = rt.cycle(60, priority="urgent")
    cycle.run(digits.append(5), priority="normal")
    cycle.transact(digits.append(6))
    with pytest.raises(tercet.DeadlineError):
        rt.cycle(0, priority="urgent").transact(digits.append(7))
    for call in digits.append(8).run, digits.append(8).submit, rt.cycle:
        pytest.raises(tercet.InvalidInputError, call, priority="high").match("urgent")
    assert cycle.read(digits.y) == 123456


def test_a_failed_transaction_changes_nothing_and_a_retry_applies_once(rt, digits):
    x, y, out = digits.x, digits.y, np.zeros(1, ">i4")

    def transact(digit):
        rt.cycle().transact(
            digits.append(0), write={x: np.int32([digit])}, read={y: out}
        )

    transact(1)
    assert out == 1
    out[0] = -1
    pytest.raises(tercet.KernelReportedError, transact, 10)
    assert (out, x.numpy(), y.numpy()) == (-1, 1, 1)
    with rt.inject("readback:lane=all,rate=1"):
        error = pytest.raises(tercet.MismatchError, transact, 2).value
    assert (error.guarantee, out, x.numpy(), y.numpy()) == ("strong", -1, 1, 1)
    transact(2)
    assert (out, x.numpy(), y.numpy()) == (12, 2, 12)


def test_a_wrong_transaction_is_refused(rt, digits):
    x, y, one, two = digits.x, digits.y, np.int32([5]), np.int32([5, 5])
    transact, step = rt.cycle().transact, digits.append(1)
    for wrong, words in [
        ({"write": {x: two}}, "the array is int32"),
        ({"write": {x: one}, "read": {y: two}}, "the array is int32"),
        ({"read": {y: np.float32([0])}}, "the array is float32"),
        ({"read": {y: np.broadcast_to(one, 1)}}, "can be written"),
        ({"read": {x: one, y: one}}, "share memory"),
        ({"read": [y]}, "dicts"),
        ({"write": {rt.scratch(1, np.int32): one}}, "dicts"),
        ({"digests": {x: bytes(32)}}, "`digests`"),
        ({"write": {x: one}, "digests": {x: "00" * 32}}, "not hex"),
        ({"read": {rt.resizable(np.int32): one}}, "resizable"),
    ]:
        pytest.raises(tercet.InvalidInputError, transact, step, **wrong).match(words)
    with pytest.raises(tercet.MismatchError, match="producer"):
        transact(step, write={x: one}, digests={x: bytes(32)})
    assert (x.numpy(), y.numpy(), one) == (0, 0, 5)
    transact(step, write={x: two[:1]}, read={y: two[:1], x: two[1:]}, iterations=2)
    assert two.tolist() == [66, 5]
