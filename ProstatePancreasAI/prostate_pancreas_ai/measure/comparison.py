"""Compare a prediction with a reference, structure by structure."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

from ..anatomy.legend import IGNORE, Legend
from ..anatomy.structures import counts_towards
from ..anatomy.targets import PROSTATE, target_of
from ..core.errors import InputError, private
from ..core.files import PathLike, check_output
from ..imaging.alignment import on_lattice, on_own_region
from ..imaging.segments import PROBABILITY_TAG, Mask, Segment, Segmentation, enclosing_box
from .legend_doubts import LegendNeeded, Setting, refusal
from .legends import each_with_meaning, names_nothing, organ_of
from .lesions import Lesion, find_lesions, match_lesions
from .meaning import Indices, mask_of
from .metrics import MaskPair, measure_pair
from .options import MetricOptions
from .origin import Origin, origin_of
from .overlap import Overlap, shared_voxels
from .pairing import pair_structures
from .pairs import Pair
from .placement import check_same_place
from .rows import ComparedStructure, MatchedLesions
from .shapes import Shapes

SIDES = ("reference", "prediction")
DIFFERENCE_COLORS = {"agreed": (0.0, 0.62, 0.45), "AI only": (0.9, 0.62, 0.0), "manual only": (0.34, 0.71, 0.91)}


@dataclass(frozen=True)
class Comparison:
    structures: list[ComparedStructure]
    options: MetricOptions
    reference: Segmentation
    prediction: Segmentation
    """On the reference's lattice."""
    pairs: list[Pair]
    reference_origin: Origin
    prediction_origin: Origin

    def __getitem__(self, name: str) -> ComparedStructure:
        return {structure["name"]: structure for structure in self.structures}[name]

    @property
    def notes(self) -> list[str]:
        """What was read into a mask that did not say so itself."""
        return [*self.reference.notes, *self.prediction.notes]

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
            manual = mask_of(self.reference, pair.reference)
            predicted = mask_of(self.prediction, pair.prediction)
            box = enclosing_box([manual.box, predicted.box])
            left = manual.over(box)
            right = predicted.over(box)
            kinds = {"agreed": left & right, "AI only": right & ~left, "manual only": left & ~right}
            for kind, voxels in kinds.items():
                segments.append(Segment(f"{pair.name}: {kind}", Mask.of(voxels, box), color=DIFFERENCE_COLORS[kind]))
        return on_own_region(Segmentation(self.reference.grid, tuple(segments)))


def _scored_lesions(prediction: Segmentation, indices: Indices) -> list[Lesion]:
    """A lesion's score is the highest among the segments that it touches."""
    segments = [prediction.segments[index] for index in indices]
    lesions = []
    for lesion in find_lesions(mask_of(prediction, indices), prediction.grid):
        touched = (
            segments
            if len(segments) == 1
            else [segment for segment in segments if shared_voxels(lesion.mask, segment.mask)]
        )
        lesions.append(replace(lesion, score=max(float(segment.tags.get(PROBABILITY_TAG, 1)) for segment in touched)))
    return lesions


def _measure(
    pair: Pair,
    reference: Segmentation,
    prediction: Segmentation,
    gland: Mask | None,
    drawn_ml: float,
    options: MetricOptions,
    shapes: Shapes,
) -> ComparedStructure:
    """One structure's entry in the result."""
    manual = mask_of(reference, pair.reference)
    predicted = mask_of(prediction, pair.prediction)
    box = enclosing_box(mask.box for mask in (manual, predicted, gland) if mask)
    masks = MaskPair(
        manual.over(box),
        predicted.over(box),
        reference.grid.region(box),
        options.tolerance_mm,
        options.percentile,
        gland.over(box) if gland else None,
        drawn_ml,
        shapes,
    )
    entry: ComparedStructure = {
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
        entry["lesions"] = cast(MatchedLesions, asdict(match))
    return entry


def _check_lies_on_organ(plain: Segmentation, other: Segmentation, organ: str, source: str) -> None:
    """A lone value is no outline of the organ if it lies on the other mask's lesion or spleen."""
    if not names_nothing(plain) or len(plain.filled) > 1:
        return
    (lone,) = plain.filled
    target = target_of(organ)
    drawn = [segment for segment in on_lattice(other, plain.grid).filled if segment.key]
    scores = {segment: Overlap.of_masks(lone.mask, segment.mask).dice or 0 for segment in drawn}
    nearest = max(scores, key=lambda segment: scores[segment], default=None)
    if nearest is None or counts_towards(nearest.key) in (target.whole, *target.healthy_parts):
        return
    whole = on_lattice(other, plain.grid).mask(*target.members)
    if scores[nearest] > max(0.5, Overlap.of_masks(lone.mask, whole).dice or 0):
        cause = f"which lies on the other mask's {nearest.label}"
        raise refusal(plain, cause, Setting(target, source), Legend({lone.number or 1: nearest.structure}))


def _named(reference: Segmentation, prediction: Segmentation, options: MetricOptions) -> list[Segmentation]:
    masks = dict(zip(SIDES, (reference, prediction), strict=True))
    organ = options.organ or organ_of(reference, prediction)
    if options.pairs:
        # The user pairs what is in doubt, by its numbers.
        with suppress(LegendNeeded):
            masks = each_with_meaning(masks, organ)
        return list(masks.values())
    if organ:
        _check_lies_on_organ(reference, prediction, organ, "reference")
        _check_lies_on_organ(prediction, reference, organ, "prediction")
    return list(each_with_meaning(masks, organ).values())


def _without_ignored(mask: Segmentation, ignored: Mask) -> Segmentation:
    kept = [segment for segment in mask.segments if segment.structure != IGNORE]
    return replace(mask, segments=tuple(replace(segment, mask=segment.mask.without(ignored)) for segment in kept))


def compare_segmentations(
    reference: Segmentation,
    prediction: Segmentation,
    options: MetricOptions,
    in_cohort: bool = False,
    shapes: Shapes | None = None,
) -> Comparison:
    """The masks have their declared names already. Comparisons that share masks are quicker with the same `shapes`."""
    check_same_place(reference, prediction)
    reference, prediction = _named(reference, prediction, options)
    origins = (origin_of(reference), origin_of(prediction))
    moved = on_lattice(prediction, reference.grid)
    ignored = reference.mask(IGNORE)
    if ignored.count:
        note = "What the reference's ignore label covers is left out of both masks, and of their volumes."
        reference = replace(_without_ignored(reference, ignored), notes=(*reference.notes, note))
        prediction = moved = _without_ignored(moved, ignored)
    pairs = pair_structures(reference, moved, options.pairs, in_cohort, options.organ)
    gland = next((mask_of(reference, pair.reference) for pair in pairs if pair.name == PROSTATE.whole), None)
    structures = []
    for pair in pairs:
        thirds_of = gland if pair.name in PROSTATE.members else None
        drawn_ml = mask_of(prediction, pair.prediction).count * prediction.grid.voxel_ml
        structures.append(_measure(pair, reference, moved, thirds_of, drawn_ml, options, shapes or Shapes()))
    return Comparison(structures, options, reference, moved, pairs, *origins)


def check_layered_output(path: PathLike | None, overwrite: bool) -> None:
    if path is None:
        return
    if not Path(path).name.endswith(".seg.nrrd"):
        raise InputError(f"{private(Path(path).name)} must end in .seg.nrrd, since its segments may overlap.")
    check_output(Path(path), overwrite)
