"""`protect` on plain Python callables, and C++ functions."""

import dataclasses
import enum
import importlib.metadata
import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tercet

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(scope="module")
def rt():
    # One runtime serves them all, since its workers take a while to import NumPy.
    with tercet.Runtime(
        stateless=True, policy_toml="quarantine.strikes = 32"
    ) as runtime:
        yield runtime


@dataclasses.dataclass
class Peaks:
    places: np.ndarray
    count: int


def analyse(signal, options=None, *, gain=1.0):
    if options == "nothing":
        return None
    places = np.flatnonzero(signal > signal.mean())
    scaled = (signal * gain).T
    return {
        "scaled": scaled,
        "rest": (signal.sum(), Peaks(places, len(places)), options),
    }


def test_it_takes_and_returns_what_the_original_does(rt):
    safe = rt.protect(analyse, X)
    for x in X, X.astype(np.float64)[:, ::2], np.int16([1, 1]), np.array(3.0):
        got, expected = safe(x, {"a": [1]}, gain=2.5), analyse(x, {"a": [1]}, gain=2.5)
        assert repr(got) == repr(expected) and isinstance(got["rest"][1], Peaks)
    assert safe(X, "nothing") is None
    assert safe(rt.upload(X))["scaled"].tolist() == X.T.tolist()
    assert safe.receipt.verdict in ("unanimous", "majority")


def test_faults_are_masked_and_every_worker_may_die(rt):
    safe = rt.protect(np.cumsum, X)
    for fault in "bitflip:lane=0", "input:lane=1", "crash:lane=2":
        rt.settle()
        with rt.inject(fault):
            assert safe(X).tolist() == np.cumsum(X).tolist()
            rt.settle()
    for pid in rt.worker_pids():
        os.kill(pid, signal.SIGKILL)
    assert safe(X + 1).tolist() == np.cumsum(X + 1).tolist()


def test_it_is_a_step_of_a_sequence_with_a_kernel_that_was_loaded_before():
    with tercet.Runtime(stateless=True) as rt:
        source = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }"
        twice, x = rt.kernel("twice", portable=source), rt.upload(X)
        twice(tercet.inout(x), global_size=6)
        safe, y = rt.protect(np.sum), rt.resizable(np.float32)
        rt.run(
            twice.launch(tercet.inout(x), global_size=6),
            safe.launch(x, tercet.out(y), axis=0),
        )
        assert y.numpy().tolist() == (4 * X).sum(axis=0).tolist()
        with pytest.raises(tercet.KernelReportedError, match="arrays of.*f32.*i32"):
            safe.launch(x, tercet.out(rt.zeros(1, np.int32))).run()


def test_an_exception_comes_back_with_its_traceback(rt):
    def divide(x, by):
        return x * (1 / by)

    safe = rt.protect(divide, X, 1)
    with pytest.raises(tercet.KernelReportedError) as caught:
        safe(X, 0)
    assert "in divide" in str(caught.value) and "ZeroDivisionError" in str(caught.value)
    with pytest.raises(tercet.KernelReportedError, match="SystemExit"):
        rt.protect(sys.exit, 3)


def test_randomness_and_state_are_named_and_no_lane_is_blamed():
    seen = []

    def remembers(x):
        seen.append(x)
        return sum(seen)

    with tercet.Runtime(stateless=True) as rt:
        for function in remembers, lambda x: x * random.random():
            with pytest.raises(tercet.NondeterministicError, match="keeps state") as e:
                rt.protect(function, X)
            assert e.value.blame == "kernel"
        for function, given in (
            (np.ndarray.sort, -X),
            (list.pop, [1]),
            (list.reverse, [X, -X]),
        ):
            with pytest.raises(tercet.KernelReportedError, match="changes an argument"):
                rt.protect(function, given)
        rt.settle()
        states = {rt.health(f"cpu/native/{lane}") for lane in range(3)}
        assert states <= {"healthy", "unknown"}


def test_state_that_a_repeat_does_not_show_is_named_and_a_cache_is_not(rt):
    class Peak:
        peak = 0

        def __call__(self, x):
            self.peak = max(self.peak, x.max())
            return x / self.peak

    class Ramp:
        table = ()

        def __call__(self, x):
            if len(x) > len(self.table):
                self.table = np.arange(len(x))
            return x + self.table[: len(x)]

    safe = rt.protect(Peak(), X)
    with pytest.raises(tercet.KernelReportedError, match="keeps state"):
        safe(X / 2)
    safe = rt.protect(Ramp(), np.ones(2))
    assert [safe(np.ones(count))[-1] for count in (5, 3, 9)] == [5, 3, 9]


def test_it_sees_the_folder_the_environment_and_numpys_errors(
    rt, tmp_path, monkeypatch
):
    def gain():
        return Path("gain").read_text(), os.environ.get("GAIN")

    rt.protect(abs, 1)
    (tmp_path / "gain").write_text("3")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAIN", "5")
    first = rt.protect(gain)
    monkeypatch.delenv("GAIN")
    assert (rt.protect(gain)(), first()) == (("3", None), ("3", "5"))
    safe = rt.protect(np.reciprocal)
    with (
        np.errstate(all="raise"),
        pytest.raises(tercet.KernelReportedError, match="Floating"),
    ):
        safe(X)


def test_what_cannot_be_sent_is_refused(rt):
    lock = threading.Lock()
    with pytest.raises(tercet.InvalidInputError, match="cannot be sent.*lock"):
        rt.protect(lambda x: lock.locked(), X)
    with pytest.raises(tercet.InvalidInputError, match="argument cannot be sent"):
        rt.protect(repr, lock)


def test_the_programs_own_module_is_copied_as_it_is_now(rt, tmp_path, monkeypatch):
    (tmp_path / "filters.py").write_text("GAIN = 1\ndef apply(x): return GAIN * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    import filters

    filters.GAIN = 3
    (tmp_path / "filters.py").write_text("raise ImportError")
    assert rt.protect(filters.apply)(X).tolist() == (3 * X).tolist()


def test_a_package_that_is_installed_in_any_folder_is_not_copied(tmp_path):
    for file in importlib.metadata.files("cloudpickle"):
        if file.suffix != ".pyc":
            (tmp_path / file).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / file).write_bytes(file.read_binary())
    (tmp_path / "filters.py").write_text("GAIN = 1\ndef apply(x): return GAIN * x\n")
    program = """if True:
        import cloudpickle, filters, os, tercet
        assert cloudpickle.__file__.startswith(os.getcwd())
        filters.GAIN = 3
        with tercet.Runtime(stateless=True, devices="native") as rt:
            assert rt.protect(filters.apply)(2) == 6"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


GAIN = 1


class Mode(enum.Enum):
    DOUBLE = 1


class Filter:
    def __call__(self, x, mode=None, other=None):
        gain = 2 if mode is Mode.DOUBLE else GAIN
        return gain * x, self, other and other.level()

    def level(self):
        return GAIN


def test_classes_keep_their_identity_and_each_copy_its_own_globals(rt, monkeypatch):
    class Later:
        def level(self):
            return GAIN

    first = rt.protect(Filter(), X)
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 5)
    second = rt.protect(Filter(), X)
    assert [it(1)[0] for it in (first, second)] == [1, 5]
    doubled, echoed, level = first(1, Mode.DOUBLE, Later())
    assert (doubled, type(echoed), level) == (2, Filter, 5)
    assert type(rt.protect(lambda it: it)(Later())) is Later
    monkeypatch.setattr(sys.modules[__name__], "GAIN", 7)
    assert Filter().level() == 7


def test_bf16_is_a_type_like_any_other(rt):
    x = X.astype(ml_dtypes.bfloat16)
    buffer = rt.upload(x)
    got = rt.protect(np.negative, tolerance=tercet.Tolerance(ulp=1))(buffer)
    assert got.dtype == buffer.dtype == x.dtype and (got == -x).all()


def test_a_cpp_exception_is_a_typed_error_and_a_rebuild_has_its_own_statics(
    rt, tmp_path
):
    def load(value):
        (tmp_path / "f.cpp").write_text(f"""
            #include <stdexcept>
            inline int &table() {{ static int value = {value}; return value; }}
            extern "C" void get(int *y, bool fails) {{
                *y = table();
                if (fails) throw std::runtime_error("singular matrix");
            }}""")
        command = ["c++", "-shared", "-fPIC", "f.cpp", "-o", "libf.so"]
        subprocess.run(command, cwd=tmp_path, check=True)
        signature = ["i32* y", "bool fails", "-> void"]
        return rt.kernel("get", library=tmp_path / "libf.so", signature=signature)

    old, new, y = load(1), load(2), rt.zeros(1, np.int32)
    for kernel, value in (old, 1), (new, 2):
        kernel(tercet.out(y), False)
        assert y.numpy()[0] == value
    with pytest.raises(tercet.KernelFaultError, match="(?s)exception.*singular") as e:
        old(tercet.out(y), True)
    assert e.value.blame == "kernel" and y.numpy()[0] == 2
