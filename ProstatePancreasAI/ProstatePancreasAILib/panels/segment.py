from typing import Any

import qt
import slicer

from prostate_pancreas_ai.anatomy.targets import PRESETS, PROSTATE, Target, target_of
from prostate_pancreas_ai.core.columns import CHANNEL
from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.models.card import ModelCard

from ..logic.job import Result
from ..logic.runtime import runtimeFor
from ..scene.case import ADC, HIGH_B, MASK, SCAN
from ..scene.editor import openInEditor
from ..scene.markups import addMarkupsNode, startPlacing, stopPlacing
from ..scene.reading import isBlind
from ..scene.segmentations import referenceVolume
from .default_model import DefaultModel, PublishedOffer
from .form import BOXES, MASKS, POINTS, SEGMENTATIONS, VOLUMES, Form
from .model_choice import ModelChoice, offerOf
from .origin import askHowMade
from .panel import BLIND, NO_SCAN, Panel
from .volume_table import VolumeTable

_SURFACE_DELAY_MS = 100


class SegmentPanel(Panel):
    title = "Segment"
    purpose = "Outline the prostate on T2 MRI, the pancreas on CT, or what your own model draws."

    def build(self, form: Form, below: Form) -> None:
        self._card: ModelCard | None = None
        self._request: dict[str, Any] = {}
        self._point: Any = None
        self._withoutSurface: list[Any] = []
        self.surfaceTimer = qt.QTimer()
        self.surfaceTimer.interval = _SURFACE_DELAY_MS
        self.surfaceTimer.connect("timeout()", self._makeSurfaces)
        self.volume = form.node("Scan", SCAN, VOLUMES, "An axial T2 MRI of the prostate, or an abdominal CT.")
        self.model = ModelChoice(
            form, self.settings, "Segment", lambda: [*map(offerOf, self.logic.models())], "What to segment, and how."
        )
        self.default = DefaultModel(self, form, self.model)
        self._rows = {"adc": form.group(), "high_b": form.group()}
        self.sequences = {
            "adc": self._rows["adc"].node("ADC", ADC, VOLUMES, "The ADC map of the same exam."),
            "high_b": self._rows["high_b"].node("High b", HIGH_B, VOLUMES, "The high b-value image of the same exam."),
        }
        self._maskRow = form.group()
        self.mask = self._maskRow.node(
            "Pancreas mask",
            "Segment.Mask",
            MASKS,
            "Your own outline of the pancreas. Only a tumor or the neighbours are then added, in a new segmentation.",
            "None: let the model draw it",
        )
        self.neighbours = self._maskRow.flag(
            "Also draw the neighbours", "Segment.Neighbours", "The aorta, the veins and the organs around the pancreas."
        )
        self.advanced = advanced = form.section("Advanced")
        self.structures = advanced.text(
            "Structures",
            "Segment.Structures",
            "Which of the model's labels to draw, with commas between them.",
            "The model's organ",
        )
        self.roi = advanced.node(
            "Search in", "Segment.Roi", BOXES, "Look for the organ only inside this box.", "The whole scan"
        )
        self.threshold = advanced.number(
            "Edge threshold",
            "Segment.Threshold",
            0,
            (0, 0.95),
            0.05,
            "The probability at the organ's edge. Lower gives larger masks.",
            "The model's own",
        )
        self.correctBias = advanced.flag(
            "Correct the MRI's bias first", "Segment.CorrectBias", "With the Hadamard U-Net. The volume is not changed."
        )
        self.uncertainty = advanced.flag(
            "Show where the model is unsure", "Segment.Uncertainty", "As a heat map over the scan."
        )
        self.model.addAdvancedRows(advanced, "A folder with a model.json, nnU-Net's results, or a MONAI bundle.")
        self.default.addAdvancedRows(advanced)
        self.runButton = form.mainButton("Segment", "Make a new segmentation. Existing ones are not changed.", self.run)
        self._tumorRow = form.group()
        self.candidateButton, self.clickButton = self._tumorRow.buttons(
            (
                "Likeliest tumor",
                "Segment, and outline the likeliest tumor. Only for a scan that you know to hold one.",
                lambda: self.run(candidate=True),
            ),
            ("Click on a tumor", "Segment, and outline the tumor that you click in the middle of.", self.awaitClick),
        )
        self.editButton, self.sampleButton = form.buttons(
            ("Edit", "Correct the mask in the Segment Editor.", self.edit),
            ("Try a sample", "Make a synthetic prostate phantom, and segment it.", self.sample),
        )
        self.offer = form.group()
        self.anywayButton, self.publishedButton = self.offer.buttons(
            ("Show it anyway", "The model's best draft, marked as doubtful.", self.showAnyway),
            (
                "Try a published model",
                "A download, after asking. It has not yet run with its published weights.",
                self.tryPublished,
            ),
        )
        self.offer.widget.visible = False
        self.table = VolumeTable(form, self.settings).table
        self.publishedOffer = PublishedOffer(form, self.default, lambda: self.run(**self._request))

        self.model.addDetails(below)
        export = below.section("Export")
        self.exported = export.node("Mask", MASK, SEGMENTATIONS, "It is exported with the case's kept lesions.")
        formats = {".dcm": "DICOM SEG", ".rtstruct.dcm": "RTSTRUCT", ".stl": "STL"}
        self.exportFormat = export.choice(
            "Format", "Segment.Format", formats, "RTSTRUCT for a planning system, and STL for fusion or printing."
        )
        self.series = export.path(
            "DICOM series", "Segment.Series", "Needed only if the volume was not loaded from DICOM.", folder=True
        )
        self.exportFolder = export.path(
            "Save in", "Segment.Export", "A folder. No file in it is replaced.", folder=True
        )
        (self.exportButton,) = export.buttons(
            ("Export", "Write the mask, at its place in the scan as that was loaded.", self.export)
        )

    def listModels(self) -> None:
        self.model.relist()

    def forgetResult(self) -> None:
        self._forgetShown()
        self._dropPoint()

    def _forgetShown(self) -> None:
        self.status.text = ""
        self.offer.widget.visible = self.publishedOffer.widget.visible = False

    def _neededSequences(self) -> dict:
        return {
            name: box.currentNode() for name, box in self.sequences.items() if self._card and name in self._card.inputs
        }

    def _target(self) -> Target | None:
        """None while the structures that are being typed make no sense."""
        try:
            return target_of(self._organ()) if self._card else None
        except InputError:
            return None

    def _hasNeighbours(self) -> bool:
        """Only such an organ also has a tumor on request, and drafts of declined scans."""
        target = self._target()
        return bool(target and target.neighbours and not target.others)

    def _mayBeMri(self) -> bool:
        target = self._target()
        return target is None or target.modality != "CT"

    def _organ(self) -> str:
        assert self._card
        return self.structures.text.strip() or self._card.organ

    def _ownMask(self) -> Any:
        return self.mask.currentNode() if self._hasNeighbours() else None

    def refresh(self) -> None:
        self._card = self.model.describe(self.status.text)
        self.default.refresh(self._card)
        for name, row in self._rows.items():
            row.widget.visible = name in self._neededSequences()
        self._maskRow.widget.visible = self._tumorRow.widget.visible = self._hasNeighbours()
        self.anywayButton.visible = self._hasNeighbours() and not self._request.get("anyway")
        self.correctBias.visible = self._mayBeMri()
        self.roi.enabled = not self._ownMask()
        inputs = self._card.inputs if self._card else []
        further = [name.removeprefix(CHANNEL) for name in inputs if name.startswith(CHANNEL)]
        needs = (
            (self.volume.currentNode(), "Load a scan first, or try a sample."),
            (not isBlind(self.case.scan), BLIND),
            (self._card, "Choose a usable model."),
            (not further, f"This model also takes {', '.join(further)}. Use it in Review, or with ppai segment."),
            (all(self._neededSequences().values()), "Choose a volume for each sequence."),
        )
        self.allowMain(self.runButton, *needs)
        for button in (self.candidateButton, self.clickButton, self.anywayButton):
            self.allow(button, *needs)
        result = (self.exported.currentNode(), "Segment a scan first.")
        self.allow(self.editButton, result)
        self.allow(self.sampleButton)
        self.allow(self.publishedOffer.acceptButton, *needs)
        self.allow(self.publishedButton, (self.volume.currentNode(), NO_SCAN))
        self.allow(self.exportButton, result, (self.exportFolder.currentPath, "Choose where to save it."))

    def run(self, **request: Any) -> None:
        """`request` holds for this run alone, so that no later scan gets a tumor that nobody asked for."""
        assert self._card
        volume = self.volume.currentNode()
        model = self.model.chosen
        sequences = self._neededSequences()
        organ = self._organ()
        mask = self._ownMask()
        options = {
            "threshold": self.threshold.value or None,
            "roi": None if mask else self.roi.currentNode(),
            "mask": mask,
            "neighbours": self.neighbours.checked and self._hasNeighbours(),
            "correctBias": self.correctBias.checked and self._mayBeMri(),
            "uncertainty": self.uncertainty.checked,
            "surface": False,
            "adc": sequences.get("adc"),
            "highB": sequences.get("high_b"),
            **request,
        }
        self._forgetShown()
        self._request = request
        if "tumorAt" not in request:
            self._dropPoint()

        def start() -> None:
            self.watch(self.logic.start(volume, organ, model, **options), lambda result: self._show(volume, result))

        self.withRuntime(runtimeFor(model, self.logic.runtime), start)

    def _show(self, volume: Any, result: Result) -> None:
        self.case.setMask(result.node, volume)
        self.case.show(result.nodes.get("uncertainty"))
        if roi := self.roi.currentNode():
            roi.SetDisplayVisibility(False)
        self.showSummary(result.summary | {"volumes_ml": {}})
        self.publishedOffer.afterResultOf("" if self._ownMask() or self._point else self.model.chosen)
        self._dropPoint()
        self._withoutSurface.append(result.node)
        self.surfaceTimer.start()

    def _makeSurfaces(self) -> None:
        """Once the slices show the result, since the surface takes as long as all the rest of showing it."""
        self.surfaceTimer.stop()
        for node in filter(slicer.mrmlScene.IsNodePresent, self._withoutSurface):
            node.CreateClosedSurfaceRepresentation()
        self._withoutSurface.clear()

    def awaitClick(self) -> None:
        self._dropPoint()
        self._point = addMarkupsNode(POINTS[0], "Tumor")
        self._point.SetSaveWithScene(False)
        self.settings.addObserver(self._point, self._point.PointPositionDefinedEvent, self._clicked)
        startPlacing(self._point)
        self.status.text = "Click in the middle of the tumor."

    def _clicked(self, *_: Any) -> None:
        self.settings.removeObservers(self._clicked)
        if self.clickButton.enabled:
            self.guard(lambda: self.run(tumorAt=self._point))()

    def _dropPoint(self) -> None:
        self.settings.removeObservers(self._clicked)
        if self._point and slicer.mrmlScene.IsNodePresent(self._point):
            stopPlacing(self._point)
            slicer.mrmlScene.RemoveNode(self._point)
        self._point = None

    def showAnyway(self) -> None:
        self.run(**self._request | {"anyway": True})

    def agreedToDownload(self) -> None:
        self.run(**self._request | {"download": True})

    def sample(self) -> None:
        self.settings.setNode(SCAN, self.logic.addSample())
        self.roi.setCurrentNode(None)
        self.structures.setText("")
        self.model.choose(PROSTATE.default_model)
        self.run()

    def tryPublished(self) -> None:
        assert self._card
        self.model.choose(target_of(self._card.organ).published_model)
        self.run()

    def edit(self) -> None:
        self.case.showMasks()
        mask, selected = self.case.segmentation, self.case.selected
        openInEditor(mask, selected.segmentId if selected.node is mask else "", referenceVolume(mask) or self.case.scan)

    def export(self) -> None:
        arguments = (
            self.exported.currentNode(),
            self.exportFolder.currentPath,
            self.volume.currentNode(),
            self.series.currentPath,
            askHowMade(self.case.editable) if self.exportFormat.currentData == ".dcm" else None,
            None if self.case.lesions is self.case.mask else self.case.lesions,
            self.exportFormat.currentData,
        )
        self.withRuntime(
            self.logic.runtime, lambda: self.watch(self.logic.dicom.startExport(*arguments), self.showWritten)
        )

    def declined(self, message: str) -> None:
        self.offer.widget.visible = bool(self._card and not self._card.source and self._card.organ in PRESETS)
        if self.roi.currentNode():
            self.roi.currentNode().SetDisplayVisibility(True)
        if self.roi.currentNode() or self._ownMask():
            super().declined(message)
        elif slicer.util.confirmYesNoDisplay(f"{message}\n\nDraw an ROI around the organ now?"):
            self.roi.setCurrentNode(addMarkupsNode(BOXES[0], "Search region"))
            self.advanced.widget.collapsed = False
            startPlacing(self.roi.currentNode())
            self.status.text = "Draw the box in a slice view, adjust it in the others, and press Segment again."

    def cleanup(self) -> None:
        super().cleanup()
        self.surfaceTimer.stop()
        self.surfaceTimer.disconnect("timeout()")
        self._dropPoint()
