"""PyOpenCL: saxpy on three PoCL devices at once, each output read and hashed."""

import os
from pathlib import Path

import numpy as np
import pyopencl as cl
from blake3 import blake3
from serve import Values, serve

os.environ["POCL_DEVICES"] = "pthread pthread pthread"
POCL = next(p for p in cl.get_platforms() if "Portable" in p.name)
SOURCE = "#pragma OPENCL FP_CONTRACT OFF\n" + Path("cpu.cl").read_text()
# Below this many bytes, one thread hashes faster than several.
LEAST_SPREAD = 4 << 20


class Replica:
    def __init__(self, device: cl.Device, x: Values, y: Values) -> None:
        context = cl.Context([device])
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.queue = cl.CommandQueue(context)
        self.buffers = [cl.Buffer(context, flags, hostbuf=data) for data in (x, y, y)]
        self.kernel = cl.Kernel(cl.Program(context, SOURCE).build(), "saxpy")
        self.kernel.set_args(*self.buffers)
        self.out = np.empty_like(x)

    def start(self) -> cl.Event:
        cl.enqueue_nd_range_kernel(self.queue, self.kernel, self.out.shape, None)
        return cl.enqueue_copy(self.queue, self.out, self.buffers[2], is_blocking=False)

    def digest(self, read: cl.Event) -> bytes:
        read.wait()
        threads = blake3.AUTO if self.out.nbytes >= LEAST_SPREAD else 1
        return blake3(self.out.data.cast("B"), max_threads=threads).digest()


class Side:
    def __init__(self, _variant: str, _kernel: str, x: Values, y: Values) -> None:
        first, second, third = POCL.get_devices()
        self.replicas = [Replica(device, x, y) for device in (first, second, third)]

    def operate(self) -> None:
        reads = [(replica, replica.start()) for replica in self.replicas]
        if len({replica.digest(read) for replica, read in reads}) != 1:
            raise RuntimeError("the three outputs differ")

    def result(self) -> Values:
        return self.replicas[0].out


serve(Side)
