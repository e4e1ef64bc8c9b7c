"""ppai convert and ppai export-nnunet."""

from pathlib import Path
from typing import Any

from ..core.progress import Progress
from ..imaging.suffixes import WAYS_MADE
from .arguments import MASK_FORMATS, ORGAN_NAMES, Answer, Options, command, pick


def _convert(options: Options, progress: Progress) -> Answer:
    from ..tasks.convert import convert

    notes = convert(options.mask, options.output, **pick(options, "image", "organ", "made", "series", "overwrite"))
    return Answer({"output": str(options.output), "notes": notes}, [*notes, f"Wrote {options.output}"])


def _export(options: Options, progress: Progress) -> Answer:
    from ..cohort.nnunet_export import export_nnunet

    summary = export_nnunet(options.cohort, options.output, progress=progress, **pick(options, "organ", "overwrite"))
    return Answer(
        summary, ["Wrote {training_cases} training and {test_cases} test cases to {output}".format(**summary)]
    )


def register(commands: Any) -> None:
    convert = command(
        commands, "convert", "Write a mask in another format, such as DICOM SEG", _convert, networks=False
    )
    convert.add_argument("mask", metavar="MASK", type=Path, help="a label map, .seg.nrrd, DICOM SEG or RTSTRUCT")
    convert.add_output("OUT", MASK_FORMATS)
    convert.add_argument("--image", type=Path, help="the scan, whose grid the mask gets; a DICOM SEG needs its folder")
    convert.add_argument("--series", metavar="NUMBER", help="which series of a DICOM study to take")
    convert.add_argument("--organ", choices=ORGAN_NAMES, help="read plain label values as that organ's parts")
    convert.add_argument("--made", choices=WAYS_MADE, help="for a DICOM SEG, where the mask does not record its origin")
    export = command(
        commands, "export-nnunet", "Write a review or a cohort as an nnU-Net data set", _export, True, networks=False
    )
    export.add_argument("cohort", metavar="COHORT", type=Path, help="a review's folder, or any cohort with masks")
    export.add_output("DIR", "nnUNet_raw, or a folder in it named like Dataset001_Name")
    export.add_argument("--organ", choices=ORGAN_NAMES, help="default: prostate for MRI, pancreas for CT")
