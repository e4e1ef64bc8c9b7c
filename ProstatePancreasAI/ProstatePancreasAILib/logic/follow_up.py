from collections.abc import Sequence
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.tasks.options.follow_up import FollowUpOptions

from ..scene.frames import Frame
from ..scene.tables import addTableNode, fillTableNode
from ..scene.two_exams import ExamNodes
from ..scene.volumes import exportBeside
from .job import Job, Result
from .legends import exportNamed
from .runtime import Runtime

_TABLE = "ProstatePancreasAI.FollowUp"


def _export(exam: ExamNodes, side: str, folder: Path) -> dict[str, Any]:
    frame = Frame.of(exam.scan)
    if frame.warped:
        raise InputError(f"{exam.scan.GetName()} is warped, which changes its sizes. Remove that transform.")
    mask = exportNamed(exam.mask, folder / f"{side}.seg.nrrd", frame, exam.lesions)
    return {
        side: (exportBeside(exam.scan, folder / f"{side}.nrrd", frame), mask),
        f"{side}_adc": exportBeside(exam.adc, folder / f"{side}-adc.nrrd", frame),
    }


def _renewTable(mask: Any, rows: list[dict[str, Any]]) -> Any:
    table = mask.GetNodeReference(_TABLE)
    if table is not None and slicer.mrmlScene.IsNodePresent(table):
        return fillTableNode(table, rows)
    table = addTableNode(f"{mask.GetName()} follow-up", rows)
    mask.SetNodeReferenceID(_TABLE, table.GetID())
    return table


class FollowUpLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()

    def start(self, before: Sequence[Any], after: Sequence[Any], output: str | None = None, **options: Any) -> Job:
        """Each exam is a scan and its mask, and perhaps then its node of lesions and its ADC.

        `options` are those of `ppai.follow_up`, such as days and match. The result's node is the table of lesions.
        """
        exams = {"before": ExamNodes(*before), "after": ExamNodes(*after)}

        def arguments(folder: Path) -> FollowUpOptions:
            files = {key: path for side, exam in exams.items() for key, path in _export(exam, side, folder).items()}
            return FollowUpOptions(**files, output=output, **options)

        def finish(summary: dict[str, Any], _: Path) -> Result:
            return Result(_renewTable(exams["after"].mask, summary["lesions"]), summary)

        return self.runtime.start(arguments, finish, [node for exam in exams.values() for node in exam])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()
