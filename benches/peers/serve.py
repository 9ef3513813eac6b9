"""The Python peers' end of the protocol that peer.rs describes."""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]


class Work(NamedTuple):
    variant: str
    kernel: str
    width: int
    depth: int
    x: Values
    y: Values


class Side(Protocol):
    def operate(self) -> None: ...

    def result(self) -> Values: ...


def time_round(operate: Callable[[], None], seconds: float) -> list[float]:
    times: list[float] = []
    spent = 0.0
    while not times or spent < seconds:
        start = time.perf_counter()
        operate()
        times.append(time.perf_counter() - start)
        spent += times[-1]
    return times


def serve(open_side: Callable[[Work], Side]) -> None:
    sides: dict[str, Side] = {}
    print(flush=True)
    for line in sys.stdin:
        match line.split():
            case ["open", name, variant, kernel, count, width, depth, path]:
                x, y = np.fromfile(path, np.float32, 2 * int(count)).reshape(2, -1)
                sides[name] = open_side(
                    Work(variant, kernel, int(width), int(depth), x, y)
                )
                print(flush=True)
            case ["time", name, seconds]:
                times = time_round(sides[name].operate, float(seconds))
                print(" ".join(map(str, times)), flush=True)
            case ["close", name]:
                bits = sides.pop(name).result().view(np.uint32)
                print(bits.sum(dtype=np.uint64), flush=True)
            case _:
                raise ValueError(f"unknown request: {line}")
