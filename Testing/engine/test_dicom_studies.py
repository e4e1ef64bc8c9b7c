"""Untidy studies, built from small random stacks."""

import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.core.errors import describe_publicly
from prostate_pancreas_ai.imaging.dicom.tags import acquisition_of_file
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.resample import resample
from Testing.dicom_files import (
    by_dcm2niix,
    image,
    item,
    needs_seg_writer,
    save_dataset,
    write_enhanced,
    write_stack,
)
from Testing.helpers import named

VALUES = np.random.default_rng(0).integers(0, 900, (16, 12, 10))
HEIGHTS = 3 * np.arange(16)
AFFINE = np.array([[1, 0, 0, -10], [0, 1, 0, -20], [0, 0, 3, 0], [0, 0, 0, 1]])
SAGITTAL = [0, 1, 0, 0, 0, -1]
T2 = {"SeriesDescription": "t2_tse_tra"}


def assert_is_the_stack(volume, values=VALUES):
    assert np.array_equal(volume.array, values) and np.allclose(volume.affine, AFFINE)


def without_file_header(folder):
    for path in list(folder.iterdir()):
        dataset = pydicom.dcmread(path)
        start = 144 + dataset.file_meta.FileMetaInformationGroupLength
        path.with_suffix("").write_bytes(path.read_bytes()[start:])
        path.unlink()


def screen_save(folder):
    picture = image(np.zeros((30, 30)), SOPClassUID=uid.SecondaryCaptureImageStorage)
    save_dataset(picture, folder / "save.dcm")
    write_stack(folder, VALUES[:1] + 1, [6], SOPClassUID=uid.SecondaryCaptureImageStorage)


def structure_set(folder):
    dataset = item(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID="1.9", Modality="RTSTRUCT")
    save_dataset(dataset, folder / "rs.dcm")


UNTIDY = {
    "a localizer": lambda folder: write_stack(folder, VALUES[:1] + 1, [9], ImageType=["ORIGINAL", "", "LOCALIZER"]),
    "an unmarked planning image": lambda folder: write_stack(folder, VALUES[:2], ImageOrientationPatient=SAGITTAL),
    "a second copy": lambda folder: shutil.copytree(folder, folder.parent / "copy").rename(folder / "copy"),
    "copies with new UIDs": lambda folder: write_stack(folder, VALUES[3:9], HEIGHTS[3:9], **T2),
    "screen saves": screen_save,
    "a structure set": structure_set,
    "no file header": without_file_header,
    "a sagittal T2": lambda folder: write_stack(folder, VALUES, number=2, ImageOrientationPatient=SAGITTAL, **T2),
    "a b2000": lambda folder: write_stack(folder, VALUES, number=2, SeriesDescription="b2000", EchoTime=80),
    "a T2 map": lambda folder: write_stack(folder, VALUES + 1, number=2, SeriesDescription="T2 map"),
    "a later fat-suppressed T2": lambda folder: write_stack(folder, VALUES + 1, number=2, ScanOptions="FS", **T2),
    "a later T2 of the pelvis": lambda folder: write_stack(folder, VALUES, number=2, PixelSpacing=[30, 30], **T2),
    "an aborted repeat": lambda folder: write_stack(folder, VALUES[:6], number=2, **T2),
}


@pytest.mark.parametrize("untidy", UNTIDY)
def test_the_t2_is_found_whatever_lies_beside_it(tmp_path, untidy):
    folder = write_stack(tmp_path / "study", VALUES, SpacingBetweenSlices=0, **T2)
    UNTIDY[untidy](folder)
    assert_is_the_stack(api.read_volume(folder, "MR"))


def test_a_header_with_a_long_private_block_is_read_whole(tmp_path):
    for path in write_stack(tmp_path, VALUES).iterdir():
        dataset = pydicom.dcmread(path)
        dataset.add_new(0x00191001, "OB", bytes(200_000))
        dataset.save_as(path)
    assert_is_the_stack(api.read_volume(tmp_path))


def test_a_zipped_study_is_read_and_is_a_case(tmp_path):
    write_stack(tmp_path / "study/t2", VALUES)
    path = shutil.make_archive(tmp_path / "cohort/one", "zip", tmp_path / "study")
    assert_is_the_stack(api.read_volume(path))
    assert [case.id for case in read_cohort(tmp_path / "cohort").cases] == ["one"]
    with pytest.raises(api.InputError, match="Give the zip itself"):
        api.read_volume(tmp_path / "cohort")


@given(st.integers(5, 9), st.integers(0, 2), st.booleans(), st.sampled_from(["MR", "CT"]))
def test_two_acquisitions_that_meet_are_one_stack(tmp_path_factory, seam, overlap, downwards, modality):
    folder = tmp_path_factory.mktemp("seam")
    parts = [slice(0, seam + overlap), slice(seam, 16)][:: -1 if downwards else 1]
    expected = VALUES + 1
    expected[parts[0]] -= 1
    for number, part in enumerate(parts):
        write_stack(folder, VALUES[part] + number, HEIGHTS[part], AcquisitionNumber=number + 1, modality=modality)
    assert_is_the_stack(api.read_volume(folder), expected)


def test_odd_and_even_slices_of_two_acquisitions_are_one_stack(tmp_path):
    for first in (0, 1):
        write_stack(tmp_path, VALUES[first::2], HEIGHTS[first::2], AcquisitionNumber=first + 1)
    assert_is_the_stack(api.read_volume(tmp_path))


@pytest.mark.parametrize(("numbered", "shift"), [(True, 0), (False, 0), (True, 1), (True, 1.5)])
def test_of_several_contrast_phases_the_most_enhanced_is_taken_and_named(tmp_path, numbered, shift):
    phases = [VALUES % 20 + hu for hu in (30, 100, 60)]
    for at, phase in enumerate(phases):
        heights = HEIGHTS + shift * (at != 1)
        write_stack(tmp_path, phase, heights, modality="CT", AcquisitionNumber=at + 1 if numbered else 1)
    volume = api.read_volume(tmp_path, "CT")
    assert_is_the_stack(volume, phases[1])
    assert "3 contrast phases" in volume.notes[0] and "series 1:2" in volume.notes[0]
    assert np.array_equal(api.read_volume(tmp_path, "CT", "1:3").array, phases[2])


def test_time_points_are_never_mixed_or_guessed(tmp_path):
    for at in (1, 2):
        write_stack(tmp_path, VALUES + at, TemporalPositionIdentifier=at)
    with pytest.raises(api.InputError, match=r"2 volumes at the same position.*--series 1:1 to 1:2"):
        api.read_volume(tmp_path)


def test_a_dual_echo_gives_its_t2(tmp_path):
    write_stack(tmp_path, VALUES + 1, EchoTime=12, RepetitionTime=4000)
    volume = api.read_volume(write_stack(tmp_path, VALUES, EchoTime=96, RepetitionTime=4000), "MR")
    assert_is_the_stack(volume)
    assert volume.acquisition.sequence == "T2"


def test_a_ct_with_two_spacings_is_resampled_by_position(tmp_path):
    heights = np.cumsum([0, *[5] * 4, 3.75, *[2.5] * 8])
    ramp = np.broadcast_to(8 * heights[:, None, None], (len(heights), 4, 4))
    volume = api.read_volume(write_stack(tmp_path, ramp, heights, modality="CT"))
    assert volume.grid.spacing[0] == 2.5 and "resampled to 2.5 mm" in volume.notes[0]
    assert volume.array[:, 0, 0] == pytest.approx(20 * np.arange(18), abs=0.1)


def test_rounded_positions_are_even_and_two_unmarked_stacks_are_not_interleaved(tmp_path):
    assert np.array_equal(api.read_volume(write_stack(tmp_path / "a", VALUES, (HEIGHTS / 4.8).round(1))).array, VALUES)
    for shift in (0, 1.2):
        write_stack(tmp_path / "b", VALUES, HEIGHTS + shift, modality="CT")
    with pytest.raises(api.InputError, match="two stacks are mixed"):
        api.read_volume(tmp_path / "b")


@pytest.mark.parametrize("lost", [[1], [7], [6, 8], [6, 7], [14]])
def test_lost_slices_are_not_taken_for_a_second_spacing(tmp_path, lost):
    write_stack(tmp_path, np.delete(VALUES, lost, 0), np.delete(HEIGHTS, lost), modality="CT")
    with pytest.raises(api.InputError, match="A slice is missing"):
        api.read_volume(tmp_path)


@pytest.mark.parametrize("modality", ["MR", "CT"])
def test_enhanced_frames_are_placed_and_scaled_one_by_one(tmp_path, modality):
    def scale(at):
        return {"PixelValueTransformationSequence": [item(RescaleSlope=2, RescaleIntercept=-at)]}

    order = np.random.default_rng(0).permutation(16).tolist()
    path = write_enhanced(tmp_path / "a.dcm", [(VALUES[at], HEIGHTS[at], scale(at)) for at in order], modality)
    for source in (path, tmp_path):
        assert_is_the_stack(api.read_volume(source), 2 * VALUES - np.arange(16)[:, None, None])


@needs_seg_writer
def test_a_seg_is_written_for_an_enhanced_series(tmp_path):
    write_enhanced(tmp_path / "scan/a.dcm", [(VALUES[at], HEIGHTS[at], {}) for at in reversed(range(16))])
    api.convert(named({"Prostate": VALUES > 600}, AFFINE), tmp_path / "seg.dcm", image=tmp_path / "scan", made="manual")
    assert api.compare(tmp_path / "seg.dcm", named({"Prostate": VALUES > 600}, AFFINE))["gland"]["dice"] == 1


@pytest.mark.parametrize("kind", ["real MR", "real CT", "enhanced"])
def test_dcm2niix_puts_the_same_values_in_the_same_places(data, t2_series, tmp_path, kind):
    folder = {"real MR": t2_series, "real CT": tmp_path / "scan", "enhanced": tmp_path / "scan"}[kind]
    if kind == "enhanced":
        write_enhanced(folder / "a.dcm", [(VALUES[at], HEIGHTS[at], {}) for at in range(16)])
    elif kind == "real CT":
        folder.mkdir()
        for path in sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(data / "abdomen_ct/cb001_dicom"))[:6]:
            shutil.copy(path, folder)
    ours, theirs = api.read_volume(folder), api.read_volume(by_dcm2niix(folder, tmp_path / "out")[1])
    assert np.array_equal(resample(theirs, ours.grid, nearest=True), ours.array)


@pytest.mark.parametrize(
    ("tags", "sequence"),
    [
        ({"SeriesDescription": "t1_tse_tra", "EchoTime": 100}, "T1"),
        ({"SeriesDescription": "t2_tse_tra", "EchoTime": 9, "RepetitionTime": 600}, "T1"),
        ({"SeriesDescription": "AX PROSTATE", "EchoTime": 110, "DiffusionBValue": 0}, "T2"),
        ({"SeriesDescription": "Ax T2 FRFSE", "ScanningSequence": "SE", "vendor": "GE MEDICAL SYSTEMS", "b": 4}, "T2"),
        ({"SeriesDescription": "Ax FOCUS b1400", "EchoTime": 70}, "diffusion"),
        ({"SeriesDescription": "t2 trace", "DiffusionBValue": 800}, "diffusion"),
        ({"SeriesDescription": "Apparent Diffusion Coefficient (mm2/s)", "DiffusionBValue": 800}, "ADC"),
        ({"SeriesDescription": "Exponential Apparent Diffusion Coefficient"}, "other"),
        ({"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]}, "ADC"),
        ({"SeriesDescription": "T2 TSE FA 150"}, "T2"),
        ({"SeriesDescription": "prostate visit1", "EchoTime": 100}, "T2"),
        ({}, None),
    ],
)
def test_the_header_states_the_sequence(tmp_path, tags, sequence):
    assert acquisition_of_file(write_stack(tmp_path, VALUES[:1], **tags) / "1.dcm")[1].sequence == sequence


def test_scans_are_told_apart_by_patient_without_naming_one(tmp_path):
    changes = {None: {}, "patient": {"PatientID": "7654321"}, "frame": {"FrameOfReferenceUID": "1.9"}}
    first = api.read_volume(write_stack(tmp_path / "first", VALUES, **T2))
    for difference, tags in changes.items():
        other = api.read_volume(write_stack(tmp_path / str(difference), VALUES, **T2, **tags))
        write_image_file(other, tmp_path / "a.nrrd", other.header_fields())
        handed = api.read_volume(tmp_path / "a.nrrd")
        assert (handed.modality, handed.acquisition.sequence) == ("MR", "T2")
        assert first.acquisition.differs_from(handed.acquisition) == difference
        assert "7654321" not in repr(other.acquisition)


def test_the_t2_of_two_patients_is_not_chosen_and_their_descriptions_stay_out_of_tables(tmp_path):
    for number, patient in enumerate(("K4711", "K4712"), 1):
        write_stack(tmp_path, VALUES, number=number, PatientID=patient, SeriesDescription=f"t2 {patient}")
    with pytest.raises(api.InputError, match="2 series of axial T2, from different exams") as refusal:
        api.read_volume(tmp_path, "MR")
    assert "K471" not in describe_publicly(refusal.value) and str(tmp_path) not in describe_publicly(refusal.value)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
        ({"PixelSpacing": [0, 0]}, "no valid pixel spacing"),
        ({"ImagePositionPatient": None}, "no image with a position"),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(tmp_path, tags, cause):
    with pytest.raises(api.InputError, match=cause):
        api.read_volume(write_stack(tmp_path, VALUES, **tags))
