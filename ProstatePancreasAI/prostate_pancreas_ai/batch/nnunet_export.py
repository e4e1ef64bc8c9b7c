"""A cohort or a review as a data set that nnU-Net v2 can train on."""

import re
from pathlib import Path
from typing import TypedDict

from ..anatomy.targets import Target, target_of
from ..cohort.case import Case, Cohort
from ..cohort.cases import read_cohort
from ..cohort.labelled import read_case
from ..cohort.organ import organ_for, organ_of_masks
from ..core.errors import InputError, private
from ..core.files import draft_folder, write_json
from ..core.ownership import (
    BOOKKEEPING,
    check_replaceable,
    move_in,
    own_folder,
    remove_ours,
)
from ..core.progress import Progress
from ..core.table import write_table
from ..core.task import task
from ..imaging.checks.suitability import has_hounsfield_units
from ..imaging.formats.image_files import write_image_file
from ..imaging.resample import resample
from ..imaging.study import read_further
from ..imaging.volume import Volume
from ..migrations.receipts import adopt_nnunet_export
from ..tasks.options.exchange import ExportNnunetOptions
from .nnunet_labels import Labels

_CHANNEL_NAMES = {"MR": "T2", "CT": "CT", "adc": "ADC", "high_b": "high_b"}
_CASE_FOLDERS = ("imagesTr", "labelsTr", "imagesTs", "labelsTs")
_CASE_NAMES = "case_names.csv"
_DESCRIPTIONS = ("dataset.json", "splits_final.json", _CASE_NAMES)
_FOLDS = 5


class Exported(TypedDict):
    output: str
    training_cases: int
    test_cases: int
    labels: dict[str, int]
    notes: list[str]


def _folds_by_patient(training: dict[str, Case]) -> list[dict[str, list[str]]]:
    """nnU-Net's own folds go by case, which would put one patient on both sides."""
    fold_of = {who: at % _FOLDS for at, who in enumerate(sorted({case.person for case in training.values()}))}
    folds = []
    for fold in sorted(set(fold_of.values())):
        held_out = [name for name, case in training.items() if fold_of[case.person] == fold]
        folds.append({"train": sorted(training.keys() - held_out), "val": held_out})
    return folds


def _numbered_cases(cohort: Cohort, organ: str) -> dict[str, Case]:
    """Numbered, since ids may hold what nnU-Net's file names cannot, or a patient's name."""
    held_out = [case for case in cohort.cases if case.split in ("val", "test") and case.image and case.mask]
    return {f"{organ}_{number:05}": case for number, case in enumerate([*cohort.rows("train"), *held_out], 1)}


def _check_folder(folder: Path, overwrite: bool) -> None:
    if any(not path.name.startswith(BOOKKEEPING) for path in folder.iterdir()) and not overwrite:
        raise InputError(
            f"{private(folder)} is not empty. Choose another folder, or pass --overwrite if it is an earlier export."
        )
    adopt_nnunet_export(folder)
    check_replaceable(*(folder / name for name in (*_CASE_FOLDERS, *_DESCRIPTIONS)))


def _channel_name(target: Target, scan: Volume) -> str:
    """nnU-Net scales a channel that is named CT in a way of its own."""
    if target.modality in _CHANNEL_NAMES:
        return _CHANNEL_NAMES[target.modality]
    return "CT" if scan.modality == "CT" or has_hounsfield_units(scan.array) else "MRI"


def _write_dataset(draft: Path, cohort: Cohort, target: Target, is_stated: bool, progress: Progress) -> Exported:
    cases = _numbered_cases(cohort, target.organ)
    labels = Labels(target, len(cases), is_stated)
    training = {name: case for name, case in cases.items() if case.split != "test"}
    others = [name for name in ("adc", "high_b") if all(name in case.others for case in cases.values())]
    first_channel = ""
    notes = []
    for index, (name, case) in enumerate(cases.items()):
        progress(index / len(cases), f"Case {case.id}")
        labelled = read_case(case, cohort, target.name)
        scan = labelled.scan
        kind = _channel_name(target, scan)
        first_channel = first_channel or kind
        if kind != first_channel:
            raise InputError(
                f"Case {case.id} looks like {kind}, and the cases before it like {first_channel}. Export each apart."
            )
        further = [resample(read_further(other, case.others[other], scan), scan.grid) for other in others]
        part = "Tr" if name in training else "Ts"
        for channel, array in enumerate([scan.array, *further]):
            write_image_file(scan.with_array(array), draft / f"images{part}/{name}_{channel:04}.nii.gz")
        write_image_file(scan.with_array(labels.draft(labelled)), draft / f"labels{part}/{name}.nii.gz")
        notes += labelled.notes
    if len(labels.final()) == 1:
        raise InputError("Every mask is empty, so there is nothing to learn from. Check the cohort's masks.")
    labels.finish(list(draft.glob("labels*/*.nii.gz")))
    description = {
        "channel_names": dict(enumerate([first_channel, *(_CHANNEL_NAMES[other] for other in others)])),
        "labels": labels.final(),
        "numTraining": len(training),
        "file_ending": ".nii.gz",
        # The trained model then turns each scan to RAS, however its axes are stored.
        "overwrite_image_reader_writer": "NibabelIOWithReorient",
    }
    write_json(draft / "dataset.json", description)
    write_json(draft / "splits_final.json", _folds_by_patient(training))
    write_table(draft / _CASE_NAMES, [{"name": name, "case": case.id} for name, case in cases.items()])
    return Exported(
        output=str(draft),
        training_cases=len(training),
        test_cases=len(cases) - len(training),
        labels=labels.final(),
        notes=notes + labels.notes(),
    )


@task(ExportNnunetOptions)
def export_nnunet(options: ExportNnunetOptions, progress: Progress) -> Exported:
    """`output` is the data set's folder if it is named like Dataset001_Name, and else the folder that it goes into."""
    cohort = read_cohort(options.cohort).with_labels(options.labels, options.organ)
    target = target_of(organ_for(cohort, options.organ or organ_of_masks(cohort), None))
    folder = Path(options.output).absolute()
    if not re.fullmatch(r"Dataset\d{3}_\w+", folder.name):
        folder /= f"Dataset001_{target.organ.capitalize()}"
    if cohort.source.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{private(folder)} holds the cohort itself. Choose another folder.")
    inputs = [path for case in cohort.cases for path in (case.image, case.mask, case.corrected, *case.others.values())]
    if folder.exists():
        with own_folder(folder, inputs):
            _check_folder(folder, options.overwrite)
    # Drafted beside the data set where that is possible, so that a killed export leaves none for nnU-Net to find.
    with draft_folder(Path(options.output)) as draft:
        written = _write_dataset(draft, cohort, target, bool(options.organ), progress)
        with own_folder(folder, inputs):
            _check_folder(folder, options.overwrite)
            for name in (*_DESCRIPTIONS, *_CASE_FOLDERS):
                remove_ours(folder / name)
            move_in(draft, folder)
    written["output"] = str(folder)
    return written
