"""Goes through every tab as a user would, on synthetic phantoms, and saves a picture of each step.

`make test-desktop` gives this file to desktop Slicer. It uses only what Slicer offers, so the tests can also run it
in their stand-in.
"""

import json
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np
import slicer

from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file

LONGEST_STEP_SECONDS = 1800


class Checklist:
    def __init__(self, tabs, scratch, spin, screenshot):
        """`spin` runs the event loop once, and `screenshot` saves the window under a name."""
        self.tabs, self.scratch, self.spin, self.screenshot = tabs, scratch, spin, screenshot
        self.complaints = []

    def wait_until(self, condition):
        deadline = time.monotonic() + LONGEST_STEP_SECONDS
        while not condition():
            assert time.monotonic() < deadline, "It never finished."
            assert not self.complaints, self.complaints[-1]
            self.spin()
            time.sleep(0.01)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end)

    def show(self, panel):
        slicer.util.selectModule("ProstatePancreasAI")
        self.tabs.pages.setCurrentWidget(panel.widget)
        return panel

    def press(self, panel, button):
        assert button.enabled, f"{button.text} is disabled. {panel.hint.text}"
        button.click()
        self.wait_until(lambda: panel.job is None)

    def choose(self, box, value):
        box.currentIndex = box.findData(value)
        box.activated(box.currentIndex)

    def voxels(self, selection):
        return slicer.util.arrayFromSegmentBinaryLabelmap(*selection, self.tabs.settings.case.scan) > 0

    def segment_a_sample(self):
        panel = self.show(self.tabs.segment)
        self.press(panel, panel.sampleButton)
        self.first = panel.exported.currentNode()
        assert self.first.GetSegmentation().GetNumberOfSegments() == 2 and panel.table.rowCount == 3

    def cancel_and_segment_again(self):
        panel = self.show(self.tabs.segment)
        panel.runButton.click()
        self.press(panel, panel.cancelButton)
        assert panel.exported.currentNode() is self.first
        panel.threshold.value = 0.1
        self.press(panel, panel.runButton)
        assert panel.exported.currentNode() is not self.first and not self.first.GetDisplayVisibility()

    def compare(self):
        panel = self.show(self.tabs.compare)
        panel.reference.setCurrentNode(self.first)
        self.press(panel, panel.runButton)
        panel.worstButton.click()
        assert 0.8 < panel.result.summary["structures"][-1]["dice"] < 1

    def edit(self):
        panel = self.show(self.tabs.segment)
        panel.editButton.click()
        edited = slicer.util.getModuleWidget("SegmentEditor").editor.segmentationNode()
        assert slicer.util.selectedModule() == "SegmentEditor"
        assert edited is panel.exported.currentNode() and edited.GetDisplayVisibility()

    def delete_a_chosen_mask_and_clear_a_path(self):
        panel = self.show(self.tabs.compare)
        slicer.mrmlScene.RemoveNode(self.first)
        assert panel.reference.currentNode() is None
        for typed in (str(self.scratch), ""):
            self.tabs.segment.model.folder.currentPath = typed
        self.tabs.settings.refresh()
        assert self.tabs.segment.model.chosen == "prostate-zones"

    def correct_bias(self):
        panel = self.show(self.tabs.bias)
        panel.method.currentIndex = panel.method.findData("hadamard")
        self.press(panel, panel.runButton)
        assert panel.volume.currentNode().GetName().endswith("corrected")

    def show_side_by_side(self):
        panel, manager = self.show(self.tabs.classify), slicer.app.layoutManager()
        chosen = [slicer.util.getNode(f"Synthetic phantom {name}") for name in ("field", "uncertainty")]
        panel.adc.setCurrentNode(chosen[0])
        panel.highB.setCurrentNode(chosen[1])
        panel.sideBySideButton.click()
        self.pause(0.5)
        view, usual = manager.sliceWidget("ProstateHighB"), manager.sliceWidget("Red")
        assert view.mrmlSliceCompositeNode().GetBackgroundVolumeID() == chosen[1].GetID()
        assert abs(view.mrmlSliceNode().GetSliceOffset() - usual.mrmlSliceNode().GetSliceOffset()) < 0.01

    def review(self, cases=4):
        for index in range(cases):
            write_image_file(prostate_phantom(index)[0], self.scratch / f"scans/{index}.nrrd")
        panel = self.show(self.tabs.review)
        panel.cohortFolder.currentPath = str(self.scratch / "scans")
        panel.folder.currentPath, panel.reader.text = str(self.scratch / "review"), "Checklist"
        panel.openButton.click()
        for _ in range(cases):
            self.wait_until(lambda: panel.acceptButton.enabled)
            self.pause(1)
            panel.acceptButton.click()
        assert f"{cases} accepted" in panel.heading.text, panel.heading.text

    def assist(self):
        panel, bounds = self.show(self.tabs.assist), [0.0] * 6
        target = panel.segmentation.currentNode()
        target.GetRASBounds(bounds)
        self.choose(panel.segment.box, "new")
        panel.includeButton.click()
        panel.prompts["include"].AddControlPoint(*np.reshape(bounds, (3, 2)).mean(1))
        self.wait_until(lambda: panel.addButton.enabled)
        self.screenshot("assist-preview")
        panel.addButton.click()
        added = panel.case.selected
        assert target.GetSegmentation().GetNumberOfSegments() == 3 and self.voxels(added).any()
        slicer.util.getModuleWidget("SegmentEditor").editor.undo()
        assert not self.voxels(added).any()

    def assist_in_the_segment_editor(self):
        target, bounds = self.tabs.assist.segmentation.currentNode(), [0.0] * 6
        target.GetRASBounds(bounds)
        slicer.util.selectModule("SegmentEditor")
        editor, segment = (
            slicer.util.getModuleWidget("SegmentEditor").editor,
            target.GetSegmentation().AddEmptySegment(),
        )
        editor.setCurrentSegmentID(segment)
        editor.setActiveEffectByName("ProstatePancreasAssist")
        panel = editor.activeEffect().self().panel
        panel.includeButton.click()
        panel.prompts["include"].AddControlPoint(*np.reshape(bounds, (3, 2)).mean(1))
        self.wait_until(lambda: panel.addButton.enabled)
        self.screenshot("effect-preview")
        panel.addButton.click()
        assert slicer.util.arrayFromSegmentBinaryLabelmap(target, segment, editor.sourceVolumeNode()).any()
        editor.undo()
        editor.setActiveEffectByName("")
        target.GetSegmentation().RemoveSegment(segment)

    def train_and_cancel(self):
        panel = self.show(self.tabs.train)
        panel.name.text, panel.parent.currentPath, panel.steps.value = "checklist", str(self.scratch), 40
        panel.runButton.click()
        self.wait_until(lambda: slicer.util.getNodes("*learning curve") or panel.job is None)
        self.press(panel, panel.cancelButton)
        assert panel.runButton.text == "Resume"

    def steps(self):
        return [
            self.segment_a_sample,
            self.cancel_and_segment_again,
            self.compare,
            self.edit,
            self.delete_a_chosen_mask_and_clear_a_path,
            self.correct_bias,
            self.show_side_by_side,
            self.review,
            self.assist,
            self.assist_in_the_segment_editor,
        ]

    def run(self, steps):
        """Each step's name, with "passed" or what went wrong."""
        outcomes = {}
        for step in steps:
            self.complaints.clear()
            try:
                step()
                self.pause(0.3)
                outcomes[step.__name__] = "passed"
            except Exception:
                outcomes[step.__name__] = traceback.format_exc()
            self.screenshot(step.__name__)
        return outcomes


def run_in_desktop(output, python_with_torch):
    def screenshot(name):
        slicer.util.forceRenderAllViews()
        slicer.util.mainWindow().grab().save(str(output / f"{name}.png"))

    output.mkdir(parents=True, exist_ok=True)
    slicer.util.mainWindow().showMaximized()
    slicer.util.selectModule("ProstatePancreasAI")
    tabs = slicer.util.getModuleWidget("ProstatePancreasAI").tabs
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        checklist = Checklist(tabs, Path(scratch), slicer.app.processEvents, screenshot)
        # Nobody is there to answer: consent is given, and any other dialog fails its step.
        slicer.util.confirmOkCancelDisplay = lambda text: True
        for kind in ("error", "warning", "confirmYesNo"):
            setattr(slicer.util, f"{kind}Display", checklist.complaints.append)
        outcomes = checklist.run(checklist.steps())
        tabs.computer.python.currentPath = python_with_torch
        outcomes |= checklist.run([checklist.train_and_cancel])
        tabs.review.logic.close()
    (output / "outcomes.json").write_text(json.dumps(outcomes, indent=2), encoding="utf-8")
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome}")
    return set(outcomes.values()) == {"passed"}


if __name__ == "__main__":
    passed = False
    try:
        passed = run_in_desktop(Path(os.environ["PPAI_SCREENSHOTS"]), os.environ["PPAI_PYTHON"])
    finally:
        sys.stdout.flush()
        slicer.util.exit(0 if passed else 1)
