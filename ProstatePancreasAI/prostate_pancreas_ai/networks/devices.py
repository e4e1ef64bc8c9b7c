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
    has_bfloat16 = device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16)
