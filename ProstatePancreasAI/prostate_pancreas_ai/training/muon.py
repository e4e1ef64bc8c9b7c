"""Muon for a network's inner convolutions and AdamW for the rest, as one optimiser."""

from typing import Any

import torch
from torch import Tensor, nn

_FEWEST_INPUTS = 16


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, for a kernel that is stored channels-last."""
    return kernel.movedim(1, -1).flatten(1)


class MuonWithAdamW:
    """Muon takes only matrices, so it is handed each kernel as a view with one row for each output channel."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._network = network
        self._kernels: list[Tensor] = []
        others: list[Tensor] = []
        for weight in network.parameters():
            is_inner_kernel = weight.ndim > 2 and weight.shape[1] >= _FEWEST_INPUTS and weight[0, 0].numel() > 1
            (self._kernels if is_inner_kernel else others).append(weight)
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        self._parts = {
            "muon": torch.optim.Muon(self._matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
            "adamw": torch.optim.AdamW(others, weight_decay=0, fused=True),
        }

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for part in self._parts.values() for group in part.param_groups]

    def zero_grad(self) -> None:
        self._network.zero_grad()

    def step(self) -> None:
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            matrix.grad = _as_matrix(kernel.grad)
        for part in self._parts.values():
            part.step()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts.items()}

    def load_state_dict(self, states: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(states[name])
