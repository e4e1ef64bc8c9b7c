from collections.abc import Callable

import slicer

from prostate_pancreas_ai.classification.names import DEFAULT_FINDINGS_MODEL, TISSUE_MAPS
from prostate_pancreas_ai.errors import InputError
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.catalogue import ALL_FINDING_MODELS, model_folder
from prostate_pancreas_ai.models.hub import DownloadNeeded
from prostate_pancreas_ai.wording import result_lines, scored_rows

from ..logic.job import Job, Result
from ..scene.markups import addMarkupsNode, startPlacing
from ..scene.views import showCase, showPlot
from .form import MASKS, POINTS, SEGMENTATIONS, VOLUMES, Form, fillTable, plainLabel
from .panel import Panel


class ClassifyPanel(Panel):
    title = "Classify"

    def build(self, form: Form) -> None:
        self._mayDownload = False
        cards = sorted(
            self.logic.models(), key=lambda card: (card.name != DEFAULT_FINDINGS_MODEL, card.pipeline, card.name)
        )
        self._cards = {card.name: card for card in cards}
        choices = {card.name: f"{card.organ.capitalize()}: {card.description}" for card in cards}
        self.model = form.choice(
            "Model",
            "Classify.Model",
            choices | {ALL_FINDING_MODELS: "Prostate: every finding model, side by side"},
            "What to score, and how.",
        )
        self.about = form.add("", plainLabel())
        self.volume = form.node(
            "Volume", "Volume", VOLUMES, "The axial T2 of the prostate, or a contrast-enhanced abdominal CT."
        )
        self.mask = form.node(
            "Organ", "Classify.Mask", MASKS, "Your own mask of the whole gland or pancreas.", "Found by the AI"
        )

        self.routine = routine = form.group()
        self.adc = routine.node("ADC", "Classify.Adc", VOLUMES, "The ADC map of the same exam.", "Choose")
        self.highB = routine.node(
            "High b", "Classify.HighB", VOLUMES, "The high b-value image of the same exam.", "Choose"
        )
        self.findings = routine.node(
            "Findings",
            "Classify.Findings",
            POINTS + SEGMENTATIONS,
            "Points or segments to score.",
            "None: scan the gland (exploratory)",
        )
        self.psa = routine.number(
            "PSA (ng/ml)",
            "Classify.Psa",
            0,
            (0, 9999),
            0.1,
            "Gives the PSA density. It does not change the scores.",
            "Not known",
        )
        (self.markButton,) = routine.buttons(("Mark a finding", "Click on it in a slice view.", self.mark))

        self.hybrid = hybrid = form.group()
        self.maps = {
            name: hybrid.node(
                name.replace("_", " ").capitalize(), f"Classify.{name}", VOLUMES, "A tissue map.", "Choose"
            )
            for name in TISSUE_MAPS
        }
        fitting = hybrid.section("Fit the maps to a series")
        self.series = fitting.path(
            "Series", "Classify.Series", "A 4D file of a multi-b, multi-echo scan.", folder=False
        )
        self.protocol = fitting.path(
            "Table", "Classify.Protocol", "A CSV with columns b and te, one row for each volume.", folder=False
        )
        (self.fitButton,) = fitting.buttons(
            ("Fit tissue maps", "Make the six maps, and select them above.", self.fitMaps)
        )

        advanced = form.section("Advanced")
        self.steps = advanced.flag("Pancreas: keep each preprocessing step", "Classify.Steps", "Each becomes a volume.")
        self.folder = advanced.path(
            "Own model", "Classify.Folder", "A folder with a model.json, used instead of the model above.", folder=True
        )
        self.enhancement = advanced.text(
            "Enhancement",
            "Classify.Enhancement",
            "Any of: brightness gamma stretch threshold morphology.",
            "stretch gamma=0.8",
        )
        (self.previewButton,) = advanced.buttons(
            ("Preview enhancement", "Show these steps on the volume, as a new volume.", self.preview)
        )
        (self.runButton,) = form.buttons(("Classify", "Make new maps and a table of scores.", self.run))
        self.table = form.table([], "Each finding's probability of significant cancer.")

    def _card(self) -> ModelCard:
        if self.folder.currentPath:
            return ModelCard.read(model_folder(self.folder.currentPath))
        return self._cards.get(self.model.currentData, self._cards[DEFAULT_FINDINGS_MODEL])

    def refresh(self) -> None:
        try:
            card = self._card()
        except InputError as error:
            self.about.text = str(error)
            self.allow(self.runButton, (None, str(error)))
            return
        self.about.text = "" if self.model.currentData == ALL_FINDING_MODELS else card.performance
        routine, hybrid = "adc" in card.inputs, TISSUE_MAPS[0] in card.inputs
        self.routine.widget.visible, self.hybrid.widget.visible = routine, hybrid
        scan = (self.volume.currentNode(), "Load a scan first.")
        needed = [self.adc, self.highB] if routine else self.maps.values() if hybrid else []
        self.allow(
            self.runButton,
            scan,
            (all(one.currentNode() for one in needed), "Choose a volume for each sequence or map."),
        )
        self.allow(self.markButton, scan)
        self.allow(self.previewButton, scan, (self.enhancement.text.strip(), "Type the steps first."))
        self.allow(
            self.fitButton, (self.series.currentPath and self.protocol.currentPath, "Choose a series and its table.")
        )

    def _start(self, start: Callable[[], Job], then: Callable[[Result], None], model: str = "") -> None:
        self.withRuntime(self.logic.runtimeFor(model), lambda: self.watch(start(), then))

    def mark(self) -> None:
        if not (self.findings.currentNode() and self.findings.currentNode().IsA(POINTS[0])):
            self.findings.setCurrentNode(addMarkupsNode(POINTS[0], "Finding"))
        startPlacing(self.findings.currentNode())

    def run(self) -> None:
        card, volume, mask = self._card(), self.volume.currentNode(), self.mask.currentNode()
        model = self.folder.currentPath or self.model.currentData

        def start() -> Job:
            if card.organ == "pancreas":
                return self.logic.startPancreas(volume, mask, model, self.steps.checked)
            if "adc" not in card.inputs:
                maps = {name: selector.currentNode() for name, selector in self.maps.items()}
                return self.logic.startProstate(None if mask else volume, mask=mask, model=model, maps=maps)
            sequences = (volume, self.adc.currentNode(), self.highB.currentNode())
            return self.logic.startProstate(
                *sequences, self.findings.currentNode(), mask, model, self.psa.value or None, download=self._mayDownload
            )

        def show(result: Result) -> None:
            showCase(
                volume, result.nodes.get("candidates"), result.nodes.get("probability") or result.nodes.get("occlusion")
            )
            if "plot" in result.nodes:
                showPlot(result.nodes["plot"])
            heading, *rows = scored_rows(result.summary) or [[]]
            self.table.columnCount = len(heading)
            self.table.setHorizontalHeaderLabels(heading)
            fillTable(self.table, rows)
            self.status.text = "\n".join(result_lines(result.summary))

        self._start(start, show, model)

    def report(self, error: Exception) -> None:
        if not isinstance(error, DownloadNeeded):
            super().report(error)
        elif slicer.util.confirmOkCancelDisplay(
            f"{str(error).partition(' Pass ')[0]} Download what the chosen models need?"
        ):
            self._mayDownload = True
            self.run()
        self.refresh()

    def fitMaps(self) -> None:
        def show(result: Result) -> None:
            for name, node in result.nodes.items():
                self.maps[name].setCurrentNode(node)
            self.status.text = "\n".join(result_lines(result.summary))

        self._start(lambda: self.logic.startTissueMaps(self.series.currentPath, self.protocol.currentPath), show)

    def preview(self) -> None:
        steps = self.enhancement.text.replace(",", " ").split()
        self._start(
            lambda: self.logic.startEnhancement(self.volume.currentNode(), steps), lambda result: showCase(result.node)
        )
