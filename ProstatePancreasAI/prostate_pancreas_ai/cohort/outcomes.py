"""What a cohort knows to be true of its cases: an outcome, and where the lesions are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.legend_files import legend_of_lesions
from ..anatomy.structures import plain_name
from ..core.columns import is_missing
from ..core.errors import InputError, private
from ..imaging.alignment import on_lattice
from ..imaging.formats.markups import read_markups
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.segments import PIRADS_TAG, Segmentation
from ..measure.detection import match_points
from ..measure.lesions import Lesion, LesionMatch, find_lesions, match_lesions
from ..measure.meaning import indices_of
from ..measure.placement import check_on_scan
from ..measure.reader_lesions import LOWEST_SUSPICIOUS, pirads_in
from .case import Case
from .case_rows import public_message

HEADINGS = ("outcome", "significant", "clinsig", "cspca", "case_cspca", "cancer", "label")
_POSITIVE = ("1", "1_0", "yes", "y", "true", "positive", "pos")
_NEGATIVE = ("0", "0_0", "no", "n", "false", "negative", "neg")


def truth_in(text: str) -> bool | None:
    """None for a text that is neither yes nor no."""
    if text.startswith(("-", "<", ">")) or plain_name(text) not in (*_POSITIVE, *_NEGATIVE):
        return None
    return plain_name(text) in _POSITIVE


def _truth(case: Case, heading: str) -> bool:
    text = case.columns[heading]
    if (truth := truth_in(text)) is None:
        raise InputError(
            f"The {heading} of case {case.id} is {private(repr(text), 'neither')}. Write 1 or 0, or yes or no."
        )
    return truth


def outcome_heading(cases: Sequence[Case], named: str | None) -> str | None:
    headings = {plain_name(heading): heading for heading in cases[0].columns}
    if named and plain_name(named) not in headings:
        raise InputError(f"The cohort has no column {named!r}. Its own are: {', '.join(headings.values()) or 'none'}.")
    return next((headings[name] for name in ([plain_name(named)] if named else HEADINGS) if name in headings), None)


def outcomes_in(cases: Sequence[Case], heading: str) -> dict[str, bool]:
    """By case. One whose cell is empty has none."""
    return {case.id: _truth(case, heading) for case in cases if not is_missing(case.columns[heading])}


@dataclass(frozen=True, eq=False)
class TrueLesions:
    """A mask, or else points, of which there may be none."""

    mask: Segmentation | None = None
    points: Sequence[np.ndarray] = ()
    benign: int = 0
    """How many were left out, since their reader scored them PI-RADS 1 or 2."""

    def __bool__(self) -> bool:
        return bool(self.mask.mask().count if self.mask else self.points)

    def match(self, candidates: Sequence[Lesion]) -> LesionMatch:
        if self.mask is None:
            return match_points(self.points, candidates)
        if candidates:
            check_on_scan(self.mask, candidates[0].grid, "The mask of lesions")
        placed = on_lattice(self.mask, candidates[0].grid) if candidates else self.mask
        return match_lesions(find_lesions(placed.mask(), placed.grid), candidates)


def _only(mask: Segmentation, indices: Sequence[int]) -> TrueLesions:
    drawn = [mask.segments[index] for index in indices]
    scores = (pirads_in(segment.tags.get(PIRADS_TAG, "")) for segment in drawn)
    kept = tuple(
        segment for segment, score in zip(drawn, scores, strict=True) if score is None or score >= LOWEST_SUSPICIOUS
    )
    return TrueLesions(replace(mask, segments=kept), benign=len(drawn) - len(kept))


def true_lesions(case: Case) -> TrueLesions | None:
    """From the column `lesions`, or else from the lesions that the case's mask names. None where neither says."""
    if case.lesions is None:
        with suppress(InputError):
            if case.mask and (named := indices_of(mask := read_segmentation(case.mask), "tumor")):
                return _only(mask, named)
        return None
    try:
        if case.lesions.suffix.lower() == ".json":
            markups = read_markups(case.lesions)
            return TrueLesions(
                points=[*(point.position for point in markups.points), *(box.centre for box in markups.boxes)]
            )
        mask = read_segmentation(case.lesions, None, legend_of_lesions(case.lesions))
    except InputError as error:
        raise InputError(f"Case {case.id}: {public_message(error, case)}") from error
    return _only(mask, [index for index, segment in enumerate(mask.segments) if segment.key in (None, "tumor")])
