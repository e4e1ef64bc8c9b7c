"""Compare a prediction with a reference, structure by structure."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from ..anatomy.targets import PROSTATE
from ..core.errors import InputError, private
from ..core.files import PathLike, check_output
from ..imaging.alignment import on_lattice, on_own_region
from ..imaging.segments import PROBABILITY_TAG, Mask, Segment, Segmentation, enclosing_box
from .lesions import Lesion, find_lesions, match_lesions
from .meaning import Indices, mask_of
from .metrics import MaskPair, measure_pair
from .options import MetricOptions
from .origin import Origin, origin_of
from .overlap import shared_voxels
from .pairing import pair_structures
from .pairs import Pair
from .placement import check_same_place

DIFFERENCE_COLORS = {"agreed": (0.0, 0.62, 0.45), "AI only": (0.9, 0.62, 0.0), "manual only": (0.34, 0.71, 0.91)}


@dataclass(frozen=True)
class Comparison:
    structures: list[dict[str, Any]]
    options: MetricOptions
    reference: Segmentation
    prediction: Segmentation
    """On the reference's lattice."""
    pairs: list[Pair]
    reference_origin: Origin
    prediction_origin: Origin

    def __getitem__(self, name: str) -> dict[str, Any]:
        return {structure["name"]: structure for structure in self.structures}[name]

    @property
    def notes(self) -> list[str]:
        """What was read into a mask that did not say so itself."""
        notes = [*self.reference.notes, *self.prediction.notes]
        if any(pair.paired_by == "anatomy" for pair in self.pairs):
            notes.append("By its shape and place, the mask without a known name was read as the whole prostate.")
        return notes

    def summary(self) -> dict[str, Any]:
        return {
            "structures": self.structures,
            "tolerance_mm": self.options.tolerance_mm,
            "percentile": self.options.percentile,
            "notes": self.notes,
        }

    def differences(self) -> Segmentation:
        """Three segments for each structure, in order: agreed, AI only and manual only."""
        segments = []
        for pair in self.pairs:
            manual, predicted = mask_of(self.reference, pair.reference), mask_of(self.prediction, pair.prediction)
            box = enclosing_box([manual.box, predicted.box])
            left, right = manual.over(box), predicted.over(box)
            kinds = {"agreed": left & right, "AI only": right & ~left, "manual only": left & ~right}
            for kind, voxels in kinds.items():
                segments.append(Segment(f"{pair.name}: {kind}", Mask.of(voxels, box), color=DIFFERENCE_COLORS[kind]))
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
    options: MetricOptions,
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
    reference: Segmentation, prediction: Segmentation, options: MetricOptions, in_cohort: bool = False
) -> Comparison:
    reference = reference.named(options.reference_names)
    check_same_place(reference, prediction)
    moved = replace(on_lattice(prediction, reference.grid), notes=prediction.notes)
    pairs = pair_structures(reference, moved, options.pairs, in_cohort, options.organ)
    prostate = PROSTATE
    gland = next((mask_of(reference, pair.reference) for pair in pairs if pair.name == prostate.whole), None)
    structures = []
    for pair in pairs:
        thirds_of = gland if pair.name in (prostate.whole, *prostate.parts) else None
        drawn_ml = mask_of(prediction, pair.prediction).count * prediction.grid.voxel_ml
        structures.append(_measure(pair, reference, moved, thirds_of, drawn_ml, options))
    return Comparison(structures, options, reference, moved, pairs, origin_of(reference), origin_of(prediction))


def check_layered_output(path: PathLike | None, overwrite: bool) -> None:
    if path is None:
        return
    if not Path(path).name.endswith(".seg.nrrd"):
        raise InputError(f"{private(Path(path).name)} must end in .seg.nrrd, since its segments may overlap.")
    check_output(Path(path), overwrite)
