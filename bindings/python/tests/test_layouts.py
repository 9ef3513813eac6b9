"""Shapes and fields, against the structs and vectors of a kernel."""

import numpy as np
import pytest
import tercet

TYPES = """typedef struct { float x, y; } Point;
    typedef struct { uchar tag; Point ends[2]; char note[4]; } Line;"""
XY = [("x", "f4"), ("y", "f4")]


def storing(rt, form, param, value):
    """A function that gives what a kernel computes as `value` from its one argument."""
    text = f"{TYPES} kernel void k({param}, global float *y) {{ *y = {value}; }}"
    kernel, y = rt.kernel("k", **{form: text}), rt.zeros((), np.float32)

    def run(argument):
        kernel(argument, tercet.out(y), global_size=1)
        return y.numpy()

    return run


def refused(words, call, *args):
    pytest.raises(tercet.InvalidInputError, call, *args).match(words)


def lines(point=XY, align=True):
    fields = [(("title", "tag"), "u1"), ("ends", point, 2), ("note", "S4")]
    array = np.zeros(2, np.dtype(fields, align=align))
    array["ends"]["y"] = [[1, 2], [3, 4]]
    return array


@pytest.fixture
def cpu():
    with tercet.Runtime(devices="cpu", stateless=True) as runtime:
        yield runtime


@pytest.mark.parametrize("form", ["portable", "opencl"])
def test_structs_must_have_the_kernels_fields(cpu, form):
    in_buffer = storing(cpu, form, "global Line *p", "p[1].ends[1].y")
    by_value = storing(cpu, form, "Line p", "p.ends[1].y")
    assert in_buffer(lines()) == by_value(lines()[1]) == 4
    assert in_buffer(lines().view(np.uint8)) == 4
    for wrong, words in [
        (lines(align=False), r"`ends\[0\].x` as f32 at byte 4.* byte 1;.*align=True"),
        (lines(XY[::-1]), r"`ends\[0\].x` as f32 at byte 4.* byte 8"),
        (lines([("x", "f4"), ("y", "i4")]), r"`ends\[0\].y` as f32.* as i32"),
    ]:
        refused(words, in_buffer, wrong)
        refused(words, in_buffer, tercet.out(cpu.zeros(2, wrong.dtype)))
        refused(words, in_buffer, tercet.out(cpu.scratch(2, wrong.dtype)))
        refused(words, by_value, wrong[1])


def test_vectors_must_have_whole_rows_of_their_type(cpu):
    points = storing(cpu, "opencl", "global float3 *p", "p[1].y")
    numbers = np.arange(24, dtype=np.float32)
    assert points(numbers) == points(numbers.reshape(6, 4)) == 5
    refused("pad that dimension to 4", points, numbers.reshape(8, 3))
    refused(r"\[8, 3\]", points, tercet.out(cpu.scratch((8, 3), np.float32)))

    assert storing(cpu, "opencl", "float2 p", "p.y")(np.complex64(1 + 2j)) == 2
    refused("2 × i32.* c64", storing(cpu, "opencl", "int2 p", "p.y"), np.complex64(1))
