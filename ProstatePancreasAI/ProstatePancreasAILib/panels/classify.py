import re
from collections.abc import Callable
from typing import Any

import slicer

from prostate_pancreas_ai.core.hybrid_names import DEFAULT_FINDINGS_MODEL, TISSUE_MAPS
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.catalogue import ALL_FINDING_MODELS
from prostate_pancreas_ai.tasks.wording import scored_rows

from ..logic.job import Job, Result
from ..logic.runtime import runtimeFor
from ..scene.markups import addMarkupsNode, startPlacing
from ..scene.views import jumpSlices, showCase, showPlot
from .form import MASKS, POINTS, SEGMENTATIONS, VOLUMES, Form, fillTable
from .model_choice import ModelChoice, Offer, offerOf
from .panel import NO_SCAN, Panel


class ClassifyPanel(Panel):
    title = "Classify"
    purpose = "Find and score suspected cancer. For research only; not a diagnosis."

    def build(self, form: Form, below: Form) -> None:
        self._card: ModelCard | None = None
        self._outlines: list[Any] = []
        self.volume = form.node(
            "Scan", "Volume", VOLUMES, "The axial T2 of the prostate, or a contrast-enhanced abdominal CT."
        )
        self.model = ModelChoice(form, self.settings, "Classify", self._offers, "What to score, and how.")
        self.mask = form.node(
            "Organ mask",
            "Classify.Mask",
            MASKS,
            "Your own mask of the whole gland or pancreas.",
            "Made automatically",
        )

        self.routine = routine = form.group()
        self.adc = routine.node("ADC", "Classify.Adc", VOLUMES, "The ADC map of the same exam.")
        self.highB = routine.node("High b", "Classify.HighB", VOLUMES, "The high b-value image of the same exam.")
        self.findings = routine.node(
            "Findings",
            "Classify.Findings",
            POINTS + SEGMENTATIONS,
            "Points or segments to score. A point gets an outline too.",
            "None: find the lesions",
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
        self.markButton, self.sideBySideButton = routine.buttons(
            ("Mark a finding", "Click on it in a slice view.", self.mark),
            ("Show side by side", "T2, ADC and high b in three linked views.", self.showSideBySide),
        )

        self.hybrid = hybrid = form.group()
        self.maps = {
            name: hybrid.node(name.replace("_", " ").capitalize(), f"Classify.{name}", VOLUMES, "A tissue map.")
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
        self.model.addAdvancedRows(advanced, "A folder with a classifier's model.json.")
        self.enhancement = advanced.text(
            "Enhancement",
            "Classify.Enhancement",
            "Any of: brightness gamma stretch threshold morphology.",
            "stretch gamma=0.8",
        )
        (self.previewButton,) = advanced.buttons(
            ("Preview enhancement", "Show these steps on the volume, as a new volume.", self.preview)
        )
        self.runButton = form.mainButton("Classify", "Make new outlines, maps and a table of scores.", self.run)
        self.table = form.table([], "Each finding's probability of significant cancer. Click one to go there.")
        self.table.connect(
            "cellClicked(int,int)", self.guard(lambda: jumpSlices(self._places[self.table.currentRow()]))
        )
        self._places: list[list[float]] = []
        self.model.addDetails(below)

    def _offers(self) -> list[Offer]:
        return [*map(offerOf, self.logic.models()), Offer(ALL_FINDING_MODELS, "Every finding model at once", True)]

    def forgetResult(self) -> None:
        super().forgetResult()
        self._outlines = []
        fillTable(self.table, [])

    def listModels(self) -> None:
        self.model.relist()

    def refresh(self) -> None:
        self._card = self.model.describe(
            self.status.text, DEFAULT_FINDINGS_MODEL if self.model.chosen == ALL_FINDING_MODELS else ""
        )
        inputs = self._card.inputs if self._card else []
        routine, hybrid = "adc" in inputs, TISSUE_MAPS[0] in inputs
        self.routine.widget.visible, self.hybrid.widget.visible = routine, hybrid
        scan = (self.volume.currentNode(), NO_SCAN)
        needed = [self.adc, self.highB] if routine else self.maps.values() if hybrid else []
        self.allowMain(
            self.runButton,
            scan,
            (self._card, "Choose a usable model."),
            (all(selector.currentNode() for selector in needed), "Choose a volume for each sequence or map."),
        )
        self.allow(self.markButton, scan)
        self.allow(self.sideBySideButton, scan, (all(self._diffusion()), "Choose the ADC and high b first."))
        self.allow(self.previewButton, scan, (self.enhancement.text.strip(), "Type the steps first."))
        self.allow(
            self.fitButton, (self.series.currentPath and self.protocol.currentPath, "Choose a series and its table.")
        )

    def _start(self, start: Callable[[], Job], then: Callable[[Result], None], model: str = "") -> None:
        self.withRuntime(runtimeFor(model, self.logic.runtime), lambda: self.watch(start(), then))

    def _diffusion(self) -> list[Any]:
        return [self.adc.currentNode(), self.highB.currentNode()]

    def showSideBySide(self) -> None:
        outlines = [node for node in self._outlines if slicer.mrmlScene.IsNodePresent(node)]
        masks = outlines or [self.settings.nodeOf("Segment.Result")]
        showCase(self.volume.currentNode(), masks, beside=self._diffusion())

    def mark(self) -> None:
        if not (self.findings.currentNode() and self.findings.currentNode().IsA(POINTS[0])):
            self.findings.setCurrentNode(addMarkupsNode(POINTS[0], "Finding"))
        startPlacing(self.findings.currentNode())

    def run(self, download: bool = False) -> None:
        assert self._card
        card, volume, mask = self._card, self.volume.currentNode(), self.mask.currentNode()
        model, findings, psa = self.model.chosen, self.findings.currentNode(), self.psa.value or None
        diffusion = self._diffusion() if "adc" in card.inputs else []
        maps = {name: selector.currentNode() for name, selector in self.maps.items()}
        zones = self.settings.nodeOf("Segment.Result")
        self.forgetResult()

        def start() -> Job:
            if card.organ == "pancreas":
                return self.logic.startPancreas(volume, mask, model, self.steps.checked)
            if not diffusion:
                return self.logic.startProstate(None if mask else volume, mask=mask, model=model, maps=maps)
            return self.logic.startProstate(volume, *diffusion, findings, mask, model, psa, download=download)

        def show(result: Result) -> None:
            self.settings.setNode("Volume", volume)
            # On a routine exam the outlines say enough, and a heat map would hide the T2 under them.
            heatMap = None if diffusion else result.nodes.get("probability")
            drawn = findings if diffusion and findings and findings.IsA(SEGMENTATIONS[0]) else None
            self._outlines = [node for node in (mask or zones, drawn, result.nodes.get("candidates")) if node]
            showCase(volume, self._outlines, heatMap, diffusion)
            scored = result.summary.get("findings") or result.summary.get("candidates") or []
            self._places = [[row[axis] for axis in ("l_mm", "p_mm", "s_mm")] for row in scored]
            if scored:
                jumpSlices(self._places[max(range(len(scored)), key=lambda row: scored[row]["probability"])])
            if "plot" in result.nodes:
                showPlot(result.nodes["plot"])
            heading, *rows = scored_rows(result.summary) or [[]]
            if scored and "volume_ml" in scored[0]:
                heading.append("Volume (ml)")
                rows = [[*row, one["volume_ml"]] for row, one in zip(rows, scored, strict=True)]
            self.table.columnCount = len(heading)
            self.table.setHorizontalHeaderLabels(
                ["Finding" if title == "label" else re.sub("^probability", "Probability", title) for title in heading]
            )
            fillTable(self.table, rows)
            self.showSummary(result.summary)

        self._start(start, show, model)

    def agreedToDownload(self) -> None:
        self.run(download=True)

    def fitMaps(self) -> None:
        def show(result: Result) -> None:
            for name, node in result.nodes.items():
                self.maps[name].setCurrentNode(node)
            self.showSummary(result.summary)

        self._start(lambda: self.logic.startTissueMaps(self.series.currentPath, self.protocol.currentPath), show)

    def preview(self) -> None:
        steps = self.enhancement.text.replace(",", " ").split()
        self._start(
            lambda: self.logic.startEnhancement(self.volume.currentNode(), steps), lambda result: showCase(result.node)
        )
