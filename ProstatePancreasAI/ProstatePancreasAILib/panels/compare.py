from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from prostate_pancreas_ai.anatomy.structures import title_of
from prostate_pancreas_ai.measure.comparison import SIDES
from prostate_pancreas_ai.measure.metrics import METRICS

from ..logic.comparison import readerOf
from ..logic.job import Result
from ..scene.segmentations import referenceVolume
from ..scene.views import showCase, showOnlyMasks, showPlot
from .form import MASKS, VOLUMES, Form, fillTable
from .legend_table import LegendTable, suggestionIn
from .panel import Panel

_SHOWN = ("dice", "hd_percentile_mm")


def _columns(percentile: float) -> list[str]:
    return ["Structure", *(METRICS[key].heading(percentile=percentile) for key in _SHOWN), "Status", "Paired"]


class ComparePanel(Panel):
    title = "Compare"
    purpose = "Measure how well an AI's mask agrees with a manual one."

    def build(self, form: Form, below: Form) -> None:
        self.result: Result | None = None
        self.reference = form.node("Manual mask", "Compare.Reference", MASKS, "The reference segmentation.")
        self.prediction = form.node("AI mask", "Compare.Prediction", MASKS, "The segmentation to judge.")
        advanced = form.section("Advanced")
        self.pairs = advanced.text(
            "Pairing",
            "Compare.Pairs",
            "Manual=AI, by name or value, with ; between pairs and + to join.",
            "Automatic, or: PZ=1; TZ+CZ=2",
        )
        self.tolerance = advanced.number(
            "Tolerance (mm)", "Compare.Tolerance", 2, (0, 50), 0.5, "For the surface Dice."
        )
        self.percentile = advanced.number(
            "Percentile", "Compare.Percentile", 95, (1, 100), 1, "Of the Hausdorff distance (HD)."
        )
        self.runButton = form.mainButton(
            "Compare", "Make a table, a plot and a segmentation of the differences.", self.run
        )
        self.legend = LegendTable(form)
        self._again: Callable[[], None] = self.run
        self._nodeOf: Callable[[str], Any] = lambda source: None
        self.table = form.table(_columns(95), "Select a structure to see its differences.")
        (self.worstButton,) = form.buttons(
            ("Go to worst", "Centre the views on the selected structure's largest disagreement.", self.goToWorst)
        )
        self.table.connect("itemSelectionChanged()", self.guard(self.showSelected))
        self.several = several = below.section("Several readers")
        self.readers = several.add(
            "", qt.QListWidget(), "Select each reader's segmentation. The AI above is set beside them."
        )
        self.readers.selectionMode = qt.QListWidget.MultiSelection
        self.readers.maximumHeight = 100
        self.readers.connect("itemSelectionChanged()", self.refresh)
        self._listed: list = []
        (self.agreeButton,) = several.buttons(
            ("Agreement and consensus", "Compare every pair, and make their consensus.", self.agree)
        )
        self.agreement = several.table(["Structure", "Comparison", "Mean Dice"], "The table node lists every pair.")

        dicom = below.section("Load a manual mask from DICOM")
        self.volume = dicom.node("Scan", "Volume", VOLUMES, "The scan that it was drawn on.")
        self.dicomFile = dicom.path("File", "Compare.Dicom", "A DICOM SEG or RTSTRUCT.", folder=False)
        (self.loadButton,) = dicom.buttons(
            ("Load", "Make a segmentation of it, and choose that as the manual mask.", self.load)
        )
        for event in (slicer.mrmlScene.NodeAddedEvent, slicer.mrmlScene.NodeRemovedEvent):
            self.settings.addObserver(slicer.mrmlScene, event, self._sceneChanged)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _sceneChanged(self, scene: Any, _: str, node: Any) -> None:
        if node.IsA(MASKS[0]) or (self.result and node is self.result.node):
            self.settings.refresh()

    def _chosenReaders(self) -> list:
        return [node for row, (node, _) in enumerate(self._listed) if self.readers.item(row).isSelected()]

    def refresh(self) -> None:
        present = [
            (node, node.GetName())
            for node in slicer.util.getNodesByClass(MASKS[0])
            if node is not self.prediction.currentNode()
        ]
        if present != self._listed:
            chosen = self._chosenReaders()
            self._listed = present
            self.readers.blockSignals(True)
            self.readers.clear()
            for row, (node, name) in enumerate(present):
                self.readers.addItem(name)
                self.readers.item(row).setSelected(node in chosen)
            self.readers.blockSignals(False)
        if self.result and not slicer.mrmlScene.IsNodePresent(self.result.node):
            self.forgetResult()
        manual = self.reference.currentNode()
        ai = self.prediction.currentNode()
        self.allowMain(self.runButton, (manual and ai and manual is not ai, "Choose two different segmentations."))
        self.allow(self.loadButton, (self.dicomFile.currentPath, "Choose a file first."))
        self.allow(self.worstButton, (self.result, "Compare first."))
        self.allow(self.agreeButton, (len(self._chosenReaders()) >= 2, "Select two or more readers."))

    def forgetResult(self) -> None:
        super().forgetResult()
        self.result = None
        self.legend.clear()
        for table in (self.table, self.agreement):
            fillTable(table, [])

    def report(self, error: Exception) -> None:
        if suggestion := suggestionIn(error):
            self.legend.ask(self._nodeOf(suggestion["source"]), suggestion, self._again)
            self.refresh()
        else:
            super().report(error)

    def load(self) -> None:
        node = self.logic.dicom.load(self.dicomFile.currentPath, self.volume.currentNode())
        self.reference.setCurrentNode(node)
        self.say(self.logic.dicom.notes)

    def run(self) -> None:
        pairs = filter(None, map(str.strip, self.pairs.text.split(";")))
        arguments = (
            self.reference.currentNode(),
            self.prediction.currentNode(),
            list(pairs),
            self.tolerance.value,
            self.percentile.value,
        )

        self._again = self.run
        self._nodeOf = dict(zip(SIDES, arguments, strict=False)).get

        def show(result: Result) -> None:
            self.result = result
            self.legend.showRemembered(arguments[:2], self.run)
            rows = []
            for structure in result.summary["structures"]:
                sides = ["+".join(structure[side]) for side in ("reference_segments", "prediction_segments")]
                paired = "Same names" if sides[0] == sides[1] else "=".join(sides)
                rows.append(
                    (title_of(structure["name"]), *(structure[key] for key in _SHOWN), structure["status"], paired)
                )
            self.table.setHorizontalHeaderLabels(_columns(result.summary["percentile"]))
            fillTable(self.table, rows)
            self.table.selectRow(len(rows) - 1)
            compared = arguments[:2]
            differences = result.nodes["differences"]
            if scan := next(filter(None, map(referenceVolume, compared)), None):
                showCase(scan, [differences])
            else:
                showOnlyMasks(None, [differences])
            for node in compared:
                node.SetDisplayVisibility(False)
            showPlot(result.nodes["plot"])
            key = "Green: agreed. Orange: AI only. Blue: manual only."
            self.say(
                [*result.summary.get("notes", []), key, f'Every figure is in the table "{result.node.GetName()}".']
            )

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.start(*arguments), show))

    def showSelected(self) -> None:
        if self.result and self.table.currentRow() >= 0:
            self.logic.showStructure(self.result, self.table.currentRow())

    def goToWorst(self) -> None:
        self.logic.jumpToWorst(self.result, self.table.currentRow())

    def agree(self) -> None:
        readers = self._chosenReaders()
        ai = self.prediction.currentNode()
        arguments = (readers, ai, self.tolerance.value)
        self._again = self.agree
        self._nodeOf = lambda source: readerOf(source, readers, ai)

        def show(result: Result) -> None:
            self.legend.showRemembered([*readers, ai], self.agree)
            fillTable(
                self.agreement,
                [
                    (title_of(name), *entry)
                    for name, kinds in result.summary["mean_dice"].items()
                    for entry in kinds.items()
                ],
            )
            self.say(result.summary["notes"])

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.startAgreement(*arguments), show))
