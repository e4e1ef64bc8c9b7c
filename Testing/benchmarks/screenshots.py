"""Draw each panel after a real run, in the test host, into the folder given."""

import os
import sys
import tempfile
from pathlib import Path

import slicer

from prostate_pancreas_ai import read_segmentation
from prostate_pancreas_ai.review.workflow.store import Verdict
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

    def shoot(panel, button=None, name=None, views=("Red",)):
        tabs.pages.setCurrentWidget(panel.widget)
        if button:
            host.press(panel, button)
        host.screenshot(pictures / f"{name or panel.title.lower()}.png", views)

    shoot(tabs.segment, name="empty")
    study = DATA / "prostate_dicom/ProstateX-0002"
    t2, *_ = [load_dicom(series, series.name) for number in ("04", "07", "08") for series in study.glob(f"{number}-*")]
    shoot(tabs.segment, tabs.segment.runButton)
    shoot(tabs.classify, tabs.classify.runButton, views=("ProstateT2", "ProstateAdc", "ProstateHighB"))
    tabs.measure.mask.setCurrentNode(None)
    shoot(tabs.measure, tabs.measure.studyButton, views=("ProstateT2", "ProstateAdc", "ProstateHighB"))
    tabs.compare.reference.setCurrentNode(tabs.segment.logic.run(t2, "prostate", threshold=0.05).node)
    shoot(tabs.compare, tabs.compare.runButton)
    shoot(tabs.bias, tabs.bias.runButton)
    tabs.assist.includeButton.click()
    tabs.assist.prompts.nodes["include"].AddControlPoint(
        *host.view.GetSliceNode().GetSliceToRAS().MultiplyPoint([0, 0, 0, 1])[:3]
    )
    host.wait_until(lambda: tabs.assist.addButton.enabled)
    shoot(tabs.assist)
    tabs.assist.clear()
    tabs.segment.edit()
    host.editor.setActiveEffectByName("ProstatePancreasAssist")
    host.editor.activeEffect()._frame.grab().save(str(pictures / "effect.png"))
    host.editor.setActiveEffectByName("")

    slicer.mrmlScene.Clear(0)
    host.layouts.reset()
    review = tabs.review
    review.cohortTable.currentPath = str(DATA / "prostate_t2/cases.csv")
    review.folder.currentPath, review.reader.text = str(home / "review"), "Ann"
    review.openButton.click()
    host.wait_until(lambda: review.acceptButton.enabled)
    shoot(review)
    for case in review.logic.cases[1:5]:
        review.logic.review.save(case, read_segmentation(case.mask).named({1: "PZ", 2: "TZ"}), Verdict("accepted"))
    tabs.train.name.text, tabs.train.steps.value = "my-site", 2
    shoot(tabs.train, tabs.train.runButton)
    review.logic.close()
    load_dicom(DATA / "abdomen_ct/cb001_dicom", "CT").GetDisplayNode().SetWindowLevel(400, 50)
    tabs.segment.model.choose("pancreas-organ")
    shoot(tabs.segment, tabs.segment.runButton, "pancreas")
    for section in host.window.findChildren(ctkCollapsibleButton):
        section.collapsed = False
    host.window.resize(440, 1000)
    for panel in tabs.panels:
        shoot(panel, name=f"unfolded-{panel.title.lower()}", views=())
    host.close_module()


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch), Path(sys.argv[1]))
