"""The pancreas's parts, its tumors and their vessels, held to analytic phantoms and to real label maps."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.segment_files import read_segmentation, write_segmentation
from prostate_pancreas_ai.imaging.volume import Volume
from prostate_pancreas_ai.measure.contents import contents_of
from prostate_pancreas_ai.measure.pancreas import size_class
from prostate_pancreas_ai.measure.words import lesion_table
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.helpers import measured, named, rows_of, save
from Testing.phantoms import ellipsoid, grid_of, points

PARTS = ("pancreas_head", "pancreas_body", "pancreas_tail")
ABDOMEN = grid_of((130, 80, 60), (1.2, 1.2, 2.5))


def arch(grid):
    """Half a ring, 157 mm long and 20 mm thick, that bows forwards from the right to the left; and the angle on it."""
    at = points(grid) + np.array([0, -25, 0])
    angle = np.degrees(np.arctan2(-at[..., 1], -at[..., 0]))
    return (np.hypot(np.hypot(at[..., 0], at[..., 1]) - 50, at[..., 2]) <= 10) & (angle >= 0), angle


@pytest.mark.parametrize(("axes", "flips"), [((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (-1, -1, 1))])
def test_head_body_and_tail_with_their_tumors_fat_and_contrast(axes, flips):
    grid = grid_of((130, 80, 30), (1.2, 1.2, 2.5), axes=axes, flips=flips)
    gland, angle = arch(grid)
    tumors = {f"Tumor {at}": gland & (abs(angle - centre) < 8) for at, centre in enumerate((25, 90, 160), 1)}
    tumor, fat = np.any(list(tumors.values()), 0), gland & (abs(angle - 140) < 6.6)
    ct = np.select([tumor, fat, gland], [40, -80, 100], -100).astype(np.int16)
    found = measured(named({"Pancreas": gland, **tumors}, grid.affine), image=Volume(ct, grid.affine))
    assert [one["part"] for one in found["lesions"]] == ["head", "body", "tail"]
    assert found["length_mm"] == approx(50 * np.pi, rel=0.1)
    shares = [
        found[f"pancreas_{part}"]["volume_ml"] / found["pancreas"]["volume_ml"] for part in ("head", "body", "tail")
    ]
    assert shares == approx([0.42, 0.29, 0.29], abs=0.04)
    assert (found["pancreas_head"]["hu_mean"], found["Tumor 1"]["hu_mean"]) == (100, 40)
    assert found["fat_share"] == approx(0.1, abs=0.01)
    assert found["Tumor 1"]["hu_contrast"] == approx(40 - 82, abs=2)


def test_the_mesenteric_vein_sets_the_end_of_the_head():
    grid = grid_of((130, 80, 30), (1.2, 1.2, 2.5))
    (gland, _), at = arch(grid), points(grid)
    vein = np.hypot(at[..., 0] + 5, at[..., 1] + 8) <= 5
    found = measured(named({"Pancreas": gland, "SMV": vein}, grid.affine))
    assert found["pancreas_head"]["volume_ml"] == approx(found["pancreas"]["volume_ml"] / 2, rel=0.06)


def test_a_real_pancreas_has_its_head_on_the_right_and_its_tail_on_the_left(data):
    result = api.measure(data / "pancreas_labels3d/msd_001.nii.gz", organ="pancreas").measurements
    parts = [one for one in result.structures if one.name.startswith("pancreas_")]
    across = [one.diameters["longest_3d"].middle[0] for one in parts]
    assert len(parts) == 3 and across == sorted(across)
    assert sum(one.metrics["volume_ml"] for one in parts) == approx(result.structures[1].metrics["volume_ml"])


def test_size_classes():
    assert [size_class(mm) for mm in (5, 6, 10, 20.4, 21, 40, 41)] == ["T1a", "T1b", "T1c", "T1c", "T2", "T2", "T3"]


@pytest.mark.parametrize("tilt", [0, 40, 90])
@pytest.mark.parametrize(("degrees", "gap_mm"), [(90, 0), (200, 0), (360, 0), (180, 4)])
def test_vessel_contact_and_duct_width_hold_however_the_tube_runs(tilt, degrees, gap_mm):
    grid = grid_of((44, 44, 44), (0.7, 0.7, 1.25))
    x, y, z = np.moveaxis(points(grid), -1, 0)
    y, z = (
        y * np.cos(np.radians(tilt)) - z * np.sin(np.radians(tilt)),
        y * np.sin(np.radians(tilt)) + z * np.cos(np.radians(tilt)),
    )
    radius, angle = np.hypot(x, y), np.degrees(np.arctan2(y, x))
    tumor = (radius > 4 + gap_mm) & (radius < 12) & (abs(angle) <= degrees / 2) & (abs(z) < 6)
    masks = {"Tumor": tumor, "SMA": radius <= 4, "Pancreatic duct": np.hypot(x + 17, y) <= 2.5}
    found = measured(named(masks, grid.affine), organ="pancreas")
    assert found["Tumor"]["superior_mesenteric_artery_contact_degrees"] == approx(0 if gap_mm else degrees, abs=15)
    assert found["pancreatic_duct_width_mm"] == approx(5, abs=0.7)


@pytest.mark.parametrize("spacing", [(0.7, 0.7, 1.25), (1, 1, 1), (0.8, 0.8, 2.5)])
@pytest.mark.parametrize(("radius", "degrees"), [(3, 0), (4, 0), (10, 0), (4, 120), (6, 90), (10, 60)])
def test_a_round_tumor_reads_the_arc_that_the_vessel_dents_and_nothing_where_it_only_touches(spacing, radius, degrees):
    grid = grid_of((70, 40, 36), spacing, (0, 0, 20))
    at = points(grid)
    vessel = np.hypot(at[..., 0], at[..., 1]) <= radius
    # Two circles that cross at this arc.
    half = np.radians(degrees / 2)
    apart = radius * np.cos(half) + np.sqrt(10**2 - (radius * np.sin(half)) ** 2)
    tumor = ellipsoid(at, 10, (apart, 0, 0)) & ~vessel
    found = measured(named({"Tumor": tumor, "SMA": vessel}, grid.affine), organ="pancreas")
    assert found["Tumor"]["superior_mesenteric_artery_contact_degrees"] == approx(degrees, abs=15)


@pytest.mark.parametrize(("radius", "degrees"), [(3, 90), (4, 90), (6, 60)])
def test_an_arc_counts_where_the_outlines_were_drawn_a_little_apart(radius, degrees):
    grid = grid_of((36, 36, 20), (0.7, 0.7, 1.25))
    x, y, z = np.moveaxis(points(grid), -1, 0)
    out, angle = np.hypot(x, y), np.degrees(np.arctan2(y, x))
    tumor = (out > radius + 0.7) & (out < 14) & (abs(angle - 20) <= degrees / 2) & (abs(z) < 6)
    found = measured(named({"Tumor": tumor, "SMA": out <= radius}, grid.affine), organ="pancreas")
    assert found["Tumor"]["superior_mesenteric_artery_contact_degrees"] == approx(degrees, abs=15)


def with_vessels(grid):
    """An aorta whose left edge is at 25 mm, and a vein that joins from both sides into a stub with its edge at -5."""
    x, y, z = np.moveaxis(points(grid), -1, 0)
    stub = (np.hypot(x + 10, y + 7) <= 5) & (z > -12) & (z < 5)
    portal_and_splenic = (np.hypot(y + 7, z - 2 - 0.3 * abs(x + 10)) <= 4) & (abs(x) < 30)
    aorta = np.hypot(x - 15, y - 15) <= 10
    return {"Pancreas": arch(grid)[0], "aorta": aorta, "portal_vein_and_splenic_vein": stub | portal_and_splenic}


@pytest.mark.parametrize(("axes", "flips"), [((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (-1, -1, 1))])
def test_the_head_ends_at_the_vein_and_the_body_at_the_aorta(axes, flips):
    grid = grid_of((130, 80, 60), (1.2, 1.2, 2.5), axes=axes, flips=flips)
    masks = with_vessels(grid)
    found = measured(named(masks, grid.affine))
    across = points(grid)[masks["Pancreas"]][:, 0]
    expected_ml = np.histogram(across, [-99, -5, 25, 99])[0] * grid.voxel_ml
    assert [found[part]["volume_ml"] for part in PARTS] == approx(expected_ml, abs=0.4)
    assert found["parts_by"] == "portal confluence and aorta"
    assert [structure["name"] for structure in found["structures"][2:5]] == list(PARTS)


def real_map(data, folder, name):
    values = json.loads((data / "abdomen_labels" / folder / "dataset.json").read_text())["labels"]
    return data / "abdomen_labels" / folder / f"{name}.nii.gz", values


@pytest.mark.parametrize(("folder", "name"), [("flare", "msd_006"), ("flare", "msd_095"), ("totalseg", "s0328")])
def test_a_real_tail_begins_at_the_aortas_left_border(data, folder, name):
    path, values = real_map(data, folder, name)
    wanted = ("pancreas", "tumor", "aorta", "portal_vein_and_splenic_vein")
    drawn = read_segmentation(path)
    drawn = replace(drawn, segments=tuple(segment for segment in drawn.segments if segment.key in wanted))
    parts = {structure.name: structure.region.mask for structure in api.measure(drawn).measurements.structures}
    image = sitk.ReadImage(path)
    labels = sitk.GetArrayFromImage(image)
    assert np.allclose(image.GetDirection(), np.eye(3).ravel())
    body = parts["pancreas_body"]
    aortas_last_column = np.flatnonzero((labels[body.box[0]] == values["aorta"]).any((0, 1)))[-1]
    assert (parts["pancreas_tail"].box[2].start - 1 - aortas_last_column) * image.GetSpacing()[0] == approx(0, abs=3)


def test_a_gland_that_is_cut_off_has_parts_only_between_both_vessels(data, tmp_path):
    grid = grid_of((170, 120, 16), (1.2, 1.2, 2))
    masks = with_vessels(grid)
    scan = Volume(np.random.default_rng(0).integers(-1000, 200, grid.shape), grid.affine, "CT")
    by_vessels = measured(named(masks, grid.affine), image=scan)
    assert by_vessels["cut_off"] and by_vessels["length_mm"] is None and by_vessels.keys() >= set(PARTS)
    del masks["portal_vein_and_splenic_vein"]
    for image in (scan, None):
        found = measured(named(masks, grid.affine), image=image)
        assert found["cut_off"] == ["inferior", "superior"] and not found.keys() & set(PARTS)

    whole = sitk.ReadImage(data / "abdomen_labels/pancreas/msd_095.nii.gz")
    sitk.WriteImage(whole, tmp_path / "whole.nii.gz")
    sitk.WriteImage(whole[:, :, : whole.GetDepth() // 2], tmp_path / "head.nii.gz")
    assert measured(tmp_path / "whole.nii.gz", organ="pancreas").keys() >= set(PARTS)
    head = measured(tmp_path / "head.nii.gz", organ="pancreas")
    assert not head.keys() & set(PARTS) and "too little of the pancreas" in " ".join(head["notes"])


@pytest.mark.parametrize("name", ["s0001", "s0004", "s0328"])
def test_unnamed_neighbours_are_neither_lesions_nor_pancreas(data, name):
    path, values = real_map(data, "totalseg", name)
    contents = contents_of(read_segmentation(path, labels={values["pancreas"]: "Pancreas"}), "pancreas")
    labels = sitk.GetArrayFromImage(sitk.ReadImage(path))
    assert (contents.lesion_count, contents.whole.count) == (None, np.count_nonzero(labels == values["pancreas"]))


def test_a_liver_and_a_kidney_are_not_taken_for_the_values_1_and_2(data, tmp_path):
    (tmp_path / "a.nii.gz").symlink_to(real_map(data, "flare", "msd_006")[0])
    contents = contents_of(read_segmentation(tmp_path / "a.nii.gz"), None, suggested="pancreas")
    assert (contents.whole, contents.lesion_count) == (None, None) and "--labels flare " in contents.notes[0]


@pytest.fixture
def by_model():
    """A tumor that is 16 mm wide on every slice, and 30 mm tall."""
    tumor = ellipsoid(points(ABDOMEN), (8, 8, 15.5), (-45, 3, 0))
    return named({"Pancreas": arch(ABDOMEN)[0] & ~tumor, "Tumor": tumor}, ABDOMEN.affine).made_by({"software": "AI"})


def test_a_models_tumor_gets_a_t_class_once_it_is_edited_or_accepted(by_model):
    draft = measured(by_model)
    assert draft["Tumor"]["t_size_class"] is None and "--accepted" in " ".join(draft["notes"])
    pancreas, tumor = by_model.segments
    on_its_own = measured(replace(by_model, segments=(pancreas,)), lesions=replace(by_model, segments=(tumor,)))
    assert on_its_own["Tumor"]["t_size_class"] is None

    shown = dict(zip(*lesion_table(measured(by_model, accepted=True)), strict=True))
    assert shown["T by size"] == "T2"
    assert [float(shown["Long axis (mm)"]), float(shown["Longest in 3D (mm)"])] == approx([16, 30], abs=1.5)
    tumor.mask.voxels[5, 5, 5] = False
    assert measured(by_model)["Tumor"]["t_size_class"] == "T2"


def test_what_a_reader_accepted_unchanged_in_a_review_has_a_t_class(by_model, tmp_path):
    scan = np.random.default_rng(0).integers(-1000, 200, ABDOMEN.shape).astype(np.int16)
    save(scan, tmp_path / "scans/a.nrrd", ABDOMEN.spacing[::-1].tolist(), ABDOMEN.affine[:3, 3].tolist())
    write_segmentation(by_model, tmp_path / "review/ai/a.seg.nrrd")
    review = Review(tmp_path / "review", "Ann", tmp_path / "scans", organ="pancreas")
    review.save(review.cohort.cases[0], by_model, Verdict("accepted"))
    for use, expected in (("mask", "T2"), ("prediction", "")):
        api.batch_measure(tmp_path / "review", tmp_path / use, use=use, report=False)
        assert [row["t_size_class"] for row in rows_of(tmp_path / use / "lesions.csv")] == [expected]


def test_our_own_pancreas_has_its_neighbours_as_landmarks_and_no_count_of_tumors(monkeypatch, tmp_path):
    pytest.importorskip("zrad")
    masks = with_vessels(ABDOMEN)

    def segment(organ, image, neighbours, candidate, progress):
        assert neighbours and not candidate
        drawn = named(masks, ABDOMEN.affine)
        agreed = SimpleNamespace(is_disputed=False)
        return SimpleNamespace(
            segmentation=drawn, prediction=agreed, confidence=0.8, notes=[], summary=lambda: {"models": []}
        )

    monkeypatch.setattr("prostate_pancreas_ai.tasks.outline_case.segment", segment)
    scan = Volume(np.random.default_rng(0).integers(-100, 200, ABDOMEN.shape), ABDOMEN.affine, "CT")
    found = measured(None, output=tmp_path, image=scan, radiomics=True, report=False)
    assert (found["parts_by"], found["lesion_count"]) == ("portal confluence and aorta", None)
    assert found["organ"]["volume_ml"] == approx(masks["Pancreas"].sum() * ABDOMEN.voxel_ml)
    assert [row["name"] for row in rows_of(tmp_path / "radiomics.csv")] == ["organ", "pancreas", *PARTS]


def test_a_candidate_is_drawn_only_on_request_and_has_no_t_class(data, by_model):
    found = measured(None, image=data / "abdomen_whole/nih_0001.nii.gz", candidate=True)
    assert found["lesion_count"] == 1 and found["lesions"][0]["t_size_class"] is None
    with pytest.raises(api.InputError, match="Leave out --candidate"):
        api.measure(by_model, candidate=True)
    with pytest.raises(api.InputError, match="Leave out --accepted"):
        api.measure(image=data / "abdomen_whole/nih_0001.nii.gz", accepted=True)
