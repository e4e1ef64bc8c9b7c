"""ppai demo and ppai segment."""

from pathlib import Path
from typing import Any

from ..core.progress import Progress
from ..core.wording import result_lines
from .arguments import BIAS_METHODS, MASK_FORMATS, ORGAN_NAMES, Answer, Options, command, pick


def _demo(options: Options, progress: Progress) -> Answer:
    from ..demo.run import run_demo

    summary = run_demo(options.output, options.overwrite, progress)
    lines = [
        "SYNTHETIC phantoms, not patients: the figures show the workflow, not the model's accuracy.",
        *result_lines(summary),
    ]
    return Answer(summary, lines + [f"{kind.capitalize()}: {summary[kind]}" for kind in ("mask", "picture", "report")])


def _segment(options: Options, progress: Progress) -> Answer:
    from ..tasks.segment import segment

    settings = pick(
        options, "model", "roi", "threshold", "correct_bias", "adc", "high_b", "download", "series", "overwrite"
    )
    summary = segment(options.organ, options.image, options.output, progress=progress, **settings).summary()
    return Answer({"output": str(options.output), **summary}, [*result_lines(summary), f"Wrote {options.output}"])


def register(commands: Any) -> None:
    demo = command(commands, "demo", "Segment synthetic phantoms and write a picture and a report", _demo)
    demo.add_output("DIR", "where to write (default: ppai-demo)", required=False, default=Path("ppai-demo"))

    segment = command(commands, "segment", "Segment the prostate on T2 MRI or the pancreas on CT", _segment)
    segment.add_argument("organ", choices=ORGAN_NAMES)
    segment.add_image()
    segment.add_output("OUT", MASK_FORMATS)
    segment.add_model()
    segment.add_download()
    segment.add_argument(
        "--correct-bias",
        nargs="?",
        const="hadamard",
        choices=BIAS_METHODS,
        help="correct an MRI first (default hadamard)",
    )
    for sequence in ("--adc", "--high-b"):
        segment.add_argument(sequence, type=Path, help="for a model of your own that was trained with it")
    segment.add_argument("--roi", metavar="BOX.mrk.json", type=Path, help="search only inside this Markups ROI")
    segment.add_argument(
        "--threshold", type=float, help="the probability at the organ's edge; lower gives larger masks"
    )
