"""Kernels, arguments, sequences, cycles and injected faults."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import tercet
from conftest import ADD

KEEP = """kernel void keep(uchar small, float real, ulong large, global double *to) {
    to[0] = small; to[1] = real; to[2] = large >> 60; }"""


def test_a_comment_in_shift_jis_swallows_no_line(rt):
    text = "kernel void k(global int *y) { // 機能\n y[0] = 7;\n}"
    misread = text.encode("cp932").decode("latin-1")
    y = rt.zeros(1, np.int32)
    rt.kernel("k", portable=misread)(tercet.out(y), global_size=1)
    assert y.numpy().tolist() == [7]


def test_headers_come_from_include_folders(rt, tmp_path):
    (tmp_path / "seven.h").write_text("#define SEVEN 7")
    text = "#include <seven.h>\nkernel void k(global int *y) { y[0] = SEVEN; }"
    for include in tmp_path, str(tmp_path), [tmp_path.parent, tmp_path]:
        y = rt.zeros(1, np.int32)
        rt.kernel("k", portable=text, include=include)(tercet.out(y), global_size=1)
        assert y.numpy().tolist() == [7]
    with pytest.raises(tercet.InvalidInputError, match="is not a folder"):
        rt.kernel("k", portable=text, include=tmp_path / "absent")


def test_python_numbers_take_their_parameters_types(rt):
    keep, to = rt.kernel("keep", portable=KEEP), rt.zeros(3, np.float64)
    for real, expected in [
        (0.1, np.float32(0.1)),
        (3, 3),
        (np.float32(-2), -2),
        (np.inf, np.inf),
    ]:
        keep(255, real, 2**64 - 1, tercet.out(to), global_size=1)
        assert to.numpy().tolist() == [255, expected, 15]
    with pytest.warns(RuntimeWarning, match="rounded to 16777216") as warned:
        keep(True, 2**24 + 1, 0, tercet.out(to), global_size=1)
    assert to.numpy().tolist() == [1, 2**24, 0] and warned[0].filename == __file__
    for args, words in [
        ((256, 0, 0), "argument 1 must be a value of type u8, which 256"),
        ((1.0, 0, 0), "which 1.0"),
        ((0, 1e39, 0), "argument 2"),
        ((0, 1e-50, 0), "argument 2 .* would become 0"),
        ((0, np.float64(1), 0), "but got f64"),
        ((0, 0, -1), "argument 3"),
        ((0, 0, 2**200), "too large"),
        ((0, 0, 0, 0), "must be a buffer"),
    ]:
        with pytest.raises(tercet.InvalidInputError, match=words):
            keep(*args, tercet.out(to), global_size=1)


def test_forms_that_differ_leave_a_number_without_a_type():
    policy = "redundancy.backends = ['native', 'opencl']"
    with tercet.Runtime(policy_toml=policy, devices="cpu", stateless=True) as rt:
        kernel = rt.kernel("add", portable=ADD, opencl=ADD.replace("int n", "uint n"))
        y = rt.zeros(1, np.int32)
        with pytest.raises(tercet.InvalidInputError, match="needs a type"):
            kernel(y, tercet.inout(y), 1, global_size=1)


def test_work_group_memory():
    source = """kernel void flip(local int *tile, int n, global int *y) {
        int i = get_local_id(0);
        tile[i] = y[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] = tile[n - 1 - i]; }"""
    with tercet.Runtime(devices="cpu", stateless=True) as rt:
        y = rt.upload(np.arange(3, dtype=np.int32))
        rt.kernel("flip", opencl=source)(
            tercet.local(12), 3, tercet.inout(y), grid=1, block=3
        )
        assert y.numpy().tolist() == [2, 1, 0]


def test_a_sequence_with_names_scratch_and_iterations(rt, add):
    x, y, work = (
        rt.upload(np.int32([1, 2])),
        rt.zeros(2, np.int32),
        rt.scratch(2, np.int32),
    )
    first = add.launch(
        x, tercet.out(work), tercet.iteration(np.int32), grid=(1,), block=[2]
    )
    second = add.launch(n=-100, y=tercet.inout(y), x=work, global_size=np.int64(2))
    first.check()
    assert rt.run(first, second, iterations=range(10, 12)).is_routine
    add({"n": 0, "x": x, "y": tercet.inout(y)}, global_size=2)
    assert y.numpy().tolist() == [3 + 21 - 200, 6 + 21 - 200]
    with pytest.raises(tercet.InvalidInputError) as raised:
        rt.run(first, add.launch(x, tercet.inout(y), np.int8(0), global_size=2))
    assert (raised.value.step, raised.value.argument) == (1, 2)
    for sizes in [
        {},
        {"grid": 2},
        {"global_size": -1},
        {"global_size": 2.0},
        {"size": 2},
    ]:
        pytest.raises(tercet.InvalidInputError, add, x, tercet.inout(y), 0, **sizes)


def test_a_file_defines_needs_and_images(rt, tmp_path):
    path, job = tmp_path / "k.cl", tmp_path / "job.toml"
    path.write_text("kernel void k(global int *y) { *y = N; }")
    job.write_text("""buffers.y = { dtype = 'i32', shape = [1], save = 'y.npy' }
        kernels.k = { portable = 'k.cl', defines = { N = 9 } }
        launch = [{ kernel = 'k', global = [1], args = [{ out = 'y' }] }]""")
    subprocess.run([sys.executable, "-m", "tercet", "build", job], check=True)
    image, y = tmp_path / "k.image", rt.zeros(1, np.int32)
    for form, expected in [
        ({"portable": path, "entry": "k", "defines": {"N": 4}}, 4),
        ({"image": image}, 9),
        ({"image": image.read_bytes()}, 9),
    ]:
        rt.kernel("other", **form)(tercet.out(y), global_size=1)
        assert y.numpy() == expected
    pytest.raises(
        tercet.UnsupportedError, rt.kernel, "add", portable=ADD, needs=["sub_groups"]
    )
    pytest.raises(
        tercet.InvalidInputError, rt.kernel, "k", portable=tmp_path / "none.cl"
    )


def test_a_cycle_ends_a_slow_launch(rt, add):
    y = rt.zeros(1, np.int32)
    launch = add.launch(y, tercet.inout(y), 1, global_size=1)
    cycle = rt.cycle(60)
    cycle.write(y, np.int32([2]))
    cycle.run(launch)
    with rt.inject("slow:lane=all,ms=1500"), pytest.raises(TimeoutError):
        rt.cycle(0.5).run(launch)
    assert cycle.read(y) == 5


def test_faults_end_with_their_block_and_must_fire(rt, add):
    y = rt.zeros(1, np.int32)
    launch = add.launch(y, tercet.inout(y), 1, global_size=1)
    with rt.inject("bitflip:lane=1") as faults:
        receipt = launch.run()
    assert [ballot["outcome"] for ballot in receipt.ballots] == [
        "agreed",
        "dissented",
        "agreed",
    ]
    assert faults.fired == {"bitflip:lane=1": 1}
    with pytest.raises(AssertionError, match="never fired"), rt.inject("crash"):
        pass
    with pytest.raises(tercet.InvalidInputError), rt.inject("crash", "gremlin"):
        pass
    assert launch.run().is_routine


def test_a_receipt_is_settled_once_its_late_ballot_is_in(rt, add):
    y = rt.zeros(1, np.int32)
    add(y, tercet.inout(y), 1, global_size=1)
    rt.settle()
    frozen = rt.worker_pids()[2]
    os.kill(frozen, signal.SIGSTOP)
    # Its threads run on for a moment after the signal is sent.
    os.waitid(os.P_PID, frozen, os.WSTOPPED | os.WNOWAIT)
    receipt = add(y, tercet.inout(y), 1, global_size=1)
    was_settled = receipt.is_settled
    os.kill(frozen, signal.SIGCONT)
    rt.settle()
    assert (was_settled, receipt.is_settled) == (False, True)


def test_devices_health_and_quarantine():
    with tercet.Runtime(virtual_devices=3, stateless=True) as rt:
        assert [it["id"] for it in rt.devices()["devices"]] == [
            f"virtual:{n}" for n in range(3)
        ]
        y = rt.zeros(1, np.int32)
        with rt.inject("hasher:lane=1,rate=1"):
            rt.kernel("add", portable=ADD)(y, tercet.inout(y), 1, global_size=1)
            rt.settle()
        assert (rt.quarantined(), rt.health("virtual:1")) == (
            ["virtual:1"],
            "quarantined",
        )
        rt.release("virtual:1")
        assert not rt.quarantined() and "tercet_launches" in rt.metrics()


def test_symbols_reach_the_check_and_a_parameter_may_have_their_name(rt):
    text = "kernel void k(global int *y, int symbols) { *y = symbols; }"
    kernel, y = rt.kernel("k", portable=text), rt.zeros(1, np.int32)
    for given in [y, tercet.inout(y), np.int32([1]), np.int32(1)]:
        with pytest.raises(tercet.InvalidInputError, match="`gain` is not one of"):
            kernel(tercet.out(y), 1, global_size=1, symbols={"gain": given})
    with pytest.raises(tercet.InvalidInputError, match="as one dict"):
        kernel(y=tercet.out(y), symbols=4, global_size=1)
    kernel({"y": tercet.out(y), "symbols": 4}, global_size=1)
    assert y.numpy()[0] == 4


def test_a_receipt_records_device_floats(rt: tercet.Runtime) -> None:
    x, y = rt.zeros(2, np.int32), rt.zeros(2, np.int32)
    for accepted in (False, True):
        add = rt.kernel("add", portable=ADD, device_floats=accepted)
        receipt = add(x, tercet.inout(y), 1, global_size=2)
        assert receipt.report.get("device_floats", False) is accepted


def test_a_file_name_given_as_source_is_refused_with_advice(rt):
    with pytest.raises(tercet.InvalidInputError, match=r"Path\('../heater.cl'\)"):
        rt.kernel("heater", portable="../heater.cl")
