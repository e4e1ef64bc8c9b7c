"""Vendors' scales, frame types and names. Each case has a true ADC, and dcm2niix reads the same files."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.diffusion import read_adc, read_high_b
from prostate_pancreas_ai.imaging.sequences import sequence_named
from Testing.dicom_files import by_dcm2niix, item, write_enhanced, write_stack

ADC = np.random.default_rng(0).integers(500, 2000, (5, 8, 6))
ADC_TYPE = ["DERIVED", "PRIMARY", "ADC"]


def signal(b):
    return 15_000 * np.exp(-1e-6 * b * ADC)


def with_scale_slope(dataset, slope):
    dataset.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", slope)
    return dataset


def write_philips(folder, values, scale_slope, **tags):
    write_stack(folder, values, Manufacturer="Philips Medical Systems", **tags)
    for path in folder.iterdir():
        with_scale_slope(pydicom.dcmread(path), scale_slope).save_as(path)
    return folder


def mapping(slope, unit, intercept=0):
    units = [item(CodeValue=unit, CodingSchemeDesignator="UCUM", CodeMeaning=unit)]
    return [item(RealWorldValueSlope=slope, RealWorldValueIntercept=intercept, MeasurementUnitsCodeSequence=units)]


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_philips_series_that_were_stretched_differently_give_the_true_adc(tmp_path, syntax):
    for number, (b, stretch) in enumerate([(0, 1.0), (800, 1.4)], 1):
        tags = {"RescaleSlope": 2.5, "RescaleIntercept": 0, "RescaleType": "normalized", "syntax": syntax}
        write_philips(
            tmp_path / "study" / str(b), signal(b) * stretch, stretch, b=b, number=number, ScanningSequence="EP", **tags
        )
    assert read_adc(tmp_path / "study").array == pytest.approx(ADC, abs=2)


def test_philips_values_are_those_of_dcm2niix(tmp_path):
    folder = write_philips(tmp_path / "t2", signal(0) / ADC, 0.37, RescaleSlope=2.5, RescaleIntercept=10)
    theirs = sitk.GetArrayFromImage(by_dcm2niix(folder, tmp_path / "out")[0])[:, ::-1]
    assert api.read_volume(folder).array == pytest.approx(theirs, rel=1e-4)


def test_an_enhanced_philips_file_has_a_scale_slope_for_each_frame(tmp_path):
    frames = []
    for b, stretch in [(0, 1.0), (800, 1.4)]:
        groups = {"MRDiffusionSequence": [item(DiffusionBValue=b)]}
        frames += [(pixels * stretch, 3 * index, groups) for index, pixels in enumerate(signal(b))]
    path = write_enhanced(tmp_path / "a.dcm", frames, Manufacturer="Philips")
    dataset = pydicom.dcmread(path)
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        stretch = 1.4 if frame.MRDiffusionSequence[0].DiffusionBValue else 1.0
        block = frame.private_block(0x2005, "Philips MR Imaging DD 005", create=True)
        block.add_new(0x0F, "SQ", [with_scale_slope(item(), stretch)])
    dataset.save_as(path)
    assert read_adc(path).array == pytest.approx(ADC, abs=2)


def test_a_philips_adc_with_a_unit_keeps_the_values_that_the_scanner_shows(tmp_path):
    tags = {"ImageType": ADC_TYPE, "RescaleSlope": 0.5, "RescaleIntercept": 0, "RescaleType": "10^-6 mm^2/s"}
    assert read_adc(write_philips(tmp_path, 2 * ADC, 7.3, **tags)).array == pytest.approx(ADC)


@pytest.mark.parametrize(
    ("unit", "rescale"), [("um2/s", {}), ("1", {}), ("um2/s", {"RescaleSlope": 0.6}), ("um2/s", {"RescaleSlope": 3})]
)
def test_the_real_world_slope_is_applied_once_to_the_stored_values(tmp_path, unit, rescale):
    write_stack(tmp_path, ADC / 0.6, ImageType=ADC_TYPE, RealWorldValueMappingSequence=mapping(0.6, unit), **rescale)
    assert read_adc(tmp_path).array == pytest.approx(ADC, abs=0.5)


def test_an_enhanced_file_has_its_real_world_slope_in_a_functional_group(tmp_path):
    groups = {"RealWorldValueMappingSequence": mapping(0.6, "um2/s", intercept=-60)}
    frames = [((pixels + 60) / 0.6, 3 * index, groups) for index, pixels in enumerate(ADC)]
    path = write_enhanced(tmp_path / "a.dcm", frames, ImageType=ADC_TYPE)
    assert read_adc(path).array == pytest.approx(ADC, abs=0.5)


@pytest.mark.parametrize("contrast", ["DIFFUSION_ATTNTD", "DIFFUSION_ANISO"])
def test_maps_among_the_frames_are_not_averaged_into_the_diffusion(tmp_path, contrast):
    frames = []
    for b, values, kind in [(0, signal(0), "NONE"), (800, signal(800), "DIFFUSION_ISO"), (800, ADC, contrast)]:
        groups = {
            "MRDiffusionSequence": [item(DiffusionBValue=b)],
            "MRImageFrameTypeSequence": [item(FrameType=["DERIVED", "PRIMARY", "DIFFUSION", kind])],
        }
        frames += [(pixels, 3 * index, groups) for index, pixels in enumerate(values)]
    assert read_adc(write_enhanced(tmp_path / "a.dcm", frames)).array == pytest.approx(ADC, abs=2)


def test_an_adc_is_told_from_an_exponential_adc_by_its_name():
    for name in ("ProstateADC", "resolveADC", "TraceADC", "RESOLVE_ADC", "PROSTATEADC", "dADC", "prostate ADC"):
        assert sequence_named(name) == "ADC", name
    for name in ("eADC", "Ax DWI eADC", "DWIeADC", "deADC", "ProstateEADC", "dwi_e-ADC", "ExpADC", "Exponential ADC"):
        assert sequence_named(name) == "other", name


@pytest.mark.parametrize(("b", "is_noted"), [(800, True), (1000, True), (1399, True), (1400, False)])
def test_a_lone_b_under_1400_is_named(tmp_path, b, is_noted):
    notes = read_high_b(write_stack(tmp_path, signal(b), b=b)).notes
    assert any(f"b = {b}, where PI-RADS asks for 1400" in note for note in notes) == is_noted
