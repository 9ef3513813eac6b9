"""Classifies a photograph with a pretrained ResNet-18, while one of its weights is damaged.

pip install tercet torch timm scikit-image
"""

import itertools
from typing import Any

import skimage.data
import tercet
import timm
from PIL import Image


def load() -> tuple[Any, Any]:
    """The network, and a photograph of a cat."""
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return model, prepare(Image.fromarray(skimage.data.chelsea())).unsqueeze(0)


def main() -> None:
    model, photo = load()
    name_of = timm.data.ImageNetInfo().index_to_description
    right = model(photo).argmax().item()
    print(f"With no fault:     {name_of(right)}")

    # One lane has no vote. Most flips do no harm, so try them until one does.
    with tercet.Runtime(policy_toml="redundancy.replicas = 1", stateless=True) as rt:
        alone = rt.protect(model, photo)
        for seed in itertools.count():
            flip = f"input:lane=0,common=true,seed={seed}"
            with rt.inject(flip):
                found = alone(photo).argmax().item()
            if found != right:
                break
            # The same flip again mends the weight.
            with rt.inject(flip):
                alone(photo)
    print(f"One bit flipped:   {name_of(found)}")

    with tercet.Runtime(stateless=True) as rt:
        safe = rt.protect(model, photo)
        with rt.inject(flip):
            found = safe(photo).argmax().item()
            rt.settle()
        verdict = safe.receipt and safe.receipt.verdict
    print(f"The same, voted:   {name_of(found)} ({verdict})")


if __name__ == "__main__":
    main()
