import numpy as np
import pytest
import SimpleITK as sitk
from scipy import stats

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.image_files import write_image_file
from prostate_pancreas_ai.imaging.volume import AxialView, Grid, Volume
from prostate_pancreas_ai.measure.doubt import doubtful_slices
from Testing.helpers import geometry, load, rows_of


@pytest.mark.parametrize("seed", range(6))
def test_the_slices_to_check_are_the_files_own_whatever_its_axes_and_are_not_neighbours(seed):
    random = np.random.default_rng(seed)
    order, affine = random.permutation(3), np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.eye(3)[:, order] * random.choice([-2, 2], 3), random.uniform(-50, 50, 3)
    stored, axis = Grid((30, 30, 30), affine), 2 - list(order).index(2)
    chances = np.zeros(stored.shape, np.float32)
    for index, chance in {4: 0.3, 11: 0.5, 12: 0.45, 20: 0.4, 26: 0.1}.items():
        np.moveaxis(chances, axis, 0)[index, 5:10, 7:12] = chance
    view = AxialView(stored)
    found = doubtful_slices(Volume(view.apply(chances), view.grid.affine).cropped(np.s_[2:29, 1:29, 3:28]), 24, stored)
    assert [one.index for one in found] == [11, 20, 4] and found[0].doubt_ml == pytest.approx(25 * 0.5 * 0.008)
    assert stored.indices(np.array(found[0].position)) == pytest.approx(np.insert([7, 9], axis, 11), abs=0.01)
    assert doubtful_slices(Volume(0 * chances, affine), 24, stored) == []


def test_the_uncertainty_lies_on_the_scans_grid_and_is_high_where_the_mask_is_wrong(ppai, data, tmp_path):
    image, manual = (
        sitk.DICOMOrient(sitk.ReadImage(str(data / f"prostate_t2/{kind}/Case00.nii.gz")), "IRA")
        for kind in ("images", "masks")
    )
    sitk.WriteImage(image, str(tmp_path / "in.nrrd"))
    words = "segment", "prostate", tmp_path / "in.nrrd", "-o", tmp_path / "mask.nrrd", "--uncertainty"
    assert "a file of their own" in ppai(*words, tmp_path / "mask.nrrd", code=2).error
    assert "also an input" in ppai(*words, tmp_path / "in.nrrd", "--overwrite", code=2).error
    assert "end the name" in ppai(*words, tmp_path / "unsure.png", code=2).error
    answer = ppai(*words, tmp_path / "unsure.nii.gz")
    assert np.allclose(geometry(sitk.ReadImage(str(tmp_path / "unsure.nii.gz"))), geometry(image), atol=1e-3)
    unsure, ours, truth = load(tmp_path / "unsure.nii.gz"), load(tmp_path / "mask.nrrd"), sitk.GetArrayFromImage(manual)
    wrong, right = unsure[ours != truth], unsure[(ours == truth) & (truth > 0)]
    assert 0 <= unsure.min() < unsure.max() <= 1
    assert stats.mannwhitneyu(wrong, right).statistic / (wrong.size * right.size) > 0.8
    doubt = unsure.sum((0, 1))
    assert doubt[[one["index"] for one in answer.slices_to_check]].mean() > doubt[ours.any((0, 1))].mean()
    assert "--overwrite" in ppai(*words[:4], tmp_path / "b.nrrd", words[5], tmp_path / "unsure.nii.gz", code=2).error


def test_the_pancreas_has_an_uncertainty_and_slices_to_check_too(ct_slab):
    result = api.segment("pancreas", ct_slab)
    unsure, organ = result.uncertainty(), result.segmentation.mask().on(ct_slab.grid)
    assert unsure.grid.matches(ct_slab.grid) and unsure.array[organ].mean() > 10 * unsure.array[~organ].mean()
    assert result.slices_to_check and all(unsure.array[one.index].max() > 0.5 for one in result.slices_to_check)


def test_a_batch_writes_the_uncertainty_apart_from_the_masks_and_leaves_no_stale_one(ppai, phantom, tmp_path):
    write_image_file(phantom[0], tmp_path / "scans/a.nrrd")
    words = "batch", "segment", tmp_path / "scans", "-o", tmp_path / "out"
    ppai(*words, "--uncertainty")
    assert load(tmp_path / "out/uncertainty/a.nrrd").shape == phantom[0].array.shape
    assert len(rows_of(tmp_path / "out/cases.csv")[0]["slices_to_check"].split()) == 3
    assert ppai(*words, "--uncertainty").reused == 1
    assert ppai(*words, "--refresh").reused == 0 and not (tmp_path / "out/uncertainty/a.nrrd").exists()
