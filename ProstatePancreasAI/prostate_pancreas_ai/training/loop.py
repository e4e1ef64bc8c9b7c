"""The one training loop: seeded, resumable, with a progress bar and a learning curve."""

import math
import os
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, Dataset

from ..core.errors import PpaiError
from ..core.progress import Progress
from ..core.table import write_table
from ..models.device import CPU
from ..networks.devices import fast_precision, torch_placement
from .checkpoint import Curve, CurvePoint, restore_checkpoint, save_checkpoint
from .recipes.registry import CURVE_NAME

Batch = tuple[Tensor, ...]
_CHECKPOINTS_PER_RUN = 20
_FREEZE_NORMS_AFTER = 0.75
_MOST_WORKERS = 12


def adamw(network: nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(network.parameters(), weight_decay=weight_decay, fused=True)


def unchanged(network: nn.Module, batch: Batch) -> Batch:
    return batch


@dataclass(frozen=True)
class TrainingSpec:
    """What a recipe hands to the loop."""

    network: nn.Module
    batch: Callable[[np.random.Generator], Batch]
    """The network's input, then whatever the loss needs."""
    loss: Callable[..., Tensor]
    learning_rate: float
    validate: Callable[[nn.Module], float] | None = None
    weight_decay: float = 0.02
    warm_up: float = 0.04
    final_rate: float | None = None
    accumulation: int = 1
    optimiser: Callable[[nn.Module, float], Any] = adamw
    """Given the network and the weight decay."""
    prepare: Callable[[nn.Module, Batch], Batch] = unchanged
    """Finishes a batch on the device, for inputs that depend on the network's own answers."""


@dataclass(frozen=True)
class _Steps(Dataset[list[Batch]]):
    """Each step has its own seed, so a resumed run ends with the same weights as an unbroken one."""

    spec: TrainingSpec
    seed: int

    def __getitem__(self, step: int) -> list[Batch]:
        random = np.random.default_rng([self.seed, step])
        torch.manual_seed(int(random.integers(2**31)))
        return [self.spec.batch(random) for _ in range(self.spec.accumulation)]


def _batches(spec: TrainingSpec, seed: int, steps: range, device: str) -> DataLoader[list[Batch]]:
    """A GPU would wait for its batches, so the idle cores make them. That takes a fork, since recipes hold closures."""
    if device == CPU or sys.platform != "linux":
        return DataLoader(_Steps(spec, seed), None, sampler=steps)
    workers = int(np.clip(len(os.sched_getaffinity(0)) - 1, 1, _MOST_WORKERS))
    return DataLoader(
        _Steps(spec, seed), None, sampler=steps, num_workers=workers, pin_memory=True, multiprocessing_context="fork"
    )


def _rate(spec: TrainingSpec, step: int, steps: int) -> float:
    floor = spec.final_rate or 0.01 * spec.learning_rate
    warm_up = min(1.0, (step + 1) / max(1, spec.warm_up * steps))
    return warm_up * (floor + (spec.learning_rate - floor) * (1 + math.cos(math.pi * step / steps)) / 2)


def _step(spec: TrainingSpec, optimiser: torch.optim.Optimizer, batches: list[Batch], device: str) -> float:
    optimiser.zero_grad()
    total = 0.0
    for batch in batches:
        batch = tuple(tensor.to(device) for tensor in batch)
        inputs, *targets = spec.prepare(spec.network, batch)
        with fast_precision(device):
            outputs = spec.network(inputs)
        loss = spec.loss(outputs, *targets) / spec.accumulation
        loss.backward()
        total += loss.item()
    if not math.isfinite(total):
        raise PpaiError("The loss is no longer a number, so training stopped. Check the scans for extreme values.")
    # As is usual in mixed precision, a step whose gradient is not finite is left out.
    if nn.utils.clip_grad_norm_(spec.network.parameters(), 2.0).isfinite():
        optimiser.step()
    return total


def fit(
    spec: TrainingSpec, steps: int, seed: int, checkpoint: Path | None, run: str, progress: Progress
) -> tuple[nn.Module, Curve]:
    """Train, and return the running average of the weights. `run` identifies the settings that a checkpoint is for."""
    placement = torch_placement()

    def work(device: str) -> tuple[nn.Module, Curve]:
        # A copy goes to the GPU, so that the CPU can take over from the last checkpoint should it fail.
        own = spec if device == CPU else replace(spec, network=deepcopy(spec.network))
        return _fit_on(device, placement.description, own, steps, seed, checkpoint, run, progress)

    return placement.run(work)


def _fit_on(
    device: str,
    device_name: str,
    spec: TrainingSpec,
    steps: int,
    seed: int,
    checkpoint: Path | None,
    run: str,
    progress: Progress,
) -> tuple[nn.Module, Curve]:
    network = spec.network.to(device)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)
        elif isinstance(module, nn.Conv3d):
            module.to(memory_format=torch.channels_last_3d)
    decay = 1 - 1 / max(1.0, 0.04 * steps)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(decay), use_buffers=True).eval()
    optimiser = spec.optimiser(network, spec.weight_decay)
    stateful: dict[str, Any] = {"network": network, "average": average, "optimiser": optimiser}
    curve: Curve = []
    if checkpoint and checkpoint.exists():
        curve = restore_checkpoint(checkpoint, run, stateful)

    losses = []
    score = ""
    remaining = range(curve[-1]["step"] if curve else 0, steps)
    for step, batches in zip(remaining, _batches(spec, seed, remaining, device), strict=True):
        network.train()
        if step >= _FREEZE_NORMS_AFTER * steps > 100:
            # Batches hold few patients; finish on the statistics that inference will use.
            for module in network.modules():
                if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
                    module.eval()
        for group in optimiser.param_groups:
            group["lr"] = _rate(spec, step, steps)
        losses.append(_step(spec, optimiser, batches, device))
        average.update_parameters(network)

        done = step + 1
        if done % max(1, min(steps // _CHECKPOINTS_PER_RUN, 250)) == 0 or done == steps:
            due = done == steps or len(curve) % 4 == 3
            validation = spec.validate(average.module) if spec.validate and due else None
            score = score if validation is None else f", validation {validation:.3f}"
            curve.append(CurvePoint(step=done, loss=float(np.mean(losses)), validation=validation, device=device_name))
            losses = []
            if checkpoint:
                save_checkpoint(checkpoint, run, stateful, curve)
                write_table(checkpoint.with_name(CURVE_NAME), curve)
        progress(done / steps, f"Step {done} of {steps}, loss {curve[-1]['loss'] if curve else losses[-1]:.3f}{score}")
    return average.module.cpu(), curve
