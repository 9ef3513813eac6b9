"""Flips bits in a pretrained ResNet-18's weights, and in the activations between its stages.

pip install tercet torch timm scikit-image; python campaign.py [TRIALS]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tercet
import torch
from classify import load


def prepare(
    model: Any, photo: Any, judge: Callable[[Any], Any], rt: tercet.Runtime
) -> Callable[[], Any]:
    """Each stage is a step of one sequence, so that a fault can strike between two."""
    stem = torch.nn.Sequential(model.conv1, model.bn1, model.act1, model.maxpool)
    head = torch.nn.Sequential(model.global_pool, model.fc)
    steps, x = [], photo
    given: tercet.Buffer | tercet.Scratch = rt.upload(photo)
    scores = rt.zeros((1, 1000), np.float32)
    for stage in stem, *model.layer1, *model.layer2, *model.layer3, *model.layer4, head:
        x = stage(x)
        made = scores if stage is head else rt.scratch(x.shape, np.float32)
        steps.append(rt.protect(stage).launch(given, tercet.out(made)))
        given = made
    return lambda: rt.run(*steps) and judge(scores.numpy())


def main() -> None:
    trials, mix = int((sys.argv[1:] or ["200"])[0]), {"input": 1, "intermediate": 1}
    workload = partial(prepare, *load())
    by_bits = tercet.campaign(
        partial(workload, np.asarray), trials, mix=mix, control=trials
    )
    by_class = tercet.campaign(partial(workload, np.argmax), 1, mix=mix, control=trials)
    voted = by_bits["protected"]
    outcomes = "benign", "corrected", "detected", "silent"
    print("Voted:", ", ".join(f"{voted[outcome]} {outcome}" for outcome in outcomes))
    for what, summary in ("a score", by_bits), ("the class", by_class):
        counts = [
            f"{row['unprotected']['silent']} of {row['unprotected']['trials']} `{row['fault']}`"
            for row in summary["mix"]
        ]
        print(f"Unprotected, {what} changed in", " and ".join(counts))


if __name__ == "__main__":
    main()
