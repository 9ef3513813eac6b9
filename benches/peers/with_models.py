"""Networks and arrays, on Tercet and without it. rows/functions.rs asks:

load ROW           Nothing, or what this machine lacks for that row
time WAY SECONDS   The seconds that each operation took. A way is set up when first asked for
close WAY          Nothing, if its result is right
"""

import multiprocessing
import os
import shlex
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import onnxruntime
import tercet
import torch
import torchvision
from serve import time_round

Operation = Callable[[], Any]
Ways = dict[str, Callable[[], Operation]]
"""What sets up each way. The first gives the right result."""

DOUBLE = """__global__ void twice(const float4 *x, float4 *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 v = x[i];
    y[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
}"""


@cache
def runtime(devices: str, policy: str) -> tercet.Runtime:
    return tercet.Runtime(devices=devices, policy_toml=policy, stateless=True)


def network(name: str) -> Any:
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    # Fresh weights give scores that are all zeros, or that overflow in half precision.
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()
        elif isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    model(torch.rand(2, 3, 224, 224))
    return model.eval()


def agreed(outputs: list[Any], equal: Callable[[Any, Any], bool]) -> Any:
    if not all(equal(outputs[0], other) for other in outputs[1:]):
        raise RuntimeError("the outputs differ")
    return outputs[0]


def on_gpu(name: str, batch: str = "1") -> Ways:
    model = network(name).half().cuda()
    x = torch.rand(int(batch), 3, 224, 224, device="cuda").half()

    def finish(outputs: list[Any]) -> Any:
        result = agreed(outputs, torch.equal)
        torch.cuda.synchronize()
        return result

    def graphs(count: int, at_once: bool) -> Operation:
        streams = [torch.cuda.Stream() for _ in range(count)]
        captured, outputs = [torch.cuda.CUDAGraph() for _ in streams], []
        for stream, graph in zip(streams, captured, strict=True):
            with torch.cuda.stream(stream):
                model(x)
            with torch.cuda.graph(graph, stream=stream):
                outputs.append(model(x))

        def operate() -> Any:
            main = torch.cuda.current_stream()
            for stream, graph in zip(streams, captured, strict=True):
                with torch.cuda.stream(stream if at_once else None):
                    graph.replay()
            for stream in streams if at_once else ():
                main.wait_stream(stream)
            return finish(outputs)

        return operate

    @cache
    def protected(policy: str = "") -> tercet.Protected:
        return runtime("cuda", policy).protect(model, x)

    def on_buffers() -> Operation:
        rt = runtime("cuda", "")
        scores = rt.zeros((int(batch), 1000), np.float16)
        launch = protected().launch(rt.upload(x), tercet.out(scores))
        return lambda: launch.run() and scores

    return {
        "eager, once": lambda: lambda: finish([model(x)]),
        "eager, 3 and equal": lambda: lambda: finish([model(x) for _ in range(3)]),
        "graph, once": partial(graphs, 1, False),
        "3 graphs in turn": partial(graphs, 3, False),
        "3 graphs on streams": partial(graphs, 3, True),
        "tensors": lambda: partial(protected(), x),
        "pair first": lambda: partial(protected("redundancy.replicas = 2"), x),
        "buffers": on_buffers,
    }


def tensor(megabytes: str) -> Ways:
    blocks, rt = int(megabytes.removesuffix("MB")) * 10**6 // 4096, runtime("cuda", "")
    x, twice = torch.rand(1024 * blocks, device="cuda"), rt.kernel("twice", cuda=DOUBLE)
    given, made = rt.upload(x), rt.upload(x)

    def operate(through_host: bool) -> Any:
        given.write(x.cpu() if through_host else x)
        twice(given, tercet.out(made), grid=blocks, block=256)
        return (
            torch.from_numpy(made.numpy()).cuda()
            if through_host
            else torch.from_dlpack(made)
        )

    return {
        "unprotected": lambda: lambda: 2 * x,
        "on the GPU": lambda: partial(operate, False),
        "through the host": lambda: partial(operate, True),
    }


def session(path: str) -> Callable[[Any], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    opened = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda x: opened.run(None, {"x": x})[0]


def pinned(path: str, cores: list[int], shared: Any, pipe: Connection) -> None:
    os.sched_setaffinity(0, cores)
    run, x = session(path), np.frombuffer(shared, np.float32).reshape(1, 3, 224, 224)
    with suppress(EOFError):
        while pipe.recv_bytes():
            pipe.send_bytes(run(x).tobytes())


def onnx(name: str) -> Ways:
    path, x = f"{name}.onnx", torch.rand(1, 3, 224, 224).numpy()
    example = (torch.from_numpy(x),)
    torch.onnx.export(network(name), example, path, input_names=["x"], dynamo=False)

    def in_turn() -> Operation:
        run = session(path)
        return lambda: agreed([run(x) for _ in range(3)], np.array_equal)

    def at_once() -> Operation:
        context, cores = (
            multiprocessing.get_context("spawn"),
            sorted(os.sched_getaffinity(0)),
        )
        shared, pipes, share = (
            context.RawArray("f", x.size),
            [],
            max(len(cores) // 3, 1),
        )
        for at in range(3):
            near, far = context.Pipe()
            own = (cores * 3)[at * share : (at + 1) * share]
            context.Process(
                target=pinned, args=(path, own, shared, far), daemon=True
            ).start()
            pipes.append(near)

        def operate() -> Any:
            np.frombuffer(shared, np.float32)[:] = x.ravel()
            for pipe in pipes:
                pipe.send_bytes(b"run")
            outputs = [pipe.recv_bytes() for pipe in pipes]
            return np.frombuffer(agreed(outputs, bytes.__eq__), np.float32).reshape(
                1, -1
            )

        return operate

    return {
        "3 runs in turn": in_turn,
        "3 pinned processes": at_once,
        "three lanes": lambda: partial(runtime("native", "").model(path), x),
    }


def values(result: Any) -> Any:
    return result.numpy(force=True) if torch.is_tensor(result) else np.asarray(result)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.deterministic = True
    ways: Ways = {}
    opened: dict[str, Operation] = {}
    print(flush=True)
    for line in sys.stdin:
        answer = ""
        match shlex.split(line):
            case ["load", row] if (
                row.startswith("gpu/") and not torch.cuda.is_available()
            ):
                answer = "PyTorch has no GPU"
            case ["load", row]:
                _, kind, *args = row.split("/")
                workloads: dict[str, Callable[..., Ways]] = {
                    "torch": on_gpu,
                    "tensor": tensor,
                    "onnx": onnx,
                }
                ways = workloads[kind](*args)
                right = values(next(iter(ways.values()))()())
            case ["time", way, seconds]:
                if way not in opened:
                    opened[way] = ways[way]()
                    opened[way]()
                if row.startswith("cpu/"):
                    # The idle threads of the way before spin for long.
                    time.sleep(0.5)
                    opened[way]()
                answer = " ".join(map(str, time_round(opened[way], float(seconds))))
            case ["close", way]:
                found, scale = values(opened.pop(way)()), np.abs(right).max()
                np.testing.assert_allclose(
                    found, right, atol=scale / 50, equal_nan=False
                )
            case _:
                raise ValueError(f"unknown request: {line}")
        print(answer, flush=True)


if __name__ == "__main__":
    main()
