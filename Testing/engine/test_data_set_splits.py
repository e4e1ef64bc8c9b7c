"""imagesTs is never learned from."""

import shutil

import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.fingerprint import fingerprint
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.training.held_out import with_held_out
from Testing.helpers import box


@pytest.fixture
def exported(tmp_path):
    lines = ["case,image,mask,split"]
    for seed, split in enumerate(["train"] * 4 + ["test"]):
        scan, mask = prostate_phantom(seed)
        write_image_file(scan, tmp_path / f"{seed}.nrrd", compress=False)
        write_segmentation(mask, tmp_path / f"{seed}.seg.nrrd")
        lines.append(f"p{seed},{seed}.nrrd,{seed}.seg.nrrd,{split}")
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    api.export_nnunet(tmp_path / "cases.csv", tmp_path / "Dataset001_A", organ="prostate")
    return tmp_path / "Dataset001_A"


def test_our_own_export_gives_back_its_test_cases_as_test_cases(exported):
    cohort = read_cohort(exported)
    assert [case.split for case in cohort.cases] == ["train"] * 4 + ["test"]
    assert {case.image.parent.name for case in cohort.rows("train")} == {"imagesTr"}


def test_unlabelled_test_scans_are_listed_but_neither_held_out_nor_scored(exported):
    shutil.rmtree(exported / "labelsTs")
    cohort = read_cohort(exported)
    assert len(cohort.cases) == 5
    assert {case.image.parent.name for case in with_held_out(cohort, set()).rows("test")} == {"imagesTr"}
    assert api.evaluate("prostate-zones", exported)["patients"] == 4


def test_a_decathlon_with_unlabelled_test_scans_trains_the_pancreas(ct_slab, tmp_path):
    slab = ct_slab.cropped((slice(0, 4), slice(140, 340), slice(180, 420)))
    scans = [slab.with_array(slab.array + offset) for offset in range(4)]
    labels = slab.with_array(box((1, 3), (80, 110), (100, 150), shape=slab.array.shape))
    for index, scan in enumerate(scans[:3]):
        write_image_file(scan, tmp_path / f"set/imagesTr/pancreas_{index}.nii.gz")
        write_image_file(labels, tmp_path / f"set/labelsTr/pancreas_{index}.nii.gz")
    write_image_file(scans[3], tmp_path / "set/imagesTs/pancreas_3.nii.gz")
    (tmp_path / "set/dataset.json").write_text('{"labels": {"0": "background", "1": "pancreas", "2": "cancer"}}')
    card = api.train("pancreas-organ", tmp_path / "set", tmp_path / "model", steps=1)
    assert set(card.training["fingerprints"]) == {fingerprint(scan) for scan in scans[:3]}
