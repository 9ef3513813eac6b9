"""Tercet's own saxpy, from Python. The variant is `run` or `check`, a dash, and the devices."""

from functools import cache
from pathlib import Path

import numpy as np
import tercet
from serve import Values, Work, serve


@cache
def runtime(devices: str) -> tercet.Runtime:
    return tercet.Runtime(devices=devices, stateless=True)


class Side:
    def __init__(self, work: Work) -> None:
        variant, kernel, _, _, x, y = work
        call, devices = variant.split("-")
        rt, self.is_cuda, self.count = runtime(devices), devices == "cuda", x.size
        if self.is_cuda:
            self.kernel = rt.kernel(kernel, cuda=Path("gpu.cu"))
        else:
            self.kernel = rt.kernel(kernel, portable=Path("cpu.cl"))
        self.x, self.y, self.out = (
            rt.upload(x),
            rt.upload(y),
            rt.zeros(x.size, np.float32),
        )
        self.blocks, self.only_checks = -(-x.size // 1024), False
        self.operate()
        self.only_checks = call == "check"

    def operate(self) -> None:
        call = self.kernel.launch if self.only_checks else self.kernel
        if self.is_cuda:
            made = call(
                self.x,
                self.y,
                tercet.out(self.out),
                self.count,
                grid=self.blocks,
                block=256,
            )
        else:
            made = call(self.x, self.y, tercet.out(self.out), global_size=self.count)
        if isinstance(made, tercet.Launch):
            made.check()

    def result(self) -> Values:
        return self.out.numpy()


serve(Side)
