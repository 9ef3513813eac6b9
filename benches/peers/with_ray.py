"""Ray: saxpy as three tasks at once on inputs in its object store, and a compare."""

import logging
import os

import numpy as np
import ray
from serve import Values, Work, serve


def saxpy(x: Values, y: Values) -> Values:
    return np.float32(0.25) * x + y


class Side:
    def __init__(self, work: Work) -> None:
        self.task = ray.remote(saxpy)
        self.x, self.y, self.out = ray.put(work.x), ray.put(work.y), work.y

    def operate(self) -> None:
        self.out, *others = ray.get(
            [self.task.remote(self.x, self.y) for _ in range(3)]
        )
        if not all(np.array_equal(self.out, other) for other in others):
            raise RuntimeError("the three outputs differ")

    def result(self) -> Values:
        return self.out


os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
ray.init(
    num_cpus=3,
    num_gpus=0,
    object_store_memory=256 << 20,
    include_dashboard=False,
    log_to_driver=False,
    logging_level=logging.ERROR,
    _node_ip_address="127.0.0.1",
)
serve(Side)
