import tracemalloc

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.markups import Markups, Roi
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.volume import to_axial
from Testing.helpers import ROOT, dice, load, save


@pytest.fixture(scope="module")
def ct(data):
    return api.read_volume(data / "abdomen_ct/cb001_dicom")


@pytest.fixture(scope="module")
def whole(ct):
    return api.segment("pancreas", ct)


@pytest.fixture(scope="module")
def on_slab(ct_slab):
    return api.segment("pancreas", ct_slab).segmentation.label_map()


def test_a_whole_scan_gives_one_pancreas_of_plausible_size_below_the_chest(whole):
    labels = whole.segmentation.label_map()
    slices = np.flatnonzero(labels.any((1, 2)))
    assert 50 < whole.volumes_ml["organ"] < 150 and slices[0] > 0 and slices[-1] <= 33
    assert np.array_equal(slices, np.arange(slices[0], slices[-1] + 1))
    assert whole.volumes_ml["organ"] == pytest.approx(whole.volumes_ml["pancreas"] + whole.volumes_ml["tumor"])
    assert (whole.tumor_diameter_mm is None) == (whole.volumes_ml["tumor"] == 0)


def test_the_network_that_never_saw_a_patient_outlines_their_whole_scan(data):
    scan, manual = (data / f"abdomen_whole/nih_0002{ending}.nii.gz" for ending in ("", "_mask"))
    result = api.segment("pancreas", scan, model=ROOT / "models/pancreas-organ/fold-2")
    assert dice(result.segmentation.label_map(), load(manual)) > 0.6


def test_a_fatty_gland_is_found_in_a_scan_from_chest_to_pelvis(data):
    scan = api.read_volume(data / "abdomen_ct/example_3mm.nii.gz")
    theirs = resample(api.read_volume(data / "abdomen_ct/example_3mm_pancreas.nii.gz"), scan.grid, nearest=True)
    assert dice(api.segment("pancreas", scan).segmentation.label_map(), theirs) > 0.5


def test_a_slab_of_a_few_slices_agrees_with_the_whole_scan(whole, on_slab):
    assert dice(on_slab > 0, whole.segmentation.label_map()[21:27] > 0) > 0.85


def test_g1_g2_swapped_axes_and_a_tilted_gantry_keep_the_mask_on_the_anatomy(ct_slab, on_slab):
    swap = np.array([[0, 0, -1, 511], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    swapped = api.Volume(ct_slab.array[:, :, ::-1].transpose(2, 0, 1), ct_slab.affine @ swap)
    assert np.array_equal(
        api.segment("pancreas", swapped).segmentation.label_map().transpose(1, 2, 0)[:, :, ::-1], on_slab
    )
    tilted = ct_slab.affine.copy()
    tilted[1, 2] = 0.8
    assert dice(api.segment("pancreas", api.Volume(ct_slab.array, tilted)).segmentation.label_map(), on_slab) > 0.95


def test_r5_a_thin_sliced_scan_gives_the_same_organ_without_copies_of_the_volume(ct, whole):
    thin = api.Volume(np.repeat(ct.array[:40].astype(np.int16), 5, 0), ct.affine @ np.diag([1, 1, 0.2, 1]))
    tracemalloc.start()
    labels = api.segment("pancreas", thin).segmentation.label_map()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert dice(labels[2::5], whole.segmentation.label_map()[:40]) > 0.88
    assert peak < 3 * thin.array.nbytes


def test_r6_an_mri_and_a_head_get_a_cause_and_no_mask(ppai, t2_path, tmp_path):
    assert "like an MRI" in ppai("segment", "pancreas", t2_path, "-o", tmp_path / "a.nrrd", code=2).error
    radius = np.linalg.norm((np.indices((30, 256, 256)).T - [15, 128, 128]) * [5, 0.9, 1], axis=-1).T
    head = save(
        np.select([radius < 72, radius < 80], [35, 1000], -1000).astype(np.int16), tmp_path / "head.nrrd", (1, 1, 5)
    )
    assert "like a head" in ppai("segment", "pancreas", head, "-o", tmp_path / "a.nrrd", code=3).error
    assert not (tmp_path / "a.nrrd").exists()


def test_a_pelvis_that_no_model_has_seen_holds_no_pancreas_and_the_advice_fits(data):
    scan = to_axial(api.read_volume(data / "abdomen_ct/example_3mm.nii.gz"))
    pelvis = scan.cropped((slice(0, 20), *scan.grid.box[1:]))
    with pytest.raises(api.NoConfidentResult, match="an ROI"):
        api.segment("pancreas", pelvis)
    roi = Roi(pelvis.grid.corners().mean(0), np.eye(3), np.array([90.0, 60, 40]))
    with pytest.raises(api.NoConfidentResult) as declined:
        api.segment("pancreas", pelvis, roi=Markups((roi,)))
    assert "an ROI" not in str(declined.value)
