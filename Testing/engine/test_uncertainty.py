import numpy as np
import SimpleITK as sitk
from scipy import stats

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from Testing.helpers import geometry, load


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
    ppai(*words, tmp_path / "unsure.nii.gz")
    assert np.allclose(geometry(sitk.ReadImage(str(tmp_path / "unsure.nii.gz"))), geometry(image), atol=1e-3)
    unsure, ours, truth = load(tmp_path / "unsure.nii.gz"), load(tmp_path / "mask.nrrd"), sitk.GetArrayFromImage(manual)
    wrong, right = unsure[ours != truth], unsure[(ours == truth) & (truth > 0)]
    assert 0 <= unsure.min() < unsure.max() <= 1
    assert stats.mannwhitneyu(wrong, right).statistic / (wrong.size * right.size) > 0.8
    assert "--overwrite" in ppai(*words[:4], tmp_path / "b.nrrd", words[5], tmp_path / "unsure.nii.gz", code=2).error


def test_the_pancreas_has_an_uncertainty_too(ct_slab):
    result = api.segment("pancreas", ct_slab)
    unsure, organ = result.uncertainty(), result.segmentation.mask().on(ct_slab.grid)
    assert unsure.grid.matches(ct_slab.grid) and unsure.array[organ].mean() > 10 * unsure.array[~organ].mean()


def test_a_batch_writes_the_uncertainty_apart_from_the_masks_and_leaves_no_stale_one(ppai, phantom, tmp_path):
    write_image_file(phantom[0], tmp_path / "scans/a.nrrd")
    words = "batch", "segment", tmp_path / "scans", "-o", tmp_path / "out"
    ppai(*words, "--uncertainty")
    assert load(tmp_path / "out/uncertainty/a.nrrd").shape == phantom[0].array.shape
    assert ppai(*words, "--uncertainty").reused == 1
    assert ppai(*words, "--refresh").reused == 0 and not (tmp_path / "out/uncertainty/a.nrrd").exists()
