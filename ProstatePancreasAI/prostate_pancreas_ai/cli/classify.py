"""ppai classify."""

from pathlib import Path
from typing import Any

from ..core.progress import Progress
from ..core.wording import result_lines, scored_rows
from .arguments import Answer, Options, command, pick
from .console import table


def _pancreas(options: Options, progress: Progress) -> Answer:
    from ..tasks.classify.pancreas import classify_pancreas

    settings = pick(options, "mask", "model", "steps", "series", "overwrite")
    summary = classify_pancreas(options.image, options.output, progress=progress, **settings).summary()
    return Answer({"output": str(options.output), **summary}, [*result_lines(summary), f"Wrote {options.output}"])


def _prostate(options: Options, progress: Progress) -> Answer:
    from ..tasks.classify.prostate import classify_prostate

    settings = pick(
        options,
        "t2",
        "adc",
        "high_b",
        "maps",
        "findings",
        "mask",
        "model",
        "psa",
        "features",
        "download",
        "series",
        "overwrite",
    )
    summary = classify_prostate(options.study, options.output, progress=progress, **settings).summary()
    return Answer(
        {"output": str(options.output), **summary},
        [*table(scored_rows(summary)), *result_lines(summary), f"Wrote {options.output}"],
    )


def register(commands: Any) -> None:
    organs = commands.add_parser("classify", help="Score suspected cancer").add_subparsers(
        metavar="ORGAN", required=True
    )
    prostate = command(organs, "prostate", "Score marked findings, or scan the gland", _prostate)
    prostate.add_argument(
        "study", metavar="STUDY_FOLDER", type=Path, nargs="?", help="a DICOM study with T2, ADC and high b"
    )
    for sequence in ("--t2", "--adc", "--high-b"):
        prostate.add_argument(sequence, type=Path, help="a file or a series' folder, instead of the study's")
    prostate.add_argument("--series", metavar="NUMBER", help="which T2 of the study to take")
    prostate.add_argument("--maps", metavar="DIR", type=Path, help="six tissue maps, for HBR-Net-18")
    prostate.add_argument(
        "--findings", metavar="MARKUPS.mrk.json", type=Path, help="points, or a mask of segments, to score"
    )
    prostate.add_argument("--mask", type=Path, help="your own gland mask, instead of the AI's")
    prostate.add_argument(
        "--model", action="append", metavar="NAME", help="repeat it, or give all, to see models side by side"
    )
    prostate.add_argument("--psa", type=float, help="in ng/ml, for the PSA density")
    prostate.add_argument("--features", action="store_true", help="also write features.csv")
    prostate.add_download()
    prostate.add_output("DIR", "a folder for the maps and tables")

    pancreas = command(organs, "pancreas", "Score each slice of the pancreas on CT, and the scan", _pancreas)
    pancreas.add_image()
    pancreas.add_output("DIR", "a folder for the maps, the plot and the table")
    pancreas.add_argument("--mask", type=Path, help="your own pancreas mask, instead of the AI's")
    pancreas.add_argument("--steps", action="store_true", help="also write each preprocessing step as a volume")
    pancreas.add_model()
