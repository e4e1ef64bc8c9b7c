"""Agreement among three or more readers, their STAPLE consensus, and the AI beside them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.files import PathLike
from ..core.structures import ORGANS, STRUCTURES
from ..imaging.alignment import on_own_region
from ..imaging.segment_files import read_segmentation
from ..imaging.segments import Mask, Segment, Segmentation, enclosing_box
from ..measure.meaning import mask_of
from ..measure.pairing import WHOLE
from .compare import CompareOptions, compare_segmentations

_FIGURES = ("status", "dice", "hd95_mm", "assd_mm", "surface_dice")
# STAPLE's specificity depends on how much background it sees, so every grid gives it the same margin.
_STAPLE_MARGIN = 5


@dataclass(frozen=True)
class Agreement:
    rows: list[dict[str, Any]]
    consensus: Segmentation

    def summary(self) -> dict[str, Any]:
        scores: dict[str, dict[str, list[float]]] = {}
        for row in self.rows:
            if row["dice"] is not None:
                scores.setdefault(row["name"], {}).setdefault(row["kind"], []).append(row["dice"])
        means = {name: {kind: float(np.mean(dice)) for kind, dice in kinds.items()} for name, kinds in scores.items()}
        return {"mean_dice": means, "pairs": self.rows}


def staple(masks: list[Mask]) -> Mask:
    filled = enclosing_box(mask.box for mask in masks)
    box = tuple(slice(part.start - _STAPLE_MARGIN, part.stop + _STAPLE_MARGIN) for part in filled)
    images = [sitk.GetImageFromArray(mask.over(box).view(np.uint8)) for mask in masks]
    return Mask.of(sitk.GetArrayFromImage(sitk.STAPLE(images, 1.0, 1, 200)) > 0.5, box)


def _consensus(readers: list[Segmentation], options: CompareOptions) -> Segmentation:
    masks: dict[str, dict[int, Mask]] = {}
    for index, other in enumerate(readers[1:], 1):
        comparison = compare_segmentations(readers[0], other, options)
        for pair in comparison.pairs:
            drawn = masks.setdefault(pair.name, {})
            drawn[0], drawn[index] = (
                mask_of(comparison.reference, pair.reference),
                mask_of(comparison.prediction, pair.prediction),
            )
    wholes = {
        WHOLE,
        *(organ.whole for organ in ORGANS.values() if any(len(masks.get(p, ())) == len(readers) for p in organ.parts)),
    }
    segments = []
    for value, name in enumerate((name for name in masks if name not in wholes), 1):
        mask = staple([masks[name].get(index, Mask.union([])) for index in range(len(readers))])
        known = name in STRUCTURES
        segments.append(
            Segment.known(name, mask, value) if known else Segment(name, mask, int(name) if name.isdigit() else value)
        )
    return on_own_region(Segmentation(readers[0].grid, tuple(segments)))


def agreement(
    readers: Mapping[str, PathLike | Segmentation], ai: PathLike | Segmentation | None = None, **options: Any
) -> Agreement:
    """The AI takes no part in the consensus."""
    if len(readers) < 3:
        raise InputError(f"A consensus needs three or more readers, not {len(readers)}. For two, compare them.")
    settings = CompareOptions(**options)
    drawn = {name: read_segmentation(source) for name, source in readers.items()}
    consensus = _consensus(list(drawn.values()), replace(settings, pairs=()))
    everyone = list(drawn.items())
    matches = [("reader with reader", first, second) for first, second in combinations(everyone, 2)]
    matches += [("reader with consensus", ("consensus", consensus), one) for one in everyone]
    if ai is not None:
        machine = ("AI", read_segmentation(ai))
        matches += [("AI with reader", one, machine) for one in everyone]
        matches.append(("AI with consensus", ("consensus", consensus), machine))
    rows = [
        {"name": structure["name"], "kind": kind, "first": first[0], "second": second[0]}
        | {key: structure[key] for key in _FIGURES}
        for kind, first, second in matches
        for structure in compare_segmentations(first[1], second[1], settings).structures
    ]
    return Agreement(rows, consensus)
