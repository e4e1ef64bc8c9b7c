"""Reading a cohort: a table, a folder of scans or DICOM studies, an nnU-Net or Decathlon data set, or a review."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..anatomy.legend_files import legend_in
from ..core.columns import CHANNEL, FILE_COLUMNS, KNOWN_COLUMNS, column_names, is_missing, nearly
from ..core.errors import InputError, private
from ..core.files import PathLike
from ..core.ownership import BOOKKEEPING
from ..core.sheets import MAX_ROWS
from ..core.table import Row, check_split_by_patient, read_table
from ..imaging.formats.suffixes import image_stem, image_suffix, is_dicom_name, is_mask_name, is_zip_name
from ..review.stored.references import accepted_cohort
from ..review.stored.reviews import read_settings, review_holding
from .case import Case, Cohort
from .picai import picai_studies

_MASK_ENDING = re.compile(r"[_.-](mask|seg|segmentation|label|labels|gt)$", re.IGNORECASE)
_SCAN_COLUMNS = ("image", "t2", "study")
# TotalSegmentator's data sets have it in each case's folder, with a file for each structure.
_ORGAN_FOLDER = "segmentations"
_FOLDER_PAIRS = (("images", "masks"), ("images", "labels"), ("imagesTr", "labelsTr"), ("imagesTs", "labelsTs"))


def _channels(row: Row) -> list[str]:
    return [column for column in row.cells if column.startswith(CHANNEL) and _names_a_file(row, column)]


def _case_of_row(row: Row, own_columns: list[str]) -> Case:
    image = next(filter(None, map(row.path, _SCAN_COLUMNS)), None)
    mask = row.path("mask")
    prediction = row.path("prediction")
    first = image or mask or prediction
    if first is None:
        raise row.refuse("it names no image and no mask.")
    patient = row.identifier("patient")
    return Case(
        id=row.text("case") or patient or image_stem(first),
        image=image,
        mask=mask,
        prediction=prediction,
        split=row.split,
        patient=patient,
        series=row.identifier("series") or None,
        others={column: path for column in ("adc", "high_b", *_channels(row)) if (path := row.path(column))},
        findings=row.path("findings"),
        lesions=row.path("lesions"),
        columns={row.headings[column]: row.text(column) for column in own_columns},
        psa_text=row.text("psa").replace(",", ".") if row.decimal_comma else row.text("psa"),
    )


def _names_a_file(row: Row, column: str) -> bool:
    text = row.text(column)
    if is_mask_name(Path(text)) or is_zip_name(Path(text)) or text.lower().endswith(".mrk.json"):
        return True
    # Path.is_dir raises on a remark that is too long for a file name.
    return bool(re.search(r"[\\/]", text)) and os.path.isdir(row.table.parent / text.replace("\\", "/"))  # noqa: PTH112


def _unused_file_columns(rows: list[Row]) -> list[str]:
    """Refuses a column that seems meant as one that the table lacks, since ignoring it would change the result."""
    present = set(rows[0].cells)
    if present & set(_SCAN_COLUMNS):
        present |= set(_SCAN_COLUMNS)
    lacking = [name for name in KNOWN_COLUMNS if name not in present]
    unused = []
    for column, heading in rows[0].headings.items():
        if not column or column in KNOWN_COLUMNS:
            continue
        filled = [row for row in rows if not is_missing(row.text(column))]
        holds_files = any(_names_a_file(row, column) for row in filled[:20])
        has_repeats = len({row.text(column) for row in filled}) < len(filled)
        if holds_files and column.startswith(CHANNEL):
            continue
        if filled and (meant := nearly(column, lacking, holds_files, has_repeats)):
            raise InputError(
                f"{private(rows[0].table)} has a column {heading!r} and none named {meant}. Rename it to {meant}, "
                f"or add an empty column {meant} if it is something else."
            )
        if holds_files:
            unused.append(heading)
    return unused


def _cohort_of_table(path: Path) -> Cohort:
    rows = read_table(path, ("image", "mask", "prediction", "t2", "study"))
    unused = _unused_file_columns(rows)
    # Beside an image, `study` is the name of a trial.
    kept = ("psa", "study") if all(row.text("image") for row in rows) else ("psa",)
    read = {*KNOWN_COLUMNS, *(column for row in rows for column in _channels(row))}
    own_columns = [name for name in rows[0].cells if name and (name in kept or name not in read)]
    notes = [f"The files in column {name!r} are not read. Files go in {', '.join(FILE_COLUMNS)}." for name in unused]
    return Cohort(path, [_case_of_row(row, own_columns) for row in rows], legend_in(path.parent), notes=tuple(notes))


def _entries(folder: Path) -> list[Path]:
    entries = list(islice(folder.iterdir(), 2 * MAX_ROWS + 1)) if folder.is_dir() else []
    if len(entries) > 2 * MAX_ROWS:
        raise InputError(
            f"{private(folder)} holds more than {2 * MAX_ROWS:,} files, the limit for a cohort's folder. Split it."
        )
    return sorted(path for path in entries if not path.name.startswith("."))


def image_files(folder: Path, suits: Callable[[Path], Any] = image_suffix) -> dict[str, Path]:
    """A folder's image files by their names without the suffix."""
    files: dict[str, Path] = {}
    for path in filter(suits, _entries(folder)):
        if (other := files.setdefault(image_stem(path), path)) != path:
            raise InputError(
                f"{private(folder)} holds both {private(other.name)} and {private(path.name)}. "
                "Keep one, or list the cases in a table."
            )
    return files


def _is_scan(path: Path) -> bool:
    return bool(image_suffix(path)) or is_zip_name(path) or path.is_dir()


def _is_mask(path: Path) -> bool:
    """A folder holds a file for each structure, or a DICOM SEG."""
    return is_mask_name(path) or (path.is_dir() and any(map(is_mask_name, _entries(path))))


def masks_in(folder: Path, cases: Sequence[Case]) -> dict[str, Path]:
    """By the id of the case that each is named after, or its scan is; any other by its own name."""
    names = {image_stem(case.image).casefold(): case.id for case in cases if case.image}
    names |= {name.casefold(): case.id for case in cases for name in (case.id, case.file_stem)}
    scans = {case.image.resolve() for case in cases if case.image}
    masks: dict[str, Path] = {}
    for path in (path for path in _entries(folder) if _is_mask(path) and path.resolve() not in scans):
        stem = image_stem(path)
        name = names.get(stem.casefold()) or names.get(_MASK_ENDING.sub("", stem).casefold(), stem)
        if (other := masks.setdefault(name, path)) != path:
            raise InputError(f"{private(other.name)} and {private(path.name)} are both of case {name}. Keep one.")
    return masks


def _split_in(images: str, has_mask: bool) -> str:
    """Challenges withhold their test masks. Such a scan is neither learned from nor scored."""
    if images != "imagesTs":
        return ""
    return "test" if has_mask else "check"


def _paired_folders(folder: Path) -> list[Case]:
    cases: dict[str, Case] = {}
    for images, labels in _FOLDER_PAIRS:
        masks = image_files(folder / labels, _is_mask)
        for stem, image in image_files(folder / images, _is_scan).items():
            # nnU-Net ends each name in its channel; the first is the anatomical scan.
            channel = re.fullmatch(r"(.+)_(\d{4})", stem) if images != "images" and stem not in masks else None
            if channel and channel[2] != "0000" and next((folder / images).glob(f"{channel[1]}_0000.*"), None):
                continue
            name = channel[1] if channel and channel[2] == "0000" else stem
            if name not in cases or not cases[name].mask:
                cases[name] = Case(name, image, masks.get(name), split=_split_in(images, name in masks))
    if any(case.split == "test" for case in cases.values()):
        return [replace(case, split=case.split or "train") for case in cases.values()]
    return list(cases.values())


def _picai_cases(folder: Path) -> list[Case]:
    return [
        Case(study.id, study.t2, patient=study.patient, others=study.others, lesions=study.lesions)
        for study in picai_studies(folder)
    ]


def _case_of_folder(folder: Path) -> Case:
    """One patient's: a file for each sequence, one scan with its mask, or else a DICOM study."""
    files = [path for path in _entries(folder) if image_suffix(path)]
    if not files:
        return Case(folder.name, folder)
    by_role = {_role_of(path, folder): path for path in files}
    has_one_of_each = len(by_role) == len(files)
    if has_one_of_each and "t2" in by_role and by_role.keys() & {"adc", "high_b"}:
        others = {role: path for role, path in by_role.items() if role in ("adc", "high_b")}
        mask = by_role.get("mask") or by_role.get("t2_mask")
        return Case(folder.name, by_role["t2"], mask, others=others, lesions=by_role.get("lesions"))
    organs = folder / _ORGAN_FOLDER
    cases = _loose_scans(folder)
    if len(cases) != 1:
        return Case(folder.name, folder)
    return Case(folder.name, cases[0].image, cases[0].mask or (organs if _is_mask(organs) else None))


def _role_of(path: Path, folder: Path) -> str:
    """Named as a table's columns are, after the patient's id or without it."""
    stem = image_stem(path).removeprefix(folder.name)
    role = column_names([stem])[0]
    return "t2_mask" if role == "t2" and image_suffix(path) == ".seg.nrrd" else role


def _loose_scans(folder: Path) -> list[Case]:
    """Files and study folders, each with the mask that is named after it."""
    entries = _entries(folder)
    files = [path for path in entries if image_suffix(path)]
    folders = [path for path in entries if path.is_dir() and not is_our_output(path) and path.name != _ORGAN_FOLDER]
    masks = {
        _MASK_ENDING.sub("", image_stem(path)): path
        for path in (*filter(is_dicom_name, entries), *files)
        if _MASK_ENDING.search(image_stem(path)) or image_suffix(path) in (".seg.nrrd", None)
    }
    # MONAI Label keeps its readers' masks in labels/final, and its model's in labels/original.
    if any((folder / "labels" / name).is_dir() for name in ("final", "original")):
        masks |= image_files(folder / "labels/final", _is_mask)
        folders.remove(folder / "labels")
    cases = [Case(image_stem(path), path, masks.get(image_stem(path))) for path in files if path not in masks.values()]
    # An archive beside what was unpacked from it is the same case.
    unpacked = {image_stem(path) for path in (*files, *folders)}
    archives = {image_stem(path): path for path in entries if is_zip_name(path)}
    cases += [Case(name, path, masks.get(name)) for name, path in archives.items() if name not in unpacked]
    for case in map(_case_of_folder, folders):
        cases.append(replace(case, mask=case.mask or masks.get(case.id)))
    return cases


def is_our_output(folder: Path) -> bool:
    is_just_begun = (folder / BOOKKEEPING).is_dir() and not _entries(folder)
    return is_just_begun or any((folder / name).exists() for name in ("batch.json", "review.json"))


def read_label_names(folder: Path) -> dict[int, str]:
    return Cohort(folder, [], legend_in(folder)).label_names


def cohort_of_review(source: PathLike, elsewhere: PathLike | Cohort | None = None) -> Cohort:
    """All the cases that a review is of. They may be mounted `elsewhere` on this machine."""
    if isinstance(elsewhere, Cohort):
        return elsewhere
    folder = Path(source).absolute()
    recorded = read_settings(review_holding(folder) or folder).cohort
    return read_cohort(elsewhere or recorded)


def read_cohort(source: PathLike) -> Cohort:
    path = Path(source).absolute()
    if path.name == "dataset.json":
        path = path.parent
    if review_holding(path):
        return accepted_cohort(path, cohort_of_review(path))
    path = next((path / name for name in ("cases.csv", "cases.xlsx") if (path / name).is_file()), path)
    if path.is_dir():
        cohort = Cohort(path, _picai_cases(path) or _paired_folders(path) or _loose_scans(path), legend_in(path))
    else:
        cohort = _cohort_of_table(path)
    if not 0 < len(cohort.cases) <= MAX_ROWS:
        raise InputError(
            f"{private(path)} holds {len(cohort.cases)} scans or DICOM study folders; give 1 to {MAX_ROWS:,}."
        )
    seen = set()
    for case in cohort.cases:
        if case.id.casefold() in seen:
            raise InputError(
                f"{private(path)} lists case {case.id} twice. Give each case its own id in a column named case."
            )
        seen.add(case.id.casefold())
    check_split_by_patient(((case.person, case.split) for case in cohort.cases), path)
    return cohort
