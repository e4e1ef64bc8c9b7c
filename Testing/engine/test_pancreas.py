import tracemalloc

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.structures import NEIGHBOURS
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Markups, Roi
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.volume import to_axial
from Testing.helpers import dice, load, save

NEIGHBOUR_FLOORS = {
    "aorta": 0.89,
    "inferior_vena_cava": 0.87,
    "portal_vein_and_splenic_vein": 0.74,
    "duodenum": 0.8,
    "stomach": 0.88,
}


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


@pytest.mark.parametrize(("patient", "floor"), [("nih_0001", 0.79), ("nih_0002", 0.69)])
def test_a_patient_that_the_network_never_saw_is_outlined_on_the_whole_scan(data, patient, floor):
    scan, manual = (data / f"abdomen_whole/{patient}{ending}.nii.gz" for ending in ("", "_mask"))
    assert dice(api.segment("pancreas", scan).segmentation.label_map(), load(manual)) > floor


def test_a_fatty_gland_is_found_in_a_scan_from_chest_to_pelvis(data):
    scan = api.read_volume(data / "abdomen_ct/example_3mm.nii.gz")
    theirs = resample(api.read_volume(data / "abdomen_ct/example_3mm_pancreas.nii.gz"), scan.grid, nearest=True)
    assert dice(api.segment("pancreas", scan).segmentation.label_map(), theirs) > 0.62


def test_the_neighbours_agree_with_totalsegmentators_and_leave_the_pancreas_as_it_was(ppai, data, tmp_path):
    scan = api.read_volume(data / "abdomen_ct/example_3mm.nii.gz")
    theirs = read_segmentation(data / "abdomen_ct/example_3mm_organs.nii.gz")
    alone, result = api.segment("pancreas", scan), api.segment("pancreas", scan, neighbours=True)
    assert result.volumes_ml == alone.volumes_ml and result.neighbours == list(NEIGHBOURS)
    masks = {name: result.segmentation.mask(name).on(scan.grid) for name in ("pancreas", *NEIGHBOURS)}
    assert np.sum(list(masks.values()), 0).max() == 1
    assert np.array_equal(masks["pancreas"], alone.segmentation.label_map())
    for name, floor in NEIGHBOUR_FLOORS.items():
        assert dice(masks[name], theirs.mask(name).on(scan.grid)) > floor, name
    refusal = ppai(
        "segment", "prostate", data / "abdomen_ct/example_3mm.nii.gz", "--neighbours", "-o", tmp_path / "a.nrrd", code=2
    )
    assert "only around the pancreas" in refusal.error


def test_the_aorta_is_one_vessel_beside_the_spine_and_no_rail_of_the_table(ct):
    aorta = api.segment("pancreas", ct, neighbours=True).segmentation.mask("aorta")
    height_mm, depth_mm, width_mm = aorta.voxels.shape * ct.grid.spacing
    assert height_mm > 150 and depth_mm < 110 and width_mm < 70


def test_a_declined_scan_gives_its_draft_on_request_marked_as_doubtful(ppai, ct, whole, tmp_path):
    tight = ct.cropped(tuple(slice(part.start - 1, part.stop + 1) for part in whole.segmentation.mask().box))
    write_image_file(tight, tmp_path / "tight.nrrd")
    words = "segment", "pancreas", tmp_path / "tight.nrrd", "-o", tmp_path / "draft.seg.nrrd"
    assert "--anyway" in ppai(*words, code=3).error
    assert ppai(*words, "--anyway").doubtful and not whole.summary()["doubtful"]
    (draft,) = read_segmentation(tmp_path / "draft.seg.nrrd").segments
    assert (draft.name, draft.key) == ("Pancreas (doubtful)", "pancreas")
    assert dice(draft.mask.on(tight.grid), np.pad(whole.segmentation.mask().voxels, 1)) > 0.7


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
