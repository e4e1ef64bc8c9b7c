"""Measurements, held to analytic phantoms and to SimpleITK's own statistics."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import segmentation_of_labels, write_segmentation
from prostate_pancreas_ai.imaging.volume import Volume
from prostate_pancreas_ai.measure.dictionary import COLUMNS
from Testing.helpers import box, measured, named, rows_of, save
from Testing.phantoms import adc_map, ellipsoid, grid_of, points, prostate

T2 = grid_of((64, 50, 54), (0.5, 0.5, 3))
COARSE = grid_of((64, 50, 54), (1, 1, 3))
DIFFUSION = grid_of((90, 80, 66), (2, 2, 3))


@given(st.floats(0, 180), st.floats(-25, 25), st.sampled_from([(0.5, 0.5, 3), (0.7, 0.7, 0.7), (0.5, 0.9, 2)]))
def test_an_ellipsoids_diameters_and_volume_hold_at_any_angle(turn, grid_turn, spacing):
    grid = grid_of((36, 36, 24), spacing, (0, 0, grid_turn))
    lesion = measured(named({"Lesion": ellipsoid(points(grid), (15, 8, 10), degrees=(0, 0, turn))}, grid.affine))[
        "Lesion"
    ]
    assert lesion["volume_ml"] == approx(4 / 3 * np.pi * 1.2, rel=0.03)
    sizes = [lesion[name] for name in ("longest_axial_mm", "short_axis_mm", "longest_3d_mm")]
    assert sizes == approx([30, 16, 30], abs=max(spacing[:2]) + 0.1)


def test_the_long_axis_stays_on_a_slice_and_the_short_one_is_a_chord():
    tall = measured(named({"Lesion": box((2, 28), (5, 15), (5, 25))}))["Lesion"]
    assert tall["longest_axial_mm"] == approx(np.hypot(19, 9) + 1)
    assert tall["short_axis_mm"] == approx(10 * np.hypot(19, 9) / 19, abs=0.3)
    assert tall["longest_3d_mm"] == approx(np.linalg.norm([25, 19, 9]) + 1)


def test_statistics_are_simpleitks_on_a_real_scan(t2_path, ppai):
    mask_path = t2_path.parents[1] / "masks" / t2_path.name
    scan, labels = sitk.ReadImage(t2_path), sitk.ReadImage(mask_path, sitk.sitkUInt8)
    values, shapes = sitk.LabelIntensityStatisticsImageFilter(), sitk.LabelShapeStatisticsImageFilter()
    values.Execute(labels, scan)
    structures = {one["name"]: one for one in ppai("measure", mask_path, "--image", t2_path).structures}
    for value, name in enumerate(("peripheral_zone", "central_gland"), 1):
        own, voxels = structures[name], sitk.GetArrayFromImage(scan)[sitk.GetArrayFromImage(labels) == value]
        assert own["volume_ml"] == approx(values.GetPhysicalSize(value) / 1000, rel=1e-4)
        assert [own["image_mean"], own["image_sd"]] == approx(
            [values.GetMean(value), values.GetStandardDeviation(value)]
        )
        assert [own["image_p10"], own["image_median"]] == approx(np.percentile(voxels, [10, 50]))
    small = sitk.Shrink(labels, [4, 4, 1])
    shapes.ComputeFeretDiameterOn()
    shapes.Execute(small)
    sitk_mm = shapes.GetFeretDiameter(1) + min(small.GetSpacing())
    as_ours = named({"a": sitk.GetArrayFromImage(small) == 1}, np.diag([*small.GetSpacing(), 1]))
    assert measured(as_ours)["a"]["longest_3d_mm"] == approx(sitk_mm)


@pytest.mark.parametrize(
    "grid",
    [T2, grid_of((70, 66, 66), (0.8, 0.8, 0.8), (20, 0, 0)), grid_of((76, 76, 54), (0.6, 0.9, 3), (0, 0, 30))],
    ids=["axial", "tilted", "turned"],
)
def test_the_glands_pi_rads_diameters_and_psa_density(grid):
    found = measured(prostate(grid, {}), psa=8)
    true_ml = np.pi / 6 * 50 * 36 * 42 / 1000
    assert [found["transverse_mm"], found["anteroposterior_mm"]] == approx([50, 36], abs=1)
    assert found["longitudinal_mm"] == approx(42, abs=max(1, grid.spacing[0] / 2))
    assert found["ellipsoid_volume_ml"] == approx(true_ml, rel=0.05)
    assert found["psa_density"] == approx(8 / true_ml, rel=0.01)
    assert found["transition_zone_index"] == approx(found["central_gland"]["volume_ml"] / found["gland"]["volume_ml"])


@pytest.mark.parametrize("axes", list(permutations(range(3))))
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, -1), (-1, -1, 1)])
def test_places_and_sizes_hold_under_every_axis_order(axes, flips):
    stored = measured(prostate(grid_of((64, 50, 54), (1, 1, 3), axes=axes, flips=flips)))
    places = [[one[name] for name in ("side", "zone", "level", "sector")] for one in stored["lesions"]]
    assert places[0] == ["left", "peripheral_zone", "middle", "left middle PZpl"]
    assert places[1] == ["right", "central_gland", "base", "right base TZa"]
    assert places[2][:3] == ["both", "peripheral_zone", "apex"] and places[2][3].endswith("apex PZpm")
    assert stored["Lesion 1"]["l_mm"] == approx(16, abs=1.5)
    assert [stored["transverse_mm"], stored["anteroposterior_mm"], stored["longitudinal_mm"]] == approx(
        [50, 36, 42], abs=1
    )


@pytest.mark.parametrize(
    ("centre", "sector"),
    [
        ((-20.5, -4, 0), "right middle PZa"),
        ((5, 13, 0), "left middle PZpm"),
        ((7, 3.5, 0), "left middle TZp"),
        ((-4, -16, 0), "right middle AS"),
    ],
)
def test_sectors(centre, sector):
    assert measured(prostate(T2, {"Lesion": (centre, 2.2)}))["Lesion"]["sector"] == sector


def test_the_central_zone_is_the_drawn_one_or_else_the_back_of_the_base():
    at = points(COARSE)
    gland, lesion = ellipsoid(at, (25, 18, 21)), ellipsoid(at, 3, (4, 10, 12))
    masks = {"Prostate": gland, "TZ": gland & (at[..., 2] > 0), "Lesion": lesion}
    assert measured(named(masks, COARSE.affine))["Lesion"]["sector"] == "left base CZ"
    drawn = masks | {"CZ": ellipsoid(at, 5, (-6, 6, 12)), "Lesion 2": ellipsoid(at, 3, (-6, 6, 12))}
    found = measured(named(drawn, COARSE.affine))["lesions"]
    assert [(one["zone"], one["sector"]) for one in found] == [
        ("central_gland", "left base TZp"),
        ("central_zone", "right base CZ"),
    ]


def test_a_lesion_painted_over_the_zones_keeps_its_zone_and_counts_towards_the_gland(tmp_path):
    lesions = {"Lesion 1": ((8, 12, 0), 8), "Lesion 2": ((-4, -14, 0), 6)}
    layered, painted = (measured(prostate(COARSE, lesions, over)) for over in (False, True))
    assert [one["zone"] for one in painted["lesions"]] == ["peripheral_zone", "central_gland"]
    assert painted["gland"]["volume_ml"] == layered["gland"]["volume_ml"]
    assert painted["transition_zone_index"] == approx(layered["transition_zone_index"], abs=0.01)
    write_segmentation(prostate(COARSE, lesions), tmp_path / "plain.nii.gz")
    plain = measured(tmp_path / "plain.nii.gz", labels="1=PZ,2=TZ,3=Lesion 1,4=Lesion 2")
    assert [one["sector"] for one in plain["lesions"]] == [one["sector"] for one in painted["lesions"]]


@pytest.mark.parametrize("contact_mm", [0, 8, 11])
def test_a_round_lesion_reads_the_capsule_that_cuts_it_and_hardly_any_where_it_only_touches(contact_mm):
    at = points(T2)
    gland = (np.hypot(at[..., 0], at[..., 1]) <= 20) & (abs(at[..., 2]) < 15)
    half = contact_mm / 2 / 20
    centre_mm = 20 * np.cos(half) - np.sqrt(6**2 - (20 * np.sin(half)) ** 2)
    found = []
    for turn in np.radians([0, 20, 45, 110, 200]):
        lesion = gland & (np.hypot(at[..., 0] - centre_mm * np.cos(turn), at[..., 1] - centre_mm * np.sin(turn)) <= 6)
        masks = {"Prostate": gland, "Lesion": lesion & (abs(at[..., 2]) < 5)}
        found.append(measured(named(masks, T2.affine))["Lesion"]["capsule_contact_mm"])
    assert np.mean(found) == approx(contact_mm, abs=2)


@pytest.mark.parametrize(("degrees", "gap_mm", "touches"), [(40, 0, True), (120, 0.5, True), (60, 3, False)])
def test_capsule_contact_is_the_arc(degrees, gap_mm, touches):
    at = points(T2)
    radius, angle = np.hypot(at[..., 0], at[..., 1]), np.degrees(np.arctan2(at[..., 1], at[..., 0]))
    gland = (radius <= 20) & (abs(at[..., 2]) < 15)
    lesion = (radius > 12) & (radius <= 20 - gap_mm) & (abs(angle - 50) < degrees / 2) & (abs(at[..., 2]) < 5)
    found = measured(named({"Prostate": gland, "Lesion": lesion}, T2.affine))["Lesion"]
    assert found["capsule_contact_mm"] == approx(20 * np.radians(degrees) * touches, abs=1)
    assert (found["side"], found["zone"], found["sector"]) == ("left", None, None)


@pytest.mark.parametrize("unit", [1, 1e-3, 1e-6, 1e-12, 0.1])
def test_adc_comes_in_one_unit_from_its_own_grid(unit):
    adc = adc_map(DIFFUSION)
    noisy = adc.array + np.random.default_rng(0).normal(0, 1, adc.array.shape)
    lesion = measured(prostate(COARSE), adc=adc.with_array(noisy * unit))["Lesion 1"]
    assert [lesion["adc_mean"], lesion["adc_p10"]] == approx([700, 700], abs=2)
    assert lesion["adc_ratio"] == approx(700 / 1600, rel=0.02)


def test_an_adc_without_its_values_is_refused():
    adc = adc_map(DIFFUSION)
    for grey in (adc.array / adc.array.max() * (adc.array > 1500) + 0.3 * (adc.array <= 1500), adc.array // 7):
        with pytest.raises(api.InputError, match="grey levels"):
            api.measure(prostate(COARSE), adc=adc.with_array(grey))


def test_an_image_that_does_not_cover_the_mask_is_named_and_never_averaged_as_zeros():
    adc = adc_map(DIFFUSION)
    upper = points(DIFFUSION)[..., 2] > 5
    cropped = adc.cropped((slice(int(upper[:, 0, 0].argmax()), 22), *DIFFUSION.box[1:]))
    for partial in (cropped, adc.with_array(adc.array * upper), adc.with_array(np.where(upper, adc.array, np.nan))):
        found = measured(prostate(COARSE), adc=partial)
        assert [one["adc_mean"] for one in found["lesions"]] == [None, 700, None]
        assert found["gland"]["adc_mean"] is None and "ADC does not cover" in " ".join(found["notes"])
    for axis in range(3):
        far = replace(adc, affine=adc.affine.copy())
        far.affine[axis, 3] += 300
        with pytest.raises(api.InputError, match="high-b image does not cover"):
            api.measure(prostate(COARSE), adc=adc, high_b=far)


def test_empty_and_one_voxel_lesions_give_nulls(ppai, tmp_path):
    zones = prostate(COARSE, {})
    masks = {one.name: one.mask.on(COARSE) for one in zones.segments}
    dot = box((9, 10), (25, 26), (40, 41), shape=COARSE.shape)
    write_segmentation(named(masks | {"Lesion 1": dot * 0, "Lesion 2": dot}, COARSE.affine), tmp_path / "a.seg.nrrd")
    write_image_file(adc_map(DIFFUSION), tmp_path / "adc.nrrd")
    found = ppai("measure", tmp_path / "a.seg.nrrd", "--adc", tmp_path / "adc.nrrd", "-o", tmp_path / "out")
    empty, single = found.lesions
    assert {name for name, value in empty.items() if value} == {"name"} and found.lesion_count == 1
    assert [single[name] for name in ("longest_axial_mm", "short_axis_mm", "adc_sd", "adc_mean")] == [None] * 3 + [1200]
    described = {(row["table"], row["column"]): row for row in rows_of(tmp_path / "out/dictionary.csv")}
    for table in ("patients.csv", "structures.csv", "lesions.csv"):
        assert all(
            described[table, name]["meaning"] == COLUMNS[name].meaning for name in rows_of(tmp_path / "out" / table)[0]
        )
    nothing = ppai("measure", save(box((0, 0)), tmp_path / "empty.nrrd"), "--psa", 4, "-o", tmp_path / "none")
    assert (nothing.structures, nothing.psa_density) == ([], None)
    assert (tmp_path / "none/lesions.csv").read_text(encoding="utf-8-sig").startswith("name,volume_ml,")


def test_values_in_doubt_are_measured_under_their_numbers():
    cubes = box((2, 12), (2, 12), (2, 12)) + box((15, 25), (15, 25), (15, 20), value=7)
    found = measured(segmentation_of_labels(Volume(cubes, np.eye(4)), "a"))
    assert [(one["name"], one["volume_ml"]) for one in found["structures"]] == [("1", 1), ("7", 0.5)]
    assert (found["organ"], found["lesions"]) == (None, []) and "--organ" in found["notes"][0]


def test_lesions_may_come_in_a_file_of_their_own_on_another_grid(tmp_path):
    at = points(T2)
    write_image_file(
        Volume((ellipsoid(at, 4, (16, 9, 0)) | ellipsoid(at, 3, (-8, -8, 12))).view(np.uint8), T2.affine),
        tmp_path / "a.nrrd",
    )
    found = measured(prostate(COARSE, {}), lesions=tmp_path / "a.nrrd")
    assert [one["sector"] for one in found["lesions"]] == ["left middle PZpl", "right base TZa"]
