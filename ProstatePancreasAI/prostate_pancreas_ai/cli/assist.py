"""ppai assist, and the worker that stays alive behind the Assist panel."""

import json
import sys
from pathlib import Path
from typing import Any

from ..core.errors import as_json
from ..core.progress import Progress
from .arguments import MASK_FORMATS, Answer, Options, command, pick


def _agrees_to_download(options: Options) -> bool:
    from ..models.hub import SAM, DownloadNeeded

    if options.download or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return bool(options.download)
    try:
        SAM.folder(options.model)
    except DownloadNeeded:
        print(f"\r{SAM.consent_text} Download it now? [y/N] ", end="", file=sys.stderr, flush=True)
        return input().strip().lower() in ("y", "yes")
    return False


def _assist(options: Options, progress: Progress) -> Answer:
    from ..tasks.assist import assist

    settings = pick(options, "start", "view", "one_slice", "organ_models", "model", "series", "overwrite")
    result = assist(
        options.image,
        options.prompts,
        options.output,
        download=_agrees_to_download(options),
        progress=progress,
        **settings,
    )
    summary = result.summary()
    names = " and ".join(model["name"] for model in summary["models"])
    return Answer(
        {"output": str(options.output), **summary},
        [f"{summary['volume_ml']:.1f} ml, AI-assisted by {names}. Wrote {options.output}"],
    )


def _serve(options: Options, progress: Progress) -> Answer:
    """One JSON request on each line of standard input, and one answer for each. It ends when Slicer does."""
    from ..imaging.markups import read_markups
    from ..imaging.reading import read_volume
    from ..imaging.segment_files import write_segmentation
    from ..tasks.assist import AssistSession

    session, loaded = None, None
    for line in sys.stdin:
        request = json.loads(line)
        try:
            if session is None or loaded != request["image"]:
                session = AssistSession(read_volume(request["image"]), options.model, request["download"], progress)
                loaded = request["image"]
            result = session.segment(read_markups(request["prompts"]), progress=progress, **request["options"])
            write_segmentation(result.segmentation.cropped(), Path(request["output"]))
            answer = result.summary()
        except Exception as error:  # the next request may well be a good one
            answer = as_json(error)
        print(json.dumps({"request": request["request"], **answer}), flush=True)
    return Answer({}, [])


def register(commands: Any) -> None:
    assist = command(commands, "assist", "Segment any structure from a box and clicks", _assist)
    assist.add_image()
    assist.add_argument(
        "--prompts",
        metavar="MARKUPS.mrk.json",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        help="ROIs and point lists; unselected points exclude",
    )
    assist.add_output("OUT", MASK_FORMATS)
    assist.add_argument("--start", metavar="MASK", type=Path, help="correct this mask instead of drawing a new one")
    assist.add_argument(
        "--view", choices=("axial", "coronal", "sagittal"), help="default: the view that the prompts lie in"
    )
    assist.add_argument("--one-slice", action="store_true", help="use a box only on the slice through its centre")
    assist.add_argument(
        "--no-organ-models",
        dest="organ_models",
        action="store_false",
        help="use SAM even for a boxed prostate or pancreas",
    )
    assist.add_download()
    assist.add_model()

    command(commands, "assist-worker", "Serve the Assist panel; not for direct use", _serve).add_model()
