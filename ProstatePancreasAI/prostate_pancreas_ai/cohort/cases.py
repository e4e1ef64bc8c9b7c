"""A cohort: a table, a folder of scans or DICOM studies, an nnU-Net or Decathlon data set, or a review."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import PathLike, read_json, safe_name
from ..core.table import MAX_ROWS, Row, check_split_by_patient, read_table
from ..imaging.suffixes import image_stem, image_suffix, is_dicom_name, is_mask_name

_MASK_ENDING = re.compile(r"[_.-](mask|seg|segmentation|label|labels|gt)$", re.IGNORECASE)
_FOLDER_PAIRS = (("images", "masks"), ("images", "labels"), ("imagesTr", "labelsTr"), ("imagesTs", "labelsTs"))


@dataclass(frozen=True)
class Case:
    id: str
    image: Path | None = None
    mask: Path | None = None
    prediction: Path | None = None
    split: str = ""
    patient: str = ""
    series: str | None = None
    others: dict[str, Path] = field(default_factory=dict)
    """Further files by name, such as adc and high_b."""
    findings: Path | None = None
    corrected: Path | None = None
    """What a blind reader made of `mask` after seeing the AI's: the one to learn from, but not to judge by."""

    @property
    def person(self) -> str:
        return self.patient or self.id

    @property
    def file_stem(self) -> str:
        return safe_name(self.id)


@dataclass(frozen=True)
class Cohort:
    source: Path
    cases: list[Case]
    label_names: dict[int, str] = field(default_factory=dict)
    """What the values in its masks mean, where the data set says so."""
    organ: str = ""
    """Where a review states it."""

    def named(self, ids: Iterable[str]) -> list[Case]:
        """These cases, or all of them when none is named."""
        wanted = set(ids)
        if unknown := wanted - {case.id for case in self.cases}:
            raise InputError(f"{self.source} has no case {min(unknown)}.")
        return [case for case in self.cases if not wanted or case.id in wanted]

    def rows(self, split: str, masks: bool = True) -> list[Case]:
        """The cases of a split that have an image and a mask. Without splits, every case serves."""
        cases = [case for case in self.cases if case.split in (split, "")]
        if not cases:
            raise InputError(f"{self.source} has no rows with split {split}.")
        if lacking := next((case for case in cases if not case.image or (masks and not case.mask)), None):
            raise InputError(
                f"{self.source}: case {lacking.id} needs {'both an image and a mask' if masks else 'an image'}."
            )
        return [replace(case, mask=case.corrected or case.mask) for case in cases] if split == "train" else cases


def _case_of_row(row: Row) -> Case:
    image, mask, prediction = (
        row.path("image") or row.path("t2") or row.path("study"),
        row.path("mask"),
        row.path("prediction"),
    )
    first = image or mask or prediction
    if first is None:
        raise row.refuse("it names no image and no mask.")
    others = {column: path for column in ("adc", "high_b") if (path := row.path(column))}
    name = row.text("case") or row.text("patient") or image_stem(first)
    return Case(
        name,
        image,
        mask,
        prediction,
        row.split,
        row.text("patient"),
        row.text("series") or None,
        others,
        row.path("findings"),
    )


def _entries(folder: Path) -> list[Path]:
    entries = list(islice(folder.iterdir(), 2 * MAX_ROWS + 1)) if folder.is_dir() else []
    if len(entries) > 2 * MAX_ROWS:
        raise InputError(f"{folder} holds more than {2 * MAX_ROWS:,} files, the limit for a cohort's folder. Split it.")
    return sorted(path for path in entries if not path.name.startswith("."))


def image_files(folder: Path, suits: Callable[[Path], Any] = image_suffix) -> dict[str, Path]:
    """A folder's image files by their names without the suffix."""
    files: dict[str, Path] = {}
    for path in filter(suits, _entries(folder)):
        if (other := files.setdefault(image_stem(path), path)) != path:
            raise InputError(
                f"{folder} holds both {other.name} and {path.name}. Keep one, or list the cases in a table."
            )
    return files


def _paired_folders(folder: Path) -> list[Case]:
    cases: dict[str, Case] = {}
    for images, labels in _FOLDER_PAIRS:
        masks = image_files(folder / labels, is_mask_name)
        for stem, image in image_files(folder / images, lambda path: image_suffix(path) or path.is_dir()).items():
            # nnU-Net ends each name in its channel; the first is the anatomical scan.
            channel = re.fullmatch(r"(.+)_(\d{4})", stem) if images != "images" and stem not in masks else None
            if channel and channel[2] != "0000" and next((folder / images).glob(f"{channel[1]}_0000.*"), None):
                continue
            name = channel[1] if channel and channel[2] == "0000" else stem
            if name not in cases or not cases[name].mask:
                cases[name] = Case(name, image, masks.get(name))
    return list(cases.values())


def _loose_scans(folder: Path) -> list[Case]:
    """Files and study folders, each with the mask that is named after it."""
    files = [path for path in _entries(folder) if image_suffix(path)]
    folders = [path for path in _entries(folder) if path.is_dir() and not is_our_output(path)]
    masks = {
        _MASK_ENDING.sub("", image_stem(path)): path
        for path in (*filter(is_dicom_name, _entries(folder)), *files)
        if _MASK_ENDING.search(image_stem(path)) or image_suffix(path) in (".seg.nrrd", None)
    }
    cases = [Case(image_stem(path), path, masks.get(image_stem(path))) for path in files if path not in masks.values()]
    for child in folders:
        inside = _loose_scans(child) if any(map(image_suffix, _entries(child))) else []
        one = inside[0] if len(inside) == 1 else Case(child.name, child)
        cases.append(Case(child.name, one.image, one.mask or masks.get(child.name)))
    return cases


def is_our_output(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("batch.json", "review.json"))


def _label_names(folder: Path) -> dict[int, str]:
    if not (folder / "dataset.json").exists():
        return {}
    labels = read_json(folder / "dataset.json").get("labels", {})
    if not isinstance(labels, dict):
        raise InputError(f"{folder / 'dataset.json'}: labels must map names to values.")
    # The Decathlon maps values to names, and nnU-Net names to values.
    pairs = [(key, name) if key.isdigit() else (str(name), key) for key, name in labels.items()]
    return {int(value): str(name) for value, name in pairs if value.isdigit() and int(value)}


def read_cohort(source: PathLike) -> Cohort:
    path = Path(source).absolute()
    if path.name == "dataset.json":
        path = path.parent
    if (path / "review.json").is_file() or (
        path.parent.name == "readers" and (path.parent.parent / "review.json").is_file()
    ):
        from ..review.store import accepted_cohort  # a review is itself built on a cohort

        return accepted_cohort(path)
    if (path / "cases.csv").is_file():
        path = path / "cases.csv"
    if path.is_dir():
        cohort = Cohort(path, _paired_folders(path) or _loose_scans(path), _label_names(path))
    else:
        rows = read_table(path, ("image", "mask", "prediction", "t2", "study"))
        cohort = Cohort(path, [_case_of_row(row) for row in rows])
    if not 0 < len(cohort.cases) <= MAX_ROWS:
        raise InputError(f"{path} holds {len(cohort.cases)} scans or DICOM study folders; give 1 to {MAX_ROWS:,}.")
    seen = set()
    for case in cohort.cases:
        if case.id.casefold() in seen:
            raise InputError(f"{path} lists case {case.id} twice. Give each case its own id in a column named case.")
        seen.add(case.id.casefold())
    check_split_by_patient(((case.person, case.split) for case in cohort.cases), path)
    return cohort
