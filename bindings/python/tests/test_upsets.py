"""Real flips in what Python keeps for later."""

import ctypes
import sys

import numpy as np
import pytest
import tercet

MARK = 0x5EED1235
STORE = "kernel void k(uint a, global uint *y) { *y = a; }"


def flip_mark_in(native):
    data = ctypes.string_at(id(native), sys.getsizeof(native))
    at = id(native) + data.index(MARK.to_bytes(4, "little"))
    ctypes.c_uint8.from_address(at).value ^= 2


def test_a_flip_in_a_prepared_launch_is_an_error_however_it_is_run(rt):
    y = rt.zeros(1, np.uint32)
    step = rt.kernel("k", portable=STORE).launch(MARK, tercet.out(y), global_size=1)
    flip_mark_in(step._native)
    for run in step.run, step.submit, step.check, lambda: rt.run(step, step):
        with pytest.raises(tercet.InternalError, match="a prepared launch has changed"):
            run()
    assert y.numpy()[0] == 0


def test_a_flip_in_a_kept_argument_is_an_error(rt):
    y, room = rt.zeros(1, np.uint32), tercet.local(MARK)
    flip_mark_in(room)
    with pytest.raises(tercet.InternalError, match="an argument has changed"):
        rt.kernel("k", portable=STORE)(room, tercet.out(y), global_size=1)


def test_upsets_are_refused_with_the_way_to_run_them():
    with pytest.raises(tercet.InvalidInputError, match="tercet campaign"):
        tercet.campaign(lambda rt: None, 1, mix="upsets")
