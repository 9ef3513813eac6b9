"""Those of PyTorch's settings that change a result. Each call carries its caller's."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple


class Settings(NamedTuple):
    default_dtype: str = "float32"
    autocast: str | None = None
    """The dtype that autocast uses, if it is on."""
    tf32_products: bool = False
    tf32_in_cudnn: bool = True


def _name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def current(on_gpu: bool) -> Settings:
    """The defaults, if the program has not imported PyTorch."""
    if not (torch := sys.modules.get("torch")):
        return Settings()
    device = "cuda" if on_gpu else "cpu"
    autocast = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
    products, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    try:
        tf32 = (products.allow_tf32, cudnn.allow_tf32) if on_gpu else (False, True)
    except RuntimeError:
        # PyTorch refuses the older names once the newer have been set.
        tf32 = products.fp32_precision == "tf32", cudnn.conv.fp32_precision == "tf32"
    return Settings(
        _name(torch.get_default_dtype()), _name(autocast) if autocast else None, *tf32
    )


@contextmanager
def applied(settings: Settings, on_gpu: bool, threads: int) -> Iterator[None]:
    """Also turns off gradients, and whatever would make the results vary."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.enter_context(torch.no_grad())
            if torch.get_num_threads() != threads:
                torch.set_num_threads(threads)
            torch.backends.cudnn.deterministic = True
            torch.backends.cudnn.benchmark = False
            torch.backends.cudnn.allow_tf32 = settings.tf32_in_cudnn
            torch.backends.cuda.matmul.allow_tf32 = settings.tf32_products
            torch.set_default_dtype(getattr(torch, settings.default_dtype))
            if settings.autocast:
                dtype = getattr(torch, settings.autocast)
                # A cached cast of a weight would be neither scrubbed nor part of a graph.
                device = "cuda" if on_gpu else "cpu"
                stack.enter_context(torch.autocast(device, dtype, cache_enabled=False))
        yield
