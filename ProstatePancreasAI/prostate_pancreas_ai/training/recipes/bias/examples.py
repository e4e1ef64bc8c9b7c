"""What the T2 network learns from: real scans with N4's field, the slope across their glands, and added fields."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ....cohort.labelled import read_case
from ....imaging.reading import read_volume
from ....imaging.resample import resize
from ....imaging.volume import to_axial
from ....networks.hadamard import FIELD_PIXELS
from ....pipelines.hadamard import network_input
from ....tasks.correct_bias import correct_bias
from ... import augment
from ...run_setup import Member, Setup
from .synthetic_fields import coil_log_field, random_log_field

PIXELS = 256
_DRAWN = 3
_TEACHER_SHRINK = 8
_COIL_SHARE = 0.35
_MOST_SLOPE_LEFT = 0.2
"""Where N4 leaves more than this across the gland, as beside an endorectal coil, it is no teacher."""


@dataclass(frozen=True, eq=False)
class Example:
    image: np.ndarray
    field: np.ndarray
    """N4's log field. This and the next two are on the network's coarse grid."""
    gland: np.ndarray
    slope: np.ndarray
    size_mm: np.ndarray
    is_n4_right: bool


def log_slope(image: np.ndarray, zones: np.ndarray) -> np.ndarray:
    """The plane that best fits the gland's log intensity. Each zone has its own level, so contrast is no slope."""
    inside = (zones > 0) & (image > 0)
    positions = np.argwhere(inside)
    levels = zones[inside][:, None] == np.unique(zones[inside])
    weights = np.linalg.lstsq(np.hstack([positions, levels]), np.log(image[inside]))[0][:3]
    k, j, i = (
        np.arange(size, dtype=np.float32) * float(weight) for size, weight in zip(image.shape, weights, strict=True)
    )
    plane = k[:, None, None] + j[:, None] + i
    return plane - plane[inside].mean()


def read_example(member: Member, setup: Setup) -> Example:
    """N4 is slow, so a resumed run finds its answers on disk."""
    case = member.case
    assert case.image
    labelled = read_case(case, member.cohort, "prostate") if case.mask else None
    scan = labelled.scan if labelled else to_axial(read_volume(case.image, "MR", case.series))

    def compute() -> np.ndarray:
        result = correct_bias(scan, method="n4", shrink=_TEACHER_SHRINK)
        parts = (result.corrected.array * result.field.array).clip(0), np.log(result.field.array)
        return np.stack([resize(part, (len(part), PIXELS, PIXELS)) for part in parts])

    image, field = setup.remembered(case, compute)
    coarse = (len(image), FIELD_PIXELS, FIELD_PIXELS)
    size_mm = scan.grid.spacing * scan.grid.shape
    if labelled is None or not labelled.whole.any():
        nothing = np.zeros(coarse, np.float32)
        return Example(image, resize(field, coarse), nothing, nothing, size_mm, True)
    zones = labelled.label_map() if labelled.parts else labelled.whole
    left = log_slope(scan.array / np.exp(resize(field, scan.grid.shape)), zones)[labelled.whole].std()
    field = resize(field, coarse)
    gland = resize(labelled.whole.astype(np.float32), coarse)
    slope = resize(log_slope(scan.array, zones), coarse)
    return Example(image, field, gland, slope, size_mm, left < _MOST_SLOPE_LEFT)


def _with_coil(random: Generator, example: Example, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slices with a dark or bright balloon behind the gland, and the coil's log field."""
    inside = np.argwhere(example.gland > 0.5)
    place = np.array([inside[:, 0].mean(), inside[:, 1].max(), inside[:, 2].mean()]) + 0.5
    place_mm = place / example.gland.shape * example.size_mm + random.normal(0, [8, 2, 3])

    def offsets(pixels: int) -> list[np.ndarray]:
        across = (np.arange(pixels) + 0.5) / pixels
        shares = np.ix_((chosen + 0.5) / len(example.image), across, across)
        return [share * size - at for share, size, at in zip(shares, example.size_mm, place_mm, strict=True)]

    _, behind, beside = offsets(PIXELS)
    radius_mm = random.uniform(14, 26)
    image = example.image[chosen]
    balloon = np.hypot(behind - radius_mm - 2, beside) < radius_mm
    level = image.mean() * (random.uniform(0.03, 0.3) if random.random() < 0.7 else random.uniform(0.5, 1.5))
    return np.where(balloon, np.float32(level), image), coil_log_field(random, offsets(FIELD_PIXELS))


def _positions(random: Generator) -> Tensor:
    zoom = random.uniform(0.6, 1.0) if random.random() < 0.5 else 1.0
    offsets = augment.warp(random, (PIXELS, PIXELS), 8, 3.0, mirror=True, stretch=1.05) * zoom
    return offsets + (PIXELS - 1) / 2 + torch.tensor(random.uniform(-1, 1, (2, 1, 1)) * (3 + (1 - zoom) * PIXELS / 4))


def view(random: Generator, example: Example, as_published: bool) -> tuple[Tensor, ...]:
    """One slice's input; the wanted field, where it counts, and the image; the gland's slope and the gland."""
    count = len(example.image)
    step = PIXELS // FIELD_PIXELS
    # The intensity level comes from the whole scan, so several slices are drawn, and one is trained on.
    chosen = random.permutation((np.arange(_DRAWN) + random.random()) * count / _DRAWN).astype(int)
    slices = example.image[chosen]
    added = np.zeros_like(example.field[chosen])
    if not as_published:
        has_coil = example.is_n4_right and (example.gland > 0.5).any() and random.random() < _COIL_SHARE
        if has_coil:
            slices, added = _with_coil(random, example, chosen)
        added += random_log_field(random, example.field.shape, random.uniform(0, 0.15 if has_coil else 0.4))[chosen]
    gain = functional.interpolate(torch.from_numpy(added)[None], PIXELS, mode="bilinear")[0].exp()
    positions = _positions(random)
    image = augment.sample(torch.from_numpy(slices) * gain, positions, padding="border")
    targets = np.concatenate([example.field[chosen] + added, example.slope[chosen] + added, example.gland[chosen]])
    coarse_positions = (functional.avg_pool2d(positions, step) + 0.5) / step - 0.5
    wanted, slope, gland = augment.sample(torch.from_numpy(targets), coarse_positions, padding="border").split(_DRAWN)
    inputs = torch.from_numpy(network_input(image.numpy()))
    tissue, brightness = functional.avg_pool2d(torch.stack([inputs[:, 1], inputs[:, 0].exp()]), step)
    wanted = wanted - (wanted * tissue).sum() / tissue.sum().clamp_min(1)
    if as_published:
        inputs = torch.from_numpy(network_input(image.numpy(), logarithmic=False))
        brightness = brightness * tissue
    elif not example.is_n4_right:
        tissue = torch.zeros_like(tissue)
    return tuple(part[:1] for part in (inputs, wanted, tissue, brightness, slope, gland))
