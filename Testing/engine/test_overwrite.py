"""--overwrite never destroys a slice of a scan, or a file that a person may have made."""

import shutil

import pytest

from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from Testing.helpers import box, contents, named


@pytest.fixture
def folder(tmp_path, monkeypatch, phantom):
    for index, name in enumerate(["ann", "bo", "drawn"]):
        write_segmentation(named({"Prostate": box((5, 20), (5, 20), (5, 20 + index))}), tmp_path / f"{name}.seg.nrrd")
    write_image_file(phantom[0], tmp_path / "t2.nrrd", compress=False)
    write_segmentation(phantom[1], tmp_path / "drawn.nii.gz")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "agree ann.seg.nrrd bo.seg.nrrd -o drawn.seg.nrrd",
        "compare ann.seg.nrrd bo.seg.nrrd --differences drawn.seg.nrrd",
        "compare ann.seg.nrrd bo.seg.nrrd --report drawn.seg.nrrd",
        "convert ann.seg.nrrd -o drawn.seg.nrrd",
        "enhance t2.nrrd --steps stretch -o drawn.nii.gz",
        "segment prostate t2.nrrd -o ai.nii.gz --uncertainty drawn.nii.gz",
    ],
)
def test_a_drawn_mask_that_is_replaced_is_kept(ppai, folder, command):
    drawn = folder / command.split()[-1]
    before = drawn.read_bytes()
    ppai(*command.split(), "--overwrite")
    assert drawn.read_bytes() != before
    assert [path.read_bytes() for path in folder.glob(f".ppai/replaced/*/{drawn.name}")] == [before]


@pytest.mark.parametrize(
    "command",
    ["segment prostate study -o", "convert ann.seg.nrrd --image study -o", "compare ann.seg.nrrd bo.seg.nrrd --report"],
)
def test_a_slice_of_any_series_is_never_replaced(ppai, folder, data, command):
    shutil.copytree(data / "prostate_dicom/ProstateX-0002", folder / "study", copy_function=shutil.copyfile)
    target = next(folder.glob("study/*ADC/*.dcm"))
    target.parent.chmod(0o755)
    before = contents(folder)
    assert "image of a DICOM scan" in ppai(*command.split(), target, "--overwrite", code=2).error
    assert contents(folder) == before
