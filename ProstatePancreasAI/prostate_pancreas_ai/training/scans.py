"""The scans that a cohort or table of any kind lists, each with its patient and its fingerprint."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

from ..anatomy.targets import target_of
from ..cohort.case import Case, Cohort
from ..cohort.case_rows import public_message
from ..cohort.cases import read_cohort
from ..cohort.slices import is_slice_table, read_picture
from ..core.errors import InputError
from ..core.table import Row, read_table
from ..imaging.fingerprint import fingerprint, pixels_fingerprint
from ..imaging.formats.suffixes import image_stem
from ..imaging.reading import read_volume
from .recipes.findings.samples import LABEL_COLUMNS, PATCHES_NAME, stored_patches

_IMAGE_COLUMNS = ("image", "t2", "study")
_OUTCOME_COLUMNS = ("lesions", *LABEL_COLUMNS)


@dataclass(frozen=True, eq=False)
class Scan:
    patient: str
    split: str
    """Empty where the table has no splits."""
    path: Path
    read_fingerprint: Callable[[], str]
    mask: Path | None = None

    @cached_property
    def fingerprint(self) -> str:
        """Read on demand, so that training never opens a test row's scan."""
        return self.read_fingerprint()


def _of_case(case: Case, cohort: Cohort, modality: str) -> Scan:
    def read() -> str:
        try:
            if case.image is None:
                raise InputError("It has no image. Give one, or leave the case out.")
            return fingerprint(read_volume(case.image, modality, case.series))
        except InputError as error:
            raise InputError(f"Case {case.id}: {public_message(error, case)}") from error

    return Scan(case.person, case.split, case.image or cohort.source, read, case.corrected or case.mask)


def _of_picture(row: Row) -> Scan:
    path = row.path("image") or row.table
    return Scan(
        row.person, row.split, path, lambda: pixels_fingerprint(read_picture(row, "image")[None]), row.path("mask")
    )


def _split(row: Row) -> str:
    """A table of findings may name its held-out rows in the column of folds."""
    fold = row.text("fold").lower()
    return fold if fold in ("test", "check") and row.split != "test" else row.split


def _of_patches(rows: list[Row]) -> list[Scan]:
    table = rows[0].table
    patches = cache(lambda: stored_patches(rows, table.with_name(PATCHES_NAME)))

    def read(index: int) -> str:
        return pixels_fingerprint(patches()[index][0].pictures[0][None])

    return [Scan(row.person, _split(row), table, partial(read, index)) for index, row in enumerate(rows)]


def _of_exams(rows: list[Row], modality: str) -> list[Scan]:
    """Rows with an outcome, of which several may share a scan."""

    @cache
    def of_file(path: Path, series: str, is_maps: bool) -> str:
        from ..tasks.tissue_maps import read_maps

        return fingerprint(read_maps(path)[0] if is_maps else read_volume(path, modality, series or None))

    def read(row: Row, path: Path) -> str:
        try:
            return of_file(path, row.text("series"), path == row.path("maps"))
        except InputError as error:
            raise row.refuse(error.wording) from error

    scans = []
    for row in rows:
        path = next(filter(None, map(row.path, ("maps", *_IMAGE_COLUMNS))), None)
        if path is None:
            raise row.refuse("it names no image.")
        mask = row.path("lesions") or row.path("mask")
        scans.append(Scan(row.person or image_stem(path), _split(row), path, partial(read, row, path), mask))
    return scans


def list_scans(source: Path | Cohort, organ: str) -> list[Scan]:
    modality = target_of(organ).modality
    if isinstance(source, Path) and source.is_file() and source.suffix.lower() != ".json":
        rows = read_table(source, (*_IMAGE_COLUMNS, *_OUTCOME_COLUMNS))
        if rows[0].cells.keys() & set(_OUTCOME_COLUMNS):
            has_patches = "row" in rows[0].cells and source.with_name(PATCHES_NAME).exists()
            return _of_patches(rows) if has_patches else _of_exams(rows, modality)
        if is_slice_table(source):
            return [_of_picture(row) for row in rows]
    cohort = source if isinstance(source, Cohort) else read_cohort(source)
    return [_of_case(case, cohort, modality) for case in cohort.cases]
