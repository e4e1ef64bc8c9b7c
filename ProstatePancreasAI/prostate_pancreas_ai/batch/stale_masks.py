"""A mask that `batch segment` made holds only for the scan that it was made from."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..cohort.case import Case
from ..cohort.cases import read_cohort
from ..core.errors import InputError
from ..core.files import stamp
from ..core.marks import FileMark
from ..imaging.formats.suffixes import image_stem
from ..imaging.reading import read_volume
from ..review.stored.reviews import review_holding
from .records import read_record, task_in


@lru_cache(maxsize=4)
def _listed_cases(table: Path, _stamp: str) -> dict[str, Case]:
    with suppress(InputError):
        return {case.file_stem: case for case in read_cohort(table).cases}
    return {}


def _recorded_scan(case: Case, mask: Path) -> FileMark | None:
    # A review has its own account of replaced scans.
    if task_in(mask.parent) != "segment" or review_holding(mask.parent.parent):
        return None
    record = read_record(mask.parent, case if image_stem(mask) == case.file_stem else Case(image_stem(mask)))
    return record.inputs.get("image") if record and record.inputs else None


def _lie_on_one_grid(case: Case, listed: Case) -> bool:
    with suppress(InputError):
        own = read_volume(case.image or "", "any", case.series).grid
        other = read_volume(listed.image or "", "any", listed.series).grid
        return own.matches(other)
    return False


def _is_stale(case: Case, mask: Path) -> bool:
    recorded = _recorded_scan(case, mask)
    if recorded is None:
        return False

    def is_recorded(scan: Path | None) -> bool | None:
        """None where it is out of reach."""
        return FileMark.of(scan, recorded).content == recorded.content if scan and scan.exists() else None

    is_own = is_recorded(case.image)
    if is_own:
        return False
    table = mask.parent / "cases.csv"
    listed = _listed_cases(table, str(stamp(table))).get(image_stem(mask), Case(case.id))
    is_listed = is_recorded(listed.image)
    if is_own is None:
        return is_listed is False
    # The mask may be of a processed copy of the scan, such as a bias-corrected one.
    return not (is_listed and _lie_on_one_grid(case, listed))


def check_masks_are_current(case: Case, inputs: Iterable[Path]) -> None:
    if any(_is_stale(case, path) for path in inputs):
        raise InputError(
            "Its scan has been replaced since the AI's mask was made. Make the mask again: ppai batch segment --refresh"
        )
