import json
import re
import shutil

import slicer
from PySide6 import QtWidgets

from prostate_pancreas_ai.anatomy.structures import STRUCTURES
from Testing.desktop.checklist import Checklist
from Testing.helpers import ROOT
from Testing.host.actions import draw, nodes


def test_one_click_on_an_empty_scene_gives_a_first_result_which_goes_on_to_the_other_tabs(host, tabs):
    host.press(tabs.segment, tabs.segment.sampleButton)
    ((volume,), (result,)) = nodes("ScalarVolume"), nodes("Segmentation")
    assert "Synthetic" in volume.GetName() and tabs.segment.table.item(0, 0).text() == "Prostate"
    assert {panel.volume.currentNode() for panel in (tabs.assist, tabs.compare, tabs.bias, tabs.classify)} == {volume}
    assert tabs.compare.prediction.currentNode() is tabs.assist.segmentation.currentNode() is result


def test_every_tab_says_what_it_is_for_folds_its_advanced_options_and_says_why_a_button_is_disabled(host, tabs):
    for panel in tabs.panels:
        assert panel.purpose and panel.hint.text, panel.title
    sections = [one for one in host.window.findChildren(QtWidgets.QAbstractButton) if one.text() == "Advanced"]
    assert len(sections) == len(tabs.panels) and all(one.collapsed for one in sections)
    disabled = [one for one in host.window.findChildren(QtWidgets.QPushButton) if not one.isEnabled()]
    assert len(disabled) > 15 and [one.text() for one in disabled if one.statusTip() in one.toolTip()] == []


def test_a_scene_of_0_1_0_keeps_its_settings(host, tabs, volume, tmp_path):
    stored = {
        "FormatVersion": "1",
        "Segment.Model": "prostate-vit",
        "Segment.Threshold": "0.3",
        "Classify.Model": "texture-svm",
    }
    for key, value in (stored | {"Classify.Folder": "", "Review.Blind": "True", "Review.Reader": "Ann"}).items():
        tabs.settings.node.SetParameter(key, value)
    slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert tabs.segment.model.chosen == "prostate-zones"
    slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    assert (tabs.segment.model.chosen, tabs.segment.threshold.value, tabs.classify.model.chosen) == (
        "prostate-vit",
        0.3,
        "texture-svm",
    )
    assert tabs.review.blind.checked and tabs.review.reader.text == "Ann"


def test_research_models_are_listed_on_request(tabs):
    choice = tabs.segment.model
    assert [choice.box.itemText(at) for at in range(2)] == [
        "Prostate zones, on T2 MRI",
        "Pancreas, on CT",
    ]
    assert choice.box.count == 5 and all(choice.box.findData(name) > 1 for name in ("panorama", "totalsegmentator"))
    assert "95%" not in choice.about.text and "95%" in choice.details.plainText
    choice.box.currentIndex, choice.research.checked = 1, True
    assert choice.box.findData("prostate-vit") > 1 and choice.chosen == "pancreas-organ"


def test_every_structures_code_is_known_to_slicer(tabs):
    terminologies = slicer.modules.terminologies.logic()
    for structure in STRUCTURES.values():
        entry = slicer.vtkSlicerTerminologyEntry()
        assert terminologies.DeserializeTerminologyEntry(structure.terminology, entry), structure.key


def test_the_desktop_checklist_passes_in_the_stand_in(host, tabs, sam, tmp_path):
    checklist = Checklist(tabs, tmp_path, host.application.processEvents, lambda name: None)
    outcomes = checklist.run(checklist.steps())
    assert [outcome for outcome in outcomes.values() if outcome != "passed"] == [] and host.dialogs == []


def test_a_wrong_model_folder_says_what_it_lacks_and_a_right_one_can_join_the_list(host, tabs, volume, tmp_path):
    choice, before = tabs.segment.model, tabs.segment.model.box.count
    choice.folder.currentPath = str(tmp_path)
    assert "holds no model" in choice.about.text and not tabs.segment.runButton.enabled
    choice.folder.currentPath = folder = str(shutil.copytree(ROOT / "models/prostate-vit", tmp_path / "mine"))
    choice.keepButton.click()
    assert (choice.box.count, choice.box.currentData, choice.folder.currentPath) == (before + 1, folder, "")


def test_the_manuals_console_example_runs(volume, phantom):
    volume.SetName("T2")
    draw(volume, "Manual", prostate=phantom[1].label_map() > 0)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/command-and-api.md").read_text(), re.DOTALL)
    (example,) = [block for block in blocks if "ProstatePancreasAILib" in block]
    exec(example, {"getNode": slicer.util.getNode})
    assert len(nodes("Table")) > 0


def test_a_model_with_a_channel_of_its_own_says_where_it_runs(host, tabs, volume, tmp_path):
    folder = shutil.copytree(ROOT / "models/prostate-vit", tmp_path / "mine")
    card = json.loads((folder / "model.json").read_text())
    (folder / "model.json").write_text(json.dumps(card | {"inputs": [*card["inputs"], "channel_dce"]}))
    tabs.segment.model.folder.currentPath = str(folder)
    assert "also takes dce" in tabs.segment.hint.text and not tabs.segment.runButton.enabled
