import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.markups import Curve, Markups, Point, read_markups, write_markups
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.slices import Slice, changed_slices
from prostate_pancreas_ai.imaging.volume import Grid, to_axial
from prostate_pancreas_ai.tasks.assist import AssistSession
from prostate_pancreas_ai.training.recipes.spread.metrics import draft_of, evenly_spaced, truth_of, with_slices_fixed
from Testing.helpers import dice, load, named, save

SHAPE, SPACING = (30, 90, 140), (1, 1, 3)
AFFINE = np.diag([*SPACING, 1.0])
Z, Y, X = np.indices(SHAPE) * np.reshape(SPACING[::-1], (3, 1, 1, 1))
ORGAN = ((Z - 45) / 30) ** 2 + ((Y - 50) / 20) ** 2 + ((X - 60) / 45) ** 2 < 1
OTHER = np.sqrt((Z - 45) ** 2 + (Y - 16) ** 2 + (X - 120) ** 2) < 12
SCAN = api.Volume((40 + 80 * (ORGAN | OTHER) + np.random.default_rng(0).normal(0, 12, SHAPE)).astype(np.int16), AFFINE)
SHORT = ORGAN & (X < 80)


def only(slices, voxels):
    return voxels & np.isin(np.arange(len(voxels)), slices)[:, None, None]


def edited(draft, slices, truth=ORGAN):
    return draft & ~only(slices, draft) | only(slices, truth)


def organ(voxels, **others):
    return named({"organ of Zuckerkandl": voxels, **others}, AFFINE)


def first(result):
    return result.segmentation.segments[0].mask.on(result.segmentation.grid)


def point(*position, include=True):
    return Point("", np.array(position, float), include)


@pytest.fixture(scope="module")
def session():
    return AssistSession(SCAN)


def test_three_corrected_slices_bring_back_a_missed_end_and_stay_as_drawn():
    truth = ORGAN.copy()
    truth[15, 48:53, 58:63] = False
    result = api.refine(SCAN, organ(edited(SHORT, [9, 15, 21], truth)), draft=organ(SHORT))
    assert result.summary()["fixed"] == [9, 15, 21]
    assert np.array_equal(first(result)[[9, 15, 21]], truth[[9, 15, 21]])
    assert dice(first(result) & (X > 80), ORGAN & (X > 80)) > 0.85
    assert result.next_slice.index not in (9, 15, 21) and ORGAN[result.next_slice.index - 1 :][:3].any()


@pytest.mark.parametrize("draft", [SHORT, np.zeros(SHAPE, bool)], ids=["a draft", "nothing"])
def test_named_slices_need_no_draft_file_and_count_along_the_files_third_axis(ppai, tmp_path, draft):
    scan = save(SCAN.array, tmp_path / "scan.nii.gz", SPACING)
    mask = save(edited(draft, [9, 15, 21]).astype(np.uint8), tmp_path / "mask.nii.gz", SPACING)
    answer = ppai("refine", scan, "--mask", mask, "--slices", "9,15,21", "-o", tmp_path / "out.nii.gz", "--download")
    spread = load(tmp_path / "out.nii.gz") > 0
    assert answer.fixed == [9, 15, 21] and np.array_equal(spread[answer.fixed], ORGAN[answer.fixed])
    assert dice(spread & (X > 80), ORGAN & (X > 80)) > 0.85 and dice(spread, ORGAN) > 0.93
    assert answer.next_slice not in answer.fixed and ORGAN[answer.next_slice - 1 :][:3].any()


def test_it_draws_from_nothing_beyond_the_outermost_slices():
    mask = first(api.refine(SCAN, organ(only([11, 19], ORGAN))))
    assert dice(mask, ORGAN) > 0.9 and dice(mask[20:], ORGAN[20:]) > 0.75


def test_an_empty_slice_ends_the_structure_and_a_separate_piece_stays():
    draft = ORGAN | OTHER
    emptied = draft & ~only([8], draft)
    mask = first(api.refine(SCAN, organ(emptied), draft=organ(draft)))
    assert not mask[:9].any() and np.array_equal(mask & (Y < 29), OTHER) and dice(mask[12:], draft[12:]) > 0.93


def test_slices_stay_fixed_from_one_command_to_the_next_whatever_the_files_order(ppai, tmp_path):
    placed, scan = AFFINE + np.outer([20, -30, 50, 0], [0, 0, 0, 1]), tmp_path / "scan.nrrd"
    write_image_file(api.Volume(SCAN.array, placed), scan)
    truth = ORGAN & ~only([12], X < 40)
    write_segmentation(named({"x": SHORT}, placed), tmp_path / "draft.seg.nrrd")
    write_segmentation(named({"x": edited(SHORT, [12], truth)}, placed), tmp_path / "mask.seg.nrrd")
    once = tmp_path / "once.seg.nrrd"
    assert ppai(
        "refine", scan, "--mask", tmp_path / "mask.seg.nrrd", "--draft", tmp_path / "draft.seg.nrrd", "-o", once
    ).fixed
    flipped = api.Volume(SCAN.array[::-1], placed @ [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, -1, 29], [0, 0, 0, 1]])
    again = api.refine(flipped, once, draft=once, slices=[10])
    assert again.summary()["fixed"] == [10, 17]
    assert np.array_equal(first(again)[::-1][12], truth[12])


def test_a_plain_label_map_is_spread_value_by_value_and_the_unchanged_one_is_left(ppai, tmp_path):
    scan = save(SCAN.array, tmp_path / "scan.nii.gz", SPACING)
    neighbour = ORGAN & (X > 95)
    draft = save((SHORT + 2 * neighbour).astype(np.uint8), tmp_path / "draft.nii.gz", SPACING)
    now = edited(SHORT, [12, 18], ORGAN & ~neighbour) + 2 * neighbour
    mask = save(now.astype(np.uint8), tmp_path / "mask.nii.gz", SPACING)
    answer = ppai("refine", scan, "--mask", mask, "--draft", draft, "-o", tmp_path / "out.nii.gz")
    labels = load(tmp_path / "out.nii.gz")
    assert answer.spread == ["1"] and np.array_equal(labels == 2, neighbour)
    assert dice(labels == 1, ORGAN & ~neighbour) > 0.93


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "No slice differs from the draft"),
        ({"slices": [30]}, "axial slices 0 to 29"),
        ({"slices": ["oblique:3"]}, "names no slice"),
        ({"slices": [12], "segments": ["liver"]}, "no segment 'liver'"),
        ({"slices": [12], "model": "prostate-zones"}, "not a model for this task"),
    ],
)
def test_what_cannot_be_spread_is_refused_with_its_cause(options, cause):
    with pytest.raises(api.InputError, match=cause):
        api.refine(SCAN, organ(SHORT), draft=organ(SHORT), **options)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(some.sets(some.integers(8, 22), min_size=1, max_size=6), some.sampled_from([None, 1, 2]), some.integers(40, 55))
def test_the_changed_slices_are_those_that_were_painted_on(axial, other_axis, at):
    after = edited(SHORT, list(axial))
    expected = {Slice("axial", index) for index in axial}
    if other_axis:
        stroke = np.zeros(SHAPE, bool)
        np.moveaxis(stroke, other_axis, 0)[at, 2:28, 2:28] = True
        after = after ^ stroke
        expected.add(Slice(("coronal", "sagittal")[other_axis - 1], at))
    assert changed_slices(Mask.of(SHORT), Mask.of(after), Grid(SHAPE, AFFINE)) == expected


def test_a_click_takes_a_missed_end_and_drops_a_false_piece_on_all_their_slices(session):
    start = SHORT | OTHER
    taken = first(session.segment(Markups(points=(point(90, 50, 45),)), start=organ(start)))
    assert dice(taken & (X > 80) & ~OTHER, ORGAN & (X > 80)) > 0.8
    assert taken[start].all() and np.array_equal(taken[X < 65], start[X < 65])
    clicks = point(90, 50, 45), point(120, 16, 45, include=False)
    dropped = first(session.segment(Markups(points=clicks), start=organ(start)))
    assert dropped[OTHER].mean() < 0.03 and np.array_equal(dropped[~OTHER], taken[~OTHER])


def test_taking_back_a_click_gives_the_mask_before_it_without_running_the_network(session, monkeypatch):
    clicks = point(90, 50, 45), point(40, 50, 45, include=False)
    before = first(session.segment(Markups(points=clicks[:1]), start=organ(SHORT)))
    assert not first(session.segment(Markups(points=clicks), start=organ(SHORT)))[15, 50, 40]
    monkeypatch.setattr(session._network, "run", None)
    assert np.array_equal(first(session.segment(Markups(points=clicks[:1]), start=organ(SHORT))), before)


def test_a_later_spread_keeps_what_was_clicked_unless_it_has_been_painted_over(session):
    clicked = session.segment(Markups(points=(point(60, 50, 54, include=False),)), start=organ(ORGAN)).segmentation
    assert not first(api.refine(SCAN, clicked, draft=clicked, slices=[15, 21]))[18, 50, 60]
    filled = replace(clicked, segments=(replace(clicked.segments[0], mask=Mask.of(ORGAN)),))
    assert first(api.refine(SCAN, filled, draft=filled, slices=[15, 21]))[18, 50, 60]


def test_a_click_spares_the_slices_that_were_drawn_by_hand(session):
    start = organ(edited(SHORT, [13], ORGAN & (X < 75)))
    mask = first(session.segment(Markups(points=(point(90, 50, 48),)), start=start, draft=organ(SHORT)))
    assert np.array_equal(mask[13], (ORGAN & (X < 75))[13]) and mask[17, 50, 90]
    flat = first(session.segment(Markups(points=(point(90, 50, 48),)), start=organ(SHORT), one_slice=True))
    assert np.flatnonzero((flat != SHORT).any((1, 2))).tolist() == [16]


def test_a_lasso_from_nothing_and_a_scribble_reach_the_command_and_name_their_segment(ppai, tmp_path):
    turn = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    lasso = Curve(np.column_stack([120 + 11 * np.cos(turn), 16 + 11 * np.sin(turn), np.full(24, 45)]), closed=True)
    scribble = Curve(np.array([[85.0, 45, 45], [98, 52, 45]]), closed=False)
    scan = save(SCAN.array, tmp_path / "scan.nrrd", SPACING)
    write_segmentation(organ(SHORT), tmp_path / "0.seg.nrrd")
    for step, (curve, name) in enumerate(((lasso, "Spleen"), (scribble, "Organ of Zuckerkandl"))):
        write_markups(Markups(curves=(curve,)), tmp_path / "curve.mrk.json")
        files = "--start", tmp_path / f"{step}.seg.nrrd", "-o", tmp_path / f"{step + 1}.seg.nrrd"
        answer = ppai("assist", scan, "--prompts", tmp_path / "curve.mrk.json", "--name", name, *files)
        assert [model["name"] for model in answer.models] == ["spread"]
    mask = api.read_segmentation(tmp_path / "2.seg.nrrd")
    own, spleen = (segment.mask.on(mask.grid) for segment in mask.segments)
    assert mask.segments[1].key == "spleen" and dice(spleen, OTHER) > 0.8 and dice(own, ORGAN) > 0.95
    with pytest.raises(api.InputError, match="holds a curve"):
        read_markups(tmp_path / "curve.mrk.json")


def test_the_worker_computes_a_prompt_on_the_image_that_it_was_drawn_on(ppai, tmp_path, monkeypatch, capsys):
    from prostate_pancreas_ai.cli.assist import WorkerOptions, serve

    blank = np.random.default_rng(1).normal(100, 10, SHAPE).astype(np.int16)
    write_segmentation(organ(SHORT), tmp_path / "start.seg.nrrd")
    write_markups(Markups(points=(point(90, 50, 45),)), tmp_path / "click.mrk.json")
    files = {
        "image": save(SCAN.array[:, ::2, ::2], tmp_path / "adc.nrrd", (2, 2, 3)),
        "reference": save(blank, tmp_path / "t2.nrrd", SPACING),
        "prompts": tmp_path / "click.mrk.json",
        "output": tmp_path / "out.seg.nrrd",
    }
    request = {"request": 1, "options": {"start": str(tmp_path / "start.seg.nrrd")}, **files}
    monkeypatch.setattr("sys.stdin", [json.dumps(request, default=str)])
    serve(WorkerOptions())
    assert "error" not in json.loads(capsys.readouterr().out)
    mask = api.read_segmentation(files["output"])
    assert np.allclose(mask.grid.spacing, SPACING[::-1]) and mask.mask().count == pytest.approx(ORGAN.sum(), rel=0.05)


def test_a_real_prostates_zones_get_better_on_the_untouched_slices_and_never_overlap(data):
    cohort = read_cohort(data / "prostate_t2")
    case = read_case(cohort.rows("test")[0], cohort, "prostate")
    draft, slices = draft_of(case), evenly_spaced(case.whole, 3)
    mask = with_slices_fixed(draft, truth_of(case), slices)
    result = api.refine(case.scan, mask, draft=draft, segments=["peripheral zone"]).segmentation
    zones, before = ([segment.mask.on(draft.grid) for segment in one.segments] for one in (result, mask))
    assert not (zones[0] & zones[1]).any()
    for ours, unspread, manual in zip(zones, before, case.parts.values(), strict=True):
        assert np.array_equal(ours[slices], manual[slices]) and dice(ours, manual) > dice(unspread, manual)


def test_five_slices_mend_a_real_pancreas_in_any_storage_order(data):
    scan, manual = (to_axial(api.read_volume(data / f"abdomen_whole/nih_0001{end}.nii.gz")) for end in ("", "_mask"))
    truth = manual.array > 0
    draft = np.roll(truth, (1, 2, -2), (0, 1, 2)) & (
        np.indices(truth.shape[2:])[0] < np.argwhere(truth)[:, 2].max() - 20
    )
    masks = [named({"pancreas": one}, scan.affine) for one in (edited(draft, evenly_spaced(truth, 5), truth), draft)]
    result = first(api.refine(scan, masks[0], draft=masks[1]))
    assert dice(draft, truth) < 0.72 and dice(result, truth) > 0.85
    turned = replace(scan, array=scan.array.transpose(2, 1, 0)[::-1], affine=scan.affine[:, [2, 1, 0, 3]].copy())
    turned.affine[:3, 3] += (scan.array.shape[2] - 1) * turned.affine[:3, 2]
    turned.affine[:3, 2] *= -1
    assert np.array_equal(first(api.refine(turned, masks[0], draft=masks[1]))[::-1].transpose(2, 1, 0), result)
