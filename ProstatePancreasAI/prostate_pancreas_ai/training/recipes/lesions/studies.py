"""A cohort's studies with their true lesions, read as `classify prostate` reads them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ....anatomy.legend import Legend
from ....anatomy.legend_files import legend_of_lesions
from ....cohort.case import Case, Cohort
from ....cohort.case_rows import public_message
from ....cohort.channels import further_scans
from ....core.errors import InputError, NoConfidentResult
from ....imaging.alignment import on_lattice
from ....imaging.checks.one_exam import NotRegistered
from ....imaging.formats.markups import read_markups
from ....imaging.formats.segment_files import read_segmentation
from ....imaging.formats.suffixes import is_study
from ....imaging.reading import read_volume
from ....imaging.segments import Mask, Segmentation
from ....imaging.volume import Grid, Volume, bounding_box, to_axial
from ....measure.detection import match_points
from ....measure.lesions import LesionMatch, find_lesions, match_lesions
from ....measure.meaning import indices_of, organ_in
from ....measure.placement import check_on_scan
from ....pipelines.base import Request
from ....pipelines.prediction import Prediction
from ....tasks.classify.exam import Exam, read_exam

_KEPT_AROUND_MM = 25


@dataclass(frozen=True, eq=False)
class LabelledStudy:
    person: str
    request: Request | None
    """None where the gland was not found, or the diffusion could not be registered."""
    grid: Grid
    """Of the request's gland, and of the outlines."""
    outlines: Mask
    points: tuple[np.ndarray, ...] = ()
    """Lesions that were only marked, in LPS."""

    def matched(self, prediction: Prediction | None) -> LesionMatch:
        candidates = prediction.lesions if prediction else ()
        if self.points:
            return match_points(self.points, candidates)
        outlines = self.outlines.relative_to(prediction.box) if prediction else self.outlines
        return match_lesions(find_lesions(outlines, self.grid), candidates)


def near_gland(exam: Exam) -> Request:
    """Without the rest of the pelvis, so that many studies fit in memory."""
    corners = exam.gland.grid.region(bounding_box(exam.gland.array) or ()).corners()

    def cut(volume: Volume) -> Volume:
        part = volume.cropped(volume.grid.box_within(corners, _KEPT_AROUND_MM))
        return part.with_array(part.array.copy())

    return replace(exam.request, scans=[cut(scan) for scan in exam.scans], region=cut(exam.gland))


def _drawn(path: Path, grid: Grid, legend: Legend | None) -> Segmentation:
    drawn = read_segmentation(path, grid, legend)
    check_on_scan(drawn, grid)
    return drawn


def _outlines(case: Case, cohort: Cohort, mask: Segmentation | None, grid: Grid) -> Segmentation | None:
    """None where nobody has said whether the case has lesions."""
    tumors = indices_of(mask, "tumor") if mask else ()
    if case.lesions and not (tumors and cohort.organ):
        drawn = _drawn(case.lesions, grid, legend_of_lesions(case.lesions))
        # Unnamed values are lesions too: PI-CAI's give the grade.
        return replace(drawn, segments=tuple(segment for segment in drawn.segments if segment.key in (None, "tumor")))
    if mask and tumors:
        return replace(mask, segments=tuple(mask.segments[index] for index in tumors))
    is_empty_cell = cohort.source.is_file() and any(listed.lesions for listed in cohort.cases)
    return Segmentation(grid, ()) if is_empty_cell else None


def _gland_in(mask: Segmentation | None) -> Segmentation | None:
    with suppress(InputError):
        return mask if mask and organ_in(mask, "prostate").whole.count else None
    return None


def _read(case: Case, cohort: Cohort) -> LabelledStudy | None:
    if case.image is None:
        raise InputError("It has no image. Give one, or leave the case out.")
    t2 = read_volume(case.image, "MR", case.series)
    mask = _drawn(case.mask, t2.grid, cohort.legend) if case.mask else None
    points: tuple[np.ndarray, ...] = ()
    if case.lesions and case.lesions.suffix.lower() == ".json":
        points = tuple(point.position for point in read_markups(case.lesions).points)
        outlines: Segmentation | None = Segmentation(t2.grid, ())
    else:
        outlines = _outlines(case, cohort, mask, t2.grid)
    if outlines is None:
        return None
    folder = case.image if is_study(case.image) else None
    others = further_scans(case)
    request = None
    grid = to_axial(t2).grid
    with suppress(NotRegistered, NoConfidentResult):
        request = near_gland(read_exam(folder, t2, others.get("adc"), others.get("high_b"), mask=_gland_in(mask)))
        grid = request.organ.grid
    return LabelledStudy(case.person, request, grid, on_lattice(outlines, grid).mask(), points)


def read_labelled_study(case: Case, cohort: Cohort) -> LabelledStudy | None:
    """None for a case that nobody has read for lesions."""
    try:
        return _read(case, cohort)
    except InputError as error:
        raise InputError(f"Case {case.id}: {public_message(error, case)}") from error
