"""PyOpenCL: a workload on three PoCL devices at once, each output read and hashed."""

import os
from pathlib import Path

import numpy as np
import pyopencl as cl
from blake3 import blake3
from serve import Values, Work, serve
from with_pocl_common import STRICT, devices

os.environ["POCL_DEVICES"] = "pthread pthread pthread"
DEVICES = devices()
# Below this many bytes, one thread hashes faster than several.
LEAST_SPREAD = 4 << 20


class Replica:
    def __init__(self, device: cl.Device, work: Work) -> None:
        context = cl.Context([device])
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.queue = cl.CommandQueue(context)
        self.buffers = x, y, out = [
            cl.Buffer(context, flags, hostbuf=data) for data in (work.x, work.y, work.y)
        ]
        width, height, rate = work.width, work.x.size // work.width, np.float32(0.2)
        kinds: dict[str, tuple[str, list[tuple[object, ...]]]] = {
            "saxpy": ("cpu.cl", [(x, y, out)]),
            "sobel": ("sobel.cl", [(x, out, np.int32(width), np.int32(height))]),
            "heat": ("heat.cl", [(out, x, rate), (x, out, rate)]),
        }
        file, launches = kinds[work.kernel]
        program = cl.Program(context, STRICT + Path(file).read_text())
        program.build("-cl-fp32-correctly-rounded-divide-sqrt")
        kernels = [cl.Kernel(program, work.kernel) for _ in launches]
        for kernel, args in zip(kernels, launches, strict=True):
            kernel.set_args(*args)
        self.steps = kernels * max(work.depth // len(kernels), 1)
        self.size, self.out = (width, height), np.empty_like(work.x)

    def start(self) -> cl.Event:
        for kernel in self.steps:
            cl.enqueue_nd_range_kernel(self.queue, kernel, self.size, None)
        return cl.enqueue_copy(self.queue, self.out, self.buffers[2], is_blocking=False)

    def digest(self, read: cl.Event) -> bytes:
        read.wait()
        threads = blake3.AUTO if self.out.nbytes >= LEAST_SPREAD else 1
        return blake3(self.out.data.cast("B"), max_threads=threads).digest()


class Side:
    def __init__(self, work: Work) -> None:
        first, second, third = DEVICES
        self.replicas = [Replica(device, work) for device in (first, second, third)]

    def operate(self) -> None:
        reads = [(replica, replica.start()) for replica in self.replicas]
        if len({replica.digest(read) for replica, read in reads}) != 1:
            raise RuntimeError("the three outputs differ")

    def result(self) -> Values:
        return self.replicas[0].out


serve(Side)
