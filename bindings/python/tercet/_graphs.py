"""Captures a call of a PyTorch callable as a CUDA graph, in a worker."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, NoReturn

from . import _gpu

# PyTorch's allocator still refers to a graph whose capture did not end cleanly.
_abandoned: list[object] = []
_MOST_ABANDONED = 4


class Graph(NamedTuple):
    graph: Any
    inputs: list[Any]
    outputs: list[Any]
    call: object
    """It holds the other tensors that the graph reads."""


def _refuse(size: int) -> NoReturn:
    raise RuntimeError(f"a graph cannot own {size} bytes of CuPy's memory")


@contextmanager
def _capturing(graph: Any) -> Iterator[None]:
    torch = sys.modules["torch"]
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        if cupy := sys.modules.get("cupy"):
            stack.enter_context(cupy.cuda.using_allocator(_refuse))
        # A wait for the GPU then raises an exception before it can spoil the capture.
        torch.cuda.set_sync_debug_mode("error")
        stack.callback(torch.cuda.set_sync_debug_mode, "default")
        graph.capture_begin(capture_error_mode="thread_local")
        _abandoned.append(graph)
        try:
            yield
        finally:
            graph.capture_end()
            _abandoned.pop()


def may_capture(arrays: list[Any]) -> bool:
    """Whether it is worth trying, for a call that takes and returns these."""
    torch = sys.modules.get("torch")
    return (
        torch is not None
        and hasattr(torch.cuda.CUDAGraph, "raw_cuda_graph_exec")
        and len(_abandoned) < _MOST_ABANDONED
        and all(_gpu.kind_of(array) == _gpu.TORCH for array in arrays)
    )


def capture(
    call: Callable[[list[Any]], tuple[bytes, list[Any]]],
    inputs: list[Any],
    expected: tuple[bytes, list[Any]],
) -> Graph | None:
    """A graph of `call`, if one can be made and gives the `expected` bits for these `inputs`."""
    torch = sys.modules["torch"]
    try:
        # What it sets up at its first call must not be part of the graph.
        call(inputs)
        # Work that escapes the capture runs at once, on these wrong values, and so is found out.
        static = [array.clone() for array in inputs]
        for array in static:
            array.reshape(-1).view(torch.uint8).bitwise_not_()
        graph = torch.cuda.CUDAGraph()
        with _capturing(graph):
            rest, outputs = call(static)
        for array, given in zip(static, inputs, strict=True):
            array.copy_(given)
        graph.replay()
        pairs = zip(outputs, expected[1], strict=True)
        is_right = rest == expected[0] and all(_gpu.are_equal(*pair) for pair in pairs)
    except Exception:  # noqa: BLE001
        return None
    return Graph(graph, static, outputs, call) if is_right else None
