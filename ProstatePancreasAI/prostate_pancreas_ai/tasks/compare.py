"""Compare a prediction with a reference, structure by structure."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.files import PathLike
from ..core.structures import ORGANS
from ..imaging.alignment import on_lattice, on_own_region
from ..imaging.segment_files import read_segmentation
from ..imaging.segments import PROBABILITY_TAG, PROVENANCE_TAG, Mask, Segment, Segmentation, enclosing_box
from ..measure.lesions import Lesion, find_lesions, match_lesions
from ..measure.meaning import Indices, mask_of
from ..measure.metrics import MaskPair, measure_pair
from ..measure.overlap import shared_voxels
from ..measure.pairing import Pair, pair_structures
from ..measure.placement import check_same_place

DIFFERENCE_COLORS = {"agreed": (0.0, 0.62, 0.45), "AI only": (0.9, 0.62, 0.0), "manual only": (0.34, 0.71, 0.91)}


@dataclass(frozen=True)
class CompareOptions:
    pairs: tuple[str, ...] = ()
    tolerance_mm: float = 2.0
    percentile: float = 95.0
    organ: str | None = None
    """Names the values of plain label maps as in that organ's own label maps."""
    lesions: tuple[str, ...] = ()
    """Structures to match lesion by lesion, besides tumors."""
    reference_names: Mapping[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance_mm < np.inf or not 0 < self.percentile <= 100:
            raise InputError("Give a tolerance of 0 mm or more, and a percentile above 0 and up to 100.")
        if self.organ not in (None, *ORGANS):
            raise InputError(f"There is no organ {self.organ!r}. Choose {' or '.join(ORGANS)}.")


@dataclass(frozen=True)
class Comparison:
    structures: list[dict[str, Any]]
    options: CompareOptions
    reference: Segmentation
    prediction: Segmentation
    """On the reference's lattice."""
    pairs: list[Pair]

    def __getitem__(self, name: str) -> dict[str, Any]:
        return {structure["name"]: structure for structure in self.structures}[name]

    @property
    def made_by(self) -> list[str]:
        """The models that the prediction's provenance names."""
        tag = next((one.tags[PROVENANCE_TAG] for one in self.prediction.segments if PROVENANCE_TAG in one.tags), "{}")
        return [f"{model['name']} (SHA-256 {model['sha256'][:12]})" for model in json.loads(tag).get("models", [])]

    def summary(self) -> dict[str, Any]:
        return {
            "structures": self.structures,
            "tolerance_mm": self.options.tolerance_mm,
            "percentile": self.options.percentile,
        }

    def differences(self) -> Segmentation:
        """Three segments for each structure, in order: agreed, AI only and manual only."""
        segments = []
        for pair in self.pairs:
            manual, predicted = mask_of(self.reference, pair.reference), mask_of(self.prediction, pair.prediction)
            box = enclosing_box([manual.box, predicted.box])
            left, right = manual.over(box), predicted.over(box)
            for (kind, color), voxels in zip(
                DIFFERENCE_COLORS.items(), (left & right, right & ~left, left & ~right), strict=True
            ):
                segments.append(Segment(f"{pair.name}: {kind}", Mask.of(voxels, box), color=color))
        return on_own_region(Segmentation(self.reference.grid, tuple(segments)))


def _scored_lesions(prediction: Segmentation, indices: Indices) -> list[Lesion]:
    """A lesion's score is the highest among the segments that it touches."""
    segments = [prediction.segments[index] for index in indices]
    lesions = []
    for lesion in find_lesions(mask_of(prediction, indices), prediction.grid):
        touched = segments if len(segments) == 1 else [one for one in segments if shared_voxels(lesion.mask, one.mask)]
        lesions.append(replace(lesion, score=max(float(one.tags.get(PROBABILITY_TAG, 1)) for one in touched)))
    return lesions


def _measure(
    pair: Pair,
    reference: Segmentation,
    prediction: Segmentation,
    gland: Mask | None,
    drawn_ml: float,
    options: CompareOptions,
) -> dict[str, Any]:
    """One structure's entry in the result."""
    manual, predicted = mask_of(reference, pair.reference), mask_of(prediction, pair.prediction)
    box = enclosing_box(mask.box for mask in (manual, predicted, gland) if mask)
    masks = MaskPair(
        manual.over(box),
        predicted.over(box),
        reference.grid.region(box),
        options.tolerance_mm,
        options.percentile,
        gland.over(box) if gland else None,
        drawn_ml,
    )
    entry: dict[str, Any] = {
        "name": pair.name,
        "status": masks.overlap.status,
        **measure_pair(masks),
        "worst_position_lps": masks.worst_position(),
        "slices": masks.dice_by_slice(),
        "reference_segments": [reference.segments[index].label for index in pair.reference],
        "prediction_segments": [prediction.segments[index].label for index in pair.prediction],
        "paired_by": pair.paired_by,
    }
    if pair.name in ("tumor", *options.lesions) and entry["status"] != "both_empty":
        match = match_lesions(find_lesions(manual, reference.grid), _scored_lesions(prediction, pair.prediction))
        entry["lesions"] = asdict(match)
    return entry


def compare_segmentations(
    reference: Segmentation, prediction: Segmentation, options: CompareOptions, in_cohort: bool = False
) -> Comparison:
    reference = reference.named(options.reference_names)
    check_same_place(reference, prediction)
    moved = on_lattice(prediction, reference.grid)
    pairs = pair_structures(reference, moved, options.pairs, in_cohort, options.organ)
    prostate = ORGANS["prostate"]
    gland = next((mask_of(reference, pair.reference) for pair in pairs if pair.name == prostate.whole), None)
    structures = []
    for pair in pairs:
        thirds_of = gland if pair.name in (prostate.whole, *prostate.parts) else None
        drawn_ml = mask_of(prediction, pair.prediction).count * prediction.grid.voxel_ml
        structures.append(_measure(pair, reference, moved, thirds_of, drawn_ml, options))
    return Comparison(structures, options, reference, moved, pairs)


def compare(reference: PathLike | Segmentation, prediction: PathLike | Segmentation, **options: Any) -> Comparison:
    """Compare two masks in patient space. The keywords are the fields of CompareOptions."""
    settings = CompareOptions(**options)
    predicted = read_segmentation(prediction)
    return compare_segmentations(read_segmentation(reference, predicted.grid), predicted, settings)
