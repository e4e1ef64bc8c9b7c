import nibabel
import numpy as np
import pytest
from pydicom import uid

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.diffusion import read_adc, read_high_b
from prostate_pancreas_ai.imaging.resample import resample
from Testing.dicom_files import VENDORS, by_dcm2niix, item, write_enhanced, write_stack

ADC = np.random.default_rng(0).integers(500, 2000, (5, 8, 6))
ADC_TYPE = ["DERIVED", "PRIMARY", "ADC"]


def signal(b):
    return np.round(30_000 * np.exp(-1e-6 * b * ADC))


def assert_computed(source):
    adc, high_b = read_adc(source), read_high_b(source)
    assert adc.array == pytest.approx(ADC, abs=2) and high_b.array == pytest.approx(signal(1400), rel=0.005)
    assert (adc.acquisition.sequence, high_b.acquisition.b_value) == ("ADC", 1400)
    assert "ADC was computed from b = " in adc.notes[0] and "1400 image was computed" in high_b.notes[0]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize("vendor", [None, *VENDORS])
def test_each_vendors_series_is_split_by_b_value(tmp_path, vendor, syntax):
    for b in (800, 0, 1500):
        # Above 1000 the signal falls more slowly, which must not reach the ADC.
        write_stack(tmp_path, signal(b) + 900 * (b > 1000), b=b, vendor=vendor, syntax=syntax, ScanningSequence="EP")
    high_b = read_high_b(tmp_path)
    assert np.array_equal(high_b.array, signal(1500) + 900) and high_b.acquisition.b_value == 1500
    assert read_adc(tmp_path).array == pytest.approx(ADC, abs=2)


@pytest.mark.parametrize("separate", [False, True])
def test_what_a_study_lacks_is_computed_and_said(tmp_path, separate):
    for number, b in enumerate((50, 400, 800), 1):
        write_stack(tmp_path, signal(b), b=b, number=number if separate else 1)
    assert_computed(tmp_path)


def test_directions_are_averaged_into_the_trace(tmp_path):
    write_stack(tmp_path, signal(0), SeriesDescription="dwi")
    for b, factor in ((795, 1.25), (800, 1), (805, 0.8)):
        write_stack(tmp_path, signal(800) * factor, b=b, SeriesDescription="dwi")
    assert_computed(tmp_path)


def test_an_enhanced_file_with_b_values_and_an_adc_among_its_frames(tmp_path):
    def frames(values, b, kind):
        groups = {"MRDiffusionSequence": [item(DiffusionBValue=b)], "MRImageFrameTypeSequence": [item(FrameType=kind)]}
        return [(pixels, 3 * at, groups) for at, pixels in enumerate(values)]

    weighted = [one for b in (0, 1400) for one in frames(signal(b), b, ["ORIGINAL", "PRIMARY", "DIFFUSION"])]
    path = write_enhanced(tmp_path / "a.dcm", weighted + frames(ADC + 7, 0, ADC_TYPE))
    assert np.array_equal(read_adc(path).array, ADC + 7) and np.array_equal(read_high_b(path).array, signal(1400))


def test_4d_nifti_needs_its_b_values(tmp_path):
    frames = np.stack([signal(b).T for b in (800, 50, 400)], -1)
    nibabel.save(nibabel.Nifti1Image(frames, np.eye(4)), tmp_path / "dwi.nii.gz")
    with pytest.raises(api.InputError, match=r"no b-values.*dwi\.bval"):
        read_adc(tmp_path / "dwi.nii.gz")
    for text, cause in {"800 50": "each of the 3 volumes", "50 800 400": "wrong order"}.items():
        (tmp_path / "dwi.bval").write_text(text)
        with pytest.raises(api.InputError, match=cause):
            read_adc(tmp_path / "dwi.nii.gz")
    (tmp_path / "dwi.bval").write_text("800 50 400\n")
    assert_computed(tmp_path / "dwi.nii.gz")


def test_a_lone_low_b_is_never_scored_as_high_b(tmp_path):
    write_stack(tmp_path, signal(50), b=50, SeriesDescription="DWI")
    with pytest.raises(api.InputError, match="b = 50, which is a low b-value"):
        read_high_b(tmp_path)
    write_stack(tmp_path, ADC, number=2, ImageType=ADC_TYPE, RescaleSlope=0.001, RescaleIntercept=0)
    computed = read_high_b(tmp_path)
    assert computed.array == pytest.approx(signal(1400), rel=0.005) and "ADC of series 2" in computed.notes[0]


def test_tags_come_before_names_and_names_serve_without_tags(tmp_path):
    write_stack(tmp_path, signal(50), number=1, b=50, SeriesDescription="DWI b2000")
    write_stack(tmp_path, signal(1400), number=2, SeriesDescription="Ax FOCUS b1400")
    assert np.array_equal(read_high_b(tmp_path).array, signal(1400))


def test_diffusion_whose_b_values_were_removed_is_refused_for_that(tmp_path):
    for b in (50, 1400):
        write_stack(tmp_path, signal(b), SeriesDescription="ep2d_diff")
    with pytest.raises(api.InputError, match="states no b-values"):
        read_high_b(tmp_path)


def test_in_a_folder_of_two_exams_only_the_t2s_own_diffusion_is_used(tmp_path):
    t2 = api.read_volume(write_stack(tmp_path, ADC, SeriesDescription="t2"))
    write_stack(tmp_path, signal(1400), number=2, b=1400)
    write_stack(tmp_path, signal(2000), number=3, b=2000, StudyInstanceUID="1.9")
    assert np.array_equal(read_high_b(tmp_path, t2).array, signal(1400))
    with pytest.raises(api.InputError, match="several exams"):
        read_high_b(tmp_path)


def test_computed_maps_agree_with_the_scanners_own(study):
    acquired = study / "06-ep2d_diff_tra_DYNDIST"
    adc, calculated = read_adc(study), read_high_b(study)
    assert (adc.acquisition.series, calculated.acquisition.series) == ("series 7", "series 8")
    ours, high_b = read_adc(acquired).array, read_high_b(acquired).array
    both = (ours > 0) & (adc.array > 0)
    assert both.sum() > 0.98 * np.count_nonzero(adc.array)
    assert np.corrcoef(ours[both], adc.array[both])[0, 1] > 0.99
    assert np.median(ours[both] / adc.array[both]) == pytest.approx(1, abs=0.06)
    # This scanner calculated b = 1000, which its own ADC carries on to 1400.
    theirs = calculated.array * np.exp((calculated.acquisition.b_value - 1400) * 1e-6 * adc.array)
    assert np.corrcoef(high_b[both], theirs[both])[0, 1] > 0.98
    assert high_b[both].mean() == pytest.approx(theirs[both].mean(), rel=0.08)


def test_dcm2niix_splits_a_real_series_into_the_same_volumes(study, tmp_path):
    acquired = study / "06-ep2d_diff_tra_DYNDIST"
    path = by_dcm2niix(acquired, tmp_path / "out")[1]
    image = nibabel.load(path)
    frames = sorted(np.asarray(image.dataobj).T, key=lambda frame: -frame.sum(dtype=float))
    for at, frame in enumerate(frames, 1):
        ours = api.read_volume(acquired, series=f"6:{at}")
        theirs = api.Volume(frame, np.diag([-1, -1, 1, 1]) @ image.affine)
        assert np.array_equal(resample(theirs, ours.grid, nearest=True), ours.array)
        assert ours.acquisition.b_value == (50, 400, 800)[at - 1]
    assert len(frames) == 3
