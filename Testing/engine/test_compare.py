import numpy as np
import pytest
import surface_distance
from hypothesis import given
from hypothesis import strategies as st
from picai_eval import Metrics
from picai_eval.eval import evaluate_case
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import Mask, Segment, Segmentation
from prostate_pancreas_ai.imaging.volume import Grid
from prostate_pancreas_ai.measure.lesions import average_precision, find_lesions, match_lesions
from prostate_pancreas_ai.measure.overlap import Overlap, dice
from Testing.helpers import box, load, named, save

A, B, C = box((2, 8), (2, 8), (2, 8)), box((10, 20), (10, 20), (10, 20)), box((22, 27), (22, 27), (22, 27))


def blobs(random, level=0.0):
    noise = ndimage.gaussian_filter(random.normal(size=(12, 20, 22)), 1.5)
    return noise > level * noise.std()


def assert_agrees_with_surface_distance(figures, first, second, spacing, tolerance, percentile):
    theirs = surface_distance.compute_surface_distances(first, second, spacing)
    areas = theirs["surfel_areas_gt"].sum(), theirs["surfel_areas_pred"].sum()
    expected = {
        "dice": surface_distance.compute_dice_coefficient(first, second),
        "hd_mm": surface_distance.compute_robust_hausdorff(theirs, 100),
        "hd95_mm": surface_distance.compute_robust_hausdorff(theirs, 95),
        "hd_percentile_mm": surface_distance.compute_robust_hausdorff(theirs, percentile),
        "assd_mm": np.average(surface_distance.compute_average_surface_distance(theirs), weights=areas),
        "surface_dice": surface_distance.compute_surface_dice_at_tolerance(theirs, tolerance),
    }
    assert {name: figures[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 2**31))
def test_distances_agree_with_the_surface_distance_library(seed):
    random = np.random.default_rng(seed)
    first, second, spacing = blobs(random, 0.5), blobs(random, 0.5), random.uniform(0.4, 4, 3)
    affine, tolerance, percentile = np.diag([*spacing[::-1], 1]), random.uniform(0, 4), random.uniform(50, 99)
    result = api.compare(
        named({"x": first}, affine), named({"x": second}, affine), tolerance_mm=tolerance, percentile=percentile
    )
    assert_agrees_with_surface_distance(result["x"], first, second, spacing, tolerance, percentile)


def test_real_zones_agree_with_the_library_and_have_thirds(ppai, data, tmp_path):
    path = data / "prostate_t2/masks/Case30.nii.gz"
    manual = api.read_volume(path)
    moved = np.roll(manual.array, (1, 3), (0, 2))
    write_segmentation(
        Segmentation.from_label_map(moved, manual.grid, ("peripheral_zone", "central_gland")), tmp_path / "a.seg.nrrd"
    )
    zone, central, gland = ppai("compare", path, tmp_path / "a.seg.nrrd", "--report", tmp_path / "a.html").structures
    assert [one["name"] for one in (zone, central, gland)] == ["peripheral_zone", "central_gland", "gland"]
    assert_agrees_with_surface_distance(zone, manual.array == 1, moved == 1, manual.grid.spacing, 2, 95)
    assert_agrees_with_surface_distance(gland, manual.array > 0, moved > 0, manual.grid.spacing, 2, 95)
    assert gland["dice_middle"] > max(gland["dice_apex"], gland["dice_base"])
    assert "data:image/png" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("upwards", [1, -1])
def test_figures_that_can_be_checked_by_hand(upwards):
    affine, gland = np.diag([1, 2, 3 * upwards, 1]), box((0, 9), (0, 10), (0, 10))
    figures = api.compare(
        named({"Prostate": gland}, affine), named({"WG": gland & ~box((0, 3), (0, 10), (5, 10))}, affine)
    )["gland"]
    thirds = [figures[f"dice_{third}"] for third in ("apex", "middle", "base")]
    assert thirds == pytest.approx([2 / 3, 1, 1][::upwards])
    assert figures["added_path_length_mm"] == 3 * (5 + 5 + 20)
    assert (figures["precision"], figures["recall"], figures["iou"]) == pytest.approx((1, 5 / 6, 5 / 6))
    assert (figures["reference_ml"], figures["volume_difference_ml"]) == pytest.approx((5.4, -0.9))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (box(), B),
        (box((0, 5)), box((0, 7))),
        (box((3, 4), (3, 4), (3, 4)), box((3, 4), (3, 4), (9, 10))),
        (B[12:13], A[4:5]),
    ],
    ids=["all ones", "at the edge", "one voxel", "one slice"],
)
def test_m2_m4_odd_masks_have_finite_right_distances(first, second):
    figures = api.compare(named({"x": first}), named({"x": second}), percentile=100)["x"]
    assert_agrees_with_surface_distance(figures, first > 0, second > 0, (1, 1, 1), 2, 100)
    assert figures["hd_percentile_mm"] == figures["hd_mm"] > 0


def test_m3_other_grids_are_compared_in_patient_space_with_nothing_cropped(ppai, tmp_path):
    reference = save(np.ones((10, 10, 10), np.float32), tmp_path / "a.nii.gz")
    prediction = save(np.full((20, 20, 20), 255, np.uint8), tmp_path / "b.mha", (0.5,) * 3, (4.75, -0.25, -0.25))
    (figures,) = ppai("compare", reference, prediction).structures
    assert [figures[key] for key in ("name", "dice", "hd_mm", "prediction_ml")] == ["1", 0.5, 5, pytest.approx(1)]
    soft = save(B * np.float32(0.7), tmp_path / "soft.nrrd")
    assert "probability map" in ppai("compare", reference, soft, code=2).error


def test_l3_values_with_gaps_a_missing_label_and_empty_masks(ppai, tmp_path):
    full, empty = save(A + 3 * B + 7 * C, tmp_path / "a.nrrd"), save(0 * A, tmp_path / "empty.nrrd")
    structures = ppai("compare", full, save(3 * B + 7 * C, tmp_path / "b.nrrd")).structures
    assert [(one["name"], one["status"], one["dice"]) for one in structures[:3]] == [
        ("1", "missed", 0),
        ("3", "ok", 1),
        ("7", "ok", 1),
    ]
    assert (structures[0]["hd_mm"], structures[0]["precision"], structures[3]["name"]) == (None, None, "whole")
    assert {one["status"] for one in ppai("compare", empty, full).structures} == {"spurious"}
    assert [(one["status"], one["dice"]) for one in ppai("compare", empty, empty).structures] == [("both_empty", None)]


@pytest.mark.parametrize(("labels", "advice"), [(2 * A + B, "--pair 1=2 --pair 2=1"), (A + B, "--pair 1+2=1")])
def test_l3_where_overlap_contradicts_the_values_the_advised_pairing_works(ppai, tmp_path, labels, advice):
    files = save(A + 2 * B, tmp_path / "a.nrrd"), save(labels, tmp_path / "b.nrrd")
    assert advice in ppai("compare", *files, code=2).error
    assert {one["dice"] for one in ppai("compare", *files, *advice.split()).structures} == {1}
    assert "no structure '9'" in ppai("compare", *files, "--pair", "9=1", code=2).error


def test_l3_terminology_outranks_names_and_names_outrank_values():
    manual = named({"TZ": B, "PZ": A, "Urethra": C})
    coded = Segment("Segment_9", Mask.of(B), 2, Segment.known("central_gland", Mask.of(B)).terminology)
    predicted = Segmentation(
        manual.grid, (Segment("Peripheral zone", Mask.of(A), 3), coded, Segment("urethra", Mask.of(C), 1))
    )
    result = api.compare(manual, predicted)
    assert {one["name"]: one["dice"] for one in result.structures} == {
        "central_gland": 1,
        "peripheral_zone": 1,
        "Urethra": 1,
        "gland": 1,
    }
    assert result["gland"]["reference_ml"] == pytest.approx(1.216)


def test_a_whole_gland_is_compared_with_the_zones_together():
    result = api.compare(named({"Prostate": A + B}), named({"PZ": A, "CG": B}))
    assert [(one["name"], one["dice"]) for one in result.structures] == [("gland", 1)]
    one_zone = api.compare(named({"Prostate": A + B, "PZ": A}), named({"PZ": A, "CG": B}))
    assert [(one["name"], one["dice"]) for one in one_zone.structures] == [("peripheral_zone", 1), ("gland", 1)]
    beside_empty_zones = named({"PZ": 0 * A, "CG": 0 * A, "Prostate": A + B})
    assert [one["name"] for one in api.compare(beside_empty_zones, named({"PZ": A, "CG": B})).structures] == ["gland"]


def test_a_pancreas_without_its_tumor_misses_the_tumor(tmp_path):
    result = api.compare(save(B + 2 * A, tmp_path / "a.nrrd"), save(B, tmp_path / "b.nrrd"), organ="pancreas")
    assert [(one["name"], one["status"]) for one in result.structures] == [
        ("pancreas", "ok"),
        ("tumor", "missed"),
        ("organ", "ok"),
    ]
    assert result["tumor"]["lesions"]["misses"] == 1


def test_lesion_scores_agree_with_picai_eval():
    random, ours, theirs = np.random.default_rng(0), [], {}
    grid = Grid((12, 20, 22), np.eye(4))
    for case in range(15):
        lesions = blobs(random, 1.7)
        regions, count = ndimage.label(
            np.roll(lesions, 1, 1) & blobs(random, -0.3) | blobs(random, 2.2), np.ones((3, 3, 3))
        )
        confidence = np.append(0, random.integers(1, 9, count) / 8)[regions]
        ours.append(match_lesions(find_lesions(lesions, grid), find_lesions(confidence, grid, confidence)))
        theirs[case] = evaluate_case(confidence, lesions.astype(np.int32))[0]
        assert sorted(ours[-1].hit_confidences) == sorted(score for label, score, _ in theirs[case] if label and score)
        assert sorted(ours[-1].false_confidences) == sorted(score for label, score, _ in theirs[case] if not label)
    assert all(sum(getattr(case, key) for case in ours) > 3 for key in ("hits", "misses", "false_positives"))
    assert average_precision(ours) == pytest.approx(Metrics(theirs).AP)


@given(st.integers(0, 2**31))
def test_pooled_overlaps_and_boxed_masks_give_the_same_dice(seed):
    random = np.random.default_rng(seed)
    first, second = blobs(random, 1.5), blobs(random, 1.5)
    pooled = sum(map(Overlap.of, first, second), Overlap())
    assert pooled == Overlap.of_masks(Mask.of(first), Mask.of(second))
    assert pooled.dice == pytest.approx(surface_distance.compute_dice_coefficient(first, second))
    assert dice(0 * first, 0 * second) is None


def test_lesions_come_best_first_with_their_size_and_place():
    grid, scores = Grid(A.shape, np.diag([1.0, 1, 2, 1])), 0.9 * A + 0.4 * B
    scores[12, 13, 14] = 0.6
    small, large = find_lesions(A | B | box((0, 1), (29, 30), (0, 1)), grid, scores, min_ml=0.01)
    assert [small.score, small.volume_ml, large.score, large.volume_ml] == pytest.approx([0.9, 0.432, 0.6, 2])
    assert large.position.tolist() == [14, 13, 24]
    assert len(find_lesions(A | np.roll(A, 6, (0, 1, 2)), grid, corners=False)) == 2


def test_a_consensus_has_zones_only_if_every_reader_drew_them():
    readers = {"Ann": named({"PZ": A, "TZ": B}), "Bo": named({"ZP": A, "ZT": B}), "Cy": named({"Prostata": A | B})}
    assert [one.key for one in api.agreement(readers).consensus.segments] == ["gland"]
    zoned = api.agreement(readers | {"Cy": readers["Ann"]}).consensus
    assert [one.key for one in zoned.segments] == ["peripheral_zone", "central_gland"]


def test_the_consensus_is_what_the_readers_agree_on(ppai, tmp_path):
    masks = [save(mask, tmp_path / f"{at}.nrrd") for at, mask in enumerate((B, B | A, B | C))]
    answer = ppai("agree", *masks, "--ai", masks[1], "-o", tmp_path / "consensus.seg.nrrd")
    assert np.array_equal(load(tmp_path / "consensus.seg.nrrd"), B)
    assert answer.mean_dice["1"]["AI with consensus"] == pytest.approx(2000 / 2216)
    assert "two or more" in ppai("agree", masks[0], code=2).error
