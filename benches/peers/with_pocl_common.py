"""What the PoCL peers share."""

import os
from pathlib import Path

import pyopencl as cl

STRICT = "#pragma OPENCL FP_CONTRACT OFF\n"


def devices() -> list[cl.Device]:
    """PoCL reads its environment variables now, so set them first."""
    return next(p for p in cl.get_platforms() if "Portable" in p.name).get_devices()


def build_on_one_device(*files: str) -> tuple[cl.Context, cl.CommandQueue, cl.Program]:
    # One thread takes the least processor time. PoCL renamed this setting in version 4.
    os.environ.update(POCL_MAX_PTHREAD_COUNT="1", POCL_CPU_MAX_CU_COUNT="1")
    context = cl.Context(devices()[:1])
    source = STRICT + "".join(Path(file).read_text() for file in files)
    return context, cl.CommandQueue(context), cl.Program(context, source).build()
