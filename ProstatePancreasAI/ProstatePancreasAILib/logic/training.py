from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.core.files import safe_name, stamp
from prostate_pancreas_ai.core.table import read_table
from prostate_pancreas_ai.models.card import CARD_NAME
from prostate_pancreas_ai.models.catalogue import Entry, listed_models, remember_model, user_folder
from prostate_pancreas_ai.tasks.options.exchange import ExportNnunetOptions
from prostate_pancreas_ai.training.options import TrainOptions
from prostate_pancreas_ai.training.recipes.registry import (
    CHECKPOINT_NAME,
    CLASSIFIER_TITLES,
    CURVE_NAME,
    FINE_TUNING,
    SECOND_STAGE,
    STRUCTURES,
)

from ..scene.tables import addPlotNode, setPlotLines
from .job import Job, Result
from .runtime import Runtime, runtimeWith

_ENSEMBLE_MEMBERS = ("findings-vit", "findings-swin")


class TrainingLogic:
    def __init__(self) -> None:
        self.runtime = runtimeWith("torch")
        self.exportRuntime = Runtime()
        self._plot: Any = None
        self._plotted: Any = None
        self._plottedFolder: Path | None = None

    def startingPoints(self) -> list[Entry]:
        entries = [entry for entry in listed_models() if entry.card.task == "segmentation"]
        return [entry for recipe in FINE_TUNING for entry in entries if entry.card.training.get("recipe") == recipe]

    def folderFor(self, name: str, parent: str = "") -> Path:
        return Path(parent or user_folder() / "models") / safe_name(name.strip().replace(" ", "-"))

    def isUnfinished(self, folder: Path) -> bool:
        return (folder / CHECKPOINT_NAME).exists() or any(folder.glob(f"*/{CHECKPOINT_NAME}"))

    def start(
        self,
        task: str,
        data: str,
        folder: str | Path,
        steps: int | None = None,
        restart: bool = False,
        labels: str = "",
        organ: str = "",
    ) -> Job:
        """`task` is a model to fine-tune, "structures", or a classifier's recipe. Starting after a cancel resumes."""
        if Path(folder, CARD_NAME).exists():
            raise InputError(f"There is already a model in {folder}. Give the new one another name.")
        isRecipe = task in (STRUCTURES, *CLASSIFIER_TITLES)
        options = TrainOptions(
            task if isRecipe else None,
            data,
            folder,
            from_model=None if isRecipe else task,
            labels=labels or None,
            organ=organ or None,
            steps=steps or None,
            also=_ENSEMBLE_MEMBERS if task == "findings-ensemble" else (),
            restart=restart,
        )

        def finish(summary: dict[str, Any], _: Path) -> Result:
            entry = remember_model(folder)
            return Result(
                self.curve(Path(folder)), {**summary, "model": entry.key, "performance": entry.card.performance}
            )

        return self.runtime.start(lambda _: options, finish, keepWarm=False)

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()

    def curve(self, folder: Path) -> Any:
        """A plot of the loss so far, or None before the first checkpoint. A run keeps one chart, which grows."""
        paths = [path for part in ("", SECOND_STAGE, STRUCTURES) if (path := folder / part / CURVE_NAME).exists()]
        state = [(path, stamp(path)) for path in paths]
        if not paths:
            return None
        if folder != self._plottedFolder or not slicer.mrmlScene.IsNodePresent(self._plot):
            self._plot = addPlotNode(
                f"{folder.name} learning curve", {}, "loss", "Training loss", ("step", "Step"), None
            )
            self._plottedFolder = folder
        elif state == self._plotted:
            return self._plot
        lines = {
            path.parent.name: [
                {key: row.number(key, 0) for key in ("step", "loss")} for row in read_table(path, ("loss",))
            ]
            for path in paths
        }
        self._plotted = state
        setPlotLines(self._plot, lines, "loss", "step")
        return self._plot

    def startExport(self, data: str, folder: str) -> Job:
        """Write a review's accepted cases, or a cohort, as an nnU-Net data set."""
        return self.exportRuntime.start(lambda _: ExportNnunetOptions(Path(data).absolute(), folder))
