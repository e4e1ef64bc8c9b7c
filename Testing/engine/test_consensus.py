"""The consensus is what more than half of the readers drew. The references are plain counts of votes."""

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.segments import PIRADS_TAG
from prostate_pancreas_ai.review.stored.consensus import consensus_of
from Testing.helpers import dice, load, save
from Testing.readers import GRID, ball, outline

LEFT = np.array([7, 6, 0])
RIGHT = np.array([-8, 6, 0])
ZONES = ("peripheral_zone", "central_gland")


def scattered(readers):
    random = np.random.default_rng(0)
    return [outline(random.uniform(14, 18), random.normal(0, 2, 3)) for _ in range(readers)]


def votes(masks, *names):
    return sum(mask.mask(*names).on(GRID).astype(int) for mask in masks)


@pytest.mark.parametrize("readers", [2, 3, 4, 5])
def test_zones_follow_the_majority_and_neither_overlap_nor_leave_a_gap(readers):
    masks = scattered(readers)
    consensus = consensus_of(masks).segmentation
    peripheral, central = (consensus.mask(zone).on(GRID) for zone in ZONES)
    assert not (peripheral & central).any()
    for zone, settled in zip(ZONES, (peripheral, central), strict=True):
        assert settled[votes(masks, zone) > readers / 2].all()
    gland = peripheral | central
    assert gland[votes(masks, *ZONES) > readers / 2].all()
    assert not gland[votes(masks, *ZONES) < readers / 2].any()
    assert np.array_equal(consensus.label_map(), consensus_of(masks[::-1]).segmentation.label_map())


def test_unnamed_labels_do_not_overlap_either(tmp_path):
    masks = scattered(4)
    paths = [save(mask.label_map(), tmp_path / f"{at}.nii", (1.5, 1.5, 3)) for at, mask in enumerate(masks)]
    first, second = (segment.mask.on(GRID) for segment in api.agreement(paths).consensus.segments)
    assert not (first & second).any()
    assert (first | second)[sum(load(path) > 0 for path in paths) > 2].all()


def test_two_readers_have_a_consensus_halfway_between_them():
    first = outline(14, lesions=[(LEFT, 5, 4), (RIGHT, 4, 3)])
    second = outline(18, (2, 0, 0), [(LEFT + 1, 5, 4)])
    result = api.agreement({"Ann": first, "Bo": second})
    gland = result.consensus.mask(*ZONES)
    assert gland.count == pytest.approx((first.mask().count + second.mask().count) / 2, rel=0.02)
    assert dice(gland.on(GRID), outline(16, (1, 0, 0)).mask().on(GRID)) > 0.95
    assert [(one.name, one.tags[PIRADS_TAG]) for one in result.consensus.segments[2:]] == [("Lesion 1", "4")]
    lesions = next(row["lesions"] for row in result.rows if row["name"] == "tumor")
    assert (len(lesions["shared"]), lesions["first_only"], lesions["second_only"]) == (1, 1, 0)
    assert [piece["readers"] for piece in result.dropped] == [["Ann"]]


@pytest.mark.parametrize(("drew_it", "readers"), [(1, 3), (2, 4), (2, 5), (3, 5)])
def test_a_lesion_needs_a_majority_and_is_listed_without_one(drew_it, readers):
    masks = {str(at): outline(lesions=[(LEFT, 4, 4)] if at < drew_it else []) for at in range(readers)}
    result = api.agreement(masks)
    voxels = ball(LEFT, 4)
    if drew_it > readers / 2:
        assert np.array_equal(result.consensus.mask("tumor").on(GRID), voxels)
        assert result.dropped == []
        return
    assert result.consensus.mask("tumor").count == 0
    (piece,) = result.summary()["dropped"]
    assert piece["readers"] == list(masks)[:drew_it]
    assert piece["volume_ml"] == pytest.approx(voxels.sum() * GRID.voxel_ml)
    assert voxels[tuple(GRID.indices(np.array(piece["position_lps"])).round().astype(int))]
    assert f"{piece['volume_ml']:.2f} ml" in result.summary()["notes"][0]
