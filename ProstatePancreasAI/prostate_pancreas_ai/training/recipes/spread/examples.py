"""Patches that each show one structure, at the size that Spread gives it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor

from ....imaging.segments import Mask
from ....imaging.volume import Box
from ....pipelines.spread.scaling import pixel_mm_for, standardised
from ...augment import log_uniform
from ...loop import Batch
from ...volumes.filters import blurred, noise
from ...volumes.patches import Deformation, PatchGrid, beyond_ends, interpolated, linear, nearest, random_offsets
from ...volumes.samples import Sample
from ..pancreas.ct_augmentation import Chances, augment, other_scanner
from ..pancreas.painting.painter import Anatomy, paint
from ..pancreas.painting.palette import DEPTHS, random_palette
from ..pancreas.painting.tissues import SPACING_MM, Tissue, any_of

_PATCH = (40, 88, 112)
_FEWEST_SLICES = 12
_OFF_CENTRE = 0.06


@dataclass(frozen=True)
class Example:
    image: Tensor
    structure: np.ndarray
    is_beyond: np.ndarray
    """Above or below the scan."""


Examples = Callable[[Generator], Example]


def _placed(random: Generator, box: Box, spacing_mm: np.ndarray, keeps_slices: bool) -> tuple[Tensor, PatchGrid]:
    """Real slices are never tilted or repeated: a copy of a fixed slice would give its neighbour's answer away."""
    low, high = np.array([[part.start, part.stop] for part in box]).T
    size_mm = (high - low) * spacing_mm
    pixel_mm = max(pixel_mm_for(size_mm) * np.exp(random.normal(0.05, 0.2)), random.uniform(0.6, 1) * spacing_mm[1])
    step = max((high - low)[0] / log_uniform(random, _FEWEST_SLICES, _PATCH[0]), 1)
    step = round(step) if keeps_slices else step
    grid = PatchGrid(_PATCH, (step * spacing_mm[0], pixel_mm, pixel_mm))
    centre = (low + high - 1) / 2 + random.normal(0, _OFF_CENTRE * grid.size_mm) / spacing_mm
    tilt = 0 if keeps_slices else 6
    deformation = Deformation((12, tilt, tilt), zoom=0, stretch=0.1, bend_mm=2.5 * pixel_mm)
    indices = interpolated(centre + random_offsets(random, grid, deformation) / spacing_mm, _PATCH)
    if keeps_slices:
        indices[0] = round(centre[0]) + step * (torch.arange(_PATCH[0]) - _PATCH[0] // 2)[:, None, None]
    return indices, grid


@dataclass(frozen=True, eq=False)
class Outlined:
    """A real scan and one of its structures."""

    patient: str
    image: np.ndarray
    spacing_mm: np.ndarray
    mask: Mask


@dataclass(frozen=True)
class RealStructures:
    structures: Sequence[Outlined]
    chances: Chances

    def __call__(self, random: Generator) -> Example:
        own = self.structures[int(random.integers(len(self.structures)))]
        indices, grid = _placed(random, own.mask.box, own.spacing_mm, keeps_slices=True)
        corner = torch.tensor([part.start - 1 for part in own.mask.box])[:, None, None, None]
        structure = linear(np.pad(own.mask.voxels, 1)[None], indices - corner)[0].numpy() > 0.5
        sample = Sample(linear(own.image[None], indices), structure, np.ones(2, bool))
        augment(random, sample, grid, self.chances)
        return Example(sample.image[0], structure, beyond_ends(indices, len(own.image)))


class PaintedStructures:
    """SIMULATED CT. Each of `kinds` is a structure, as the tissues that make it up."""

    def __init__(self, anatomies: Sequence[Anatomy], kinds: Sequence[Sequence[Tissue]]) -> None:
        self._anatomies = anatomies
        self._kinds = kinds

    def __call__(self, random: Generator) -> Example:
        codes = self._anatomies[int(random.integers(len(self._anatomies)))].codes
        kind = self._kinds[int(random.integers(len(self._kinds)))]
        is_wanted = any_of(np.arange(len(Tissue)), kind).repeat(DEPTHS)
        boxes = ndimage.find_objects(is_wanted.view(np.uint8).take(codes[::2, ::2, ::2]))
        if not boxes:
            return self(random)
        box = tuple(slice(2 * part.start, 2 * part.stop) for part in boxes[0])
        indices, grid = _placed(random, box, SPACING_MM, keeps_slices=False)
        patch = nearest(codes, indices)
        palette = random_palette(random, 1.0 if tuple(kind) == (Tissue.TUMOR,) else 0.55)
        hu = paint(random, patch, palette, is_coarse=grid.spacing_mm[1] > 1.5 * SPACING_MM[1])
        sample = Sample(hu[None], is_wanted.take(patch), np.ones(2, bool))
        other_scanner(random, sample, grid)
        is_beyond = beyond_ends(indices, len(codes))
        return Example(sample.image[0], sample.labels & ~is_beyond, is_beyond)


def other_coil(random: Generator, sample: Sample, grid: PatchGrid) -> None:
    """SIMULATED: another MRI scanner's contrast, field, sharpness and noise."""
    image = sample.image.clamp_min(0)
    image = (image / image.mean().clamp_min(1e-6)) ** log_uniform(random, 0.6, 1.6)
    field = interpolated(random.normal(0, random.uniform(0, 0.35), (3, 4, 4, 1)), grid.shape).exp()
    texture = random.uniform(0, 0.2) * noise(random, grid.shape, (0.6, 3.0, 3.0))
    softness = random.uniform(0.3, 1.2) if random.random() < 0.4 else 0
    grain = log_uniform(random, 0.01, 0.16) * noise(random, grid.shape, (0.0, 0.5, 0.5))
    sample.image = blurred(image * field * (1 + texture), (0, softness, softness)) + grain


@dataclass(frozen=True)
class Disguised:
    """Mirrored and inverted now and then, so that a structure that it never saw is no surprise to the network."""

    examples: Examples
    chance: float
    is_symmetric: bool = False

    def __call__(self, random: Generator) -> Example:
        example = self.examples(random)
        axes = tuple(axis for axis in range(3) if random.random() < self.chance)
        if self.is_symmetric and random.random() < 0.5:
            axes = tuple({*axes, 2})
        image = example.image.flip(axes) * (-1 if random.random() < self.chance / 2 else 1)
        return replace(
            example, image=image, structure=np.flip(example.structure, axes), is_beyond=np.flip(example.is_beyond, axes)
        )


@dataclass(frozen=True)
class Batches:
    sources: Sequence[tuple[Examples, float]]
    """Each with its share."""
    size: int

    def __call__(self, random: Generator) -> Batch:
        shares = np.array([share for _, share in self.sources])
        chosen = random.choice(len(shares), self.size, p=shares / shares.sum())
        examples = [self.sources[at][0](random) for at in chosen]
        images = [standardised(example.image.numpy(), example.structure) for example in examples]
        return (
            torch.from_numpy(np.stack(images)).half(),
            torch.from_numpy(np.stack([example.structure for example in examples])),
            torch.from_numpy(np.stack([example.is_beyond for example in examples])),
        )
