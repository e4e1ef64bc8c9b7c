"""ppai assist, and the worker that stays alive behind the Assist panel."""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.errors import as_json
from ..core.task import Options
from ..tasks.options.assist import AssistOptions
from ..tasks.options.common import Model
from .arguments import Answer


@dataclass(frozen=True)
class WorkerOptions(Options):
    """Serve the Assist panel; not for direct use"""

    command = "assist-worker"

    model: Model = None


def _agrees_to_download(options: AssistOptions) -> bool:
    from ..models.hub import SAM, DownloadNeeded

    if options.download or not (sys.stdin.isatty() and sys.stderr.isatty()):
        return options.download
    try:
        SAM.folder(options.model)
    except DownloadNeeded:
        print(f"\r{SAM.consent_text} Download it now? [y/N] ", end="", file=sys.stderr, flush=True)
        return input().strip().lower() in ("y", "yes")
    return False


def assist(options: AssistOptions) -> Answer:
    summary = replace(options, download=_agrees_to_download(options)).run().summary()
    names = " and ".join(model["name"] for model in summary["models"])
    return Answer(
        {"output": str(options.output), **summary},
        [f"{summary['volume_ml']:.1f} ml, AI-assisted by {names}. Wrote {options.output}"],
    )


def serve(options: WorkerOptions) -> Answer:
    """One JSON request on each line of standard input, and one answer for each. It ends when Slicer does."""
    from ..imaging.formats.markups import read_markups
    from ..imaging.formats.segment_files import write_segmentation
    from ..imaging.reading import read_volume
    from ..tasks.assist import AssistSession

    session, loaded, progress = None, None, options.progress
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
        # A library may have left half a line.
        print("\n" + json.dumps({"request": request["request"], **answer}), flush=True)
    return Answer({}, [])
