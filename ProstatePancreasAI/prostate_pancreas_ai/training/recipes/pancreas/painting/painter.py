"""SIMULATED CT, painted anew for each patch from real label maps, as SynthSeg does (Billot et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from .....core.errors import InputError
from .....imaging.volume import bounding_box
from ....losses import UNKNOWN
from ....volumes.filters import blurred, noise
from ....volumes.patches import Deformation, PatchGrid, beyond_ends, nearest
from ....volumes.samples import Sample, place_patch, target_voxels
from .borrowing import completed
from .details import with_body_wall, with_details
from .palette import DEPTHS, Palette, random_palette
from .tissues import GLAND, SPACING_MM, Tissue, any_of, at_border

_GAS_HU = -450.0
_DONORS_FOR_EACH_MAP = 4
_DEFORMATION = Deformation(bend_mm=2.5)


@dataclass(frozen=True, eq=False)
class Anatomy:
    codes: np.ndarray
    """Each voxel's tissue and its depth in it, as an index into a flattened palette."""
    targets: np.ndarray
    """The voxels that patches go to."""

    @classmethod
    def of(cls, tissues: np.ndarray) -> "Anatomy":
        codes = tissues * np.uint8(DEPTHS)
        is_shallow = at_border(tissues)
        for _ in range(DEPTHS - 1):
            codes += ~is_shallow
            is_shallow |= at_border(is_shallow)
        return cls(codes, target_voxels(any_of(tissues, GLAND)))


def _has_whole_gland(tissues: np.ndarray) -> bool:
    slices = (bounding_box(any_of(tissues, GLAND)) or ())[0]
    return slices.start > 0 and slices.stop < len(tissues)


def anatomies(random: Generator, maps: Sequence[np.ndarray]) -> list[Anatomy]:
    """Maps with bowel lend it to those with only the large organs, and both lend all they have to lone glands."""
    full = [with_body_wall(tissues) for tissues in maps if (tissues == Tissue.DUODENUM).any()]
    partial = [tissues for tissues in maps if not (tissues == Tissue.DUODENUM).any()]
    donors = [tissues for tissues in full if _has_whole_gland(tissues)]
    if not donors:
        raise InputError("Painting needs a label map that holds the whole pancreas and the duodenum. Add one.")
    bodies = full * _DONORS_FOR_EACH_MAP
    for organs in (tissues for tissues in partial if (tissues == Tissue.AORTA).any()):
        bodies += [completed(random, organs, donor) for donor in donors[:_DONORS_FOR_EACH_MAP]]
    hosts = [tissues for tissues in bodies if _has_whole_gland(tissues)]
    for gland in (tissues for tissues in partial if not (tissues == Tissue.AORTA).any()):
        bodies.append(completed(random, gland, hosts[random.integers(len(hosts))]))
    return [Anatomy.of(with_details(random, tissues)) for tissues in bodies]


def paint(random: Generator, codes: np.ndarray, palette: Palette, is_coarse: bool = False) -> Tensor:
    indices = codes.astype(np.intp)

    def of(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.take(indices))

    def texture(*sigmas: float) -> Tensor:
        sigma = float(random.choice(sigmas)) / (2 if is_coarse else 1)
        return noise(random, codes.shape, (0.6 * sigma, sigma, sigma))

    # The front of the body lies at the start of the rows, and gas rises there.
    rising = torch.linspace(0.5, -0.5, codes.shape[1])[:, None]
    is_gas = of(palette.gas) + texture(3, 6) + rising > 0
    content = of(palette.content_hu).masked_fill_(is_gas, _GAS_HU)
    folds = random.uniform(0.3, 0.9) * texture(1, 1.5)
    lumen = (of(palette.lumen) + folds + 0.65 * texture(3, 6)).clamp_(0, 1)
    hu = torch.lerp(of(palette.hu), content, lumen)
    hu.addcmul_(of(palette.grain_hu), texture(0.6, 1), value=0.6 if is_coarse else 1.3)
    hu.addcmul_(of(palette.mottle_hu), texture(1.5, 3, 6))
    # A voxel on a border holds some of each tissue.
    sigma = 0.5 if is_coarse else random.uniform(0.45, 0.7)
    return blurred(hu, (random.uniform(0.35, 0.55), sigma, sigma))


class PaintedCt:
    """A source of samples. `classes` are the network's, by name."""

    def __init__(self, anatomies: Sequence[Anatomy], classes: Sequence[str], tumor_chance: float = 0.3) -> None:
        self._anatomies = anatomies
        self._tumor_chance = tumor_chance
        self._outlined = np.array([name.upper() in Tissue.__members__ for name in classes])
        by_tissue = np.zeros(len(Tissue), np.uint8)
        for index in np.flatnonzero(self._outlined).tolist():
            by_tissue[Tissue[classes[index].upper()]] = index
        for tissue in GLAND:
            by_tissue[tissue] = by_tissue[tissue] or by_tissue[Tissue.PANCREAS]
        self._class_of_code = by_tissue.repeat(DEPTHS)

    def __call__(self, random: Generator, grid: PatchGrid) -> Sample:
        anatomy = self._anatomies[int(random.integers(len(self._anatomies)))]
        indices = place_patch(random, grid, anatomy.codes.shape, SPACING_MM, anatomy.targets, _DEFORMATION)
        codes = nearest(anatomy.codes, indices)
        palette = random_palette(random, self._tumor_chance)
        hu = paint(random, codes, palette, is_coarse=grid.spacing_mm[1] > 1.5 * SPACING_MM[1])
        labels = self._class_of_code.take(codes)
        labels[beyond_ends(indices, len(anatomy.codes))] = UNKNOWN
        return Sample(hu[None], labels, self._outlined)
