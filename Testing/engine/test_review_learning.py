"""From masks made elsewhere into a review, and from a review's accepted cases to better drafts."""

from dataclasses import replace
from itertools import takewhile

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.case import Case, Cohort
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.review.stored.verdicts import DRAWN_COLUMN, EDITED_FROM_AI, Verdict
from prostate_pancreas_ai.review.workflow.adjudication import AdjudicationSummary
from prostate_pancreas_ai.review.workflow.outlook import ProgressSummary
from prostate_pancreas_ai.review.workflow.start import StartSummary
from prostate_pancreas_ai.review.workflow.store import Review
from prostate_pancreas_ai.training.evaluation.old_and_new import Judges, old_against_new
from prostate_pancreas_ai.training.held_out import with_held_out
from prostate_pancreas_ai.training.learning import LearningSummary
from prostate_pancreas_ai.training.results import Comparison
from Testing.blobs import AFFINE, blob_case, with_small_patches, write_blob_mask, write_blobs
from Testing.helpers import contents, dice, named, save
from Testing.typed import mismatches


def started(tmp_path, count, **protocol):
    write_blobs(tmp_path / "scans", count, [])
    summary = api.start_review(tmp_path / "scans", tmp_path / "review", organ="Orb, Pip", **protocol).summary()
    assert not mismatches(summary, StartSummary)
    return tmp_path / "review"


def test_corrected_masks_enter_as_a_readers_and_each_bad_one_is_named(ppai, tmp_path):
    review = started(tmp_path, 6)
    masks = tmp_path / "corrected"
    own = [blob_case(seed)[1] for seed in range(6)]
    write_blob_mask(masks / "c0.seg.nrrd", own[0])
    save((own[1]["Orb"] + 4 * own[1]["Pip"]).astype(np.uint8), masks / "C1_mask.nii.gz", (3, 3, 4), (-50, -70, 10))
    write_blob_mask(masks / "c2.seg.nrrd", {"Orb": own[2]["Orb"], "Pipp": own[2]["Pip"]})
    write_blob_mask(masks / "c3.seg.nrrd", own[3], AFFINE + np.eye(4, k=3) * 40)
    write_blob_mask(masks / "c4.seg.nrrd", {"Orb": 0 * own[4]["Orb"]})
    write_blob_mask(masks / "other.seg.nrrd", own[5])
    result = ppai("review-import", review, masks, "--reader", "Ann", "--labels", "1=orb,5=pip", code=2)
    said = {row["case"]: row["message"] or row["status"] for row in result.cases}
    assert said["c0"] == said["c1"] == "ok" and "Pipp, and not the review's Pip" in said["c2"]
    assert "40 mm off" in said["c3"] and "empty" in said["c4"] and "no case has their name: other" in result.notes[0]
    accepted = read_cohort(review).cases
    assert [case.columns[DRAWN_COLUMN] for case in accepted] == ["imported"] * 2
    assert api.read_segmentation(accepted[1].mask).mask("pip").count == own[1]["Pip"].sum()

    write_blob_mask(tmp_path / "again/c0.seg.nrrd", own[5])
    before = accepted[0].mask.read_bytes()
    assert "has saved another mask" in api.import_masks(review, tmp_path / "again", "Ann").failures[0]["message"]
    assert accepted[0].mask.read_bytes() == before
    assert not api.import_masks(review, tmp_path / "again", "Ann", overwrite=True).failures
    assert before in contents(review / "readers/ann/earlier").values() and accepted[0].mask.read_bytes() != before
    assert api.import_masks(review, tmp_path / "again", "Ann").records[0]["reused"]

    api.import_masks(review, masks, "Bo", made="manual")
    differing = api.adjudicate(review).summary()
    assert [row["case"] for row in differing["cases"]] == ["c0"] and not mismatches(differing, AdjudicationSummary)


def read(review, name, seconds):
    """As the tab does: the draft is shown unless the case is blind, and then the truth is saved."""
    (case,) = review.cohort.named([name])
    blind = review.starts_blind(case)
    if not blind and review.ai_mask(case):
        review.note_ai_shown(case)
    mask = named(blob_case(int(name[1:]))[1], AFFINE)
    return review.save(case, mask, Verdict("accepted", blind=blind, reading_seconds=seconds))


def test_the_loop_drafts_only_unread_cases_and_only_with_a_better_model(ppai, tmp_path, monkeypatch):
    with_small_patches(monkeypatch)
    folder = started(tmp_path, 12)
    assert "no accepted case" in ppai("review-learn", folder, code=2).error
    review = Review(folder, "Ann")
    for name in ("c0", "c1", "c2"):
        read(review, name, 600)

    first = api.learn_from_review(folder, steps=25)
    assert (first.verdict, first.is_used, first.drafted) == ("first", True, 9)
    assert not mismatches(first.summary(), LearningSummary) and first.outlook.minutes_left == 90
    certainty = [review.confidence(case) for name in first.next_cases for case in review.cohort.named([name])]
    assert certainty == sorted(certainty) and certainty[0] < certainty[-1]
    again = api.learn_from_review(folder, steps=12)
    assert again.model == first.model and again.drafted == 0 and "nothing was trained" in " ".join(again.notes)

    blind = api.learn_from_review(folder, blind=2).next_cases[:2]
    assert all(read(review, name, 300).blind for name in blind)
    corrected, looked_at, *unread = (name for name in first.next_cases if name not in blind)
    read(review, corrected, 120)
    review.note_ai_shown(review.cohort.named([looked_at])[0])
    drafts = {path.name: content for path, content in contents(folder / "ai").items()}
    second = api.learn_from_review(folder, steps=50)
    assert second.is_used and second.drafted == len(unread) and review.ai_model == str(second.model)
    changed = {path.name for path in (folder / "ai").glob("*.nrrd") if path.read_bytes() != drafts[path.name]}
    assert changed == {f"{name}.seg.nrrd" for name in unread}
    assert "on 2 held-out patients" in second.notes[0]
    draft = review.ai_mask(review.cohort.named(unread[:1])[0]).mask()
    scan, truth = blob_case(int(unread[0][1:]))
    assert dice(draft.on(scan.grid), truth["Orb"]) > 0.85

    # A reader who calls the pip the orb, and the other way round, teaches a worse model.
    for case in review.cohort.named(["c0", "c1", "c2", corrected]):
        own = review.own_mask(case)
        names = [segment.name for segment in own.segments][::-1]
        swapped = tuple(replace(segment, name=name) for segment, name in zip(own.segments, names, strict=True))
        review.save(case, replace(own, segments=swapped), replace(review.verdict(case), reading_seconds=600))
    drafts = contents(folder / "ai")
    third = ppai("review-learn", folder, "--steps", 15)
    assert not third.is_used and contents(folder / "ai") == drafts and review.ai_model == str(second.model)
    assert api.learn_from_review(folder, anyway=True).model.name == review.rounds.drafting.model != second.model.name

    progress = ppai("review-progress", folder, "--figure", tmp_path / "plot.svg")
    assert not mismatches(vars(progress), ProgressSummary) and "crosses" in (tmp_path / "plot.svg").read_text()
    assert (progress.accepted, progress.unread) == (6, 6) and [row["case"] for row in progress.readings[:2]] == blind


@pytest.mark.parametrize("protocol", [{"blind_share": 0.5}, {"fields": ["Size=number"]}, {"fixed_model": True}])
def test_a_reader_study_keeps_its_model(ppai, tmp_path, protocol):
    folder = started(tmp_path, 2, **protocol)
    read(Review(folder, "Ann"), "c0", 60)
    for more in ((), ("--blind", 1)):
        assert "its model never changes" in ppai("review-learn", folder, *more, code=2).error
    assert not (folder / "learning").exists()


def test_unchanged_drafts_are_called_that_before_the_first_step(tmp_path, monkeypatch):
    with_small_patches(monkeypatch)
    api.train("structures", write_blobs(tmp_path / "first", 1, ["Orb"], first=9), tmp_path / "model", steps=15)
    api.start_review(write_blobs(tmp_path / "scans", 5, []), tmp_path / "review", model=tmp_path / "model")
    api.review_masks(tmp_path / "review")
    review = Review(tmp_path / "review", "Ann")
    for case in review.cohort.cases[:4]:
        review.save(case, review.ai_mask(case), Verdict("accepted"))
    heard = []
    learned = api.learn_from_review(review.folder, steps=2, progress=lambda _, message: heard.append(message))
    before = " ".join(takewhile(lambda message: not message.startswith("Step"), heard))
    assert "pass --blind 3" in before and "Dice of 1.00 with model, so they are its own drafts" in before
    assert (learned.verdict, learned.is_used, learned.drafted) == ("unknown", False, 0)


def held_out_case(name, drawn):
    return Case(name, "scan", "mask", "draft", columns={DRAWN_COLUMN: drawn})


def report(scores):
    return {"per_patient": {"gland": scores}, "dice": {}}


def test_a_models_own_drafts_give_no_verdict_and_blind_cases_do():
    old = report({"a": 1.0, "b": 0.99, "c": 0.7, "d": 0.72})
    new = report({"a": 0.95, "b": 0.95, "c": 0.8, "d": 0.821})
    led = [held_out_case(name, EDITED_FROM_AI) for name in "ab"]
    only_led = [report({name: side["per_patient"]["gland"][name] for name in "ab"}) for side in (old, new)]
    judged = old_against_new("old", *only_led, [], Judges.among(led))
    assert judged["verdict"] == "unknown" and "draw three or more cases blind" in judged["summary"]
    assert Judges.among(led).warning("old", only_led[0]) in judged["summary"] and not mismatches(judged, Comparison)

    cases = [*led, *(held_out_case(name, "blind") for name in "cd")]
    judged = old_against_new("old", old, new, [], Judges.among(cases))
    assert (
        judged["verdict"] == "better" and "0.81 against 0.71 on 2 held-out patients drawn without" in judged["summary"]
    )
    cohort = Cohort("review", [*cases, *(held_out_case(name, EDITED_FROM_AI) for name in "efgh")])
    assert [case.id for case in with_held_out(cohort, set()).rows("test")] == ["c", "d"]
