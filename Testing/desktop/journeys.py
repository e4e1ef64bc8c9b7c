"""Whole journeys across the tabs, each from an empty scene to its files. Two need the real scans of PPAI_DATA."""

import csv
from dataclasses import replace

import numpy as np
import pydicom
import slicer

from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import read_onto, read_segmentation, write_segmentation
from prostate_pancreas_ai.imaging.segments import PIRADS_TAG, Mask
from prostate_pancreas_ai.measure.reader_lesions import lesion_segment, with_lesions
from ProstatePancreasAILib.panels.review import LOOK_SECONDS
from ProstatePancreasAILib.scene.segmentations import addSegmentationNode
from ProstatePancreasAILib.scene.volumes import addVolumeNode

from .driver import Driver

EFFECT = "ProstatePancreasAssist"
ZONES = ("peripheral_zone", "central_gland")
# In the phantom's voxels: two spots that only the ADC shows, and the middle of the gland.
SPOT, OTHER_SPOT, MIDDLE = (10, 104, 100), (10, 104, 126), (10, 108, 112)


def disc(shape, centre, radius):
    k, j, i = np.indices(shape)
    return (k == centre[0]) & (np.hypot(j - centre[1], i - centre[2]) <= radius)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


class Journeys(Driver):
    data = None

    def start_anew(self):
        self.tabs.review.logic.close()
        self.show(self.tabs.segment)
        slicer.mrmlScene.Clear(0)
        self.settle()

    def reopen_scene(self):
        path = str(self.scratch / "scene.mrb")
        assert slicer.mrmlScene.WriteToMRB(path)
        slicer.mrmlScene.Clear(0)
        assert slicer.mrmlScene.ReadFromMRB(path)
        self.settle()

    def open_review(self, table, name):
        panel = self.show(self.tabs.review)
        panel.cohortTable.currentPath, panel.folder.currentPath = str(table), str(self.scratch / name)
        panel.reader.text = "Ann"
        panel.openButton.click()
        self.wait_until(lambda: panel.acceptButton.enabled)
        return panel

    def phantom_with(self, change):
        """The phantom in the scene, with a draft that `change` makes from its true zones. Returns those."""
        scan, zones = prostate_phantom()
        volume = addVolumeNode(scan, "Phantom")
        self.settle()
        self.case.setMask(addSegmentationNode(change(zones), "Another tool's", volume, surface=False))
        self.case.show()
        return zones

    def segment_classify_measure_and_reopen(self):
        self.start_anew()
        for name in ("t2", "adc", "high_b"):
            path = self.data / f"prostate_bpmri/ProstateX-0003/{name}.nii.gz"
            slicer.modules.volumes.logic().AddArchetypeVolume(str(path), f"0003 {name}")
        self.press(self.tabs.segment, self.tabs.segment.runButton)
        zones, classify = self.case.mask, self.show(self.tabs.classify)
        self.press(classify, classify.runButton)
        found = classify.lesions.listed
        assert self.case.mask is zones and len(found) > 1 and found[0].isKept
        self.choose(classify.lesions.piradsBoxes[0], "4")
        for keep in classify.lesions.keepBoxes[1:]:
            if keep.checked:
                keep.click()
        self.press(classify, classify.runButton)
        assert [entry.pirads for entry in classify.lesions.listed if entry.isKept] == [4]
        assert len(classify.lesions.listed) == len(found)

        measure = self.show(self.tabs.measure)
        self.press(measure, measure.runButton)
        assert measure.result.summary["lesion_count"] == 1
        measure.listed.keepBoxes[1].click()
        self.wait_until(lambda: measure.result.summary["lesion_count"] == 2 and not measure.job)
        self.screenshot("measure")
        self.reopen_scene()
        assert self.tabs.segment.table.rowCount == 3
        measure.folder.currentPath = str(self.scratch / "measured")
        self.press(measure, measure.saveButton)
        rows = rows_of(self.scratch / "measured/lesions.csv")
        assert [(row["name"], row["pi_rads"]) for row in rows] == [
            (found[0].lesion.name, "4"),
            (found[1].lesion.name, ""),
        ]
        saved = read_segmentation(self.scratch / "measured/segmentation.seg.nrrd")
        assert [segment.key for segment in saved.filled] == [*ZONES, "tumor", "tumor"]
        assert [segment.mask.count for segment in saved.filled[2:]] == [one.lesion.mask.count for one in found[:2]]

    def review_measure_and_export(self):
        self.start_anew()
        study = self.data / "prostate_dicom/ProstateX-0002"
        (self.scratch / "study.csv").write_text(f"case,image\nX2,{study}\n", encoding="utf-8")
        review = self.open_review(self.scratch / "study.csv", "review of a study")
        listed = [entry.lesion.name for entry in review.lesions.listed]
        assert listed and self.case.diffusion
        measure = self.show(self.tabs.measure)
        self.press(measure, measure.runButton)
        assert [lesion["name"] for lesion in measure.result.summary["lesions"]] == listed
        segment = self.show(self.tabs.segment)
        segment.exportFolder.currentPath = str(self.scratch / "seg")
        self.press(segment, segment.exportButton)
        (path,) = (self.scratch / "seg").iterdir()
        written = pydicom.dcmread(path)
        assert [one.SegmentLabel for one in written.SegmentSequence] == ["Peripheral zone", "Central gland", *listed]
        t2 = pydicom.dcmread(next(study.glob("04-*/*")))
        assert written.ReferencedSeriesSequence[0].SeriesInstanceUID == t2.SeriesInstanceUID

    def review_by_keys(self):
        self.start_anew()
        scan, zones = prostate_phantom()
        spot, other = (disc(scan.array.shape, centre, 7) for centre in (SPOT, OTHER_SPOT))
        adc = np.where(spot | other, 500, 1200 + scan.array // 2).astype(np.int16)
        draft = with_lesions(zones, (lesion_segment(1, Mask.of(disc(spot.shape, SPOT, 3))),))
        write_segmentation(draft, self.scratch / "draft.seg.nrrd")
        for name, array in {"t2": scan.array, "adc": adc, "b": 2000 - adc}.items():
            write_image_file(scan.with_array(array), self.scratch / f"{name}.nrrd")
        rows = "".join(f"{case},t2.nrrd,adc.nrrd,b.nrrd,draft.seg.nrrd\n" for case in "abc")
        (self.scratch / "cases.csv").write_text(f"case,image,adc,high_b,prediction\n{rows}", encoding="utf-8")
        review = self.open_review(self.scratch / "cases.csv", "review by keys")

        self.click_row(review.lesions.table, 0)
        lesion, before = self.case.selected, self.voxels(*self.case.selected)
        for _ in range(2):
            self.type_keys("Ctrl+Z")
            assert np.array_equal(self.voxels(*lesion), before)
            self.draw_box(SPOT, 14, "ProstateAdc")
            self.type_keys("Alt+R")
            assert dice(self.voxels(*lesion), spot) > 0.8, "Only the ADC shows it."
        self.choose(review.lesions.piradsBoxes[0], "4")
        review.lesions.addButton.click()
        self.draw_box(OTHER_SPOT, 14, "ProstateAdc")
        self.pause(LOOK_SECONDS)
        self.screenshot("review-preview")
        self.type_keys("Ctrl+Return")
        self.wait_until(lambda: review.logic.current and review.logic.current.case.id == "b")
        saved = read_onto(self.scratch / "review by keys/readers/ann/a.seg.nrrd", scan.grid)
        assert [saved.mask(key).count for key in ZONES] == [zones.mask(key).count for key in ZONES]
        first, second = saved.segments[2:]
        assert first.tags[PIRADS_TAG] == "4" and dice(second.mask.on(scan.grid), other) > 0.8

        self.editor.setCurrentSegmentID("central_gland")
        self.editor.setActiveEffectByName("Paint")
        self.type_keys("Alt+N")
        self.wait_until(lambda: review.logic.current and review.logic.current.case.id == "c")
        assert self.editor.activeEffect().name == "Paint" and self.case.selected == (self.case.mask, "central_gland")

    def correct_and_compare(self):
        self.start_anew()
        segment = self.tabs.segment
        self.press(segment, segment.sampleButton)
        layout = slicer.app.layoutManager().layout
        mask, drawn = self.case.mask, self.voxels(self.case.mask, "central_gland")
        zones = {key: self.voxels(mask, key) for key in ZONES}
        manual = addSegmentationNode(prostate_phantom()[1], "Manual", self.case.scan, surface=False)
        segment.editButton.click()
        corrected = drawn | disc(drawn.shape, (1, 30, 30), 25)
        self.paint(mask, "central_gland", corrected)
        self.show(segment)
        self.reopen_scene()
        ml = [f"{voxels.sum() * 3.3 * 0.7 * 0.7 / 1000:.1f}" for voxels in (corrected, drawn)]
        assert [segment.table.item(2, column).text() for column in (1, 2)] == ml

        compare = self.show(self.tabs.compare)

        def scored():
            return next(one["dice"] for one in compare.result.summary["structures"] if one["name"] == "central_gland")

        self.press(compare, compare.correctionButton)
        assert abs(scored() - dice(drawn, corrected)) < 1e-6
        manual = slicer.util.getNode("Manual")
        compare.reference.setCurrentNode(manual)
        self.press(compare, compare.runButton)
        assert abs(scored() - dice(zones["central_gland"], self.voxels(manual, "central_gland"))) < 1e-6
        assert slicer.app.layoutManager().layout != layout and not self.case.mask.GetDisplayVisibility()
        self.screenshot("compare")
        self.show(segment)
        assert slicer.app.layoutManager().layout == layout and self.case.mask.GetDisplayVisibility()

        mask, first = self.case.mask, self.case.scan
        addVolumeNode(prostate_phantom(1)[0], "The next patient")
        self.settle()
        assert self.case.mask is None and not (mask.GetDisplayVisibility() or manual.GetDisplayVisibility())
        segment.volume.setCurrentNode(first)
        assert self.case.mask is mask and mask.GetDisplayVisibility()

    def spread_from_the_segment_editor(self):
        def shifted(zones):
            moved = (replace(one, mask=Mask.of(np.roll(one.mask.on(zones.grid), 6, 2))) for one in zones.segments)
            return replace(zones, segments=tuple(moved))

        def current():
            return np.stack([self.voxels(self.case.mask, key) for key in ZONES])

        def fix(index):
            wanted = current()
            wanted[:, index] = truth[:, index]
            for key, voxels in zip(ZONES, wanted, strict=True):
                self.paint(self.case.mask, key, voxels)

        def spread(keys):
            self.type_keys(keys)
            self.wait_until(lambda: assist.job is None)
            return assist.status.text

        self.start_anew()
        zones, assist = self.phantom_with(shifted), self.tabs.assist
        truth = np.stack([segment.mask.on(zones.grid) for segment in zones.segments])
        self.tabs.segment.editButton.click()
        assert "No slice differs" in spread("Alt+G")
        fix(7)
        fix(12)
        edited = current()
        self.editor.setActiveEffectByName(EFFECT)
        assert spread("Alt+G").startswith("2 slices are fixed")
        self.type_keys("Ctrl+Z")
        assert np.array_equal(current(), edited)
        assert spread("Alt+G").startswith("2 slices are fixed"), "Undo takes the draft back too."
        once, others = current(), np.r_[:7, 8:12, 13:22]
        assert np.array_equal(once[:, [7, 12]], truth[:, [7, 12]]) and not once.all(0).any()
        assert dice(once[:, others], truth[:, others]) > dice(edited[:, others], truth[:, others]) + 0.02
        self.screenshot("spread")

        shown = round(slicer.app.layoutManager().sliceWidget("Red").mrmlSliceNode().GetSliceOffset() / 3.3)
        assert shown in others
        self.reopen_scene()
        self.show(assist)
        self.point_at("Red", (shown, *MIDDLE[1:]))
        assert spread("Alt+K").startswith("3 slices are fixed")
        assert np.array_equal(current()[:, [7, 12, shown]], once[:, [7, 12, shown]])

    def prompts_are_never_lost(self):
        def with_a_false_part(zones):
            gland = zones.mask().on(zones.grid)
            gland[8:13] |= disc(gland.shape, (10, 112, 180), 9)[10]
            return replace(
                zones, segments=(replace(zones.segments[0], name="Gland", terminology="", mask=Mask.of(gland)),)
            )

        self.start_anew()
        self.phantom_with(with_a_false_part)
        self.tabs.segment.editButton.click()
        target, false = self.case.selected, np.s_[8:13, 100:125, 168:193]
        painted = self.voxels(*target) | disc((22, 224, 224), (1, 30, 30), 5)
        self.paint(*target, painted)
        self.editor.setActiveEffectByName(EFFECT)
        self.type_keys("Alt+X")
        turn = np.linspace(0, 2 * np.pi, 24)
        self.drag([(10, 112 + 13 * np.sin(at), 180 + 13 * np.cos(at)) for at in turn])
        corrected = self.preview()
        assert len(self.tabs.assist.prompts.given) == 1
        assert not corrected[10][false[1:]][painted[10][false[1:]]].any()
        assert corrected[false].sum() < 0.5 * painted[false].sum(), "The lasso acts on its other slices too."
        self.screenshot("lasso")

        self.click("exclude", MIDDLE)
        assert not self.preview()[MIDDLE]
        self.type_keys("Ctrl+Z")
        assert np.array_equal(self.preview(), corrected) and np.array_equal(self.voxels(*target), painted)
        self.type_keys("Esc")
        assert self.editor.activeEffect() is None and np.array_equal(self.preview(), corrected)
        self.type_keys("Alt+R")
        assert np.array_equal(self.voxels(*target), corrected)
        self.type_keys("Alt+G")
        self.wait_until(lambda: self.tabs.assist.job is None)
        assert self.tabs.assist.status.text.startswith("1 slice is fixed"), "Only the painted one is the user's own."
        for _ in range(2):
            self.type_keys("Ctrl+Z")
        assert np.array_equal(self.voxels(*target), painted)

    def steps(self):
        on_real_scans = [self.segment_classify_measure_and_reopen, self.review_measure_and_export] if self.data else []
        return [
            *on_real_scans,
            self.review_by_keys,
            self.correct_and_compare,
            self.spread_from_the_segment_editor,
            self.prompts_are_never_lost,
        ]
