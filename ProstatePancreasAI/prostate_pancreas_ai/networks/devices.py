"""Where torch runs, and in what precision."""

import torch

from ..models.device import Placement


def torch_placement() -> Placement:
    return Placement(
        lambda: "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None
    )


def fast_precision(device: str) -> torch.autocast:
    """bfloat16 is about three times faster where the hardware has it, and much slower where it does not."""
    if device == "cuda":
        return torch.autocast(device, torch.bfloat16, enabled=torch.cuda.is_bf16_supported())
    return torch.autocast("cpu", torch.bfloat16, enabled=device == "cpu" and torch.cpu._is_avx512_bf16_supported())
