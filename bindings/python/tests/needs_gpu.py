"""On a GPU, with CuPy and PyTorch: `pytest bindings/python/tests/needs_gpu.py`."""

import cupy
import numpy as np
import pytest
import tercet
import torch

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
        with pytest.raises(tercet.InvalidInputError, match="dtype"):
            rt.upload(x.to(torch.bfloat16))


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
