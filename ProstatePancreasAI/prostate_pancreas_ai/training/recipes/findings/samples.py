"""Labelled patches: findings from a table with its patches.npz, or glands from a cohort of studies."""

import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....core.errors import InputError, NoConfidentResult, private
from ....core.table import Row, check_split_by_patient, read_table
from ....imaging.checks.one_exam import as_one_exam
from ....imaging.study import SEQUENCES, read_study
from ....imaging.volume import Volume
from ....pipelines.findings.patches import BY_TISSUE, Patch, PatchCutter, TissueCutter
from ....pipelines.lesions.finder import covered
from ....tasks.organ_mask import gland_of

LABEL_COLUMNS = ("significant", "isup", "cancer")
_ANSWERS = {"1": 1, "yes": 1, "y": 1, "true": 1, "0": 0, "no": 0, "n": 0, "false": 0}
FOLDS = 5
PATCHES_NAME = "patches.npz"


@dataclass(frozen=True, eq=False)
class Sample:
    patient: str
    patches: list[Patch]
    label: int
    grade: int
    """The ISUP grade where the table gives one, and otherwise the label."""
    fold: str
    """A fold's name, "test", or nothing."""


def label_and_grade(row: Row) -> tuple[int, int]:
    if "isup" in row.cells:
        if (grade := row.number("isup", -1)) not in range(6):
            raise row.refuse(f"isup is {row.text('isup')!r}. Give a grade from 0 (benign) to 5.")
        return int(grade >= 2), int(grade)
    text = (row.text("significant") or row.text("cancer")).lower().removesuffix(".0")
    if text not in _ANSWERS:
        raise row.refuse(f"the label is {text!r}. Give yes or no, or 1 or 0.")
    return _ANSWERS[text], _ANSWERS[text]


def _fold(row: Row) -> str:
    return row.split if row.split in ("test", "check") else row.text("fold").lower().removesuffix(".0")


def _in_stroma(row: Row) -> bool:
    return row.text("zone").upper() in ("AS", "AFS", "AFMS")


def stored_patches(rows: list[Row], path: Path) -> list[list[Patch]]:
    try:
        with np.load(path) as stored:
            arrays = [stored[name].astype(np.float32) for name in SEQUENCES]
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{private(path)} must hold the arrays {', '.join(SEQUENCES)}, with a patch for each row."
        ) from error
    for row in rows:
        if row.number("row", -1) not in range(len(arrays[0])):
            raise row.refuse(f"row is {row.text('row')!r}, and {path.name} has {len(arrays[0])} patches, from 0.")
    return [[Patch(tuple(array[int(row.number("row", -1))] for array in arrays), _in_stroma(row))] for row in rows]


def _cutter(row: Row, is_gland_needed: bool, scale: str) -> tuple[PatchCutter, list[Volume], Volume]:
    """With the scans that it cuts, and the gland. Where none is found or needed, the T2 stands for that."""
    study = read_study(
        row.path("study"), row.path("t2"), row.path("adc"), row.path("high_b"), row.text("series") or None
    )
    try:
        gland = gland_of(study.t2, row.path("mask"), study.t2)
    except NoConfidentResult as error:
        if is_gland_needed or scale == BY_TISSUE:
            raise InputError(f"{error.wording} Or give the gland's mask.") from error
        return PatchCutter(study), study.volumes, study.t2
    scans = as_one_exam(study, gland).study.volumes
    return TissueCutter(scans, gland) if scale == BY_TISSUE else PatchCutter(scans), scans, gland


def _cut(rows: list[Row], guided: bool, scale: str, level: str) -> list[list[Patch]]:
    patches = []
    last = None
    for row in rows:
        is_finding = "l_mm" in row.cells
        sources = (*map(row.path, ("study", "t2", "adc", "high_b", "mask")), row.text("series"))
        try:
            if sources != last:
                cutter, scans, gland = _cutter(row, guided and not is_finding, scale)
                last = sources
            if not is_finding:
                patches.append(cutter.whole(gland if guided else scans[0], level, guided))
            elif covered(scans, position := np.array([row.number(f"{axis}_mm", np.nan) for axis in "lps"])):
                patches.append([cutter.at(position, _in_stroma(row))])
            else:
                raise InputError("The finding lies outside the scan. Give its position in LPS millimetres.")
        except InputError as error:
            raise row.refuse(error.wording) from error
    return patches


def level_of(table: Path) -> str:
    return "finding" if {"row", "l_mm"} & read_table(table, LABEL_COLUMNS)[0].cells.keys() else "gland"


def read_samples(
    table: Path,
    guided: bool = True,
    patients: Collection[str] | None = None,
    scale: str = BY_TISSUE,
    level: str = "gland",
) -> list[Sample]:
    """The rows of these patients, or else the rows to train on, which `test` and `check` rows are not.

    `level` says how a row without a place is seen.
    """
    rows = read_table(table, LABEL_COLUMNS)
    if unnamed := next((row for row in rows if not row.person), None):
        raise unnamed.refuse("it has no patient, and folds must be split by patient.")
    check_split_by_patient(((row.person, _fold(row)) for row in rows), table)
    if patients is None:
        rows = [row for row in rows if _fold(row) not in ("test", "check")]
    else:
        rows = [row for row in rows if row.person in patients]
    labels = [label_and_grade(row) for row in rows]
    patches = (
        stored_patches(rows, table.with_name(PATCHES_NAME))
        if rows and "row" in rows[0].cells
        else _cut(rows, guided, scale, level)
    )
    return [Sample(row.person, own, *label, _fold(row)) for row, own, label in zip(rows, patches, labels, strict=True)]


def split_by_patient(samples: list[Sample], count: int, seed: int) -> np.ndarray:
    """A fold for each sample, with the ill patients spread evenly."""
    ill = {sample.patient for sample in samples if sample.label}
    patients = {sample.patient for sample in samples}
    if min(len(ill), len(patients - ill)) < count:
        raise InputError(
            "There are too few patients to train and calibrate in folds. Give at least 7 with cancer and 7 without."
        )
    order = sorted(np.random.default_rng(seed).permutation(sorted(patients)), key=ill.__contains__)
    fold_of = {patient: index % count for index, patient in enumerate(order)}
    return np.array([fold_of[sample.patient] for sample in samples])


def split_off(samples: list[Sample], is_apart: np.ndarray) -> tuple[list[Sample], list[Sample]]:
    """Those to train on, and those kept apart."""
    return [samples[at] for at in np.flatnonzero(~is_apart)], [samples[at] for at in np.flatnonzero(is_apart)]


def outer_folds(samples: list[Sample], seed: int) -> np.ndarray:
    given = [sample.fold for sample in samples]
    return np.array(given) if all(given) and len(set(given)) > 1 else split_by_patient(samples, FOLDS, seed)
