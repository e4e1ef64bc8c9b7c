"""What the T2 network learns from: real scans with N4's field, the slope across their glands, and added fields."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ....cohort.labelled import read_case
from ....imaging.reading import read_volume
from ....imaging.resample import resize
from ....imaging.volume import to_axial, whole_box
from ....networks.hadamard import FIELD_PIXELS
from ....pipelines.hadamard import Settings, log_trend, network_input
from ....tasks.correct_bias import correct_bias
from ... import augment
from ...run_setup import Member, Setup
from .synthetic_fields import coil_log_field, random_log_field

SLICES_PER_VIEW = 3
_MOST_DEVIATION = 0.4
_MOST_POWER = 1.25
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


def log_slope(image: np.ndarray, zones: np.ndarray, curved: bool = False) -> np.ndarray:
    """The plane or quadric that best fits the gland's log intensity. Each zone has its own level."""
    inside = (zones > 0) & (image > 0)
    axes = [np.broadcast_to(axis.astype(np.float32), image.shape) for axis in np.ogrid[whole_box(image.shape)]]
    axes = [(axis - axis[inside].mean()) / size for axis, size in zip(axes, image.shape, strict=True)]
    terms = axes + [first * second for first, second in combinations_with_replacement(axes, 2) if curved]
    levels = zones[inside][:, None] == np.unique(zones[inside])
    design = np.column_stack([*(term[inside] for term in terms), levels])
    weights = np.linalg.lstsq(design.astype(float), np.log(image[inside]))[0]
    surface = np.tensordot(weights[: len(terms)].astype(np.float32), np.stack(terms), 1)
    return surface - surface[inside].mean()


def read_example(member: Member, setup: Setup, pixels: int) -> Example:
    """N4 is slow, so a resumed run finds its answers on disk."""
    case = member.case
    assert case.image
    labelled = read_case(case, member.cohort, "prostate") if case.mask else None
    scan = labelled.scan if labelled else to_axial(read_volume(case.image, "MR", case.series))

    def compute() -> np.ndarray:
        result = correct_bias(scan, method="n4", shrink=_TEACHER_SHRINK)
        parts = (result.corrected.array * result.field.array).clip(0), np.log(result.field.array)
        return np.stack([resize(part, (len(part), pixels, pixels)) for part in parts])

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
    is_n4_right = left < _MOST_SLOPE_LEFT
    # A coil's gain falls steeply at first. In a gland with little field, such a curve would be anatomy.
    slope = resize(log_slope(scan.array, zones, curved=not is_n4_right), coarse)
    return Example(image, field, gland, slope, size_mm, is_n4_right)


def _with_coil(random: Generator, example: Example, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slices with a dark or bright balloon behind the gland, and the coil's log field."""
    inside = np.argwhere(example.gland > 0.5)
    place = np.array([inside[:, 0].mean(), inside[:, 1].max(), inside[:, 2].mean()]) + 0.5
    place_mm = place / example.gland.shape * example.size_mm + random.normal(0, [8, 2, 3])

    def offsets(pixels: int) -> list[np.ndarray]:
        across = (np.arange(pixels) + 0.5) / pixels
        shares = np.ix_((chosen + 0.5) / len(example.image), across, across)
        return [share * size - at for share, size, at in zip(shares, example.size_mm, place_mm, strict=True)]

    _, behind, beside = offsets(example.image.shape[-1])
    radius_mm = random.uniform(14, 26)
    image = example.image[chosen]
    balloon = np.hypot(behind - radius_mm - 2, beside) < radius_mm
    level = image.mean() * (random.uniform(0.03, 0.3) if random.random() < 0.7 else random.uniform(0.5, 1.5))
    return np.where(balloon, np.float32(level), image), coil_log_field(random, offsets(FIELD_PIXELS))


def _positions(random: Generator, stored: int, pixels: int) -> Tensor:
    """Where each pixel of a view lies in the stored slice."""
    zoom = random.uniform(0.6, 1.0) if random.random() < 0.5 else 1.0
    offsets = augment.warp(random, (pixels, pixels), 8, 0.012 * pixels, mirror=True, stretch=1.05)
    shift = random.uniform(-1, 1, (2, 1, 1)).astype(np.float32) * (0.012 + (1 - zoom) / 4)
    return (offsets * zoom / pixels + torch.from_numpy(shift) + 0.5) * stored - 0.5


def _coarse(fine: Tensor) -> Tensor:
    return functional.avg_pool2d(fine, fine.shape[-1] // FIELD_PIXELS)


def _fine(coarse: np.ndarray, pixels: int) -> Tensor:
    return functional.interpolate(torch.from_numpy(coarse)[None], pixels, mode="bilinear")[0]


def _changed(random: Generator, example: Example, chosen: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The slices with another tissue contrast and an added field, and that log field."""
    slices = example.image[chosen]
    added = random_log_field(random, example.field.shape, random.uniform(0, _MOST_DEVIATION))[chosen]
    if example.is_n4_right and (example.gland > 0.5).any() and random.random() < _COIL_SHARE:
        slices, coil = _with_coil(random, example, chosen)
        added = added / 2 + coil
    # The power changes the scan's own field too, so that much is put back.
    power = augment.log_uniform(random, 1 / _MOST_POWER, _MOST_POWER) if example.is_n4_right else 1.0
    gain = _fine(added + (1 - power) * example.field[chosen], slices.shape[-1]).exp()
    return torch.from_numpy(slices) ** power * gain, added


def view(random: Generator, example: Example, settings: Settings, as_published: bool) -> tuple[Tensor, ...]:
    """A few slices' input; the wanted field, where it counts, and the image; the gland's slope and the gland."""
    # The intensity level comes from the whole scan, so the slices are spread over it.
    chosen = ((np.arange(SLICES_PER_VIEW) + random.random()) * len(example.image) / SLICES_PER_VIEW).astype(int)
    if as_published:
        slices = torch.from_numpy(example.image[chosen])
        added = np.zeros_like(example.field[chosen])
    else:
        slices, added = _changed(random, example, chosen)
    stored = slices.shape[-1]
    positions = _positions(random, stored, settings.pixels)
    image = augment.sample(slices, positions, padding="border").numpy()
    targets = np.concatenate([example.field[chosen] + added, example.slope[chosen] + added, example.gland[chosen]])
    coarse_positions = (_coarse(positions) + 0.5) * FIELD_PIXELS / stored - 0.5
    wanted, slope, gland = augment.sample(torch.from_numpy(targets), coarse_positions, padding="border").split(
        SLICES_PER_VIEW
    )
    if settings.trend_degree is not None:
        trend = log_trend(image, settings.trend_degree)
        image = image / np.exp(trend)
        wanted, slope = torch.stack([wanted, slope]) - _coarse(torch.from_numpy(trend))
    inputs = torch.from_numpy(network_input(image))
    tissue, brightness = _coarse(torch.stack([inputs[:, 1], inputs[:, 0].exp()]))
    wanted = wanted - (wanted * tissue).sum() / tissue.sum().clamp_min(1)
    if as_published:
        inputs = torch.from_numpy(network_input(image, logarithmic=False))
        brightness = brightness * tissue
    elif not example.is_n4_right:
        tissue = torch.zeros_like(tissue)
    return inputs, wanted, tissue, brightness, slope, gland
