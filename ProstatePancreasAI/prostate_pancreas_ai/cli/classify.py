"""ppai classify."""

from pathlib import Path
from typing import Any

from ..progress import Progress
from ..wording import result_lines
from .arguments import Answer, Options, command, pick


def _pancreas(options: Options, progress: Progress) -> Answer:
    from ..classification.pancreas import classify_pancreas

    settings = pick(options, "mask", "model", "steps", "series", "overwrite")
    summary = classify_pancreas(options.image, options.output, progress=progress, **settings).summary()
    return Answer({"output": str(options.output), **summary}, [*result_lines(summary), f"Wrote {options.output}"])


def register(commands: Any) -> None:
    organs = commands.add_parser("classify", help="Score suspected cancer").add_subparsers(
        metavar="ORGAN", required=True
    )
    pancreas = command(organs, "pancreas", "Score each slice of the pancreas on CT, and the scan", _pancreas)
    pancreas.add_image()
    pancreas.add_output("DIR", "a folder for the maps, the plot and the table")
    pancreas.add_argument("--mask", type=Path, help="your own pancreas mask, instead of the AI's")
    pancreas.add_argument("--steps", action="store_true", help="also write each preprocessing step as a volume")
    pancreas.add_model()
