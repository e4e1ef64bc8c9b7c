import gzip
import shutil
import struct
from types import SimpleNamespace

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from prostate_pancreas_ai import InputError, Volume, read_segmentation, read_volume
from prostate_pancreas_ai.imaging.diffusion import read_adc
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from Testing.helpers import read_dicom, save

VALUES = np.random.default_rng(0).integers(0, 999, (12, 40, 40)).astype(np.int16)
SHEARED = np.array([[0.8, 0, 0, 3], [0, 0.8, 0.9, -7], [0, 0, 3, 11], [0, 0, 0, 1]])
TO_RAS = np.diag([-1, -1, 1, 1])


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd", "a.mha"])
def test_g2_r3_a_sheared_grid_survives_every_format(tmp_path, name):
    path = tmp_path / "Müller 病人" / name
    write_image_file(Volume(VALUES, SHEARED), path)
    again = read_volume(path)
    assert np.array_equal(again.array, VALUES) and np.allclose(again.affine, SHEARED, atol=1e-5)
    if ".nii" in name:
        assert np.allclose(TO_RAS @ nibabel.load(path).affine, SHEARED, atol=1e-5)


@pytest.mark.parametrize("skew", [1e-3, 0.9])
def test_g2_a_nifti_whose_axes_are_not_square_is_placed_as_nibabel_places_it(tmp_path, skew):
    affine = SHEARED.copy()
    affine[1, 2] = skew
    nibabel.save(nibabel.Nifti1Image(VALUES.T, TO_RAS @ affine), tmp_path / "a.nii.gz")
    assert np.allclose(read_volume(tmp_path / "a.nii.gz").affine, affine, atol=2e-3)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd", "a.mha"])
@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("share", [0, 0.01, 0.6, 0.999])
def test_r7_a_file_cut_short_is_refused(tmp_path, name, compress, share):
    write_image_file(Volume(VALUES, np.eye(4)), tmp_path / name, compress=compress)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="incomplete"):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("name", ["a.NII.GZ", "a.Nii.gz", "a.NII", "a.NRRD", "a.MHA"])
def test_an_ending_may_have_any_letter_case(tmp_path, name):
    save(VALUES, tmp_path / name.lower()).rename(tmp_path / name)
    assert np.array_equal(read_volume(tmp_path / name).array, VALUES)
    write_image_file(Volume(VALUES + 1, SHEARED), tmp_path / f"b{name}")
    assert np.array_equal(read_volume(tmp_path / f"b{name}").array, VALUES + 1)


def test_a_nifti_is_read_by_its_content_and_never_from_its_namesake(tmp_path):
    save(VALUES, tmp_path / "a.nii.gz"), save(VALUES + 1, tmp_path / "a.nii")
    shutil.copy(tmp_path / "a.nii.gz", tmp_path / "packed.nii"), shutil.copy(tmp_path / "a.nii", tmp_path / "b.nii.gz")
    for name, added in {"a.nii.gz": 0, "packed.nii": 0, "a.nii": 1, "b.nii.gz": 1}.items():
        assert np.array_equal(read_volume(tmp_path / name).array, VALUES + added), name


def test_on_windows_itk_is_given_only_ascii_names(tmp_path, monkeypatch):
    names, write, name_file = [], sitk.WriteImage, sitk.ImageFileReader.SetFileName
    monkeypatch.setattr("prostate_pancreas_ai.imaging.formats.itk.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(sitk, "WriteImage", lambda image, name, *more: (names.append(name), write(image, name, *more)))
    monkeypatch.setattr(sitk.ImageFileReader, "SetFileName", lambda it, name: (names.append(name), name_file(it, name)))
    write_image_file(Volume(VALUES, np.eye(4)), tmp_path / "Müller/病人.nrrd")
    assert np.array_equal(read_volume(tmp_path / "Müller/病人.nrrd").array, VALUES)
    assert len(names) == 3 and all(map(str.isascii, names))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_2_is_read_and_refused_when_cut_short(tmp_path, name):
    nibabel.save(nibabel.Nifti2Image(VALUES.T, TO_RAS @ SHEARED), tmp_path / name)
    volume = read_volume(tmp_path / name)
    assert np.array_equal(volume.array, VALUES) and np.allclose(volume.affine, SHEARED)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-900])
    with pytest.raises(InputError, match="incomplete"):
        read_volume(tmp_path / name)


@pytest.mark.parametrize("code", [1, 2, 4])
def test_the_sform_wins_over_a_stale_qform(tmp_path, code):
    moved = np.array([[0, -0.8, 0, 30], [0.8, 0, 0, -7], [0, 0, 3, 11], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(VALUES.T, None)
    image.set_qform(np.diag([0.8, 0.8, 3, 1]), 1), image.set_sform(TO_RAS @ moved, code)
    nibabel.save(image, tmp_path / "a.nii")
    assert np.allclose(read_volume(tmp_path / "a.nii").affine, moved, atol=1e-4)


@pytest.mark.parametrize("kind", [np.uint8, np.int8, np.int16])
def test_scaled_labels_are_labels_and_scaled_probabilities_are_not(tmp_path, kind):
    labels = np.array([0, 1, 2, 7, 40])[VALUES % 5]
    for name, values in {"labels.nii": labels, "soft.nii": VALUES / 999}.items():
        nibabel.save(nibabel.Nifti1Image(values.T.astype(float), np.eye(4), dtype=kind), tmp_path / name)
    assert np.array_equal(read_segmentation(tmp_path / "labels.nii").label_map(), labels)
    with pytest.raises(InputError, match="fractions"):
        read_segmentation(tmp_path / "soft.nii")


def test_a_decathlon_scan_gives_the_channel_that_its_data_set_names(tmp_path):
    (tmp_path / "imagesTr").mkdir()
    (tmp_path / "dataset.json").write_text('{"modality": {"0": "ADC", "1": "T2"}}')
    nibabel.save(nibabel.Nifti1Image(np.stack([VALUES.T + 1, VALUES.T], -1), np.eye(4)), tmp_path / "imagesTr/a.nii")
    assert np.array_equal(read_volume(tmp_path / "imagesTr/a.nii", "MR").array, VALUES)
    assert np.array_equal(read_adc(tmp_path / "imagesTr/a.nii").array, VALUES + 1)


def test_a_header_that_claims_too_much_is_refused_before_reading(tmp_path):
    content = bytearray(gzip.decompress(save(VALUES, tmp_path / "a.nii.gz").read_bytes()))
    content[42:48] = struct.pack("<3h", 9000, 9000, 9000)
    (tmp_path / "big.nii").write_bytes(content)
    with pytest.raises(InputError, match="9000x9000x9000"):
        read_volume(tmp_path / "big.nii")


def test_d1_a_series_or_a_colour_image_is_refused_and_a_series_of_one_is_read(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.ones((4, 4, 4, 3), np.int16), np.eye(4)), tmp_path / "series.nii.gz")
    nibabel.save(nibabel.Nifti1Image(VALUES.T[..., None], np.eye(4)), tmp_path / "one.nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray(np.ones((4, 4, 4, 3), np.uint8), isVector=True), str(tmp_path / "rgb.nrrd"))
    assert np.array_equal(read_volume(tmp_path / "one.nii.gz").array, VALUES)
    for name, cause in (("series.nii.gz", "4D series of 3"), ("rgb.nrrd", "RGB image or a sequence")):
        with pytest.raises(InputError, match=cause):
            read_volume(tmp_path / name)


def test_g7_a_study_gives_its_axial_t2_as_itk_reads_it(study):
    ours, theirs = read_volume(study, "MR"), read_dicom(study / "04-t2_tse_tra")
    assert np.array_equal(ours.array, sitk.GetArrayFromImage(theirs))
    assert np.allclose(
        ours.grid.positions([18, 383, 100]), theirs.TransformIndexToPhysicalPoint((100, 383, 18)), atol=0.01
    )


def test_g7_of_two_axial_t2_the_repeat_is_taken_and_named_and_the_other_can_be_chosen(data):
    folder = data / "prostate_dicom/ProstateX-0001"
    taken = read_volume(folder, "MR")
    assert taken.notes == ("Of the axial T2 series 6, 10, series 10 was taken: it was acquired last.",)
    assert np.array_equal(taken.array, read_volume(folder / "10-t2_tse_tra").array)
    assert np.array_equal(read_volume(folder, "MR", "6.0").array, read_volume(folder / "06-t2_tse_tra").array)


def test_g7_several_b_values_are_never_interleaved(study):
    with pytest.raises(InputError, match="3 volumes at the same position, at b = 50, 400, 800"):
        read_volume(study / "06-ep2d_diff_tra_DYNDIST")


@pytest.fixture
def files(study, tmp_path):
    folder = shutil.copytree(study / "04-t2_tse_tra", tmp_path / "t2", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return sorted(folder.iterdir(), key=lambda path: pydicom.dcmread(path).ImagePositionPatient[2])


def test_g7_a_missing_slice_is_named(files):
    files[7].unlink()
    with pytest.raises(InputError, match=f"gap of 6.0 mm between {files[6].name} and {files[8].name}"):
        read_volume(files[0].parent)


@pytest.mark.parametrize(("index", "keep"), [(7, 0.6), (0, 0.6), (0, 0.002), (18, 0)])
def test_r7_a_dicom_file_cut_short_is_refused_even_at_the_end_of_the_stack(files, index, keep):
    files[index].write_bytes(files[index].read_bytes()[: int(keep * files[index].stat().st_size)])
    with pytest.raises(InputError, match=files[index].name):
        read_volume(files[0].parent)


def test_g2_a_tilted_gantry_puts_every_slice_where_its_header_says(files):
    for index, path in enumerate(files):
        header = pydicom.dcmread(path)
        header.ImageOrientationPatient, header.ImagePositionPatient = [1, 0, 0, 0, 0.96, -0.28], [5, 7, 3 * index]
        header.save_as(path)
    (files[0].parent / "notes.txt").write_text("not DICOM")
    assert np.allclose(read_volume(files[0].parent).grid.positions([10, 100, 0]), [5, 7 + 48, 30 - 14])
