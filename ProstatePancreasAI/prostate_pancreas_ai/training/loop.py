"""The one training loop: seeded, resumable, with a progress bar and a learning curve."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from ..errors import InputError
from ..files import whole_file
from ..networks.devices import best_device, fast_precision
from ..progress import Progress

Batch = tuple[Tensor, ...]
Curve = list[dict[str, Any]]
_CHECKPOINTS_PER_RUN = 20
_FREEZE_NORMS_AFTER = 0.75


@dataclass(frozen=True)
class Lesson:
    """What a recipe hands to the loop."""

    network: nn.Module
    batch: Callable[[np.random.Generator], Batch]
    """The network's input, then whatever the loss needs."""
    loss: Callable[..., Tensor]
    learning_rate: float
    validate: Callable[[nn.Module], float] | None = None
    weight_decay: float = 0.02


def _rate_factor(step: int, steps: int) -> float:
    warm_up = min(1.0, (step + 1) / max(1, 0.04 * steps))
    return warm_up * (0.01 + 0.99 * (1 + math.cos(math.pi * step / steps)) / 2)


def fit(
    lesson: Lesson, steps: int, seed: int, checkpoint: Path, run: str, progress: Progress
) -> tuple[nn.Module, Curve]:
    """Train, and return the running average of the weights. `run` identifies the settings that a checkpoint is for."""
    device = best_device()
    network = lesson.network.to(device, memory_format=torch.channels_last)
    decay = 1 - 1 / max(1.0, 0.04 * steps)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True).eval()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=lesson.weight_decay, fused=True)
    stateful: dict[str, Any] = {"network": network, "average": average, "optimiser": optimiser}
    curve: Curve = []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        if saved["run"] != run:
            raise InputError(
                f"{checkpoint.parent} holds an unfinished run with other data or settings. "
                "Repeat that command to resume it, or choose another folder."
            )
        for name, part in stateful.items():
            part.load_state_dict(saved[name])
        curve = saved["curve"]

    losses, score = [], ""
    for step in range(curve[-1]["step"] if curve else 0, steps):
        # Each step has its own seed, so a resumed run ends with the same weights as an unbroken one.
        random = np.random.default_rng([seed, step])
        torch.manual_seed(int(random.integers(2**31)))
        network.train()
        if step >= _FREEZE_NORMS_AFTER * steps > 100:
            # Batches hold few patients; finish on the statistics that inference will use.
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        for group in optimiser.param_groups:
            group["lr"] = lesson.learning_rate * _rate_factor(step, steps)
        inputs, *targets = (tensor.to(device) for tensor in lesson.batch(random))
        with fast_precision(device):
            outputs = network(inputs)
        loss = lesson.loss(outputs, *targets)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0, error_if_nonfinite=True)
        optimiser.step()
        average.update_parameters(network)
        losses.append(loss.item())

        done = step + 1
        if done % max(1, min(steps // _CHECKPOINTS_PER_RUN, 250)) == 0 or done == steps:
            due = done == steps or len(curve) % 4 == 3
            validation = lesson.validate(average.module) if lesson.validate and due else None
            score = score if validation is None else f", validation {validation:.3f}"
            curve.append({"step": done, "loss": float(np.mean(losses)), "validation": validation})
            losses = []
            with whole_file(checkpoint) as draft:
                torch.save({"run": run, "curve": curve} | {k: part.state_dict() for k, part in stateful.items()}, draft)
        progress(done / steps, f"Step {done} of {steps}, loss {curve[-1]['loss'] if curve else loss.item():.3f}{score}")
    return average.module.cpu().to(memory_format=torch.contiguous_format), curve
