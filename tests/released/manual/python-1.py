import numpy as np
import tercet

SAXPY = """
    __kernel void saxpy(float a, __global const float *x, __global float *y) {
        size_t i = get_global_id(0);
        y[i] = a * x[i] + y[i];
    }"""

rt = tercet.Runtime()  # or Runtime("policy.toml"); it is a context manager too
saxpy = rt.kernel("saxpy", portable=SAXPY)
x, y = rt.upload(np.float32([1, 2])), rt.upload(np.float32([10, 20]), "y")
receipt = saxpy(2.0, x, tercet.inout(y), global_size=2)
assert y.numpy().tolist() == [12, 24] and receipt.verdict == "unanimous"
