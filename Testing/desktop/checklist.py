"""Goes through every tab as a user would, on synthetic phantoms, then the journeys, and saves a picture of each step.

`make test-desktop` gives this file to desktop Slicer. It uses only what Slicer offers, so the tests can also run it
in their stand-in.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import slicer

from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file

# Slicer runs this file as a script.
sys.path.append(str(Path(__file__).resolve().parents[2]))
from Testing.desktop.driver import Driver
from Testing.desktop.journeys import Journeys


class Checklist(Driver):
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
        self.case.mask.GetRASBounds(bounds)
        self.choose(panel.segment.box, "new")
        panel.buttons.includeButton.click()
        panel.prompts.nodes["include"].AddControlPoint(*np.reshape(bounds, (3, 2)).mean(1))
        self.preview()
        self.screenshot("assist-preview")
        panel.buttons.addButton.click()
        added = self.case.selected
        assert len(self.case.segments()) == 3 and self.voxels(*added).any()
        self.type_keys("Ctrl+Z")
        assert not self.voxels(*added).any()

    def assist_in_the_segment_editor(self):
        added, bounds = self.case.selected, [0.0] * 6
        self.case.mask.GetRASBounds(bounds)
        slicer.util.selectModule("SegmentEditor")
        self.editor.setActiveEffectByName("ProstatePancreasAssist")
        buttons = self.editor.activeEffect().self().controls.buttons
        buttons.includeButton.click()
        self.tabs.assist.prompts.nodes["include"].AddControlPoint(*np.reshape(bounds, (3, 2)).mean(1))
        self.preview()
        self.screenshot("effect-preview")
        buttons.addButton.click()
        assert self.voxels(*added).any()
        self.editor.undo()
        self.editor.setActiveEffectByName("")
        added.node.GetSegmentation().RemoveSegment(added.segmentId)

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


def run_in_desktop(output, python_with_torch, data):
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
        journeys = Journeys(tabs, Path(scratch), slicer.app.processEvents, screenshot)
        journeys.complaints = checklist.complaints
        journeys.data = data if data.is_dir() else None
        outcomes |= journeys.run(journeys.steps())
        tabs.review.logic.close()
    (output / "outcomes.json").write_text(json.dumps(outcomes, indent=2), encoding="utf-8")
    for name, outcome in outcomes.items():
        print(f"{name}: {outcome}")
    return set(outcomes.values()) == {"passed"}


if __name__ == "__main__":
    passed = False
    try:
        data = Path(os.environ.get("PPAI_DATA") or Path(__file__).resolve().parents[3] / "shared/data")
        passed = run_in_desktop(Path(os.environ["PPAI_SCREENSHOTS"]), os.environ["PPAI_PYTHON"], data)
    finally:
        sys.stdout.flush()
        slicer.util.exit(0 if passed else 1)
