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
