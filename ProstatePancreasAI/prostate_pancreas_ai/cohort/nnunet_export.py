"""A cohort or a review as a data set that nnU-Net v2 can train on."""

import re
import shutil
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import PathLike, check_folder_writable, draft_folder, write_json
from ..core.progress import Progress, silent
from ..core.structures import ORGANS
from ..core.table import write_table
from ..imaging.image_files import write_image_file
from ..imaging.reading import read_volume
from ..imaging.resample import resample
from .cases import Case, read_cohort
from .labelled import read_labelled
from .organ import organ_for

_CHANNEL_NAMES = {"MR": "T2", "CT": "CT", "adc": "ADC", "high_b": "high_b"}
_FOLDS = 5


def _folds_by_patient(training: dict[str, Case]) -> list[dict[str, list[str]]]:
    """nnU-Net's own folds go by case, which would put one patient on both sides."""
    fold_of = {who: at % _FOLDS for at, who in enumerate(sorted({case.person for case in training.values()}))}
    return [
        {
            side: [name for name, case in training.items() if (fold_of[case.person] == fold) == (side == "val")]
            for side in ("train", "val")
        }
        for fold in sorted(set(fold_of.values()))
    ]


def export_nnunet(
    cohort: PathLike,
    output: PathLike,
    *,
    organ: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """`output` is the data set's folder if it is named like Dataset001_Name, and else the folder that it goes into."""
    everyone = read_cohort(cohort)
    organ = organ_for(everyone, organ, None)
    folder = Path(output).absolute()
    if not re.fullmatch(r"Dataset\d{3}_\w+", folder.name):
        folder /= f"Dataset001_{organ.capitalize()}"
    if folder.exists() and any(folder.iterdir()) and not (overwrite and (folder / "case_names.csv").is_file()):
        raise InputError(
            f"{folder} is not empty. Choose another folder, or pass --overwrite if it is an earlier export."
        )
    if everyone.source.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the cohort itself. Choose another folder.")
    check_folder_writable(folder.parent)
    # Numbered, since ids may hold what nnU-Net's file names cannot, or a patient's name.
    cases = [*everyone.rows("train"), *(case for case in everyone.cases if case.split == "test" and case.mask)]
    named = {f"{organ}_{number:05}": case for number, case in enumerate(cases, 1)}
    training = {name: case for name, case in named.items() if case.split != "test"}
    others = [name for name in ("adc", "high_b") if all(name in case.others for case in cases)]
    with draft_folder(folder.parent) as scratch:
        draft = Path(scratch, folder.name)
        for index, (name, case) in enumerate(named.items()):
            progress(index / len(named), f"Case {case.id}")
            (scan, labels), part = read_labelled(case, everyone, organ), "Tr" if name in training else "Ts"
            channels = [scan.array, *(resample(read_volume(case.others[other]), scan.grid) for other in others)]
            for channel, array in enumerate(channels):
                write_image_file(scan.with_array(array), draft / f"images{part}/{name}_{channel:04}.nii.gz")
            write_image_file(scan.with_array(labels), draft / f"labels{part}/{name}.nii.gz")
        description = {
            "channel_names": {str(at): _CHANNEL_NAMES[one] for at, one in enumerate((ORGANS[organ].modality, *others))},
            "labels": {part: value for value, part in enumerate(("background", *ORGANS[organ].parts))},
            "numTraining": len(training),
            "file_ending": ".nii.gz",
            # The trained model then turns each scan to RAS, however its axes are stored.
            "overwrite_image_reader_writer": "NibabelIOWithReorient",
        }
        write_json(draft / "dataset.json", description)
        write_json(draft / "splits_final.json", _folds_by_patient(training))
        write_table(draft / "case_names.csv", [{"name": name, "case": case.id} for name, case in named.items()])
        if folder.exists():
            shutil.move(folder, Path(scratch, "replaced"))
        draft.rename(folder)
    return {"output": str(folder), "training_cases": len(training), "test_cases": len(named) - len(training)}
