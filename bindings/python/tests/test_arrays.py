"""Arrays in and out."""

import array
import threading

import numpy as np
import pytest
import tercet

CUBE = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
LAYOUTS = {
    "c": CUBE,
    "fortran": np.asfortranarray(CUBE),
    "reversed": CUBE[::-1, :, ::-2],
    "transposed": CUBE.transpose(1, 2, 0),
    "broadcast": np.broadcast_to(np.int32(7), (2, 3)),
    "big-endian": CUBE.astype(">i4").T,
    "unaligned": np.frombuffer(b"." + CUBE.tobytes(), np.int32, offset=1),
    "0-d": np.array(5, np.int32),
}


def test_kernels_see_every_layout_in_c_order(rt, add):
    for name, given in LAYOUTS.items():
        y = rt.zeros(given.size, np.int32)
        add(given, tercet.inout(y), 1, global_size=given.size)
        assert y.numpy().tolist() == [value + 1 for value in given.flat], name
        out = np.zeros_like(given)
        assert rt.upload(given).numpy(out) is out and out.tolist() == given.tolist(), (
            name
        )


def test_every_dtype_comes_back_bit_for_bit(rt):
    noise = np.random.default_rng(0).bytes(64)
    nested = np.dtype([("a", "u1", 4), ("b", [("c", "f4"), ("d", "i2", 4)])])
    for dtype in [*"?bBhHiIlLqQefdFD", nested]:
        back = np.asarray(rt.upload(np.frombuffer(noise, dtype)))
        assert (back.dtype, back.tobytes()) == (np.dtype(dtype), noise)
    assert rt.upload(array.array("h", [1, -2])).numpy().tolist() == [1, -2]
    assert rt.upload(np.empty((0, 3), np.float32)).numpy().shape == (0, 3)


def test_nothing_is_converted(rt, add):
    y = rt.upload(CUBE, "y")
    for call, words in [
        (lambda: rt.upload([1.0, 2.0]), "np.array"),
        (lambda: rt.upload(np.array(["a"])), "<U1"),
        (lambda: rt.upload(np.array([None])), "object"),
        (lambda: rt.upload(np.ma.masked_array([1], [True])), "mask"),
        (lambda: rt.zeros(-1, np.int32), "shape"),
        (lambda: y.write(CUBE.astype(np.float32)), "`y` is int32"),
        (lambda: y.write(CUBE.T), "4, 3, 2"),
        (lambda: y.numpy(np.empty(CUBE.shape, np.uint32)), "uint32"),
        (
            lambda: add(CUBE.astype(np.int64), tercet.inout(y), 0, global_size=24),
            "of i64",
        ),
        (lambda: add(y, tercet.inout(CUBE), 0, global_size=24), "make a buffer"),
    ]:
        pytest.raises(tercet.InvalidInputError, call).match(words)
    np.testing.assert_array_equal(y.numpy(), CUBE)


def test_structs_in_either_byte_order_by_value_and_in_buffers(rt):
    source = """typedef struct { uchar tag; float value; } Pair;
        kernel void scale(Pair by, global Pair *all) {
            size_t i = get_global_id(0);
            all[i].tag += by.tag;
            all[i].value *= by.value;
        }"""
    scale = rt.kernel("scale", portable=source, tolerance=tercet.Tolerance(ulp=2))
    pairs = np.array(
        [(1, 1.5), (2, 4.0)], np.dtype([("tag", "u1"), ("value", ">f4")], align=True)
    )
    buffer = rt.upload(pairs)
    assert scale(pairs[1], tercet.inout(buffer), global_size=2).report["tolerant"]
    assert buffer.numpy().tolist() == [(3, 6.0), (4, 16.0)]


def test_a_write_is_checked_against_its_producers_digest(rt, add):
    y = rt.zeros(1, np.int32, "y")
    receipt = add(np.int32([4]), tercet.out(y), 1, global_size=1)
    digest_of_five = bytes.fromhex(receipt.report["outputs"]["y"])
    y.write(np.int32([5]), digest_of_five)
    pytest.raises(tercet.MismatchError, y.write, np.int32([6]), digest_of_five)
    assert y.numpy() == 5


def test_an_array_that_changes_during_a_write_leaves_a_readable_buffer(rt):
    changing, done = np.zeros(1 << 20, np.uint32), threading.Event()

    def change():
        while not done.is_set():
            changing[:] += 1

    thread, buffer = threading.Thread(target=change), rt.upload(changing)
    thread.start()
    try:
        for _ in range(50):
            before = changing.min()
            buffer.write(changing)
            for kept in buffer.numpy(), rt.upload(changing).numpy():
                assert before <= kept.min() and kept.max() <= changing.max()
    finally:
        done.set()
        thread.join()


def test_buffers_speak_dlpack(rt):
    class OnlyDlpack:
        def __init__(self, array):
            self.__dlpack__ = array.__dlpack__
            self.__dlpack_device__ = array.__dlpack_device__

    x = np.arange(6, dtype=np.int16).reshape(2, 3).T
    buffer = rt.upload(OnlyDlpack(x))
    back = np.from_dlpack(buffer)
    assert back.dtype == x.dtype and back.tolist() == x.tolist()
    with pytest.raises(BufferError, match="makes a copy"):
        buffer.__dlpack__(copy=False)
