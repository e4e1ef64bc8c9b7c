from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from prostate_pancreas_ai.anatomy.structures import title_of
from prostate_pancreas_ai.imaging.authorship import Author, segment_origin
from prostate_pancreas_ai.measure.comparison import SIDES
from prostate_pancreas_ai.measure.metrics import METRICS

from ..logic.comparison import readerOf
from ..logic.job import Result
from ..scene.case import MASK, SCAN
from ..scene.segmentations import referenceVolume, segmentationFromNode
from ..scene.snapshots import hasOriginal, originalOf
from ..scene.views import showCase, showOnlyMasks
from .form import MASKS, VOLUMES, Form, fillTable
from .legend_table import LegendTable, suggestionIn
from .panel import Panel

_SHOWN = ("dice", "hd_percentile_mm")


def _columns(percentile: float) -> list[str]:
    return ["Structure", *(METRICS[key].heading(percentile=percentile) for key in _SHOWN), "Status", "Paired"]


def _wasEdited(node: Any) -> bool:
    drawn = segmentationFromNode(node)
    return any(segment_origin(segment, drawn.grid).author is Author.EDITED for segment in drawn.filled)


class ComparePanel(Panel):
    title = "Compare"
    purpose = "Measure how well an AI's mask agrees with a manual one."

    def build(self, form: Form, below: Form) -> None:
        self.result: Result | None = None
        self._compared: list[Any] = []
        self._hidden: list[Any] = []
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
        self.withEdits = advanced.flag(
            "Score the AI's mask with my edits", "Compare.WithEdits", "Otherwise it is scored as the AI drew it."
        )
        self.runButton = form.mainButton(
            "Compare", "Make a table, a plot and a segmentation of the differences.", self.run
        )
        (self.correctionButton,) = form.buttons(
            (
                "My correction against the AI",
                "The case's mask as it now is, against the AI's original.",
                self.correction,
            )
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
        self.volume = dicom.node("Scan", SCAN, VOLUMES, "The scan that it was drawn on.")
        self.dicomFile = dicom.path("File", "Compare.Dicom", "A DICOM SEG or RTSTRUCT.", folder=False)
        (self.loadButton,) = dicom.buttons(
            ("Load", "Make a segmentation of it, and choose that as the manual mask.", self.load)
        )
        for event in (slicer.mrmlScene.NodeAddedEvent, slicer.mrmlScene.NodeRemovedEvent):
            self.settings.addObserver(slicer.mrmlScene, event, self._sceneChanged)
        self.settings.onNodeChosen.append(self._nodeChosen)

    def _nodeChosen(self, key: str) -> None:
        """The case's mask is offered as the AI's only if an AI drew it."""
        if key == MASK and hasOriginal(self.case.mask):
            self.settings.setNode("Compare.Prediction", self.case.mask)

    def setOpen(self, isOpen: bool) -> None:
        super().setOpen(isOpen)
        if self.result and isOpen:
            self._showDifferences()
        elif self.result:
            self.result.nodes["differences"].SetDisplayVisibility(False)
            for node in filter(slicer.mrmlScene.IsNodePresent, self._hidden):
                node.SetDisplayVisibility(True)

    def _showDifferences(self) -> None:
        """In place of the masks themselves, until the tab is left."""
        assert self.result
        self._hidden = [node for node in self._compared if node.GetDisplayVisibility()]
        for node in self._hidden:
            node.SetDisplayVisibility(False)
        self.result.nodes["differences"].SetDisplayVisibility(True)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _sceneChanged(self, scene: Any, _: str, node: Any) -> None:
        if (node.IsA(MASKS[0]) or (self.result and node is self.result.node)) and not self.settings.isChangingScene:
            self.refresh()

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
        self.allow(self.correctionButton, (hasOriginal(self.case.mask), "The case has no mask that an AI drew."))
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
        ai, asDrawn = self.prediction.currentNode(), not self.withEdits.checked
        notes = []
        if _wasEdited(ai):
            isOriginal = asDrawn and originalOf(ai) is not None
            notes.append(
                f"The AI's mask is scored {'as drawn, without' if isOriginal else 'with'} the edits made since."
            )
        pairs = [pair.strip() for pair in self.pairs.text.split(";") if pair.strip()]
        self._compare(self.reference.currentNode(), ai, pairs, self.run, notes, asAiDrewIt=asDrawn)

    def correction(self) -> None:
        mask, original = self.case.mask, originalOf(self.case.mask)
        # Lesions that were added to zones alone are no correction of them.
        drewLesions = original is not None and any(segment.key == "tumor" for segment in original.segments)
        lesions = self.case.lesions if drewLesions else None
        self._compare(mask, mask, [], self.correction, [], asAiDrewIt=True, lesions=lesions)

    def _compare(
        self, manual: Any, ai: Any, pairs: list[str], again: Callable[[], None], notes: list[str], **options: Any
    ) -> None:
        arguments = (manual, ai, pairs, self.tolerance.value, self.percentile.value)
        self._again = again
        self._nodeOf = dict(zip(SIDES, arguments, strict=False)).get

        def show(result: Result) -> None:
            self.result = result
            self.legend.showRemembered(arguments[:2], again)
            rows = []
            for structure in result.summary["structures"]:
                sides = ["+".join(structure[side]) for side in ("reference_segments", "prediction_segments")]
                paired = "Same names" if sides[0] == sides[1] else "=".join(sides)
                rows.append(
                    (title_of(structure["name"]), *(structure[key] for key in _SHOWN), structure["status"], paired)
                )
            fillTable(self.table, rows, _columns(result.summary["percentile"]))
            self.table.selectRow(len(rows) - 1)
            self._compared = [node for node in (manual, ai, self.case.lesions) if node]
            differences = result.nodes["differences"]
            if scan := next(filter(None, map(referenceVolume, self._compared)), None):
                showCase(scan, [differences, *self._compared])
            else:
                showOnlyMasks(None, [differences, *self._compared])
            self._showDifferences()
            self.showPlot(result.nodes["plot"])
            key = "Green: agreed. Orange: AI only. Blue: manual only."
            table = f'Every figure is in the table "{result.node.GetName()}".'
            self.say([*notes, *result.summary.get("notes", []), key, table])

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.start(*arguments, **options), show))

    def showSelected(self) -> None:
        if self.result and self.table.currentRow() >= 0:
            self.logic.showStructure(self.result, self.table.currentRow())
            self.plot = self.result.nodes[f"plot {self.table.currentRow()}"]

    def goToWorst(self) -> None:
        self.logic.jumpToWorst(self.result, self.table.currentRow())

    def agree(self) -> None:
        readers = self._chosenReaders()
        ai = self.prediction.currentNode()
        arguments = (readers, ai, self.tolerance.value, not self.withEdits.checked)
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
