"""A review's loop, which runs beside the reading."""

from typing import Any

import slicer

from prostate_pancreas_ai.core.wording import in_minutes
from prostate_pancreas_ai.review.stored.references import Team
from prostate_pancreas_ai.review.workflow.outlook import Outlook, outlook_of
from prostate_pancreas_ai.review.workflow.store import Review
from prostate_pancreas_ai.training.options import LearnOptions

from ..scene.tables import addPlotNode, setPlotLines
from .job import Job
from .runtime import runtimeFor, runtimeWith

_ROOM_FOR_LEGEND = 1.35


class LearningLogic:
    def __init__(self) -> None:
        self._plot: Any = None

    def runtime(self, review: Review) -> Any:
        return runtimeFor(review.ai_model, runtimeWith("torch"))

    def start(self, review: Review, steps: int | None = None, anyway: bool = False) -> Job:
        """Starting again after a cancel resumes, unless further cases have been accepted."""
        options = LearnOptions(review.folder, cohort=review.cohort.source, steps=steps, anyway=anyway)
        return self.runtime(review).start(lambda _: options, keepWarm=False)

    def outlook(self, review: Review) -> Outlook:
        """Of all the readers' work, since that is what a model learns from."""
        return outlook_of(review, Team(review.folder, review.cohort).readers)

    def plot(self, outlook: Outlook) -> Any:
        """Slicer's charts have one vertical axis, so the time is drawn as a share of the longest."""
        rows = outlook.readings
        longest = max((row["minutes"] or 0 for row in rows), default=0)
        lines = {
            "Dice of the draft": [{"case": row["number"], "y": row["dice"]} for row in rows if row["dice"] is not None],
            f"Reading time (1 is {f'{60 * longest:.0f} s' if longest < 2 else in_minutes(longest)})": [
                {"case": row["number"], "y": row["minutes"] / longest} for row in rows if row["minutes"]
            ],
        }
        if self._plot is None or not slicer.mrmlScene.IsNodePresent(self._plot):
            along = ("case", "Case, in the order read")
            self._plot = addPlotNode("Review progress", {}, "y", "", along, _ROOM_FOR_LEGEND)
        setPlotLines(self._plot, lines, "y", "case")
        return self._plot
