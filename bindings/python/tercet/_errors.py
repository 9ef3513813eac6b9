"""An exception class for each kind of error."""

from collections.abc import Sequence
from typing import ClassVar

from . import _native
from ._receipt import Receipt


class Error(Exception):
    """Why a call failed, who is to blame, and what state it left."""

    kind: ClassVar[str]
    """Its name in receipts and policies."""
    blame: str = "caller"
    """`caller`, `kernel`, `hardware`, `driver`, `runtime`, `host` or `unknown`."""
    guarantee: str = "strong"
    """`strong`: no buffer changed. `basic`: see `lost_buffers`. `none`: the runtime has stopped."""
    code: int | None = None
    """What the kernel wrote to its status argument."""
    step: int | None = None
    """Which launch of a sequence was refused, from 0."""
    argument: int | None = None
    """Which argument was refused, from 0."""
    lost_buffers: Sequence[str] = ()
    """The names of the buffers that must be written again."""
    receipt: Receipt | None = None
    """The record of the launch, if it got as far as being placed."""


class InvalidInputError(Error, ValueError):
    """The call, a file or an argument is wrong."""

    kind = "invalid_input"


class BuildError(Error):
    """A kernel does not compile."""

    kind = "build"


class UnsupportedError(Error):
    """The devices lack something that the kernel needs."""

    kind = "unsupported"


class NoDeviceError(Error):
    """Too few lanes are left to meet the policy."""

    kind = "no_device"


class ResourcesError(Error):
    """Memory, the queue or another limit is exhausted."""

    kind = "resources"


class MismatchError(Error):
    """No answer reached the quorum, or bytes did not match their digest."""

    kind = "mismatch"


class NondeterministicError(Error):
    """The kernel gives different answers from run to run."""

    kind = "nondeterministic"


class NumericsError(Error):
    """Each compiler gives its own, steady answer."""

    kind = "numerics"


class KernelFaultError(Error):
    """The kernel trapped, or wrote where it must not."""

    kind = "kernel_fault"


class KernelReportedError(Error):
    """The kernel wrote a code to its status argument, or an acceptance check refused its outputs."""

    kind = "kernel_reported"


class DeadlineError(Error, TimeoutError):
    """A deadline passed."""

    kind = "timeout"


class WorkerLostError(Error):
    """A worker died."""

    kind = "worker_lost"


class DeviceLostError(Error):
    """A device went away."""

    kind = "device_lost"


class CancelledError(Error):
    """The launch was cancelled, or the runtime was closed."""

    kind = "cancelled"


class InternalError(Error):
    """One of Tercet's own checks failed."""

    kind = "internal"


_BY_KIND = {subclass.kind: subclass for subclass in Error.__subclasses__()}
for _class in (Error, *_BY_KIND.values()):
    _class.__module__ = "tercet"


def check_callable(given: object) -> None:
    if not callable(given):
        raise InvalidInputError(f"this {type(given).__name__} is not callable")


def from_native(
    kind: str,
    message: str,
    blame: str,
    guarantee: str,
    code: int | None,
    step: int | None,
    argument: int | None,
    lost_buffers: list[str],
    receipt: _native.Receipt | None,
) -> Error:
    error = _BY_KIND[kind](message)
    error.blame, error.guarantee, error.code = blame, guarantee, code
    error.step, error.argument, error.lost_buffers = step, argument, tuple(lost_buffers)
    error.receipt = Receipt(receipt) if receipt else None
    return error
