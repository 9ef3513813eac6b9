"""PyOpenCL: a kernel of groups.cl on one PoCL device, once, with no protection.

A request has the kernel, a number of launches, its `n`, the floats in each input and in
the output, and two global and two local sizes. The answer has the processor seconds for
one launch, and the output's checksum.
"""

import sys
import time

import numpy as np
import pyopencl as cl
from with_pocl_common import build_on_one_device

context, queue, program = build_on_one_device("groups.cl")

print(flush=True)
for line in sys.stdin:
    name, *numbers = line.split()
    launches, n, inputs, outputs, *sizes = map(int, numbers)
    values = (np.arange(inputs) % 251 / 256).astype(np.float32)
    out = np.zeros(outputs, np.float32)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=it) for it in (values, values, out)]
    kernel = cl.Kernel(program, name)
    kernel.set_args(*buffers, np.int32(n))
    times = []
    for _ in range(1 + launches):
        cl.enqueue_nd_range_kernel(queue, kernel, sizes[:2], sizes[2:]).wait()
        times.append(time.process_time())
    cl.enqueue_copy(queue, out, buffers[2])
    checksum = out.view(np.uint32).sum(dtype=np.uint64)
    print((times[-1] - times[0]) / launches, checksum, flush=True)
