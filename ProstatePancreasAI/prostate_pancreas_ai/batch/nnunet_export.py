"""A cohort or a review as a data set that nnU-Net v2 can train on."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..anatomy.structures import plain_name
from ..anatomy.targets import PROSTATE, target_of
from ..cohort.cases import Case, Cohort, read_cohort
from ..cohort.labelled import Labelled, read_case
from ..cohort.organ import organ_for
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
from ..imaging.formats.image_files import write_image_file
from ..imaging.reading import read_volume
from ..imaging.resample import resample
from ..imaging.segments import MAX_LABELS
from ..imaging.study import read_further
from ..migrations.receipts import adopt_nnunet_export
from ..tasks.options.exchange import ExportNnunetOptions

_CHANNEL_NAMES = {"MR": "T2", "CT": "CT", "adc": "ADC", "high_b": "high_b"}
_CASE_FOLDERS = ("imagesTr", "labelsTr", "imagesTs", "labelsTs")
_CASE_NAMES = "case_names.csv"
_DESCRIPTIONS = ("dataset.json", "splits_final.json", _CASE_NAMES)
_FOLDS = 5


@dataclass
class _Labels:
    """The data set's labels, which are settled only once every mask has been read."""

    organ: str
    cases_with: dict[str, int] = field(default_factory=dict)
    """For each structure, in the order of its value in the drafts, how many masks have it."""

    def __post_init__(self) -> None:
        self.cases_with = dict.fromkeys(("background", *target_of(self.organ).parts, "gland", "lesion"), 0)

    def _layers(self, labelled: Labelled) -> dict[str, np.ndarray]:
        """Later ones are painted over earlier ones."""
        layers = dict(labelled.parts) or {"gland" if self.organ == "prostate" else "pancreas": labelled.whole}
        layers |= {plain_name(name) or "unnamed": mask for name, mask in labelled.inside.items()}
        if labelled.lesions is not None:
            layers["lesion" if self.organ == "prostate" else "tumor"] = labelled.lesions
        return layers

    def draft(self, labelled: Labelled) -> np.ndarray:
        labels = np.zeros(labelled.whole.shape, np.uint8)
        for name, mask in self._layers(labelled).items():
            if mask.any():
                self.cases_with[name] = self.cases_with.get(name, 0) + 1
                if len(self.cases_with) > MAX_LABELS:
                    raise InputError(
                        f"The masks name more than {MAX_LABELS} structures. Give each one name throughout."
                    )
                labels[mask] = list(self.cases_with).index(name)
        return labels

    def _final_name(self, name: str) -> str:
        """nnU-Net cannot learn zones from some cases and the whole gland from others."""
        return "gland" if self.cases_with["gland"] and name in PROSTATE.parts else name

    def final(self) -> dict[str, int]:
        used = dict.fromkeys(self._final_name(name) for name, count in self.cases_with.items() if count)
        return {name: value for value, name in enumerate(("background", *used))}

    def finish(self, paths: list[Path]) -> None:
        """Give the drafts their final values."""
        final = self.final()
        values = np.array([final.get(self._final_name(name), 0) for name in self.cases_with], np.uint8)
        if any(count and values[drafted] != drafted for drafted, count in enumerate(self.cases_with.values())):
            for path in paths:
                labels = read_volume(path)
                write_image_file(labels.with_array(values[labels.array]), path)

    def notes(self, cases: int) -> list[str]:
        notes = []
        if (whole := self.cases_with["gland"]) and any(self.cases_with[zone] for zone in PROSTATE.parts):
            notes.append(
                f"{whole} of the {cases} masks outline only the whole gland, so the others' zones were joined. "
                "To train zones, export the cases with zones alone."
            )
        for name in ("tumor", "lesion"):
            if 0 < (count := self.cases_with.get(name, 0)) < cases:
                notes.append(
                    f"{cases - count} of the {cases} masks mark no {name}, so nnU-Net learns that they have none."
                )
        return notes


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


def _write_dataset(draft: Path, cohort: Cohort, organ: str, progress: Progress) -> dict[str, Any]:
    cases, labels, notes = _numbered_cases(cohort, organ), _Labels(organ), []
    training = {name: case for name, case in cases.items() if case.split != "test"}
    others = [name for name in ("adc", "high_b") if all(name in case.others for case in cases.values())]
    left_out: dict[str, None] = {}
    for index, (name, case) in enumerate(cases.items()):
        progress(index / len(cases), f"Case {case.id}")
        labelled, part = read_case(case, cohort, organ), "Tr" if name in training else "Ts"
        scan = labelled.scan
        channels = [
            scan.array,
            *(resample(read_further(other, case.others[other], scan), scan.grid) for other in others),
        ]
        for channel, array in enumerate(channels):
            write_image_file(scan.with_array(array), draft / f"images{part}/{name}_{channel:04}.nii.gz")
        write_image_file(scan.with_array(labels.draft(labelled)), draft / f"labels{part}/{name}.nii.gz")
        notes += labelled.notes
        left_out |= dict.fromkeys(labelled.outside)
    if len(labels.final()) == 1:
        raise InputError("Every mask is empty, so there is nothing to learn from. Check the cohort's masks.")
    labels.finish(list(draft.glob("labels*/*.nii.gz")))
    description = {
        "channel_names": {str(at): _CHANNEL_NAMES[one] for at, one in enumerate((target_of(organ).modality, *others))},
        "labels": labels.final(),
        "numTraining": len(training),
        "file_ending": ".nii.gz",
        # The trained model then turns each scan to RAS, however its axes are stored.
        "overwrite_image_reader_writer": "NibabelIOWithReorient",
    }
    write_json(draft / "dataset.json", description)
    write_json(draft / "splits_final.json", _folds_by_patient(training))
    write_table(draft / _CASE_NAMES, [{"name": name, "case": case.id} for name, case in cases.items()])
    notes += labels.notes(len(cases))
    if left_out:
        names = ", ".join(list(left_out)[:10]) + (" and more" if len(left_out) > 10 else "")
        notes.append(f"Not exported, since they are no part of the {organ}: {names}.")
    counts = {"training_cases": len(training), "test_cases": len(cases) - len(training)}
    return {**counts, "labels": labels.final(), "notes": notes}


@task(ExportNnunetOptions)
def export_nnunet(options: ExportNnunetOptions, progress: Progress) -> dict[str, Any]:
    """`output` is the data set's folder if it is named like Dataset001_Name, and else the folder that it goes into."""
    cohort = read_cohort(options.cohort)
    organ = organ_for(cohort, options.organ, None)
    folder = Path(options.output).absolute()
    if not re.fullmatch(r"Dataset\d{3}_\w+", folder.name):
        folder /= f"Dataset001_{organ.capitalize()}"
    if cohort.source.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{private(folder)} holds the cohort itself. Choose another folder.")
    inputs = [path for case in cohort.cases for path in (case.image, case.mask, case.corrected, *case.others.values())]
    if folder.exists():
        with own_folder(folder, inputs):
            _check_folder(folder, options.overwrite)
    # Drafted beside the data set where that is possible, so that a killed export leaves none for nnU-Net to find.
    with draft_folder(Path(options.output)) as draft:
        written = _write_dataset(draft, cohort, organ, progress)
        with own_folder(folder, inputs):
            _check_folder(folder, options.overwrite)
            for name in (*_DESCRIPTIONS, *_CASE_FOLDERS):
                remove_ours(folder / name)
            move_in(draft, folder)
    return {"output": str(folder), **written}
