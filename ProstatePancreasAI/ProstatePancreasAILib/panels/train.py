from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.anatomy.structures import structure_of
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.training.recipes.registry import CLASSIFIER_TITLES, STARTS_PRETRAINED, STRUCTURES

from ..logic.job import Cancelled, Result
from ..logic.long_job import LongJob
from .advice import forPanel
from .form import Form, fillTable, plainLabel, setChoices
from .panel import Panel


class TrainPanel(Panel):
    title = "Train"
    purpose = "Teach a model your own cases, and see whether it improved."

    def build(self, form: Form, below: Form) -> None:
        self._training: Path | None = None
        self._plot: Any = None
        self._long: LongJob | None = None
        self.task = form.choice(
            "Model", "Train.Task", self._tasks(), "A model to fine-tune, your own structures, or a classifier."
        )
        self.review = form.path(
            "Review folder",
            "Train.Review",
            "Its accepted and adjudicated cases are used. A data set's folder works too.",
            folder=True,
        )
        self.table = form.path(
            "Or a table", "Train.Table", "A CSV of cases and masks, or of findings and their labels.", folder=False
        )
        self.name = form.text("New name", "Train.Name", "The new model joins the lists under this name.", "my-site")
        advanced = form.section("Advanced")
        self.labels = advanced.text("Values", "Train.Labels", "For masks that name nothing.", "1=spleen, 2=cyst")
        self.organ = advanced.text(
            "Organ", "Train.Organ", "Learn only these of the masks' structures.", "liver, spleen"
        )
        self.steps = advanced.number(
            "Steps", "Train.Steps", 0, (0, 100_000), 100, "More steps take longer.", "The model's own"
        )
        self.parent = advanced.path(
            "Keep it in", "Train.Parent", "By default, .ppai/models in your home folder.", folder=True
        )
        self.runButton = form.mainButton("Train", "Train in the background. The old model is not changed.", self.run)
        (self.restartButton,) = form.buttons(
            ("Start over", "Discard the unfinished run of this name, and train anew.", lambda: self.run(restart=True)),
        )
        self.scores = form.table(["Mean Dice", "Old model", "New model"], "The message below says on which patients.")
        self.notices = below.add("", plainLabel())
        export = below.section("Export for nnU-Net")
        self.exportFolder = export.path("Save in", "Train.Export", "Your nnUNet_raw folder, or any other.", folder=True)
        (self.exportButton,) = export.buttons(("Export", "Write these cases as an nnU-Net data set.", self.export))

    def _tasks(self) -> dict[str, str]:
        tuned = {entry.key: f"Fine-tune {entry.card.name}" for entry in self.logic.startingPoints()}
        own = {STRUCTURES: "New: whatever the masks name"}
        return tuned | own | {recipe: f"Classifier: {title}" for recipe, title in CLASSIFIER_TITLES.items()}

    def forgetResult(self) -> None:
        """A model's scores belong to no one exam."""

    def listModels(self) -> None:
        setChoices(self.task, self._tasks())

    @property
    def _data(self) -> str:
        return self.table.currentPath or self.review.currentPath

    @property
    def _folder(self) -> Path:
        return self.logic.folderFor(self.name.text, self.parent.currentPath)

    def refresh(self) -> None:
        needs = (self._data, "Choose a review folder or a table."), (self.name.text.strip(), "Name the new model.")
        unfinished = self.logic.isUnfinished(self._folder)
        self.runButton.text = "Resume" if unfinished else "Train"
        self.allowMain(self.runButton, *needs)
        self.allow(self.restartButton, *needs, (unfinished, "There is no unfinished run of this name."))
        self.allow(self.exportButton, needs[0], (self.exportFolder.currentPath, "Choose where to save it."))

    def run(self, restart: bool = False) -> None:
        task, folder = self.task.currentData, self._folder
        arguments = (
            task,
            self._data,
            folder,
            round(self.steps.value),
            restart,
            self.labels.text.strip(),
            self.organ.text.strip(),
        )
        question = (
            "This classifier starts from pretrained weights. Download them from huggingface.co if they are missing?"
        )
        if task in STARTS_PRETRAINED and not slicer.util.confirmOkCancelDisplay(question):
            return

        def start() -> None:
            fillTable(self.scores, [])
            self.notices.text = ""
            self._long = LongJob(self.logic.start(*arguments))
            self.watch(self._long.job, self._show)
            self._training, self._plot = folder, None

        self.withRuntime(self.logic.runtime, start)

    def poll(self) -> None:
        super().poll()
        if self._long and (self._long.update() or not self._long.job.running):
            timeLeft = [self._long.timeLeft] if self._long.timeLeft and self._long.job.running else []
            self.notices.text = "\n".join([*timeLeft, *map(forPanel, self._long.notices)])
        if self._training and (plot := self.logic.curve(self._training)) not in (None, self._plot):
            self._plot = plot
            self.showPlot(plot)
        self._training = self._training if self.job else None

    def _show(self, result: Result) -> None:
        results, lines = result.summary["results"], [result.summary["performance"]]
        old = {}
        if comparison := results.get("comparison"):
            old, lines = comparison["old_dice"], [comparison["summary"]]
        dice = results.get("dice", {})
        fillTable(self.scores, [(structure_of(key).title, old.get(key), new) for key, new in dice.items()])
        tabs = "Segment and Review tabs" if result.summary["task"] == "segmentation" else "Classify tab"
        self.say([*lines, f"{result.summary['name']} is now listed on the {tabs}."])
        self.settings.modelsChanged()

    def report(self, error: Exception) -> None:
        if isinstance(error, InputError):
            error = InputError(error.wording.replace("--labels", "Values, under Advanced"))
        super().report(error)
        if isinstance(error, Cancelled) and self.logic.isUnfinished(self._folder):
            self.status.text = "Cancelled. Resume goes on from the last checkpoint."

    def export(self) -> None:
        arguments = (self._data, self.exportFolder.currentPath)
        self.withRuntime(
            self.logic.exportRuntime, lambda: self.watch(self.logic.startExport(*arguments), self.showWritten)
        )
