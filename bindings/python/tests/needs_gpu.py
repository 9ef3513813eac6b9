"""On a GPU, with CuPy and PyTorch: `pytest bindings/python/tests/needs_gpu.py`."""

import os
import signal
import time

import cupy
import numpy as np
import pytest
import tercet
import torch
import torchvision

SAXPY = """extern "C" __global__ void saxpy(float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] += a * x[i];
}"""


def test_a_process_that_uses_cuda_survives_its_lanes_faults():
    x = torch.arange(1024.0, device="cuda", requires_grad=True).reshape(32, 32).T
    y = cupy.arange(2048, dtype=np.float32)[::2]
    with tercet.Runtime(devices="cuda", stateless=True) as rt:
        result = rt.upload(y)
        with rt.inject("bitflip:lane=1"):
            saxpy = rt.kernel("saxpy", cuda=SAXPY)
            assert (
                saxpy(2.0, x, tercet.inout(result), grid=4, block=256).verdict
                == "majority"
            )
        wild = rt.kernel("saxpy", cuda=SAXPY.replace("y[i]", "y[i + (1L << 42)]"))
        with pytest.raises(tercet.KernelFaultError):
            wild(2.0, x, tercet.inout(result), grid=4, block=256)
        expected = (2 * x).flatten().numpy(force=True) + y.get()
        np.testing.assert_array_equal(result.numpy(), expected)


def test_symbols_bind_a_kernels_variables():
    text = """__constant__ float taps[2]; __constant__ float gain; __device__ int calls;
        __global__ void k(float *y) { *y = taps[1] * gain * ++calls; }"""
    with tercet.Runtime(devices="cuda", stateless=True) as rt:
        kernel = rt.kernel("k", cuda=text)
        y, calls = rt.zeros(1, np.float32), rt.zeros(1, np.int32)
        symbols = {
            "taps": np.float32([0, 1.5]),
            "gain": np.float32(2),
            "calls": tercet.inout(calls),
        }
        for _ in range(3):
            kernel(tercet.out(y), global_size=1, symbols=symbols)
        assert (y.numpy()[0], calls.numpy()[0]) == (9, 3)


@pytest.fixture(scope="module")
def rt():
    policy = "quarantine.strikes = 32\nkernels.net.deadline.attempt = '5s'"
    devices = "cuda,native"
    with tercet.Runtime(devices=devices, stateless=True, policy_toml=policy) as runtime:
        yield runtime


def bits(tensor):
    return tensor.detach().resolve_conj().contiguous().reshape(-1).view(torch.uint8)


def kill_workers(rt):
    for pid in rt.worker_pids():
        os.kill(pid, signal.SIGKILL)


def test_arrays_of_any_type_size_and_layout_come_back_without_the_host(rt, monkeypatch):
    idle = rt.kernel("idle", cuda="__global__ void idle(int *y) {}")
    idle(tercet.out(rt.zeros(1, np.int32)), global_size=1)
    monkeypatch.setattr(tercet._arrays, "on_host", None)
    monkeypatch.setattr(tercet.Buffer, "numpy", None)
    plain = torch.randn(3, 5, device="cuda")
    arrays = [plain.T, plain[1, 2], plain > 0, plain.bfloat16(), (plain * 1j).conj()]
    for count in 1, 32769, 1 << 20, 40_000_003:
        arrays.append(
            torch.randint(256, (count + 1,), dtype=torch.uint8, device="cuda")[1:]
        )
    for array in arrays:
        buffer = rt.upload(array)
        back = torch.from_dlpack(buffer)
        assert (back.is_cuda, back.dtype, back.shape) == (
            True,
            array.dtype,
            array.shape,
        )
        assert torch.equal(bits(back), bits(array))
    assert (
        cupy.from_dlpack(rt.upload(cupy.arange(9)[::2])) == cupy.arange(9)[::2]
    ).all()


def test_a_write_follows_the_callers_stream_and_keeps_its_own_copy(rt):
    saxpy, y = rt.kernel("saxpy", cuda=SAXPY), rt.zeros(1024, np.float32)
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(1024, device="cuda")
        torch.cuda._sleep(200_000_000)
        buffer = rt.upload(x.fill_(3))
        x.fill_(7)
        torch.cuda.synchronize()
    kill_workers(rt)
    saxpy(2.0, buffer, tercet.inout(y), grid=4, block=256)
    assert (torch.from_dlpack(y) == 6).all() and (np.from_dlpack(buffer) == 3).all()


def test_a_busy_stream_is_a_timeout_and_the_buffer_is_unchanged(rt):
    x = torch.ones(8, device="cuda")
    buffer, twos = rt.upload(x), 2 * x
    torch.cuda._sleep(2_000_000_000)
    with pytest.raises(tercet.DeadlineError, match="caller's CUDA stream"):
        rt.cycle(0.05).write(buffer, twos)
    torch.cuda.synchronize()
    with pytest.raises(tercet.MismatchError):
        buffer.write(twos, digest=bytes(32))
    assert buffer.numpy().tolist() == [1] * 8


def test_damage_on_the_way_in_or_out_is_masked(rt):
    saxpy, x = rt.kernel("saxpy", cuda=SAXPY), torch.rand(1 << 16, device="cuda")
    for fault in "upload:lane=0", "readback", "decay:lane=all":
        y = rt.zeros(1 << 16, np.float32)
        rt.settle()
        with rt.inject(fault):
            saxpy(2.0, x, tercet.inout(y), grid=256, block=256)
            assert torch.equal(torch.from_dlpack(y), 2 * x), fault


def test_more_arrays_than_slabs_and_cpu_lanes_go_through_the_host(rt):
    buffers = [rt.upload(torch.full((4,), at, device="cuda")) for at in range(100)]
    time.sleep(0.3)
    assert [int(it.numpy()[0]) for it in buffers] == list(range(100))
    total = rt.protect(np.sum)(rt.upload(torch.arange(5, device="cuda")))
    with tercet.Runtime(devices="native", stateless=True) as on_cpu:
        assert on_cpu.upload(torch.tensor(10, device="cuda")).numpy() == total


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ["resnet18", "vit_b_32"])
def test_a_network_matches_pytorch_at_any_batch(rt, name, dtype):
    model = torchvision.models.get_model(name).to("cuda", dtype).eval()
    torch.nn.init.normal_(list(model.parameters())[-2], std=0.05)
    safe = rt.protect(model, torch.zeros(1, 3, 224, 224, device="cuda", dtype=dtype))
    for batch in 1, 1, 32, 32, 32, 1:
        x = torch.rand(batch, 3, 224, 224, device="cuda", dtype=dtype)
        with torch.no_grad():
            right = model(x)
        # Libraries choose their kernels by the number of multiprocessors.
        torch.testing.assert_close(safe(x), right, rtol=0, atol=right.abs().max() / 20)
        assert safe.receipt.verdict == "unanimous"


def test_a_network_is_right_under_faults_and_a_weight_is_repaired(rt):
    model = torchvision.models.resnet18().cuda().eval()
    x = torch.rand(1, 3, 64, 64, device="cuda")
    safe = rt.protect(model, x, name="net")
    right = safe(x)
    for fault in "bitflip:lane=0", "input:lane=1,rate=1", "hang:lane=2", "crash:lane=0":
        rt.settle()
        with rt.inject(fault):
            assert torch.equal(safe(x), right), fault
        rt.settle()
    kill_workers(rt)
    assert torch.equal(safe(x), right) and not rt.quarantined()


def test_a_call_that_recurs_is_replayed_without_python(rt, tmp_path):
    log = tmp_path / "calls"

    def logged(x, gain=2):
        with log.open("a") as file:
            file.write(".")
        return {"scaled": x * gain, "sums": (x.sum(0), x.shape)}

    safe = rt.protect(logged, torch.ones(2, 3, device="cuda"))
    for count in [*range(1, 13), 2]:
        for gain in 2, 2, 2, 3:
            x = torch.rand(count, 3, device="cuda")
            assert repr(safe(x, gain=gain)) == repr(logged(x, gain))
    safe(x, gain=2)
    rt.settle()
    calls = log.read_text()
    assert torch.equal(safe(x + 1, gain=2)["scaled"], 2 * (x + 1))
    rt.settle()
    assert log.read_text() == calls


def test_what_no_graph_can_hold_is_called_each_time(rt):
    def branches(x):
        return x[x > 0.5] if x.sum() > 0 else -x

    def uses_the_host(x, scale):
        return x * scale, x.cpu()

    def mixes(x):
        with cupy.cuda.Stream.null:
            torch.cuda.current_stream().synchronize()
            made = cupy.asarray(x) + 1
            cupy.cuda.Stream.null.synchronize()
        return torch.as_tensor(made, device="cuda")

    for function, more in (
        (branches, ()),
        (uses_the_host, (torch.tensor(2.0),)),
        (mixes, ()),
    ):
        safe = rt.protect(function, torch.ones(9, device="cuda"), *more)
        for sign in 1, -1, 1, -1:
            given = sign * torch.rand(9, device="cuda"), *(sign * it for it in more)
            assert repr(safe(*given)) == repr(function(*given))


def test_cupy_callables_and_the_callers_autocast(rt):
    taps = cupy.float32(0.5) * cupy.ones(3, np.float32)
    safe = rt.protect(lambda x: cupy.fft.rfft(cupy.convolve(x, taps)).real)
    for count in 8, 8, 8, 11:
        x = cupy.random.rand(count, dtype=np.float32)
        assert (safe(x) == cupy.fft.rfft(cupy.convolve(x, taps)).real).all()
    layer, x = torch.nn.Linear(8, 8).cuda(), torch.ones(2, 8, device="cuda")
    safe = rt.protect(layer, x)
    with torch.autocast("cuda", torch.bfloat16):
        torch.testing.assert_close(safe(x), layer(x).detach())
    assert safe(x).dtype == torch.float32


def test_a_model_chains_with_a_kernel(rt):
    layer, x = torch.nn.Linear(256, 256).cuda(), torch.rand(256, device="cuda")
    safe, saxpy = rt.protect(layer, x), rt.kernel("saxpy", cuda=SAXPY)
    between, y = rt.scratch(256, np.float32), rt.zeros(256, np.float32)
    steps = (
        safe.launch(x, tercet.out(between)),
        saxpy.launch(1.0, between, tercet.inout(y), grid=1, block=256),
    )
    assert rt.run(*steps, iterations=4).verdict == "unanimous"
    torch.testing.assert_close(torch.from_dlpack(y), 4 * layer(x).detach())


def test_mistakes_on_a_gpu_are_named(rt):
    x = torch.ones(4, device="cuda")
    with pytest.raises(tercet.NondeterministicError) as caught:
        rt.protect(torch.rand_like, x)
    assert caught.value.blame == "kernel"
    with pytest.raises(tercet.KernelReportedError, match="changes an argument"):
        rt.protect(torch.Tensor.zero_, x)
    with pytest.raises(tercet.KernelReportedError, match="cannot be multiplied"):
        rt.protect(torch.nn.Linear(3, 3).cuda(), x)
    with pytest.raises(tercet.UnsupportedError, match="example on the GPU"):
        rt.protect(abs)(x)
    with pytest.raises(tercet.KernelFaultError):
        rt.protect(lambda x: x[x.long() + 9], x)
    assert torch.equal(rt.protect(torch.neg, x)(x), -x) and not rt.quarantined()


def test_no_graph_reads_a_table_that_a_later_call_replaces(rt):
    class Ramp:
        table = ()

        def __call__(self, x):
            if len(x) > len(self.table):
                self.table = torch.arange(len(x), device="cuda")
            return x + self.table[: len(x)]

    safe = rt.protect(Ramp(), torch.ones(8, device="cuda"))
    for count in 8, 8, 16, 16, 32, 32, 8, 16:
        x = torch.rand(count, device="cuda")
        assert torch.equal(safe(x), Ramp()(x))


def test_late_writes_cost_no_memory_and_a_callers_capture_no_buffer(rt):
    x = torch.ones(1 << 20, device="cuda")
    buffer, graph = rt.upload(x), torch.cuda.CUDAGraph()
    for _ in range(100):
        with pytest.raises(tercet.DeadlineError):
            rt.cycle(0).write(buffer, x)
        torch.cuda.synchronize()
    fresh = rt.upload(x)
    with torch.cuda.graph(graph):
        doubled = 2 * x
        time.sleep(0.3)
    graph.replay()
    assert (doubled == 2).all() and fresh.numpy().all()
    assert rt.cycle()._native.write_device(
        buffer._native, tercet._gpu.find(x).span, None
    )
