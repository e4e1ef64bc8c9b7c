"""SIMULATED habits of a reader, and faults of a draft."""

import torch
from torch import Tensor
from torch.nn import functional

from .shapes import box_mean, normal, offsets_from_peak, positions, smooth_noise, uniform

_WITHOUT_A_DRAFT = 0.22
_READER_DIFFERS = 0.65


def _shifted(structure: Tensor, strength: Tensor) -> Tensor:
    sizes = structure.shape[2:]
    shifts = strength * (smooth_noise(structure, (5, 6, 7), 3) + 0.5 * smooth_noise(structure, (10, 11, 14), 3))
    moved = [
        (along + reach * shifts[:, axis : axis + 1]) * (2 / (size - 1)) - 1
        for axis, (along, size, reach) in enumerate(zip(positions(structure), sizes, (0.8, 2.4, 2.4), strict=True))
    ]
    grid = torch.cat(moved[::-1], 1).movedim(1, -1)
    return functional.grid_sample(structure.float(), grid, padding_mode="border", align_corners=True)


def _lump(score: Tensor, largest: float) -> Tensor:
    """An uneven ellipsoid around the highest score. Its radius is up to `largest` pixels."""
    radius = uniform(score, 0.25, 1) * largest
    depth, row, column = offsets_from_peak(score)
    radii = (radius * uniform(score, 0.15, 0.6), radius * uniform(score, 0.7, 1.3), radius)
    distance = (depth / radii[0]) ** 2 + (row / radii[1]) ** 2 + (column / radii[2]) ** 2
    return distance < 1 + 0.3 * smooth_noise(score, (8, 12, 14))


def _far_side(structure: Tensor) -> Tensor:
    """Highest at one end of the structure, in a random direction."""
    steps = (2.0, 1.0, 1.0)
    return structure * (1000 + sum(normal(structure, step) * at for step, at in zip(steps, positions(structure))))  # noqa: B905


def _looks_alike(image: Tensor) -> Tensor:
    return box_mean(image, 1, 5).abs() < uniform(image, 0.25, 1.0)


def _varied(image: Tensor, structure: Tensor, strength: Tensor, chance: Tensor) -> Tensor:
    """From 0 to 1. The border wanders, and by `chance` an end is left out, or something alike is taken in."""
    varied = _shifted(structure, strength)
    looks_alike = _looks_alike(image)
    around = (box_mean(structure, 3, 15) > 0) & ~structure & looks_alike
    for _ in range(2):
        leak = _lump(around * torch.rand_like(varied), 26) & looks_alike
        varied = varied.masked_fill(leak & (uniform(image) < chance), 1)
        varied = varied.masked_fill(_lump(_far_side(structure), 36) & (uniform(image) < chance), 0)
    return varied


def as_a_reader_draws(image: Tensor, structure: Tensor) -> Tensor:
    """Readers differ from what the image and a good draft agree on. Only their slices and clicks can tell of that."""
    differs = uniform(image) < _READER_DIFFERS
    varied = _varied(image, structure, differs * uniform(image, 0, 0.45), differs * 0.4)
    soft = (box_mean(varied, 1, 3) + box_mean(varied, 1, 7)) / 2
    habit = normal(soft, 0.1) + 0.1 * smooth_noise(soft, (4, 7, 9))
    unsteadiness = 0.05 * smooth_noise(soft, (soft.shape[2], 6, 8))
    drawn = soft > (0.48 + uniform(soft, 0, 1.3) * (habit + unsteadiness)).clamp(0.1, 0.85)
    is_left = drawn.sum((2, 3, 4), keepdim=True) > structure.sum((2, 3, 4), keepdim=True) / 2
    return torch.where(is_left, drawn, structure)


def faulty_draft(image: Tensor, structure: Tensor) -> Tensor:
    """It may also hold a false piece. Some samples get no draft."""
    strength = uniform(image, 0.1, 1.1)
    draft = _varied(image, structure, strength, uniform(image, 0.05, 0.55))
    looks_alike = _looks_alike(image)
    elsewhere = box_mean(looks_alike & (box_mean(structure, 3, 15) == 0), 1, 5) * torch.rand_like(draft)
    draft = draft.masked_fill(_lump(elsewhere, 22) & looks_alike & (uniform(image) < 0.2), 1)

    soft = torch.lerp(box_mean(draft, 1, 5), box_mean(draft, 3, 7), uniform(image, 0, 0.8))
    level = 0.48 + strength * (normal(image, 0.16) + 0.08 * smooth_noise(image, (6, 8, 10)))
    return (soft > level.clamp(0.1, 0.88)) & (uniform(image) > _WITHOUT_A_DRAFT)
