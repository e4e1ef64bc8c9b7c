import re
from collections.abc import Callable
from typing import Any

import slicer

from prostate_pancreas_ai.anatomy.targets import target_of
from prostate_pancreas_ai.core.hybrid_names import DEFAULT_FINDINGS_MODEL, TISSUE_MAPS
from prostate_pancreas_ai.imaging.segments import PROBABILITY_TAG, Segmentation
from prostate_pancreas_ai.models.card import ModelCard
from prostate_pancreas_ai.models.catalogue import ALL_FINDING_MODELS
from prostate_pancreas_ai.tasks.wording import scored_rows

from ..logic.job import Job, Result
from ..logic.runtime import runtimeFor
from ..scene.case import ADC, HIGH_B, MASK, SCAN
from ..scene.markups import addMarkupsNode, startPlacing
from ..scene.reading import isBlind
from ..scene.segmentations import segmentationFromNode
from ..scene.views import jumpSlices, showCase
from ..scene.volumes import gridOf
from .default_model import DefaultModel
from .form import MASKS, POINTS, SEGMENTATIONS, VOLUMES, Form, fillTable
from .lesion_list import LesionList
from .model_choice import ModelChoice, Offer, offerOf
from .panel import BLIND, NO_SCAN, Panel


class ClassifyPanel(Panel):
    title = "Classify"
    purpose = "Find and score suspected cancer. For research only; not a diagnosis."

    def build(self, form: Form, below: Form) -> None:
        self._card: ModelCard | None = None
        self.volume = form.node(
            "Scan", SCAN, VOLUMES, "The axial T2 of the prostate, or a contrast-enhanced abdominal CT."
        )
        self.model = ModelChoice(form, self.settings, "Classify", self._offers, "What to score, and how.")
        self.default = DefaultModel(self, form, self.model)
        self.mask = form.node(
            "Organ mask",
            MASK,
            MASKS,
            "The whole gland or pancreas, by you or the AI.",
            "Made automatically",
        )

        self.routine = routine = form.group()
        self.adc = routine.node("ADC", ADC, VOLUMES, "The ADC map of the same exam.")
        self.highB = routine.node("High b", HIGH_B, VOLUMES, "The high b-value image of the same exam.")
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
        self.default.addAdvancedRows(advanced)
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
        self.lesions = LesionList(form.group(), self.settings, self.guard)
        self.table = form.table([], "Each model's probability of significant cancer.")
        self.model.addDetails(below)

    def _offers(self) -> list[Offer]:
        return [*map(offerOf, self.logic.models()), Offer(ALL_FINDING_MODELS, "Every finding model at once", True)]

    def forgetResult(self) -> None:
        super().forgetResult()
        fillTable(self.table, [])

    def listModels(self) -> None:
        self.model.relist()

    def refresh(self) -> None:
        self._card = self.model.describe(
            self.status.text, DEFAULT_FINDINGS_MODEL if self.model.chosen == ALL_FINDING_MODELS else ""
        )
        self.default.refresh(None if self.model.chosen == ALL_FINDING_MODELS else self._card)
        inputs = self._card.inputs if self._card else []
        routine, hybrid = "adc" in inputs, TISSUE_MAPS[0] in inputs
        self.routine.widget.visible, self.hybrid.widget.visible = routine, hybrid
        scan = (self.volume.currentNode(), NO_SCAN)
        needed = [self.adc, self.highB] if routine else self.maps.values() if hybrid else []
        self.allowMain(
            self.runButton,
            scan,
            (not isBlind(self.case.scan), BLIND),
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
        self.case.show(sideBySide=True)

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
        self.forgetResult()

        def start() -> Job:
            if not target_of(card.organ).has_zones:
                return self.logic.startPancreas(volume, mask, model, self.steps.checked)
            if not diffusion:
                return self.logic.startProstate(None if mask else volume, mask=mask, model=model, maps=maps)
            return self.logic.startProstate(volume, *diffusion, findings, mask, model, psa, download=download)

        def show(result: Result) -> None:
            self.case.setMask(mask or result.nodes.get("zones"), volume)
            if target_of(card.organ).has_zones:
                self._listLesions(result, findings if diffusion else None)
            # On a routine exam the outlines say enough, and a heat map would hide the T2 under them.
            self.case.show(None if diffusion else result.nodes.get("probability"), sideBySide=bool(diffusion))
            if scored := result.summary.get("findings") or result.summary.get("candidates"):
                likeliest = max(scored, key=lambda row: row["probability"])
                jumpSlices([likeliest[axis] for axis in ("l_mm", "p_mm", "s_mm")], self.case.frame)
            self.showPlot(result.nodes.get("plot"))
            self._showOtherScores(result.summary, isListed=not findings or findings.IsA(POINTS[0]))
            self.showSummary(result.summary)

        self._start(start, show, model)

    def _listLesions(self, result: Result, findings: Any) -> None:
        if outlines := result.nodes.pop("candidates", None):
            self.case.takeCandidates(segmentationFromNode(outlines, self.case.frame), replacing=findings is None)
            slicer.mrmlScene.RemoveNode(outlines)
        elif findings is None and "candidates" in result.summary:
            self.case.takeCandidates(Segmentation(gridOf(self.case.scan), ()))
        scores = {row["label"]: row["probability"] for row in result.summary["findings"]}
        for entry in self.case.listLesions():
            if entry.node is findings and (score := scores.get(entry.lesion.name)) is not None:
                findings.GetSegmentation().GetSegment(entry.segmentId).SetTag(PROBABILITY_TAG, f"{score:.4f}")
        self.settings.caseChanged()

    def _showOtherScores(self, summary: dict[str, Any], isListed: bool) -> None:
        """Those that the list of lesions has no place for: of several models, or of another segmentation."""
        heading, *rows = scored_rows(summary) or [[]]
        titles = ["Finding" if title == "label" else re.sub("^probability", "Probability", title) for title in heading]
        fillTable(self.table, [] if isListed and len(summary["models"]) < 2 else rows, titles)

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
