"""Another sequence, another patient or half an organ must not pass for the real thing."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.acquisition import Acquisition
from prostate_pancreas_ai.imaging.checks.appearance import appearance
from prostate_pancreas_ai.imaging.checks.cut_off import cut_sides
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.volume import to_axial
from Testing.helpers import named

SEQUENCES = ("t2", "adc", "high_b")


def read_exam(folder):
    return {name: api.read_volume(folder / f"{name}.nii.gz") for name in SEQUENCES}


@pytest.fixture(scope="module")
def exam(data):
    """The study whose diffusion has moved most against its T2."""
    return read_exam(data / "prostate_bpmri/ProstateX-0006")


@pytest.fixture(scope="module")
def zones(exam):
    return api.segment("prostate", exam["t2"]).segmentation


@pytest.fixture(scope="module")
def classify(exam, zones):
    centre = zones.grid.region(zones.mask().box).corners().mean(0)
    usual = exam | {"mask": zones, "findings": Markups(points=(Point("F", centre),))}
    return lambda **changes: api.classify_prostate(**(usual | changes))


@pytest.fixture(scope="module")
def stranger(data, exam):
    """Another man's study, moved to where this one lies."""
    other = read_exam(data / "prostate_bpmri/ProstateX-0003")
    shift = np.eye(4)
    shift[:3, 3] = exam["t2"].grid.corners().mean(0) - other["t2"].grid.corners().mean(0)
    return {name: api.Volume(one.array, shift @ one.affine) for name, one in other.items()}


def on_t2(exam, name):
    return api.Volume(resample(exam[name], exam["t2"].grid), exam["t2"].affine)


@pytest.mark.parametrize("name", ["adc", "high_b"])
def test_diffusion_without_a_header_is_not_segmented_as_t2_on_any_grid(exam, name):
    for scan in (exam[name], on_t2(exam, name)):
        with pytest.raises(api.InputError, match="ADC map or a diffusion image"):
            api.segment("prostate", scan)


def test_t1_is_told_by_its_header_and_by_its_look(exam, zones, classify):
    t2 = exam["t2"]
    with pytest.raises(api.InputError, match="T1-weighted"):
        api.segment("prostate", replace(t2, acquisition=Acquisition("T1")))
    # A simulated T1: the gland and the muscles share one grey, and fat stays bright.
    gland = zones.mask().on(zones.grid)
    grey = np.median(t2.array[gland])
    flat = np.where(gland, grey, np.maximum(t2.array, 0.8 * grey * (t2.array > 0.1 * grey)))
    noisy = flat + np.random.default_rng(0).normal(0, 0.05 * grey, flat.shape)
    with pytest.raises(api.InputError, match="looks T1"):
        classify(t2=t2.with_array(noisy.clip(0)))


@pytest.mark.parametrize("folder", ["prostate_t2", "prostate_sites"])
def test_no_real_t2_looks_like_another_sequence(data, folder):
    rows = list(csv.DictReader((data / folder / "cases.csv").read_text().splitlines()))
    for row in rows:
        scan, mask = (to_axial(api.read_volume(data / folder / row[column])) for column in ("image", "mask"))
        look = appearance(scan, Mask.of(mask.array))
        assert not look.is_diffusion and not look.is_t1, row["case"]
    assert len(rows) >= 15


def test_the_right_study_is_scored_with_its_threshold_and_its_shift_is_named(classify):
    summary = classify().summary()
    (finding,) = summary["findings"]
    assert finding["threshold"] == summary["threshold"] == summary["models"][0]["threshold"]
    assert finding["above_threshold"] == (finding["probability"] >= summary["threshold"])
    assert any("6 mm off the T2, and was registered" in note for note in summary["notes"])


def test_another_patients_diffusion_is_refused_by_its_look(classify, stranger):
    with pytest.raises(api.InputError, match="another patient's"):
        classify(adc=stranger["adc"], high_b=stranger["high_b"])
    with pytest.raises(api.InputError, match="high-b volume shows another patient"):
        classify(high_b=stranger["high_b"])


def test_another_patients_diffusion_is_refused_by_its_header(study, t2_series):
    with pytest.raises(api.InputError, match="from another patient"):
        api.classify_prostate(study, t2=t2_series, adc=next(study.parent.glob("*0002/*ADC")))


def test_t2_and_adc_swapped_on_one_grid_are_refused(classify, exam):
    for mask in ({}, {"mask": None}):
        with pytest.raises(api.InputError, match="swapped"):
            classify(t2=on_t2(exam, "adc"), adc=exam["t2"], high_b=on_t2(exam, "high_b"), **mask)


@pytest.mark.parametrize(("name", "blur"), [("adc", 0), ("adc", 1.5), ("high_b", 0)])
def test_noise_is_refused_as_diffusion(classify, exam, name, blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).uniform(0, 3000, exam[name].array.shape), blur)
    with pytest.raises(api.InputError, match=r"is noise|does not show the gland"):
        classify(**{name: exam[name].with_array(noise)})


def test_the_zones_in_a_readers_file_are_not_scored_as_findings(classify, zones):
    labels = zones.label_map()
    spot = ndimage.distance_transform_edt(labels > 0, zones.grid.spacing)
    drawn = {"Peripheral zone": labels == 1, "Central gland": labels == 2, "Lesion 1": spot > spot.max() - 2}
    scored = classify(findings=named(drawn, zones.grid.affine)).summary()["findings"]
    assert [row["label"] for row in scored] == ["Lesion 1"]
    with pytest.raises(api.InputError, match="only anatomy"):
        classify(findings=zones)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("axis", "sides"), list(enumerate(["inferior superior", "anterior posterior", "right left"])))
def test_each_side_that_cuts_a_ball_is_named_even_behind_padding(axis, sides, padded):
    ball = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0) < 12
    scan = api.Volume(np.random.default_rng(0).uniform(1, 9, ball.shape), np.eye(4))
    assert cut_sides(Mask.of(ball), scan, "prostate") == []
    for side, kept in zip(sides.split(), (slice(14, 40), slice(0, 26)), strict=True):
        part = tuple(kept if at == axis else slice(0, 40) for at in range(3))
        margin = 5 if padded else 0
        cut = api.Volume(np.pad(scan.array[part], margin), np.eye(4))
        assert cut_sides(Mask.of(np.pad(ball[part], margin)), cut, "prostate") == [side]


def test_a_cut_counts_although_the_model_leaves_the_last_slice_empty():
    ball = np.linalg.norm((np.indices((8, 40, 40)).T - [6, 19.5, 19.5]) * [3, 1, 1], axis=-1).T < 15
    ball[-1] = False
    scan = api.Volume(np.random.default_rng(0).uniform(1, 9, ball.shape), np.diag([1, 1, 3.0, 1]))
    assert cut_sides(Mask.of(ball), scan, "prostate") == ["superior"]


def test_a_gland_that_the_edge_cuts_says_so(exam, zones):
    t2, gland = exam["t2"], zones.mask().box
    assert np.allclose(t2.affine, to_axial(t2).affine)
    three_quarters = gland[2].start + 3 * (gland[2].stop - gland[2].start) // 4
    summary = api.segment("prostate", t2.cropped((*t2.grid.box[:2], slice(0, three_quarters)))).summary()
    assert summary["cut_off"] == ["left"] and "cut by the edge of the scan (left)" in summary["notes"][0]
