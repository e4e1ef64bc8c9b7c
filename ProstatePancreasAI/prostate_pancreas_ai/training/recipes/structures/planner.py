"""From the survey of a cohort to a model's card: its structures, spacing, patch, scaling and coarse stage."""

from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from ....anatomy.structures import structure_of
from ....anatomy.targets import PANCREAS, PROSTATE
from ....core.wording import listed
from ....models.card import ModelCard
from ....pipelines.structures import Settings
from .survey import Shape, Surveyed

SOFT_TISSUE_HU = [-125.0, 275.0]
_PATCH_VOXELS = 32 * 64 * 96
_LEAST_PATCH = np.array([24, 32, 32])
_CONTEXT = 1.35
"""A patch is this much wider than the structures, unless the thinnest of them would then be lost."""
_VOXELS_ACROSS = 2.5
_SLICE_RATIO = 5 / 3
_PATCHES_PER_VIEW = 6
"""A scan that is larger than this many patches is first searched on a coarser grid."""
_MOST_COUNTED_PIECES = 3
_INPUT_NAMES = {"T1": "T1 MRI", "T2": "T2 MRI", "ADC": "ADC MRI", "diffusion": "diffusion MRI"}


def shapes_of(name: str, cases: Sequence[Surveyed]) -> list[Shape]:
    return [case.shapes[name] for case in cases if name in case.shapes]


def structures_in(cases: Sequence[Surveyed]) -> list[str]:
    """The largest first. Beside both zones, the whole gland is their union and needs no output."""
    names = {name for case in cases for name in case.shapes}
    if names >= set(PROSTATE.parts):
        names -= {PROSTATE.whole}
    by_size = sorted(names, key=lambda name: (-np.median([shape.volume_ml for shape in shapes_of(name, cases)]), name))
    return [*(name for name in PROSTATE.parts if name in names), *(n for n in by_size if n not in PROSTATE.parts)]


def organ_of(structures: Sequence[str]) -> str:
    if PROSTATE.whole in structures or set(PROSTATE.parts) <= set(structures):
        return PROSTATE.organ
    return PANCREAS.organ if PANCREAS.undivided in structures else structures[0]


def _boxes_mm(cases: Sequence[Surveyed], structures: Sequence[str]) -> list[tuple[Surveyed, np.ndarray, np.ndarray]]:
    """Around all the structures of each case."""
    drawn = [(case, [case.shapes[name] for name in structures if name in case.shapes]) for case in cases]
    return [
        (case, np.min([shape.low_mm for shape in own], 0), np.max([shape.high_mm for shape in own], 0))
        for case, own in drawn
        if own
    ]


def _spacing_mm(cases: Sequence[Surveyed], structures: Sequence[str], view_mm: np.ndarray) -> np.ndarray:
    native = np.median([case.spacing_mm for case in cases], 0)
    thinnest_mm = min(np.median([shape.thickness_mm for shape in shapes_of(name, cases)]) for name in structures)
    coarsest = float(thinnest_mm) / _VOXELS_ACROSS
    pixel = max(min((view_mm.prod() / _PATCH_VOXELS / _SLICE_RATIO) ** (1 / 3), coarsest), native.min())
    thickness = min(_SLICE_RATIO * pixel, max(native[0], coarsest, pixel))
    # The network's first layer halves each axis, so thick slices are worth sampling twice, and no more.
    return np.maximum([thickness, pixel, pixel], native / 2).round(2)


def _patch(view_voxels: np.ndarray) -> np.ndarray:
    """In the view's proportions. Each step costs the same, whatever is learned."""
    patch = _LEAST_PATCH.copy()
    while True:
        grown = patch + 8 * (np.arange(3) == np.argmin(patch / view_voxels))
        if grown.prod() > 1.05 * _PATCH_VOXELS:
            return patch
        patch = grown


def _hu_window(cases: Sequence[Surveyed], structures: Sequence[str]) -> list[float]:
    """That of soft tissue, widened for a structure that lies outside it, as lung and bone do."""
    low, high = SOFT_TISSUE_HU
    for name in structures:
        darkest, middle, brightest = np.median([shape.values for shape in shapes_of(name, cases)], 0)
        if not SOFT_TISSUE_HU[0] < middle < SOFT_TISSUE_HU[1]:
            low, high = min(low, darkest), max(high, brightest)
    return [float(round(low)), float(round(high))]


def is_symmetric(cases: Sequence[Surveyed], structures: Sequence[str]) -> bool:
    """Every structure is its own mirror image, about the middle of the scan."""
    for name in structures:
        drawn = [(case.shapes[name], case.size_mm[2]) for case in cases if name in case.shapes]
        off_centre = np.median([abs((shape.low_mm + shape.high_mm)[2] / width - 1) / 2 for shape, width in drawn])
        if off_centre > 0.04 or np.median([shape.symmetry for shape, _ in drawn]) < 0.6:
            return False
    return True


def _limits(cases: Sequence[Surveyed], structures: Sequence[str]) -> tuple[dict[str, int], dict[str, list[float]]]:
    most_pieces: dict[str, int] = {}
    usual_ml = {}
    for name in set(structures) - {"tumor"}:
        if shapes := shapes_of(name, cases):
            pieces = max(shape.pieces for shape in shapes)
            most_pieces |= {name: pieces} if pieces <= _MOST_COUNTED_PIECES else {}
            usual_ml[name] = [round(float(pick(shape.volume_ml for shape in shapes)), 2) for pick in (min, max)]
    return dict(sorted(most_pieces.items())), dict(sorted(usual_ml.items()))


def _settings(cases: Sequence[Surveyed], structures: Sequence[str]) -> Settings:
    scan_mm = np.median([case.size_mm for case in cases], 0)
    extent_mm = np.percentile([high - low for _, low, high in _boxes_mm(cases, structures)], 75, axis=0)
    view_mm = np.minimum(_CONTEXT * extent_mm, scan_mm)
    spacing_mm = _spacing_mm(cases, structures, view_mm)
    patch = _patch(view_mm / spacing_mm)
    patches = np.prod(np.maximum(scan_mm / (patch * spacing_mm), 1)) / _PATCHES_PER_VIEW
    return Settings(
        spacing_mm.tolist(),
        patch.tolist(),
        round(float(np.clip(patches ** (1 / 3), 2, 4)), 1) if patches > 1 else 1.0,
        [_hu_window(cases, structures) if modality == "CT" else None for modality in cases[0].modalities],
        is_symmetric(cases, structures),
        *_limits(cases, structures),
    )


def _first_input(cases: Sequence[Surveyed]) -> str:
    """Its name tells `segment` which scans to refuse."""
    if (modality := cases[0].modalities[0]) != "MR":
        return "CT" if modality == "CT" else "scan"
    sequences = {case.sequence or "" for case in cases}
    return _INPUT_NAMES.get(sequences.pop(), "MRI") if len(sequences) == 1 else "MRI"


def _with_settings(card: ModelCard, structures: Sequence[str], settings: Settings) -> ModelCard:
    preprocessing = asdict(settings)
    plausibility = {key: preprocessing.pop(key) for key in ("most_pieces", "usual_ml")}
    titles = listed(structure_of(name).title for name in structures)
    return replace(
        card,
        description=f"{titles}, on {' and '.join(card.inputs)}",
        labels=["background", *structures],
        preprocessing=preprocessing,
        plausibility=plausibility,
    )


def planned_card(cases: Sequence[Surveyed], structures: Sequence[str], channels: Sequence[str]) -> ModelCard:
    inputs = [_first_input(cases), *channels]
    card = ModelCard("", "", "segmentation", organ_of(structures), "structures", inputs, [], {}, 0.5)
    return _with_settings(card, structures, _settings(cases, structures))


def continued_card(earlier: ModelCard, cases: Sequence[Surveyed], structures: Sequence[str]) -> ModelCard:
    """Every earlier structure stays, with its value. The grid is planned anew only for a further structure."""
    old = earlier.settings(Settings)
    added = [name for name in structures if name not in earlier.labels]
    new = _settings(cases, structures)
    usual_ml = old.usual_ml | new.usual_ml
    for name in old.usual_ml.keys() & new.usual_ml.keys():
        both = old.usual_ml[name] + new.usual_ml[name]
        usual_ml[name] = [min(both), max(both)]
    most_pieces = {
        name: max(own.most_pieces.get(name, 0) for own in (old, new))
        for name in usual_ml
        if all(name in own.most_pieces for own in (old, new) if name in own.usual_ml)
    }
    is_finer = added and np.prod(new.spacing_mm) < np.prod(old.spacing_mm)
    settings = replace(
        new if is_finer else old,
        hu_windows=old.hu_windows,
        mirror=old.mirror and new.mirror,
        most_pieces=most_pieces,
        usual_ml=usual_ml,
    )
    return _with_settings(earlier, [*earlier.labels[1:], *added], settings)
