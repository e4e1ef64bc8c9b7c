"""Draw each panel after a real run, in the test host, into the folder given."""

import os
import sys
import tempfile
from pathlib import Path

import slicer

from prostate_pancreas_ai import read_segmentation
from prostate_pancreas_ai.review.store import Verdict
from Testing.helpers import DATA, ROOT
from Testing.host.actions import load_dicom
from Testing.host.application import Host
from Testing.host.widgets import ctkCollapsibleButton


def main(home, pictures):
    sys.path.insert(0, str(ROOT / "ProstatePancreasAI"))
    os.environ["PPAI_HOME"] = str(home)
    host = Host(home)
    tabs = host.open_module().tabs
    tabs.computer.python.currentPath = sys.executable

    def shoot(panel, button=None, name=None):
        tabs.pages.setCurrentWidget(panel.widget)
        if button:
            host.press(panel, button)
        host.screenshot(pictures / f"{name or panel.title.lower()}.png")

    shoot(tabs.segment, name="empty")
    study = DATA / "prostate_dicom/ProstateX-0002"
    t2, adc, high_b = (
        load_dicom(next(study.glob(f"{number}-*")), name)
        for number, name in (("04", "T2"), ("07", "ADC"), ("08", "High b"))
    )
    host.view.GetSliceNode().RotateToVolumePlane(t2)
    host.window.resize(440, 480)
    shoot(tabs.segment, tabs.segment.runButton)
    host.window.resize(440, 700)
    tabs.compare.reference.setCurrentNode(tabs.segment.logic.run(t2, "prostate", threshold=0.05).node)
    shoot(tabs.compare, tabs.compare.runButton)
    tabs.compare.result.nodes["differences"].SetDisplayVisibility(False)
    tabs.classify.adc.setCurrentNode(adc)
    tabs.classify.highB.setCurrentNode(high_b)
    shoot(tabs.classify, tabs.classify.runButton)
    slicer.util.getNode("T2 candidates").SetDisplayVisibility(False)
    tabs.bias.method.currentIndex = 1
    shoot(tabs.bias, tabs.bias.runButton)
    tabs.assist.includeButton.click()
    tabs.assist.prompts["include"].AddControlPoint(
        *(host.view.GetSliceNode().GetSliceToRAS().GetElement(row, 3) for row in range(3))
    )
    host.wait_until(lambda: tabs.assist.addButton.enabled)
    shoot(tabs.assist)

    slicer.mrmlScene.Clear(0)
    host.view.GetSliceNode().SetOrientation("Axial")
    review = tabs.review
    review.cohortTable.currentPath, review.folder.currentPath = (
        str(DATA / "prostate_t2/cases.csv"),
        str(home / "review"),
    )
    review.reader.text = "Ann"
    review.openButton.click()
    host.wait_until(lambda: review.acceptButton.enabled)
    shoot(review)
    for case in review.logic.cases[:4]:
        review.logic.review.save(case, read_segmentation(case.mask).named({1: "PZ", 2: "TZ"}), Verdict("accepted"))
    tabs.train.name.text, tabs.train.steps.value = "my-site", 2
    shoot(tabs.train, tabs.train.runButton)
    review.logic.close()
    load_dicom(DATA / "abdomen_ct/cb001_dicom", "CT").GetDisplayNode().SetWindowLevel(400, 50)
    tabs.segment.model.box.currentIndex = tabs.segment.model.box.findData("pancreas-organ")
    shoot(tabs.segment, tabs.segment.runButton, "pancreas")
    for section in host.window.findChildren(ctkCollapsibleButton):
        section.collapsed = False
    host.window.resize(440, 1000)
    for panel in tabs.panels:
        shoot(panel, name=f"unfolded-{panel.title.lower()}")
    host.close_module()


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch), Path(sys.argv[1]))
