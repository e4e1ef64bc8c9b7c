"""The desktop checklist's journeys, on real MRML."""

import pytest

from ProstatePancreasAILib.scene.exams import joinExam
from ProstatePancreasAILib.scene.volumes import addVolumeNode
from Testing.desktop.journeys import Journeys


@pytest.fixture
def journeys(host, tabs, tmp_path):
    def spin():
        host.application.processEvents()
        host.layouts.deliver_events()

    journeys = Journeys(tabs, tmp_path, spin, lambda name: None)
    journeys.complaints, journeys.longest_seconds = host.dialogs, 180
    yield journeys
    assert host.dialogs == []


@pytest.mark.parametrize("name", ["segment_classify_measure_and_reopen", "review_measure_and_export"])
def test_on_real_scans(journeys, data, name):
    if name.endswith("export"):
        pytest.importorskip("highdicom")
    journeys.data = data
    getattr(journeys, name)()


def test_review_by_keys(journeys, sam):
    journeys.review_by_keys()


@pytest.mark.parametrize("name", ["correct_and_compare", "spread_from_the_segment_editor", "prompts_are_never_lost"])
def test_on_the_phantom(journeys, name):
    getattr(journeys, name)()


def test_corrections_on_two_images_add_up_and_stay_with_their_zone_when_another_is_selected(host, journeys, phantom):
    journeys.phantom_with(lambda zones: zones)
    case, assist = journeys.case, journeys.show(journeys.tabs.assist)
    other = addVolumeNode(phantom[0].with_array(1000 - phantom[0].array), "Another sequence")
    joinExam(other, case.scan)
    host.layouts.sliceWidget("Green").mrmlSliceCompositeNode().SetBackgroundVolumeID(other.GetID())
    places = {"Red": (10, 108, 104), "Green": (12, 108, 120)}
    journeys.type_keys("Alt+I")
    for view, voxel in places.items():
        assert journeys.voxels(case.mask, "central_gland")[voxel]
        journeys.click("include", voxel, view)
    assert all(journeys.preview()[voxel] for voxel in places.values())
    assert [prompt.image for prompt in assist.prompts.given] == [case.scan, other] and assist.logic.worker.requests == 2

    journeys.choose(assist.segment.box, "1")
    journeys.wait_until(lambda: not assist.prompts.given)
    peripheral, central = (journeys.voxels(case.mask, key) for key in ("peripheral_zone", "central_gland"))
    assert all(peripheral[voxel] for voxel in places.values()) and not (peripheral & central).any()
    assert case.selected.segmentId == "central_gland"
