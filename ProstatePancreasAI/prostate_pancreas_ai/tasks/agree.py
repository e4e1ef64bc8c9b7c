"""Agreement among three or more readers, their STAPLE consensus, and the AI beside them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError, private
from ..core.progress import Progress
from ..core.structures import ORGANS, STRUCTURES
from ..core.task import task
from ..imaging.alignment import on_own_region
from ..imaging.segment_files import read_segmentation, write_segmentation
from ..imaging.segments import Mask, Segment, Segmentation, enclosing_box
from ..measure.meaning import mask_of
from ..measure.metrics import METRICS
from ..measure.pairs import WHOLE, PairingInDoubt
from .compare import Comparison, check_layered_output, compare_segmentations
from .options.compare import AgreeOptions

# STAPLE's specificity depends on how much background it sees, so every grid gives it the same margin.
_STAPLE_MARGIN = 5


class Reader(NamedTuple):
    name: str
    drawn: Segmentation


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


def _compare(first: Reader, second: Reader, options: AgreeOptions) -> Comparison:
    both = f"{private(first.name, 'one reader')} and {private(second.name, 'another')}"
    try:
        return compare_segmentations(first.drawn, second.drawn, options)
    except PairingInDoubt as error:
        # One pairing cannot serve every two readers.
        raise InputError(
            f"The labels of {both} overlap in another way than their names and values say. "
            "Give each structure the same name, or the same value, in every mask."
        ) from error
    except InputError as error:
        raise InputError(f"With {both} as reference and prediction: {error.wording}") from error


def _consensus(readers: list[Reader], options: AgreeOptions) -> Segmentation:
    """A reader who left a structure out votes against it; one who outlined only the whole organ has no say in parts."""
    comparisons = [_compare(readers[0], other, options) for other in readers[1:]]
    drawn: dict[str, dict[int, Mask]] = {}
    for index, comparison in enumerate(comparisons, 1):
        for pair in comparison.pairs:
            masks = drawn.setdefault(pair.name, {})
            masks[0] = mask_of(comparison.reference, pair.reference)
            masks[index] = mask_of(comparison.prediction, pair.prediction)
    left_out = {WHOLE, "transition_zone", *(key for key, structure in STRUCTURES.items() if structure.part_of)}
    for organ in ORGANS.values():
        parts = set(organ.parts) - {"tumor"}
        all_drew_parts = any(len(drawn.get(part, ())) == len(readers) for part in parts)
        left_out |= {organ.whole} if all_drew_parts else parts
    segments = []
    for value, name in enumerate((name for name in drawn if name not in left_out), 1):
        mask = staple([drawn[name].get(index, Mask.union([])) for index in range(len(readers))])
        if name in STRUCTURES:
            segments.append(Segment.known(name, mask, value))
        else:
            segments.append(Segment(name, mask, int(name) if name.isdecimal() else value))
    return on_own_region(Segmentation(readers[0].drawn.grid, tuple(segments)))


def _matches(readers: list[Reader], consensus: Reader, ai: Reader | None) -> Iterator[tuple[str, Reader, Reader]]:
    yield from (("reader with reader", first, second) for first, second in combinations(readers, 2))
    yield from (("reader with consensus", consensus, reader) for reader in readers)
    if ai:
        yield from (("AI with reader", reader, ai) for reader in readers)
        yield "AI with consensus", consensus, ai


@task(AgreeOptions)
def agreement(options: AgreeOptions, progress: Progress) -> Agreement:
    """The AI takes no part in the consensus."""
    sources = options.readers if isinstance(options.readers, Mapping) else {str(one): one for one in options.readers}
    if len(sources) < 3:
        raise InputError(f"A consensus needs three or more readers, not {len(sources)}. For two, compare them.")
    check_layered_output(options.output, options.overwrite)
    progress(0.0, "Comparing the readers")
    readers = [Reader(name, read_segmentation(source)) for name, source in sources.items()]
    ai = None if options.ai is None else Reader("AI", read_segmentation(options.ai))
    consensus = _consensus(readers, replace(options, pairs=()))
    rows = [
        {"name": entry["name"], "kind": kind, "first": first.name, "second": second.name, "status": entry["status"]}
        | {key: entry[key] for key in METRICS if key in entry}
        for kind, first, second in _matches(readers, Reader("consensus", consensus), ai)
        for entry in _compare(first, second, options).structures
    ]
    if options.output:
        write_segmentation(consensus, Path(options.output))
    return Agreement(rows, consensus)
