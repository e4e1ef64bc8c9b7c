"""What a mask does not say stays unknown: in JSON, in the tables and in words."""

import numpy as np
import pytest
from pytest import approx

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.segment_files import segmentation_of_labels
from prostate_pancreas_ai.imaging.volume import Volume
from prostate_pancreas_ai.measure.words import patient_metrics
from Testing.helpers import box, measured, named, rows_of
from Testing.phantoms import adc_map, grid_of, prostate

GRID = grid_of((64, 50, 54), (1, 1, 3))
ORGAN = box((2, 28), (2, 28), (2, 28))
NOTHING = box((0, 0))


@pytest.mark.parametrize(
    ("masks", "options", "count"),
    [
        ({}, {}, None),
        ({"Tumor": NOTHING}, {}, 0),
        ({"Lesions": NOTHING}, {}, 0),
        ({}, {"lesions": segmentation_of_labels(Volume(NOTHING, np.eye(4)), "none")}, 0),
        ({}, {"labels": {1: "pancreas", 2: "cancer"}}, 0),
        ({}, {"labels": {1: "pancreas", 2: "duodenum"}}, None),
    ],
)
def test_only_a_mask_with_a_place_for_lesions_can_have_none(masks, options, count):
    found = measured(named({"Pancreas": ORGAN, **masks}), **options)
    assert (found["lesion_count"], found["lesions"]) == (count, [])
    assert dict(patient_metrics(found))["Lesions"] == ("not looked for" if count is None else "0")


def test_unnamed_values_have_no_count_of_lesions_until_the_organ_is_given(data, tmp_path):
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/a.nii.gz").symlink_to(data / "pancreas_labels3d/msd_001.nii.gz")
    summary = api.batch_measure(tmp_path / "masks", tmp_path / "out", report=False).summary()
    assert rows_of(tmp_path / "out/patients.csv")[0]["lesion_count"] == "" and "--organ" in summary["notes"][0]
    api.batch_measure(tmp_path / "masks", tmp_path / "named", organ="pancreas", report=False)
    assert rows_of(tmp_path / "named/patients.csv")[0]["lesion_count"] == "1"


def test_a_mask_of_both_organs_needs_the_organ_or_a_scan(data):
    with pytest.raises(api.InputError, match=r"both the prostate and the pancreas.*--organ"):
        api.measure(data / "abdomen_ct/example_3mm_organs.nii.gz")
    both = named({"Prostate": box((2, 10), (2, 28), (2, 28)), "Pancreas": box((15, 28), (2, 28), (2, 28))})
    assert measured(both, organ="pancreas")["organ"]["name"] == "organ"
    assert api.measure(both, image=Volume(ORGAN, np.eye(4), "CT")).summary()["organ"] == "pancreas"


def test_candidates_under_the_threshold_are_told_and_the_mask_remembers_them(data, tmp_path):
    study = data / "prostate_dicom/ProstateX-0000"
    first = api.measure(None, tmp_path, image=study, report=False).summary()
    listed = api.classify_prostate(study, whole_outlines=True).summary()["candidates"]
    assert listed and not any(candidate["above_threshold"] for candidate in listed)
    assert rows_of(tmp_path / "patients.csv")[0]["uncounted_candidates"] == str(len(listed))
    for summary in (first, api.measure(tmp_path / "segmentation.seg.nrrd").summary()):
        assert dict(patient_metrics(summary))["Lesions"] == f"0 counted, {len(listed)} under the threshold"


def test_no_diameter_runs_across_separate_lesions():
    three = measured(prostate(GRID))
    assert [three["tumor"][name] for name in ("longest_axial_mm", "short_axis_mm", "longest_3d_mm")] == [None] * 3
    assert three["tumor"]["volume_ml"] == approx(sum(lesion["volume_ml"] for lesion in three["lesions"]))
    assert measured(prostate(GRID, {"Lesion": ((0, 0, 0), 5)}))["tumor"]["longest_axial_mm"] == approx(10, abs=1)
    apart = measured(named({"Nodes": box((2, 8), (2, 8), (2, 8)) | box((2, 8), (20, 26), (20, 26))}))
    assert apart["Nodes"]["longest_axial_mm"] is None


def test_a_prostate_that_is_cut_off_has_no_levels_or_sectors():
    grid = grid_of((100, 90, 30), (1, 1, 3))
    for image in (adc_map(grid), None):
        lesion = measured(prostate(grid), image=image)["Lesion 1"]
        assert [lesion[name] for name in ("side", "zone", "level", "sector")] == ["left", "peripheral_zone", None, None]
