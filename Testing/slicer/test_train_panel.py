import json

import pytest

from prostate_pancreas_ai.demo.phantom import prostate_phantom
from Testing.helpers import reviewed
from Testing.host.actions import nodes

pytest.importorskip("torch")


def test_r4_a_review_is_trained_on_with_a_curve_a_cancel_and_a_resume_and_the_model_is_then_offered(
    host, tabs, volume, tmp_path
):
    panel = tabs.train
    assert panel.hint.text == "Choose a review folder or a table."
    panel.review.currentPath = str(
        reviewed(tmp_path, {name: prostate_phantom(seed) for seed, name in enumerate("abcd")}).folder
    )
    panel.task.currentIndex, panel.name.text, panel.steps.value = panel.task.findData("prostate-zones"), "My site", 6
    panel.runButton.click()
    host.wait_until(lambda: nodes("PlotChart"))
    (chart,) = nodes("PlotChart")
    panel.cancelButton.click()
    host.wait_until(lambda: panel.job is None)
    assert panel.runButton.text == "Resume" and panel.restartButton.enabled and "Resume goes on" in panel.status.text
    host.press(panel, panel.runButton)
    assert host.dialogs == [] and "than prostate-zones" in panel.status.text and panel.scores.rowCount == 3
    (series,) = nodes("PlotSeries")
    assert series.GetTableNode().GetNumberOfRows() == 6 and nodes("PlotChart") == [chart] and len(nodes("Table")) == 1

    models = tabs.segment.model.box
    models.currentIndex = [models.itemText(at).startswith("My-site") for at in range(models.count)].index(True)
    assert "held-out patients" in tabs.segment.model.about.text and tabs.review.model.findData(models.currentData) > 0
    host.press(tabs.segment, tabs.segment.runButton)
    assert "My-site" in nodes("Segmentation")[0].GetAttribute("ProstatePancreasAI.Provenance")
    host.press(panel, panel.runButton)
    assert "already a model" in host.dialogs[0][1]

    panel.exportFolder.currentPath = str(tmp_path / "raw")
    host.press(panel, panel.exportButton)
    assert json.loads((tmp_path / "raw/Dataset001_Prostate/dataset.json").read_text())["numTraining"] == 4


def test_a_classifier_is_trained_from_the_same_panel_and_joins_the_classify_list(host, tabs, data):
    panel, before = tabs.train, tabs.classify.model.box.count
    panel.task.currentIndex, panel.name.text = panel.task.findData("prostate-findings"), "ours"
    panel.table.currentPath = str(data / "prostate_findings/findings.csv")
    host.press(panel, panel.runButton)
    assert "out of fold" in panel.status.text and tabs.classify.model.box.count == before + 1


def test_a_declined_scan_is_offered_the_monai_model_which_is_downloaded_only_with_consent(host, tabs, volume, hub):
    panel, host.answer = tabs.segment, False
    volume.SetSpacing(0.1, 0.1, 1)
    assert not panel.offer.widget.visible
    host.press(panel, panel.runButton)
    assert panel.offer.widget.visible
    host.press(panel, panel.publishedButton)
    assert "Not yet run with the published weights" in panel.model.about.text
    assert "MONAI/prostate_mri_anatomy" in host.dialogs[-1][1] and panel.status.text == "Nothing was downloaded."
    host.answer = True
    host.press(panel, panel.runButton)
    assert host.dialogs[-1][0] == "error" and "Cannot download" in host.dialogs[-1][1]
