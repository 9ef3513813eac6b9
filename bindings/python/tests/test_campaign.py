"""Campaigns over a Python workload."""

import itertools
import os
import signal

import numpy as np
import pytest
import tercet
from conftest import ADD


def workload(each_run=lambda: None):
    def prepare(rt):
        add, x, y = (
            rt.kernel("add", portable=ADD),
            rt.upload(np.int32([1, 2])),
            rt.zeros(2, "i4"),
        )

        def run():
            each_run()
            add(x, tercet.out(y), 1, global_size=2)
            return y

        return run

    return prepare


def test_flipped_bits_are_corrected_and_go_unseen_without_protection():
    summary = tercet.campaign(
        workload(), tercet.Claim(0.7), mix={"bitflip": 1}, control=4
    )
    assert summary["claim"]["met"] and summary["protected"]["corrected"] == 9
    assert summary["unprotected"]["silent"] == 4


def test_errors_fail_a_claim_of_availability_and_the_report_says_so(tmp_path):
    claim, report = tercet.Claim(0.5, availability=0.5), tmp_path / "report.html"
    summary = tercet.campaign(
        workload(), claim, mix={"voter": 1}, control=0, report=report
    )
    assert summary["protected"]["detected"] == 5 and not summary["claim"]["met"]
    page, (kernel,) = report.read_text(), summary["subject"]["kernels"]
    assert "0 of 5 faults with an effect were corrected" in page
    assert kernel["digests"]["portable"] in page
    with pytest.raises(tercet.InvalidInputError, match="absent"):
        tercet.campaign(workload(), 1, report=tmp_path / "absent" / "report.html")


@pytest.mark.parametrize(
    ("mishap", "raised"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: os.kill(os.getpid(), signal.SIGINT), KeyboardInterrupt),
    ],
)
def test_a_bug_or_ctrl_c_ends_a_campaign(mishap, raised):
    runs = itertools.count()
    with pytest.raises(raised):
        tercet.campaign(
            workload(lambda: next(runs) == 8 and mishap()), 10**6, mix="data"
        )


def test_a_flip_in_a_buffer_that_is_written_once_ends_with_its_trial():
    source = "kernel void first(global const int *x, global int *y) { *y = *x; }"

    def prepare(rt):
        first, y = rt.kernel("first", portable=source), rt.zeros(1, np.int32)
        weights = rt.upload(np.int32([1, 2, 3, 4]))
        return lambda: first(weights, tercet.out(y), global_size=1) and y.numpy()

    summary = tercet.campaign(prepare, 40, mix={"input": 1}, control=40)
    # One flip in four strikes the number that is read.
    assert 2 <= summary["unprotected"]["silent"] <= 20
    assert summary["protected"]["silent"] == 0 and not any(summary["flaws"].values())
