import json

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.targets import PANCREAS, PROSTATE
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Markups, Roi
from prostate_pancreas_ai.imaging.volume import Grid, turned_grid
from prostate_pancreas_ai.models.meanings import output_values
from Testing.helpers import box, dice, load, save
from Testing.taps import run_taps, taps_folder
from Testing.tiny_onnx import write_linear_network

SHAPE = (20, 50, 60)
BRIGHT, BRIGHTER = box((4, 12), (10, 30), (5, 25), shape=SHAPE), box((4, 12), (10, 30), (25, 35), shape=SHAPE)


def brightness_model(folder, dimensions=3, **changes):
    """Channel 1 wins from 150, channel 2 from 250 and channel 3 from 350."""
    write_linear_network(folder / "net.onnx", range(4), [0, -150, -400, -750], dimensions)
    steps = {"axes": "RAS", "spacing_mm": [None] * 3, "intensity": [], "window": [32, 24, 32][:dimensions]}
    card = {"format_version": 1, "organ": "Prostate ", "labels": ["background", "TZ", "Peripheral Zone", "bladder"]}
    card |= {key: changes.pop(key) for key in ("labels", "organ") if key in changes}
    (folder / "model.json").write_text(json.dumps(card | {"preprocessing": steps | changes}))
    return folder


@pytest.fixture
def scan(tmp_path):
    values = 100 + 100.0 * BRIGHT + 200.0 * BRIGHTER + 300.0 * box((13, 18), (10, 30), (5, 25), shape=SHAPE)
    return save(values.astype(np.float32), tmp_path / "scan.nii.gz", (1, 1, 3))


def test_the_taps_model_gives_tapss_own_mask(ppai, t2_path, tmp_path):
    whole = api.read_volume(t2_path)
    write_image_file(
        whole.cropped(whole.grid.box_within(whole.grid.corners().mean(0)[None], 45)), tmp_path / "t2.nii.gz"
    )
    folder = taps_folder(tmp_path / "taps")
    answer = ppai("segment", "prostate", tmp_path / "t2.nii.gz", "-o", tmp_path / "ours.nii.gz", "--model", folder)
    assert dice(load(tmp_path / "ours.nii.gz"), load(run_taps(tmp_path / "t2.nii.gz", tmp_path / "taps.nii.gz"))) > 0.97
    assert list(answer.volumes_ml) == ["gland"] and len(answer.models[0]["sha256"]) == 64


@pytest.mark.parametrize("dimensions", [2, 3])
def test_l3_g1_labels_are_mapped_by_meaning_however_the_scan_is_stored(ppai, scan, tmp_path, dimensions):
    folder = brightness_model(tmp_path / "mine", dimensions)
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(scan), "IRA"), tmp_path / "turned.nii.gz")
    ppai("segment", "prostate", tmp_path / "turned.nii.gz", "-o", tmp_path / "a.nii.gz", "--model", folder / "net.onnx")
    upright = sitk.DICOMOrient(sitk.ReadImage(tmp_path / "a.nii.gz"), "LPS")
    assert np.array_equal(sitk.GetArrayFromImage(upright), 2 * BRIGHT + BRIGHTER)


def test_an_roi_limits_the_mask_and_an_empty_one_is_no_result(scan, tmp_path):
    def inside(*centre):
        roi = Markups(boxes=(Roi(np.array(centre), np.eye(3), np.array([10.0, 60, 90])),))
        return api.segment("prostate", scan, model=brightness_model(tmp_path / "mine"), roi=roi)

    assert np.array_equal(inside(29.5, 20, 20).segmentation.label_map(), BRIGHTER)
    with pytest.raises(api.NoConfidentResult, match="inside the ROI"):
        inside(45, 20, 20)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"labels": ["background", "1", "2", "3"]}, "No label of mine means the prostate"),
        ({"labels": ["background", "PZ"]}, "lists 2 labels"),
        ({"labels": ["TZ", "PZ", "CZ", "lesion"]}, "lack the background"),
        ({"axes": "RLS"}, "axes must be"),
        ({"spacing_mm": [0, 1, 1]}, "spacing_mm must be"),
        ({"spacing_mm": [0.01] * 3}, "Crop the scan"),
        ({"intensity": ["sharpen"]}, "intensity must"),
        ({"intensity": [["window", 1]]}, "high"),
        ({"windw": 1}, "windw"),
        ({"window": [32, 32]}, "cannot run"),
        ({"organ": "liver", "labels": ["background", "liver", "a", "b"]}, "No label of mine means the prostate"),
    ],
)
def test_a_wrong_card_gets_its_cause(ppai, scan, tmp_path, change, cause):
    folder = brightness_model(tmp_path / "mine", **change)
    assert cause in ppai("segment", "prostate", scan, "-o", tmp_path / "a.nrrd", "--model", folder, code=2).error


def test_an_added_model_is_known_by_its_name_until_it_is_removed(ppai, scan, tmp_path):
    folder = brightness_model(tmp_path / "mine")
    assert ppai("models", "--add", folder).models[-1]["name"] == "mine"
    assert ppai("segment", "prostate", scan, "-o", tmp_path / "a.nrrd", "--model", "mine").models[0]["name"] == "mine"
    assert ppai("models", "--default", "mine").defaults["prostate"] == str(folder)
    left = ppai("models", "--remove", "mine")
    assert "mine" not in [card["name"] for card in left.models] and left.defaults["prostate"] == "prostate-zones"
    (folder / "model.json").unlink()
    assert "lacks a model.json that describes net.onnx" in ppai("models", "--add", folder, code=2).error


def test_a_model_draws_only_what_it_names_under_our_values():
    assert output_values(["background", "liver", "Pancreas", "liver tumor", "prostate"], PANCREAS) == {"pancreas": 1}
    assert output_values(["bg", "PDAC", "pancreas_head", "pancreas tail"], PANCREAS) == {"pancreas": 1, "tumor": 2}
    assert output_values(["background", "prostate", "pancreatic tumor"], PROSTATE) == {"gland": 1}
    assert output_values(["background", "lesion", "prostate"], PROSTATE) == {"gland": 1, "tumor": 2}


@given(st.permutations([0, 1, 2]), st.lists(st.booleans(), min_size=3, max_size=3), st.floats(0.4, 5))
def test_a_turned_grid_has_the_axes_that_nibabel_reads_and_covers_the_scan(order, flips, size):
    import nibabel

    axes = "".join(("LR", "PA", "SI")[axis][flip] for axis, flip in zip(order, flips, strict=True))
    axial = Grid((9, 30, 41), np.diag([0.7, 0.8, 3, 1]))
    grid = turned_grid(axial, axes, [size] * 3)
    assert "".join(nibabel.aff2axcodes(np.diag([-1, -1, 1, 1]) @ grid.affine))[::-1] == axes
    assert grid.spacing == pytest.approx([size] * 3)
    reached = grid.indices(axial.positions(np.array([[0, 0, 0], [8, 29, 40]])))
    assert (reached > -0.501).all() and (reached < np.array(grid.shape) - 0.499).all()
