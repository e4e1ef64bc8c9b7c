"""A structure that the source never names goes through every command."""

import numpy as np
import pytest

import prostate_pancreas_ai as api
from Testing.helpers import ROOT, load
from Testing.thymus import LEFT, NODE, THYMUS, VOXEL_ML, model_for, scan_at


@pytest.fixture
def model(tmp_path):
    return model_for(tmp_path / "mine")


@pytest.fixture
def scan(tmp_path):
    return scan_at(tmp_path / "scan.nii.gz")


def test_the_source_never_names_these_structures():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "ProstatePancreasAI").rglob("*.py"))
    assert "thymus" not in source.lower() and "sentinel node" not in source.lower().replace("_", " ")


def test_a_cards_organ_stands_for_all_its_labels_in_all_their_pieces(ppai, scan, model, tmp_path):
    answer = ppai("segment", "thymus", scan, "--model", model, "-o", tmp_path / "a.nii.gz")
    assert np.array_equal(load(tmp_path / "a.nii.gz"), THYMUS + 2 * NODE)
    assert answer.volumes_ml == pytest.approx({"thymus": 1440 * VOXEL_ML, "sentinel_node": 100 * VOXEL_ML})


def test_one_structure_of_a_model_can_be_asked_for(ppai, scan, model, tmp_path):
    ppai("segment", "Sentinel node", scan, "--model", model, "-o", tmp_path / "a.seg.nrrd")
    (segment,) = api.read_segmentation(tmp_path / "a.seg.nrrd").segments
    assert segment.name == "Sentinel node" and np.array_equal(load(tmp_path / "a.seg.nrrd"), NODE)


def test_largest_only_drops_no_whole_structure(scan, tmp_path):
    result = api.segment("thymus", scan, model=model_for(tmp_path / "mine", largest_only=True))
    assert np.array_equal(result.segmentation.label_map(), LEFT + 2 * NODE)


def test_one_zone_of_our_own_model_can_be_asked_for(t2_path):
    zones = api.segment("prostate", t2_path).segmentation.label_map()
    assert np.array_equal(
        api.segment("central_gland", t2_path, model="prostate-zones").segmentation.label_map(), zones == 2
    )


def test_finding_no_lesion_is_a_result_and_finding_no_organ_is_not(ppai, model, tmp_path):
    healthy = scan_at(tmp_path / "healthy.nii.gz", 0 * THYMUS, 0 * NODE)
    finder = model_for(tmp_path / "finder", "lesion", ("lesion", "other"))
    assert ppai("segment", "lesion", healthy, "--model", finder, "-o", tmp_path / "a.nrrd").volumes_ml == {"tumor": 0}
    answer = ppai("segment", "thymus", healthy, "--model", model, "-o", tmp_path / "b.nrrd", code=3)
    assert "found no thymus" in answer.error


@pytest.mark.parametrize(
    ("target", "card", "cause"),
    [
        ("thymus", None, "There is no default model for the thymus"),
        ("pancras", None, "misspelling of pancreas"),
        ("prostate,urethra", None, "no urethra"),
        ("spleen", {}, "No label of mine means the spleen"),
        ("thymus,spleen", {}, "no spleen"),
        ("thymus", {"inputs": ["CT"]}, "The model needs a CT"),
    ],
)
def test_what_a_model_cannot_draw_is_refused_by_name(ppai, scan, tmp_path, target, card, cause):
    flags = [] if card is None else ["--model", model_for(tmp_path / "mine", **card)]
    assert cause in ppai("segment", target, scan, "-o", tmp_path / "a.nrrd", *flags, code=2).error
