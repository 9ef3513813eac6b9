"""PyOpenCL: the work of rows/opencl.rs on one PoCL device, once, with no protection.

A request has the kernel, the image's side, its launches, and how often to do the whole. The answer
has the processor seconds for one time, and the result's checksum.
"""

import sys
import time

import numpy as np
import pyopencl as cl
from with_pocl_common import build_on_one_device

context, queue, program = build_on_one_device("heat.cl", "cpu.cl")

print(flush=True)
for line in sys.stdin:
    name, *numbers = line.split()
    side, launches, repeats = map(int, numbers)
    values = (np.arange(side * side) % 251 / 256).astype(np.float32)
    out = np.zeros_like(values)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=out) for _ in range(2)]
    rate = [np.float32(0.2)] if name == "heat" else []
    there, back = kernels = [cl.Kernel(program, name) for _ in range(2)]
    there.set_args(*buffers, *rate)
    back.set_args(*reversed(buffers), *rate)
    times = []
    for _ in range(1 + repeats):
        cl.enqueue_copy(queue, buffers[0], values)
        for step in range(launches):
            cl.enqueue_nd_range_kernel(queue, kernels[step % 2], (side, side), None)
        cl.enqueue_copy(queue, out, buffers[launches % 2])
        times.append(time.process_time())
    checksum = out.view(np.uint32).sum(dtype=np.uint64)
    print((times[-1] - times[0]) / repeats, checksum, flush=True)
