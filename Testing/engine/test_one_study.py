"""Measuring and classifying look at the same voxels, in the same units."""

from dataclasses import replace

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.alignment import on_grid
from prostate_pancreas_ai.imaging.diffusion import read_adc, read_high_b
from prostate_pancreas_ai.imaging.registration import translated
from prostate_pancreas_ai.imaging.study import read_study
from Testing.helpers import named

MOVED_MM = np.array([0.0, 8.0, 0.0])


@pytest.fixture(scope="module")
def exam(data):
    study = read_study(data / "prostate_dicom/ProstateX-0002")
    return {"image": study.t2, "adc": study.adc, "high_b": study.high_b}


@pytest.fixture(scope="module")
def moved(exam):
    return exam | {name: translated(exam[name], MOVED_MM) for name in ("adc", "high_b")}


@pytest.fixture(scope="module")
def outlined(exam):
    return api.measure(**exam)


@pytest.fixture(scope="module")
def lesion(outlined):
    mask = outlined.segmentation
    return replace(mask, segments=mask.segments[2:3])


def lesion_adc(result):
    return result.summary()["lesions"][0]["adc_mean"]


@pytest.mark.parametrize("given", ["nothing", "everything", "the lesion", "the lesion and no high b"])
def test_a_lesions_adc_stays_when_the_diffusion_has_moved(outlined, moved, lesion, given):
    mask = {"nothing": None, "everything": outlined.segmentation}.get(given, lesion)
    result = api.measure(mask, **moved | ({"high_b": None} if "no high b" in given else {}))
    assert lesion_adc(result) == pytest.approx(lesion_adc(outlined), rel=0.02)
    assert sum("was registered" in note for note in result.notes) == 1


def test_measure_samples_and_draws_the_diffusion_where_classify_put_it(moved):
    shift = api.classify_prostate(t2=moved["image"], adc=moved["adc"], high_b=moved["high_b"]).summary()
    shift = np.array(shift["diffusion_shift_mm"])
    assert shift == pytest.approx(MOVED_MM, abs=1.5)
    used = api.measure(**moved).scans
    for name in ("adc", "high_b"):
        assert used[name].affine[:3, 3] == pytest.approx(moved[name].affine[:3, 3] - shift)


def test_a_mask_that_was_drawn_on_the_adc_is_measured_where_it_was_drawn(outlined, moved, lesion):
    adc = moved["adc"]
    on_adc = on_grid(lesion, adc.grid)
    zones = replace(outlined.segmentation, segments=outlined.segmentation.segments[:2])
    expected = adc.array[on_adc.mask().on(adc.grid)].mean()
    assert lesion_adc(api.measure(on_adc, **moved)) == pytest.approx(expected)
    assert lesion_adc(api.measure(zones, lesions=on_adc, **moved)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("noise", ["negative", "clipped"])
def test_an_adc_of_ones_own_fit_is_scored_like_the_scanners(study, noise):
    series = study / "06-ep2d_diff_tra_DYNDIST"
    low, high = (api.read_volume(series, series=f"6:{number}") for number in (1, 3))
    fitted = 1e6 * np.log(low.array.clip(0.5) / high.array.clip(0.5)) / 750
    assert (fitted < -40).mean() > 0.01
    own = api.Volume(fitted if noise == "negative" else fitted.clip(0), low.affine)
    high_b = read_high_b(study)
    headless = api.Volume(high_b.array, high_b.affine)
    usual = api.classify_prostate(study, adc=read_adc(study))
    findings = replace(usual.candidates, segments=usual.candidates.segments[:1])
    scores = [
        api.classify_prostate(study, mask=usual.zones, findings=findings, **scans).summary()["findings"][0]
        for scans in ({}, {"adc": own, "high_b": headless})
    ]
    assert scores[1]["probability"] == pytest.approx(scores[0]["probability"], abs=0.1)


@pytest.mark.parametrize(("padding", "modality"), [(-2000, None), (-1024, None), (0, None), (-2000, "CT")])
def test_a_ct_without_its_intercept_gets_no_hounsfield_units(ct_slab, padding, modality):
    rows, columns = np.indices(ct_slab.array.shape[1:]) - 255.5
    stored = np.where(np.hypot(rows, columns) > 256, padding, ct_slab.array + 1024)
    scan = api.Volume(stored, ct_slab.affine, modality)
    pancreas = np.zeros(stored.shape, bool)
    pancreas[2:4, 220:250, 280:330] = True
    mask = named({"Pancreas": pancreas}, scan.affine)
    summary = api.measure(mask, image=scan).summary()
    assert "hu_mean" not in summary["structures"][0] and any("intercept" in note for note in summary["notes"])
    assert api.measure(mask, image=ct_slab).summary()["structures"][0]["hu_mean"] == pytest.approx(
        ct_slab.array[pancreas].mean()
    )
    with pytest.raises(api.InputError, match="intercept"):
        api.segment("pancreas", scan)
