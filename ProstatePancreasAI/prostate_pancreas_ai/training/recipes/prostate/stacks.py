"""Stacks of slices for the prostate's network, as other scanners, coils and protocols would have shown them."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ....imaging.intensity import standardise
from ....imaging.resample import Lattice
from ....imaging.volume import Volume, bounding_box, whole_box
from ....pipelines.prostate_zones import Settings
from ... import augment
from ...losses import ANY_PART

SETTINGS = Settings(
    slice_mm=3.3,
    locate_mm=1.5,
    refine_pixels=128,
    refine_margin=1.7,
    peripheral_weight=2.5,
    min_ml=5,
    max_ml=600,
    min_confidence=0.8,
    min_agreement=0.65,
)
_SLICES = 8
_PIXEL_MM = 0.6
_SHAPE = (SETTINGS.refine_pixels, SETTINGS.refine_pixels)


@dataclass(frozen=True)
class Example:
    image: Tensor
    """Pixels of _PIXEL_MM, scaled so that bright fat is about 1."""
    soft: Tensor
    """The same, smoothed for sampling at the locating scale."""
    zones: Tensor
    """The peripheral zone, the central gland and, if there is any, gland of unknown zone."""
    centre: np.ndarray
    size: np.ndarray


def example_of(scan: Volume, masks: list[np.ndarray]) -> Example:
    spacing = scan.grid.spacing
    shape = np.array(scan.array.shape)
    slice_mm = spacing[0] if spacing[0] >= 0.7 * SETTINGS.slice_mm else SETTINGS.slice_mm
    step = np.array([slice_mm, _PIXEL_MM, _PIXEL_MM]) / spacing
    lattice = Lattice.around((shape - 1) / 2, step, tuple(int(size) for size in np.maximum(shape / step, 1).round()))
    image = lattice.sample(scan.array - min(np.percentile(scan.array, 5), 0)).clip(0)
    pixels = torch.from_numpy(image / np.percentile(image[image > 0], 98)).float().contiguous()
    zones = np.stack([lattice.sample(mask) for mask in masks])
    box = bounding_box(zones.sum(0) > 0.5) or whole_box(image.shape)
    centre, size = Lattice(np.zeros(3), np.ones(3), image.shape).extent(box)
    return Example(
        pixels.half(), augment.blur(pixels, 0.9).half(), torch.from_numpy(zones).half().contiguous(), centre, size
    )


def _choose_slices(random: Generator, example: Example) -> np.ndarray:
    count = len(example.image)
    stride = random.choice([1.0, random.uniform(0.7, 1.5)], p=[0.6, 0.4])
    middle = example.centre[0] + random.uniform(-1, 1) * (example.size[0] / 2 + 2)
    first = np.clip(middle - stride * (_SLICES - 1) / 2, 0, max(count - 1 - stride * (_SLICES - 1), 0))
    positions = np.minimum(first + stride * np.arange(_SLICES), count - 1)
    # Positions between slices show the apex and base as another scan of the same man would.
    return positions if random.random() < 0.4 else positions.round()


def _slices_at(volume: Tensor, positions: np.ndarray) -> Tensor:
    below = positions.astype(int)
    if (below == positions).all():
        return volume[..., below, :, :]
    share = torch.tensor(positions - below, dtype=torch.float32).view(-1, 1, 1)
    return torch.lerp(
        volume[..., below, :, :].float(), volume[..., np.ceil(positions).astype(int), :, :].float(), share
    )


def _other_contrast(random: Generator, image: Tensor, zones: Tensor) -> Tensor:
    if random.random() < 0.5:
        # The peripheral zone is dark in many older men and in cancer.
        patchy = 0.2 * augment.smooth_noise(random, 1, 8, _SHAPE) + random.uniform(-0.45, 0.25)
        image = image * torch.exp(augment.blur(zones[0] * patchy + zones[1] * random.uniform(-0.2, 0.25), 1.0))
    if random.random() < 0.3:
        # Fat is darker or brighter against the gland at other field strengths and echo times.
        outside = 1 - augment.blur(zones.sum(0), 3.0)
        image = image - outside * random.uniform(-0.8, 0.9) * (image - random.uniform(0.3, 0.6)).clamp_min(0)
    if random.random() < 0.7:
        image = augment.bend_contrast(random, image, 0.35) ** augment.log_uniform(random, 0.7, 1.45)
    field = random.uniform(0, 0.3) * augment.smooth_noise(random, 1, 3, _SHAPE)
    image = image * torch.exp(field + torch.from_numpy(random.normal(0, 0.04, (_SLICES, 1, 1))).float())
    return image


def _flattened(random: Generator, from_gland_mm: Tensor, depth_mm: float) -> Tensor:
    """An endorectal balloon presses the back of the gland forwards."""
    behind = torch.sigmoid(from_gland_mm[0] / (0.2 * depth_mm))
    push = random.uniform(0, 0.2) * depth_mm * behind * torch.exp(-((from_gland_mm[1] / random.uniform(15, 30)) ** 2))
    return torch.stack([from_gland_mm[0] + push, from_gland_mm[1]])


def _with_coil(random: Generator, image: Tensor, zones: Tensor, from_gland_mm: Tensor, depth_mm: float) -> Tensor:
    """A dark balloon behind the gland, and signal that falls steeply away from it."""
    radius = random.uniform(14, 24)
    distance = torch.hypot(from_gland_mm[0] - 0.42 * depth_mm - radius - 3, from_gland_mm[1])
    if random.random() < 0.7:
        image = image * (1 - 0.95 * torch.sigmoid(2 * (radius - distance)) * (1 - zones.sum(0)))
    gain = 1 + random.uniform(1, 6) * torch.exp(-(distance - radius).clamp_min(0) / random.uniform(10, 30))
    return image * gain / gain[_SHAPE[0] // 2, _SHAPE[1] // 2]


def _evened(random: Generator, image: Tensor, pixel_mm: float) -> Tensor:
    """As a scanner's own filter evens out the fall of a coil's signal."""
    middle = image.mean(0)
    level = augment.blur(middle, random.uniform(10, 25) / pixel_mm).clamp_min(0.02)
    return image * (middle.mean().clamp_min(0.02) / level) ** random.uniform(0.4, 1.0)


def _other_resolution(random: Generator, image: Tensor, pixel_mm: float) -> Tensor:
    """Thicker slices, larger pixels and noise."""
    if random.random() < 0.2:
        neighbours = torch.cat([image[:1], image[:-1]]) + torch.cat([image[1:], image[-1:]])
        image = torch.lerp(image, neighbours / 2, random.uniform(0.1, 0.4))
    image = augment.add_noise(random, augment.change_sharpness(random, image, 1.3), 0.07)
    shrink = pixel_mm / random.uniform(0.7, 1.6)
    if random.random() < 0.25 and shrink < 1:
        coarse = functional.interpolate(image[None], scale_factor=shrink, mode="bilinear", antialias=True)
        image = functional.interpolate(augment.add_noise(random, coarse[0], 0.04)[None], _SHAPE, mode="bilinear")[0]
    return image.abs()


def draw_stack(random: Generator, example: Example, locating: bool) -> tuple[Tensor, Tensor]:
    gland_mm = example.size[1:].max() * _PIXEL_MM
    if locating:
        pixel_mm = SETTINGS.locate_mm * augment.log_uniform(random, 0.75, 1.3)
        shift = random.normal(0, 22, 2)
    else:
        pixel_mm = SETTINGS.window_mm(gland_mm) / _SHAPE[0] * augment.log_uniform(random, 0.8, 1.3)
        # Some close views miss the gland, as they do when locating goes wrong.
        shift = random.normal(0, 6 if random.random() < 0.92 else 70, 2)
    offsets = augment.warp(random, _SHAPE, 30, 2.0 if locating else 4.0, mirror=True, stretch=1.3)
    from_gland_mm = (offsets + torch.tensor(shift, dtype=torch.float32).view(2, 1, 1)) * pixel_mm
    depth_mm = example.size[1] * _PIXEL_MM
    has_coil = random.random() < 0.22
    in_source_mm = _flattened(random, from_gland_mm, depth_mm) if has_coil else from_gland_mm
    positions = in_source_mm / _PIXEL_MM + torch.tensor(example.centre[1:]).view(2, 1, 1)
    slices = _choose_slices(random, example)
    source = _slices_at(example.soft if pixel_mm > 1.1 else example.image, slices)
    # Mirrored surroundings stand in for the hips and belly of a wide field of view.
    image = augment.sample(source, positions, padding="reflection" if locating and random.random() < 0.4 else "zeros")
    zones = augment.sample(_slices_at(example.zones, slices).flatten(0, 1), positions).view(-1, _SLICES, *_SHAPE)
    scanned = image > 0
    if locating and _shows_mirrored_gland(positions, example):
        scanned &= augment.sample(torch.ones_like(source[:1]), positions) > 0.5
    if random.random() < (0.45 if locating else 0.2):
        for axis in (0, 1):
            low, high = example.size[1 + axis] * _PIXEL_MM / 2 + random.uniform(2, 50 if locating else 25, 2)
            scanned &= (from_gland_mm[axis] > -low) & (from_gland_mm[axis] < high)
    if random.random() < (0.6 if has_coil else 0.2):
        image = _evened(random, image, pixel_mm)
    image = _other_contrast(random, image, zones)
    if has_coil:
        image = _with_coil(random, image, zones, from_gland_mm, depth_mm)
    image = _other_resolution(random, image, pixel_mm) * scanned
    pixels = torch.from_numpy(standardise(image.numpy())) * random.uniform(0.85, 1.15) + random.normal(0, 0.1)
    labels = torch.where(zones[2:].sum(0) > zones[:2].sum(0), ANY_PART, 1 + (zones[1] > zones[0]))
    return pixels, (zones.sum(0) > 0.5) * labels


def _shows_mirrored_gland(positions: Tensor, example: Example) -> bool:
    low = example.centre[1:] - example.size[1:] / 2
    high = example.centre[1:] + example.size[1:] / 2
    reached = positions.flatten(1).numpy()
    return bool((reached.min(1) < -low).any() or (reached.max(1) > 2 * np.array(example.image.shape[1:]) - high).any())
