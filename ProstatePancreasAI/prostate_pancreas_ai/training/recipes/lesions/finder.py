"""What both lesion recipes share: labelled glands, their augmentation, the loss and the card."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from ....imaging.checks.appearance import blurred
from ....imaging.study import SEQUENCES
from ....imaging.volume import Grid
from ....models.card import ModelCard
from ....networks.small_unet import LesionUnet
from ....pipelines.lesions.finder import PIPELINE, Settings
from ....pipelines.lesions.tissue import CHANNELS, SIZE_MULTIPLE, Tissue, network_input, rule_map
from ...loop import Batch, TrainingSpec

FREE_AXES = {0: "slices", 2: "rows", 3: "columns"}
_FIELD_MM = 72
_GLANDS = 3
_SLICES = 6


class Example(NamedTuple):
    tissue: Tissue
    lesions: np.ndarray
    """The share of each voxel that lies in a lesion."""
    counted: np.ndarray
    """The voxel's weight in the loss."""


def searched_in(tissue: Tissue, grid: Grid, margin_mm: float) -> np.ndarray:
    return ndimage.distance_transform_edt(tissue.inside < 0.5, grid.spacing) <= margin_mm + 0.01


def _moved(arrays: Sequence[np.ndarray], matrix: np.ndarray, shift: np.ndarray, size: int) -> list[np.ndarray]:
    """Every slice alike, about its middle, onto `size` pixels a side."""
    stack = torch.from_numpy(np.concatenate(arrays).astype(np.float32))[None]
    places = np.moveaxis(np.indices((size, size)) - (size - 1) / 2, 0, -1) @ matrix.T + shift
    places = places / (np.array(stack.shape[2:]) / 2)
    grid = torch.from_numpy(places[None, ..., ::-1].astype(np.float32))
    moved = functional.grid_sample(stack, grid, padding_mode="border", align_corners=False)
    return np.split(moved[0].numpy(), len(arrays))


def _as_another_scanner(tissue: Tissue, pixel_mm: float, random: Generator) -> Tissue:
    pixels = np.full(2, pixel_mm)
    noise = blurred(random.standard_normal(tissue.adc.shape, np.float32), 1.2, pixels)
    noise *= random.uniform(0, 0.07) / noise.std()
    slope = np.linspace(-1, 1, tissue.adc.shape[1], dtype=np.float32)[:, None] * random.normal(0, 0.2)
    high_b = tissue.high_b.clip(1e-3) ** np.exp(random.normal(0, 0.2)) * np.exp(slope + random.normal(0, 0.05))
    return tissue._replace(
        t2=tissue.t2 * np.exp(random.normal(0, 0.15)) + slope + random.normal(0, 0.1),
        adc=tissue.adc * np.exp(random.normal(0, 0.07)) - noise,
        high_b=high_b * (1 + noise),
    )


def augmented(example: Example, pixel_mm: float, random: Generator) -> Example:
    """Turned, scaled and mirrored, with the diffusion and the gland's outline each a little off the T2."""
    size = SIZE_MULTIPLE * round(_FIELD_MM / pixel_mm / SIZE_MULTIPLE)
    angle = random.normal(0, 0.08)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * np.exp(random.normal(0, 0.1) + random.normal(0, 0.05, 2)) * [1, random.choice([-1, 1])]
    shift = random.normal(0, [4, 1]) / pixel_mm

    def moved(arrays: Sequence[np.ndarray], error_mm: float) -> list[np.ndarray]:
        return _moved(arrays, matrix, shift + random.normal(0, error_mm / pixel_mm, 2), size)

    tissue = example.tissue
    t2, lesions, counted = moved([tissue.t2, example.lesions, example.counted], 0)
    tissue = Tissue(t2, *moved(tissue[1:4], 0.6), *moved(tissue[4:], 0.8))
    return Example(_as_another_scanner(tissue, pixel_mm, random), lesions, counted)


def _loss(logits: Tensor, lesions: Tensor, counted: Tensor) -> Tensor:
    """Cross-entropy keeps the odds meaningful, and Dice keeps the few voxels of lesions from being given up."""
    entropy = functional.binary_cross_entropy_with_logits(logits[:, 0], lesions, counted, reduction="sum")
    drawn = logits[:, 0].sigmoid() * counted
    dice = (2 * (drawn * lesions).sum() + 1) / (drawn.sum() + (lesions * counted).sum() + 1)
    return 5 * entropy / counted.sum().clamp_min(1) + 1 - dice


def lesion_training_spec(
    draw: Callable[[Generator], Example],
    settings: Settings,
    widths: Sequence[int],
    validate: Callable[[nn.Module], float] | None = None,
) -> TrainingSpec:
    def batch(random: Generator) -> Batch:
        parts = []
        for _ in range(_GLANDS):
            tissue, lesions, counted = augmented(draw(random), settings.pixel_mm, random)
            inputs = network_input(tissue, rule_map(tissue, settings.pixel_mm), settings.pixel_mm)
            chances = counted.any((1, 2)) + 1.0 * lesions.any((1, 2)) + 1e-3
            chosen = random.choice(len(inputs), _SLICES, replace=len(inputs) < _SLICES, p=chances / chances.sum())
            parts.append((inputs[chosen], lesions[chosen], counted[chosen]))
        return tuple(torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True))

    return TrainingSpec(LesionUnet(CHANNELS, widths), batch, _loss, 5e-3, validate)


def lesion_card(description: str, settings: Settings, simulated: bool = False) -> ModelCard:
    return ModelCard(
        name="",
        description=description,
        task="classification",
        organ="prostate",
        pipeline=PIPELINE,
        inputs=list(SEQUENCES),
        labels=["tumor"],
        preprocessing=asdict(settings),
        threshold=0.5,
        simulated=simulated,
    )
