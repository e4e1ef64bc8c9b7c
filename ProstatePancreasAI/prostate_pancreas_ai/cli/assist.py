"""ppai assist and ppai refine, and the worker that stays alive behind them in Slicer."""

import json
import sys
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..core.errors import as_json
from ..core.task import Options
from ..tasks.options.assist import AssistOptions, RefineOptions
from ..tasks.options.common import Model
from .arguments import Answer
from .console import asking_to_download

_WARM_SCANS = 3


@dataclass(frozen=True)
class WorkerOptions(Options):
    """Serve the Assist panel; not for direct use"""

    command = "assist-worker"

    model: Model = None


def assist(options: AssistOptions) -> Answer:
    summary = asking_to_download(lambda agreed: replace(options, download=agreed).run(), options.download).summary()
    names = " and ".join(model["name"] for model in summary["models"])
    return Answer(
        {"output": str(options.output), **summary},
        [f"{summary['volume_ml']:.1f} ml, AI-assisted by {names}. Wrote {options.output}", *summary["notes"]],
    )


def refine(options: RefineOptions) -> Answer:
    summary = options.run().summary()
    lines = [f"{name}: {volume_ml:.1f} ml" for name, volume_ml in summary["volume_ml"].items()]
    lines.append(f"Slices kept as they were: {', '.join(map(str, summary['fixed']))}. Wrote {options.output}")
    if summary["next_slice"] is not None:
        lines.append(f"Most worth fixing next: {summary['next_slice']}")
    return Answer({"output": str(options.output), **summary}, [*lines, *summary["notes"]])


def serve(options: WorkerOptions) -> Answer:
    """One JSON request on each line of standard input, and one answer for each. It ends when Slicer does."""
    from ..imaging.formats.markups import read_markups
    from ..imaging.formats.segment_files import write_segmentation
    from ..imaging.reading import read_volume
    from ..imaging.resample import resample
    from ..tasks.assist import AssistSession
    from ..tasks.refine import spread_edits

    @lru_cache(_WARM_SCANS)
    def session_for(image: str, reference: str | None) -> AssistSession:
        volume = read_volume(image)
        if reference:
            grid = session_for(reference, None).volume.grid
            volume = replace(volume, array=resample(volume, grid), affine=grid.affine)
        return AssistSession(volume, options.model, progress=options.progress)

    def answer_to(request: dict[str, Any]) -> dict[str, Any]:
        session = session_for(request["image"], request.get("reference"))
        session.download = request.get("download", False)
        result: Any
        if request.get("action") == "spread":
            result = spread_edits(session.volume, request["mask"], **request["options"])
        else:
            markups = read_markups(request["prompts"], curves=True)
            result = session.segment(markups, progress=options.progress, **request["options"])
        mask = result.segmentation
        write_segmentation(mask.cropped() if mask.filled else mask, Path(request["output"]))
        return result.summary()

    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = answer_to(request)
        except Exception as error:  # the next request may well be a good one
            answer = as_json(error)
        # A library may have left half a line.
        print("\n" + json.dumps({"request": request["request"], **answer}), flush=True)
    return Answer({}, [])
