"""A mask that `batch segment` made holds only for the scan that it was made from."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..cohort.cases import Case, read_cohort
from ..cohort.reviews import review_holding
from ..core.errors import InputError
from ..core.files import stamp
from ..core.marks import FileMark
from ..imaging.suffixes import image_stem
from .records import read_record, task_in


@lru_cache(maxsize=4)
def _listed_scans(table: Path, _stamp: str) -> dict[str, Path | None]:
    with suppress(InputError):
        return {case.file_stem: case.image for case in read_cohort(table).cases}
    return {}


def _recorded_scan(case: Case, mask: Path) -> FileMark | None:
    # A review has its own account of replaced scans.
    if task_in(mask.parent) != "segment" or review_holding(mask.parent.parent):
        return None
    record = read_record(mask.parent, case if image_stem(mask) == case.file_stem else Case(image_stem(mask)))
    return record.inputs.get("image") if record and record.inputs else None


def _is_stale(case: Case, mask: Path) -> bool:
    """The cohort's own scan may be another file by design, as when the mask is of its bias-corrected copy."""
    recorded = _recorded_scan(case, mask)
    if recorded is None:
        return False
    table = mask.parent / "cases.csv"
    listed = _listed_scans(table, str(stamp(table))).get(image_stem(mask))
    scans = [scan for scan in (case.image, listed) if scan and scan.exists()]
    return bool(scans) and all(FileMark.of(scan, recorded).content != recorded.content for scan in scans)


def check_masks_are_current(case: Case, inputs: Iterable[Path]) -> None:
    if any(_is_stale(case, path) for path in inputs):
        raise InputError(
            "Its scan has been replaced since the AI's mask was made. Make the mask again: ppai batch segment --refresh"
        )
