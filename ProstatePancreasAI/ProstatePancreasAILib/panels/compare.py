import qt
import slicer

from prostate_pancreas_ai.core.structures import title_of

from ..logic.job import Result
from ..scene.views import showPlot
from .form import MASKS, VOLUMES, Form, fillTable
from .panel import Panel


class ComparePanel(Panel):
    title = "Compare"
    purpose = "Measure how well an AI's mask agrees with a manual one."

    def build(self, form: Form) -> None:
        self.result: Result | None = None
        self.reference = form.node("Manual", "Compare.Reference", MASKS, "The reference segmentation.", "Choose")
        self.prediction = form.node("AI", "Compare.Prediction", MASKS, "The segmentation to judge.", "Choose")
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
        self.runButton, self.worstButton = form.buttons(
            ("Compare", "Make a table, a plot and a segmentation of the differences.", self.run),
            ("Go to worst", "Centre the views on the selected structure's largest disagreement.", self.goToWorst),
        )
        self.table = form.table(
            ["Structure", "Status", "Dice", "HD (mm)", "Paired"], "Select a structure to see its differences."
        )
        self.table.connect("itemSelectionChanged()", self.guard(self.showSelected))
        self.several = several = form.section("Three or more readers")
        self.readers = several.add(
            "", qt.QListWidget(), "Select each reader's segmentation. The AI above is set beside them."
        )
        self.readers.selectionMode, self.readers.maximumHeight = qt.QListWidget.MultiSelection, 100
        self.readers.connect("itemSelectionChanged()", self.refresh)
        self._listed: list = []
        (self.agreeButton,) = several.buttons(
            ("Agreement and consensus", "Compare every pair, and make a STAPLE consensus.", self.agree)
        )
        self.agreement = several.table(["Structure", "Comparison", "Mean Dice"], "The table node lists every pair.")

        dicom = form.section("Load a manual mask from DICOM")
        self.volume = dicom.node("Volume", "Volume", VOLUMES, "The scan that it was drawn on.")
        self.dicomFile = dicom.path("File", "Compare.Dicom", "A DICOM SEG or RTSTRUCT.", folder=False)
        (self.loadButton,) = dicom.buttons(("Load", "Make a segmentation of it, and choose that as Manual.", self.load))
        for event in (slicer.mrmlScene.NodeAddedEvent, slicer.mrmlScene.NodeRemovedEvent):
            self.settings.addObserver(slicer.mrmlScene, event, self.settings.refresh)

    def _chosenReaders(self) -> list:
        return [node for row, (node, _) in enumerate(self._listed) if self.readers.item(row).isSelected()]

    def refresh(self) -> None:
        present = [
            (node, node.GetName())
            for node in slicer.util.getNodesByClass(MASKS[0])
            if node is not self.prediction.currentNode()
        ]
        if present != self._listed:
            chosen, self._listed = self._chosenReaders(), present
            self.readers.blockSignals(True)
            self.readers.clear()
            for row, (node, name) in enumerate(present):
                self.readers.addItem(name)
                self.readers.item(row).setSelected(node in chosen)
            self.readers.blockSignals(False)
        if self.result and not slicer.mrmlScene.IsNodePresent(self.result.node):
            self.result = None
            fillTable(self.table, [])
        manual, ai = self.reference.currentNode(), self.prediction.currentNode()
        self.allowMain(self.runButton, (manual and ai and manual is not ai, "Choose two different segmentations."))
        self.allow(self.loadButton, (self.dicomFile.currentPath, "Choose a file first."))
        self.allow(self.worstButton, (self.result, "Compare first."))
        self.allow(self.agreeButton, (len(self._chosenReaders()) >= 3, "Select three or more readers."))

    def load(self) -> None:
        self.reference.setCurrentNode(self.logic.dicom.load(self.dicomFile.currentPath, self.volume.currentNode()))

    def run(self) -> None:
        pairs = filter(None, map(str.strip, self.pairs.text.split(";")))
        arguments = (
            self.reference.currentNode(),
            self.prediction.currentNode(),
            list(pairs),
            self.tolerance.value,
            self.percentile.value,
        )

        def show(result: Result) -> None:
            hidden = [*arguments[:2], *([self.result.nodes["differences"]] if self.result else [])]
            self.result, rows = result, []
            for one in result.summary["structures"]:
                paired = "=".join("+".join(one[side]) for side in ("reference_segments", "prediction_segments"))
                rows.append((title_of(one["name"]), one["status"], one["dice"], one["hd_percentile_mm"], paired))
            fillTable(self.table, rows)
            self.table.selectRow(len(rows) - 1)
            for node in hidden:
                node.SetDisplayVisibility(False)
            showPlot(result.nodes["plot"])
            self.status.text = (
                "Green: agreed. Orange: AI only. Blue: manual only.\nEvery figure is in the table "
                f'"{result.node.GetName()}".'
            )

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.start(*arguments), show))

    def showSelected(self) -> None:
        if self.result and self.table.currentRow() >= 0:
            self.logic.showStructure(self.result, self.table.currentRow())

    def goToWorst(self) -> None:
        self.logic.jumpToWorst(self.result, self.table.currentRow())

    def agree(self) -> None:
        arguments = (self._chosenReaders(), self.prediction.currentNode(), self.tolerance.value)

        def show(result: Result) -> None:
            fillTable(
                self.agreement,
                [
                    (title_of(name), *entry)
                    for name, kinds in result.summary["mean_dice"].items()
                    for entry in kinds.items()
                ],
            )

        self.withRuntime(self.logic.runtime, lambda: self.watch(self.logic.startAgreement(*arguments), show))
