from typing import Any

import qt

from prostate_pancreas_ai.anatomy.targets import PRESETS
from prostate_pancreas_ai.core.errors import describe
from prostate_pancreas_ai.measure.reader_lesions import split_off_lesions
from prostate_pancreas_ai.measure.words import lesion_table, patient_metrics, structure_table
from prostate_pancreas_ai.tasks.wording import result_lines

from ..logic.job import Job, Result
from ..scene.case import ADC, HIGH_B, MASK, SCAN
from ..scene.exams import examOf
from ..scene.measurements import showOnlyLines, tableOf
from ..scene.reading import isBlind
from ..scene.segmentations import EDIT_EVENTS, segmentationFromNode
from .follow_up import FollowUpPanel
from .form import MASKS, VOLUMES, Form, fillTable, fillTableWithHeadings
from .legend_table import LegendTable, suggestionIn
from .lesion_list import LesionList
from .model_choice import withoutIntervals
from .panel import BLIND, NO_SCAN, Panel

# Long enough that a run of brush strokes is measured once.
_SETTLE_MS = 700


class MeasurePanel(Panel):
    title = "Measure"
    purpose = "Sizes, places and intensities of each structure and lesion."

    def build(self, form: Form, below: Form) -> None:
        self.result: Result | None = None
        self._followed: Any = None
        self._measuredWith: dict[str, Any] = {}
        self._isFollowing = False
        self._sentMask: Any = None
        self.volume = form.node("Scan", SCAN, VOLUMES, "The axial T2 of the prostate, or an abdominal CT.")
        self.adc = form.node("ADC", ADC, VOLUMES, "The ADC map of the same exam, in any unit.", "None")
        self.highB = form.node("High b", HIGH_B, VOLUMES, "The high-b image of the same exam.", "None")
        self.mask = form.node(
            "Mask", MASK, MASKS, "Any segmentation or label map. Name lesions Lesion 1 and so on.", "Made by the AI"
        )
        self.psa = form.number("PSA (ng/ml)", "Classify.Psa", 0, (0, 9999), 0.1, "Gives the PSA density.", "Not known")
        advanced = form.section("Advanced")
        organs = {"": "By the mask and the scan"} | {organ: organ.capitalize() for organ in PRESETS}
        self.organ = advanced.choice("Organ", "Measure.Organ", organs, "For a mask that names neither, or both.")
        self.candidate = advanced.flag(
            "Likeliest tumor", "Measure.Candidate", "For a pancreas that you know to have one."
        )
        self.runButton = form.mainButton("Measure", "Make the tables, which then follow your edits.", self.run)
        self.studyButton = form.mainButton(
            "Outline and measure", "The AI outlines the organ, and a prostate's lesions, and measures them.", self.run
        )
        self.legend = LegendTable(form)
        self.lesions = form.table([], "Click a lesion to go there. Its table node has every column.")
        # It is said of one mask, so it is not among the settings that are remembered.
        self.accepted = form.add("", qt.QCheckBox("I have checked the AI's tumor"), "Only then does it get a T class.")
        self.accepted.connect("toggled(bool)", self.guard(self.refresh))
        self.structures = form.table([], "Its table node has every column.")
        self.figures = form.table([], "The organ as a whole.")
        self.listed = LesionList(form.group(), self.settings, self.guard)
        self.lesions.connect("cellClicked(int,int)", self.guard(lambda: self.goTo(self.lesions.currentRow())))

        saving = below.section("Report and tables")
        self.folder = saving.path("Folder", "Measure.Folder", "A folder for this case alone.", folder=True)
        self.radiomics = saving.flag("With radiomics", "Measure.Radiomics", "IBSI features, with their settings.")
        (self.saveButton,) = saving.buttons(
            ("Save", "Write the report, the figure, the tables and the mask.", self.save)
        )

        self.followUp = FollowUpPanel(self.logic.followUp, self.settings)
        below.section("Follow-up").add("", self.followUp.widget)

        self.editTimer = qt.QTimer()
        self.editTimer.interval = _SETTLE_MS
        self.editTimer.connect("timeout()", self.guard(self._measureAgain))
        self.settings.onCaseChanged.append(self.refresh)

    def _arguments(self) -> dict[str, Any]:
        mask = self.mask.currentNode()
        return {
            "mask": mask,
            "lesions": None if mask in (None, self.case.lesions) else self.case.lesions,
            "volume": self.volume.currentNode(),
            "adc": self.adc.currentNode(),
            "highB": self.highB.currentNode(),
            "psa": self.psa.value or None,
            "organ": self.organ.currentData or None,
            "accepted": self.accepted.checked and mask is not None,
        }

    def _awaitsAcceptance(self) -> bool:
        lesions = self.result.summary["lesions"] if self.result else []
        return any(lesion["longest_3d_mm"] and lesion.get("t_size_class", "") is None for lesion in lesions)

    def refresh(self) -> None:
        mask = self.mask.currentNode()
        volume = self.volume.currentNode()
        if self._followed is not None and mask is not self._followed:
            self.forgetResult()
        elif self._followed is not None and self._arguments() != self._measuredWith:
            self.editTimer.start()
        self.runButton.visible = bool(mask)
        self.studyButton.visible = self.candidate.visible = not mask
        self.accepted.visible = self.accepted.checked or self._awaitsAcceptance()
        isOneExam = None in (examOf(mask), examOf(volume)) or examOf(mask) == examOf(volume)
        needs = [(isOneExam, "The mask was drawn on another exam than the scan.")] if mask else [(volume, NO_SCAN)]
        needs.append((mask or not isBlind(volume), BLIND))
        self.allow(self.studyButton if mask else self.runButton, (False, "Choose a mask, or none for the AI's."))
        self.allowMain(self.runButton if mask else self.studyButton, *needs)
        self.allow(self.saveButton, (mask, "Measure first."), *needs, (self.folder.currentPath, "Choose a folder."))

    def forgetResult(self) -> None:
        super().forgetResult()
        self._follow(None)
        self.result = None
        self.accepted.checked = False
        self.legend.clear()
        showOnlyLines(None)
        for table in (self.lesions, self.structures, self.figures):
            fillTable(table, [])

    def _follow(self, mask: Any) -> None:
        self.editTimer.stop()
        self.settings.removeObservers(self._edited)
        self._followed = mask
        if mask is None:
            return
        for node in filter(None, (mask, self._measuredWith["lesions"])):
            events = EDIT_EVENTS if node.IsA(MASKS[0]) else [node.ImageDataModifiedEvent]
            for event in (*events, node.TransformModifiedEvent):
                self.settings.addObserver(node, event, self._edited)

    def _edited(self, *_: Any) -> None:
        self.editTimer.start()

    def _measureAgain(self) -> None:
        if self.job:
            return  # the timer tries again
        self.editTimer.stop()
        # Deleting the table ends the following.
        if self._followed is None or tableOf(self._followed, "structures") is None:
            self.forgetResult()
            return
        self._isFollowing = True
        self._measuredWith = self._arguments()
        self._follow(self._followed)
        self.watch(self.logic.start(**self._measuredWith), self._showResult)

    def report(self, error: Exception) -> None:
        """A dialog must not interrupt someone who is painting."""
        if suggestion := suggestionIn(error):
            self._isFollowing = False
            self.legend.ask(self._sentMask, suggestion, self.run)
            self.refresh()
            return
        if not self._isFollowing:
            super().report(error)
            return
        self._isFollowing = False
        self.say(["The tables are from before the last change.", describe(error)])
        self.refresh()

    def _showResult(self, result: Result) -> None:
        self._isFollowing = False
        if result.node is not self._followed:
            return
        self.result = result
        summary = result.summary
        if "suggested_labels" in summary:
            self.legend.ask(result.node, summary["suggested_labels"], self.run)
        else:
            self.legend.showRemembered([result.node], self.run)
        fillTableWithHeadings(self.lesions, lesion_table(summary))
        fillTableWithHeadings(self.structures, structure_table(summary))
        fillTable(self.figures, list(patient_metrics(summary)), ["Figure", "Value"])
        showOnlyLines(result.node)
        models = [withoutIntervals(line) for line in result_lines({"models": summary["models"]})]
        self.say([*summary["notes"], *models, *([f"Wrote {summary['output']}"] if "output" in summary else [])])

    def _start(self, output: str | None = None, radiomics: bool = False, overwrite: bool = False) -> None:
        arguments = self._arguments()
        mask, volume = arguments["mask"], arguments["volume"]
        candidate = self.candidate.checked and not mask
        self._sentMask = mask

        def show(result: Result) -> None:
            self._follow(None)
            self.case.setMask(result.node, volume)
            self._measuredWith = arguments | {"mask": result.node}
            if mask is None and self.case.target.has_zones:
                self._listLesions(result.node)
            self._follow(result.node)
            self._showResult(result)
            if volume and not output:
                self.case.show(sideBySide=True)
                self.goTo(0)

        def start() -> Job:
            return self.logic.start(
                **arguments, output=output, radiomics=radiomics, overwrite=overwrite, candidate=candidate
            )

        self._isFollowing = False
        self.withRuntime(self.logic.runtimeFor(radiomics), lambda: self.watch(start(), show))

    def _listLesions(self, mask: Any) -> None:
        """The AI's lesions leave its zones' node and join the list. Any that were listed before are measured next."""
        drawn, hadLesions = segmentationFromNode(mask, self.case.frame), self.case.lesions is not None
        segments = mask.GetSegmentation()
        found = [
            one for one, segment in zip(segments.GetSegmentIDs(), drawn.segments, strict=True) if segment.key == "tumor"
        ]
        if not found:
            return
        for segmentId in found:
            segments.RemoveSegment(segmentId)
        self.case.takeCandidates(split_off_lesions(drawn)[1])
        if not hadLesions:
            self._measuredWith["lesions"] = self.case.lesions
        self.settings.caseChanged()

    def run(self) -> None:
        self._start()

    def save(self) -> None:
        folder = self.folder.currentPath
        self.saveIn(folder, lambda overwrite: self._start(folder, self.radiomics.checked, overwrite))

    def goTo(self, row: int) -> None:
        lesions = self.result.summary["lesions"] if self.result else []
        if 0 <= row < len(lesions):
            self.logic.jumpTo(lesions[row], self.volume.currentNode())

    def setOpen(self, isOpen: bool) -> None:
        super().setOpen(isOpen)
        self.followUp.setOpen(isOpen)

    def cleanup(self) -> None:
        self.followUp.cleanup()
        self.editTimer.stop()
        self.editTimer.disconnect("timeout()")
        super().cleanup()
