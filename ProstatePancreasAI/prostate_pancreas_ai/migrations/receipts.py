"""Releases up to 0.2.0 left no receipts. Their files are signed here, where other evidence shows them to be ours."""

import re
from contextlib import suppress
from pathlib import Path

from ..core.errors import InputError
from ..core.files import read_versioned
from ..core.ownership import adopt, has_receipts

# A copy of a folder dates its files in any order, and some disks round times to two seconds.
_COPY_SECONDS = 2
_EXPORTED_CASE = re.compile(r"(prostate|pancreas)_\d{5}(_\d{4})?\.nii\.gz")
_EXPORTED_FOLDERS = ("imagesTr", "labelsTr", "imagesTs", "labelsTs")


def adopt_unless_newer(witness: Path, *paths: Path) -> None:
    """Sign the files that were written before `witness`, unless they have been changed since."""
    written = witness.stat().st_mtime + _COPY_SECONDS
    adopt(*(path for path in paths if path.is_file() and path.stat().st_mtime <= written))


def adopt_results(folder: Path, paths: list[Path]) -> None:
    """The only sign of a task's run is its summary, which was written last."""
    if has_receipts(folder):
        return
    summary = folder / "result.json"
    with suppress(InputError):
        read_versioned(summary, 1)
        adopt_unless_newer(summary, *paths)


def adopt_nnunet_export(folder: Path) -> None:
    """Its files were numbered, and the table of their names was written last."""
    names = folder / "case_names.csv"
    if has_receipts(folder) or not names.is_file():
        return
    files = [path for part in _EXPORTED_FOLDERS for path in folder.glob(f"{part}/*")]
    numbered = [path for path in files if _EXPORTED_CASE.fullmatch(path.name)]
    adopt_unless_newer(names, *numbered, names, folder / "dataset.json", folder / "splits_final.json")


def adopt_demo(folder: Path) -> None:
    report = folder / "report/report.html"
    if has_receipts(folder) or not report.is_file():
        return
    phantoms = folder.glob("synthetic-cohort/*/synthetic-*")
    adopt_unless_newer(report, folder / "synthetic-mask.seg.nrrd", folder / "synthetic-overlay.png", *phantoms)
