import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, Roi, write_markups
from prostate_pancreas_ai.pipelines.prompted.proposals import organ_in_box
from prostate_pancreas_ai.tasks.assist import AssistSession
from Testing.helpers import box, dice, load, named, save

SHAPE, AFFINE = (11, 110, 120), np.diag([1, 1, 4.0, 1])
Z, Y, X = np.indices(SHAPE) * np.reshape([4, 1, 1], (3, 1, 1, 1))
BALL = np.sqrt((Z - 20) ** 2 + (Y - 50) ** 2 + (X - 70) ** 2) < 17
NEIGHBOUR = np.hypot(Y - 50, X - 30) < 12
SCAN = api.Volume(
    (100 + 150 * (BALL | NEIGHBOUR) + np.random.default_rng(0).normal(0, 12, SHAPE)).astype(np.int16), AFFINE
)


def boxed(centre, size):
    return (Roi(np.array(centre, float), np.eye(3), np.array(size, float)),)


def point(*position, include=True):
    return Point("", np.array(position, float), include)


@pytest.fixture(scope="module")
def session(sam):
    return AssistSession(SCAN)


def drawn(session, markups, **options):
    return session.segment(markups, **options).segmentation.label_map() > 0


def test_a_3d_box_gives_the_ball_and_not_a_cylinder(session):
    assert dice(drawn(session, Markups(boxed((70, 50, 20), (37, 37, 38)))), BALL) > 0.92


def test_a_box_in_the_coronal_view_marks_one_coronal_slice(session):
    mask = drawn(session, Markups(boxed((70, 50, 20), (38, 0.1, 40))))
    assert np.flatnonzero(mask.any((0, 2))).tolist() == [50] and dice(mask[:, 50], BALL[:, 50]) > 0.9


def test_points_on_two_slices_fill_the_slices_between(session):
    mask = drawn(session, Markups(points=(point(70, 50, 12), point(70, 50, 28))))
    assert np.flatnonzero(mask.any((1, 2))).tolist() == [3, 4, 5, 6, 7] and dice(mask[3:8], BALL[3:8]) > 0.92


def test_clicks_are_obeyed_and_reuse_the_embedding(session, monkeypatch):
    both = boxed((53, 50, 20), (74, 38, 4))
    drawn(session, Markups(both))
    monkeypatch.setattr(session.drawer.sam, "embed", None)
    for wanted, unwanted, expected in ((70, 30, BALL), (30, 70, NEIGHBOUR)):
        mask = drawn(session, Markups(both, (point(wanted, 50, 20), point(unwanted, 50, 20, include=False))))
        assert dice(mask[5], expected[5]) > 0.85


def test_refining_changes_only_what_was_clicked(session):
    start = BALL & (X < 74) | NEIGHBOUR
    mask = drawn(
        session,
        Markups(points=(point(80, 50, 20), point(30, 50, 20, include=False))),
        start=named({"x": start}, AFFINE),
    )
    assert dice(mask, BALL) > 0.95 and not mask[NEIGHBOUR].any()
    assert np.array_equal(mask & (X > 45) & (X < 60), start & (X > 45) & (X < 60))


def test_clicks_in_a_3d_box_leave_the_other_slices_of_a_good_mask_alone(data, sam):
    ct = api.read_volume(data / "abdomen_ct/cb001_dicom")
    at, session = ct.grid.positions, AssistSession(ct)
    mass = boxed(at([22, 222.5, 242.5]), np.array([7, 40, 40])[::-1] * ct.grid.spacing[::-1])
    before = drawn(session, Markups(mass), organ_models=False)
    including = [point(*at(place)) for place in ([20, 222, 242], [24, 220, 240], [24, 230, 250])]
    excluding = [point(*at(place), include=False) for place in ([20, 208, 228], [24, 236, 256])]
    after = drawn(session, Markups(mass, (*including, *excluding)), organ_models=False)
    assert before[19:26].any((1, 2)).all() and after[24, 230, 250] and not after[24, 236, 256]
    assert np.flatnonzero((before != after).any((1, 2))).tolist() in ([20], [24], [20, 24])


def test_clicks_still_move_a_3d_box_to_the_structure_that_was_meant(session):
    clicks = point(30, 50, 20), point(70, 50, 20, include=False)
    mask = drawn(session, Markups(boxed((53, 50, 20), (74, 38, 14)), clicks))
    assert dice(mask[4:7], NEIGHBOUR[4:7]) > 0.8


def test_a_click_between_two_boxed_slices_changes_only_its_own(session):
    ends = boxed((70, 50, 12), (33, 33, 0.1)) + boxed((70, 50, 28), (33, 33, 0.1))
    before, after = drawn(session, Markups(ends)), drawn(session, Markups(ends, (point(30, 50, 20),)))
    assert np.flatnonzero((before != after).any((1, 2))).tolist() == [5] and after[before].all()


def test_the_command_reads_ras_markups_and_a_boxed_gland_goes_to_its_own_model(ppai, sam, data, t2_path, tmp_path):
    manual = api.read_volume(data / "prostate_t2/masks/Case01.nii.gz")
    places = manual.grid.positions(np.argwhere(manual.array)) * [-1, -1, 1]
    roi = {
        "type": "ROI",
        "coordinateSystem": "RAS",
        "center": ((places.max(0) + places.min(0)) / 2).tolist(),
        "size": (np.ptp(places, axis=0) + 4).tolist(),
    }
    (tmp_path / "box.mrk.json").write_text(json.dumps({"markups": [roi]}))
    answer = ppai("assist", t2_path, "--prompts", tmp_path / "box.mrk.json", "-o", tmp_path / "out.nii.gz")
    assert dice(load(tmp_path / "out.nii.gz"), manual.array) > 0.85
    assert [model["name"] for model in answer.models] == ["prostate-zones"]


@pytest.mark.parametrize(
    ("markups", "cause"),
    [
        (Markups(), "no box and no point"),
        (Markups(points=(point(5, 5, 5, include=False),)), "no point that includes"),
        (Markups(points=(point(500, 5, 5),)), "outside the scan"),
        (Markups(boxed((500, 5, 5), (9, 9, 9))), "outside the scan"),
    ],
)
def test_useless_prompts_are_refused_with_their_cause(ppai, tmp_path, markups, cause):
    write_markups(markups, tmp_path / "a.mrk.json")
    assert (
        cause
        in ppai(
            "assist",
            save(box((3, 9)), tmp_path / "a.nrrd"),
            "--prompts",
            tmp_path / "a.mrk.json",
            "-o",
            tmp_path / "b.nrrd",
            code=2,
        ).error
    )


def test_with_no_network_the_message_says_how_to_give_a_folder_and_that_works(ppai, sam, tmp_path):
    write_markups(Markups(points=(point(70, 50, 20),)), tmp_path / "a.mrk.json")
    words = [
        "assist",
        save(SCAN.array, tmp_path / "a.nrrd", (1, 1, 4)),
        "--prompts",
        tmp_path / "a.mrk.json",
        "-o",
        tmp_path / "b.nrrd",
    ]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        offline = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "no_proxy": "127.0.0.1",
        }
        done = subprocess.run(
            [sys.executable, "-m", "prostate_pancreas_ai", *words, "--download"],
            env=os.environ | offline,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1 and "--model FOLDER" in done.stderr
    assert "lacks config.json" in ppai(*words, "--model", tmp_path, code=2).error
    assert ppai(*words, "--model", sam).volume_ml == pytest.approx(BALL[5].sum() * 0.004, rel=0.15)


def test_only_a_box_around_the_pancreas_goes_to_the_pancreas_model_even_without_contrast(data):
    scan = api.read_volume(data / "abdomen_ct/cb001_dicom")
    plain = scan.with_array(np.where((scan.array > 35) & (scan.array < 300), 35 + (scan.array - 35) * 0.12, scan.array))
    assert 50 < organ_in_box(plain, np.s_[2:32, 205:280, 220:350], True)[0].count * scan.grid.voxel_ml < 150
    head, stomach = np.s_[19:25, 205:240, 225:260], np.s_[20:42, 175:250, 280:360]
    assert organ_in_box(scan, head, True) is None and organ_in_box(scan, stomach, True) is None
