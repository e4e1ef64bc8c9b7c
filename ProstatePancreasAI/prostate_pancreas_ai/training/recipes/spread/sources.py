"""What Spread learns from: every structure that the pancreas's and the prostate's data outline."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from ....cohort.labelled import Labelled
from ....imaging.resample import resize
from ....imaging.segments import Mask
from ....imaging.volume import bounding_box
from ....networks.unet3d import UNet3d
from ....pipelines.spread.scaling import CHANNELS
from ...loop import TrainingSpec
from ...muon import MuonWithAdamW
from ...volumes.loss import partial_label_loss
from ..pancreas.ct_augmentation import FOR_REAL, fatty_gland
from ..pancreas.painting.painter import anatomies
from ..pancreas.painting.tissues import GLAND, Tissue
from ..pancreas.sources import SURROUNDINGS, CtDataset
from ..pancreas.stacks import CtStack, by_patient
from .examples import Batches, Disguised, Examples, Outlined, PaintedStructures, RealStructures, other_coil
from .rounds import corrected_in_rounds

_OTHER_TISSUES = [Tissue.TUMOR, Tissue.GALLBLADDER, *(Tissue[name.upper()] for name in SURROUNDINGS)]
_MARGIN_MM = 45
_FINEST_MRI_MM, _SLICES_PIXEL_MM = 0.55, 1.2
_PATCHES = 8
_WIDTHS = (48, 80, 128)


def _around(patient: str, image: np.ndarray, spacing_mm: np.ndarray, masks: list[np.ndarray]) -> list[Outlined]:
    """Cut to the first mask's surroundings, so that a cohort fits in memory."""
    box = (slice(None), *(bounding_box(masks[0], round(_MARGIN_MM / spacing_mm[1])) or ())[1:])
    near = image[box].astype(np.float16)
    return [Outlined(patient, near, spacing_mm, Mask.of(mask[box])) for mask in masks if mask.any()]


def prostate_structures(patient: str, labelled: Labelled) -> list[Outlined]:
    """The gland, and its zones where the mask has them."""
    scan = labelled.scan
    shape = scan.grid.with_pixels(max(*scan.grid.spacing[1:], _FINEST_MRI_MM)).shape
    masks = [resize(mask, shape) > 0.5 for mask in (labelled.whole, *labelled.parts.values())]
    image = resize(scan.array, shape)
    return _around(patient, image / image.mean(), scan.grid.spacing * scan.grid.shape / shape, masks)


def _in_stack(stack: CtStack, mask: Mask) -> Outlined:
    return Outlined(stack.patient, stack.hu, stack.spacing_mm, mask)


def _piled(slices: list[CtStack]) -> Iterator[Outlined]:
    """A patient's lone slices, as a scan with wide gaps."""
    slices = sorted(slices, key=lambda lone: lone.height_mm)
    if len(slices) > 2 and len({lone.hu.shape for lone in slices}) == 1:
        shape = tuple(round(size * slices[0].pixel_mm / _SLICES_PIXEL_MM) for size in slices[0].hu.shape[1:])
        hu = np.stack([resize(lone.hu[0], shape) for lone in slices]).round()
        gland = np.stack([resize(lone.labels[0] > 0, shape) > 0.5 for lone in slices])
        yield from _around(slices[0].patient, hu, np.array([6, _SLICES_PIXEL_MM, _SLICES_PIXEL_MM]), [gland])


def real_structures(ct: CtDataset, prostates: Sequence[Outlined]) -> list[tuple[Examples, float]]:
    glands = [_in_stack(scan, Mask.of(scan.labels > 0)) for scan in ct.scans if scan.labels.any()]
    neighbours = [_in_stack(scan, mask) for scan in ct.scans for mask in scan.neighbours.values()]
    piles = list(chain.from_iterable(map(_piled, by_patient(ct.slices))))
    tumors = [_in_stack(stack, Mask.of(stack.labels == 2)) for stack in (*ct.scans, *ct.crops) if stack.has_tumor]
    return weighted_sources(glands, piles, neighbours, tumors, prostates)


def weighted_sources(
    glands: Sequence[Outlined],
    piles: Sequence[Outlined],
    neighbours: Sequence[Outlined],
    tumors: Sequence[Outlined],
    prostates: Sequence[Outlined],
) -> list[tuple[Examples, float]]:
    not_pancreas = [entry for entry in FOR_REAL if entry[0] is not fatty_gland]
    kinds = (
        (glands, FOR_REAL, 0.1, 0.14),
        (piles, FOR_REAL, 0.1, 0.08),
        (neighbours, not_pancreas, 0.35, 0.06),
        (tumors, not_pancreas, 0.5, 0.05),
    )
    sources: list[tuple[Examples, float]] = [
        (Disguised(RealStructures(structures, chances), disguised), share)
        for structures, chances, disguised, share in kinds
        if structures
    ]
    if prostates:
        sources.append((Disguised(RealStructures(prostates, [(other_coil, 1.0)]), 0.12, is_symmetric=True), 0.22))
    return sources


def painted_structures(maps: Sequence[np.ndarray], seed: int) -> list[tuple[Examples, float]]:
    if not maps:
        return []
    bodies = anatomies(np.random.default_rng(seed), maps)
    others = PaintedStructures(bodies, [[tissue] for tissue in _OTHER_TISSUES])
    return [(Disguised(PaintedStructures(bodies, [GLAND]), 0.06), 0.33), (Disguised(others, 0.35), 0.12)]


def training_spec(sources: Sequence[tuple[Examples, float]]) -> TrainingSpec:
    return TrainingSpec(
        UNet3d(len(CHANNELS), 2, _WIDTHS),
        Batches(sources, _PATCHES),
        partial_label_loss,
        3e-3,
        weight_decay=0.05,
        warm_up=0.01,
        optimiser=MuonWithAdamW,
        prepare=corrected_in_rounds,
    )
