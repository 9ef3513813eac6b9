"""The tests run against the installed wheel; `scripts/test` builds it."""

import signal

import pytest
import tercet

ADD = """
    kernel void add(global const int *x, global int *y, int n) {
        size_t i = get_global_id(0);
        y[i] += x[i] + n;
    }"""


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TERCET_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TERCET_STATE", str(tmp_path_factory.mktemp("state")))
        patch.setenv("TERCET_DEVICES", "native")
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_interrupts():
    # A shell starts its background jobs with SIGINT ignored, and Python leaves it so.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rt():
    with tercet.Runtime(stateless=True) as runtime:
        yield runtime


@pytest.fixture
def add(rt):
    return rt.kernel("add", portable=ADD)
