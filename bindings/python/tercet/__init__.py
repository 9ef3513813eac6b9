"""Runs compute kernels on several lanes, and gives a verified result or a typed error."""

# _runtime, _cycle, _kernel, _pending, _model, _protected, _buffer, _receipt, _events, _acceptance and
# _campaign hold the classes that users see, and _errors the exceptions.
# _asyncio waits in an event loop.
# _arrays converts arrays to bytes, _gpu finds those on a GPU, and _structure finds both in values.
# _shipping, _pickling, _weights, _process and _torch_settings take a callable to a worker, where
# _worker, _hosted, _state and _graphs run it.
# _native is the Rust crate in ../src.

from ._acceptance import Outputs
from ._buffer import Buffer, Scratch
from ._campaign import Claim, campaign
from ._cycle import Cycle
from ._errors import (
    BuildError,
    CancelledError,
    DeadlineError,
    DeviceLostError,
    Error,
    InternalError,
    InvalidInputError,
    KernelFaultError,
    KernelReportedError,
    MismatchError,
    NoDeviceError,
    NondeterministicError,
    NumericsError,
    ResourcesError,
    UnsupportedError,
    WorkerLostError,
)
from ._events import Event
from ._kernel import Kernel, Launch, inout, iteration, local, out, status
from ._model import Model
from ._native import VERSION, Argument
from ._pending import Pending
from ._protected import Protected
from ._receipt import Receipt
from ._runtime import Faults, Runtime, Tolerance

__version__ = VERSION
__all__ = [
    "Argument",
    "Buffer",
    "BuildError",
    "CancelledError",
    "Claim",
    "Cycle",
    "DeadlineError",
    "DeviceLostError",
    "Error",
    "Event",
    "Faults",
    "InternalError",
    "InvalidInputError",
    "Kernel",
    "KernelFaultError",
    "KernelReportedError",
    "Launch",
    "MismatchError",
    "Model",
    "NoDeviceError",
    "NondeterministicError",
    "NumericsError",
    "Outputs",
    "Pending",
    "Protected",
    "Receipt",
    "ResourcesError",
    "Runtime",
    "Scratch",
    "Tolerance",
    "UnsupportedError",
    "WorkerLostError",
    "campaign",
    "inout",
    "iteration",
    "local",
    "out",
    "status",
]
