"""`batch classify` against outcomes. A stand-in gives the scores, so that the statistics alone are tested."""

from dataclasses import replace

import numpy as np
import pytest
from picai_eval import Metrics
from picai_eval.eval import evaluate_case
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

from prostate_pancreas_ai.batch.classify import ClassifyWork
from prostate_pancreas_ai.batch.records import Record
from prostate_pancreas_ai.core.errors import NoConfidentResult
from prostate_pancreas_ai.core.files import write_json
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point, write_markups
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import PROBABILITY_TAG, Mask
from prostate_pancreas_ai.measure.reader_lesions import lesion_segment, with_lesions
from prostate_pancreas_ai.report.scores import CohortScores, ModelScores
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from Testing.helpers import box, contents, named, rows_of, save, text_of, undrawn

CASES = 16
TRUTH = np.arange(CASES) % 2 == 1
LESION, ELSEWHERE = box((5, 9), (5, 9), (5, 9)), box((20, 24), (20, 24), (20, 24))
MODELS = ("prostate-findings", "texture-bayes")
SCORES = dict(zip(MODELS, (0.7 * np.random.default_rng(0).random((2, CASES)) + 0.3 * TRUTH).round(3), strict=True))


def candidates(index, score):
    """Every fourth lesion is missed, and every case has a false candidate."""
    return [(LESION, score), (ELSEWHERE, score / 2)] if index % 4 == 1 else [(ELSEWHERE, score)]


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    def run(work, case):
        if case.id == "declined":
            raise NoConfidentResult("No prostate.")
        score = float(SCORES[work.fixed["model"]][int(case.id)])
        found = candidates(int(case.id), score)
        mask = named({f"Lesion {at}": voxels for at, (voxels, _) in enumerate(found)})
        tagged = (
            replace(one, tags={PROBABILITY_TAG: str(own)}) for one, (_, own) in zip(mask.segments, found, strict=True)
        )
        write_segmentation(replace(mask, segments=tuple(tagged)), work.target(case) / "candidates.seg.nrrd")
        write_json(work.output(case), {})
        return Record(case.id, "ok", result={"score": score, "threshold": 0.5})

    monkeypatch.setattr(ClassifyWork, "run", run)
    monkeypatch.setattr("prostate_pancreas_ai.core.statistics.RESAMPLES", 60)
    monkeypatch.setattr("prostate_pancreas_ai.report.document.draw_charts", undrawn)


def classify(ppai, folder, heading, cells, *words, more="", code=0):
    save(box(), folder / "t2.nrrd")
    rows = "".join(f"{index},t2.nrrd,{cell}\n" for index, cell in enumerate(cells))
    (folder / "cases.csv").write_text(f"case,image,{heading}\n{rows}{more}")
    return ppai(
        "batch", "classify", folder / "cases.csv", "-o", folder / "out", "--organ", "prostate", *words, code=code
    )


def test_two_models_against_an_outcome_as_scikit_learn_has_it(ppai, tmp_path):
    cells = np.where(TRUTH, "Yes", "no")
    answer = classify(
        ppai, tmp_path, "csPCa", cells, *(f"--model={one}" for one in MODELS), more="declined,t2.nrrd,1\n"
    )
    for one, scores in zip(answer.outcomes, SCORES.values(), strict=True):
        assert one["auc"]["low"] < one["auc"]["value"] == pytest.approx(roc_auc_score(TRUTH, scores))
        assert one["average_precision"]["value"] == pytest.approx(average_precision_score(TRUTH, scores))
        counts = [one[key] for key in ("true_negatives", "false_positives", "false_negatives", "true_positives")]
        assert counts == confusion_matrix(TRUTH, scores >= 0.5).ravel().tolist()
        assert (one["not_scored"], one["worst_case_auc"]) == (
            1,
            pytest.approx(roc_auc_score([*TRUTH, 1], [*scores, -1])),
        )
    first, second = (one["auc"]["value"] for one in answer.outcomes)
    assert answer.paired[0]["auc"]["value"] == pytest.approx(second - first)
    assert "column “csPCa”" in text_of(tmp_path / "out/report.html") and (tmp_path / "out/figures/curves.svg").exists()
    assert len(rows_of(tmp_path / "out/models/texture-bayes/results.csv")) == CASES + 1


def test_froc_from_masks_is_that_of_picai_eval_and_points_give_the_same(ppai, tmp_path):
    save(3 * LESION, tmp_path / "lesion.nrrd")
    write_markups(Markups(points=(Point("1", np.full(3, 6.0)),)), tmp_path / "lesion.mrk.json")
    theirs = {}
    for index, score in enumerate(SCORES[MODELS[0]]):
        detection = sum(voxels * own for voxels, own in candidates(index, score))
        theirs[index] = evaluate_case(detection, (LESION * TRUTH[index]).astype(np.int32))[0]
    theirs = Metrics(theirs)
    for name in ("lesion.nrrd", "lesion.mrk.json"):
        answer = classify(ppai, tmp_path, "Lesion mask", np.where(TRUTH, name, ""), f"--model={MODELS[0]}")
        (found,) = answer.detection
        assert (found["cases"], found["lesions"]) == (CASES, 8)
        assert [found["average_precision"]["value"], answer.outcomes[0]["auc"]["value"]] == pytest.approx(
            [theirs.AP, theirs.auroc]
        )
        curve = {tuple(map(float, list(row.values())[2:])) for row in rows_of(tmp_path / "out/tables/froc.csv")}
        assert set(zip(theirs.lesion_FPR, theirs.lesion_TPR, strict=True)) - {(np.inf, 0.5)} <= curve


def test_two_models_are_paired_on_a_reviews_lesions_of_pirads_3_or_more(ppai, tmp_path):
    save(box(), tmp_path / "t2.nrrd")
    (tmp_path / "cases.csv").write_text("case,image\n" + "".join(f"{index},t2.nrrd\n" for index in range(8)))
    review, zones = Review(tmp_path / "review", "Ann", tmp_path / "cases.csv"), named({"PZ": box((2, 26))})
    for index, case in enumerate(review.cohort.cases):
        write_segmentation(zones, review.ai_path(case))
        lesion = lesion_segment(1, Mask.of(LESION), 4 if TRUTH[index] else 2)
        review.save(case, with_lesions(zones, (lesion,)), Verdict("accepted", blind=index > 2))
    answer = ppai("batch", "classify", review.folder, "-o", tmp_path / "out", *(f"--model={one}" for one in MODELS))
    assert (answer.detection[0]["lesions"], answer.outcomes[0]["positive"]) == (4, 4)
    first, second = (one["average_precision"]["value"] for one in answer.detection)
    assert first != second and answer.paired_detection[0]["average_precision"]["value"] == pytest.approx(second - first)
    page = text_of(tmp_path / "out/report.html")
    assert "leaves out 4 lesions scored PI-RADS 1 or 2" in page and "flatters that AI: 3" in page


def test_a_picai_study_without_a_mask_file_is_not_negative(ppai, tmp_path, monkeypatch):
    scores = {"1_1": 0.9, "2_2": 0.1, "3_3": 0.95}
    monkeypatch.setattr(ClassifyWork, "run", lambda _, case: Record(case.id, "ok", result={"score": scores[case.id]}))
    for study in scores:
        for ending in ("t2w", "adc", "hbv"):
            save(box(), tmp_path / f"picai/images/{study[0]}/{study}_{ending}.mha")
    save(LESION, tmp_path / "picai/labels/1_1.nii.gz")
    save(box() * 0, tmp_path / "picai/labels/2_2.nii.gz")
    answer = ppai("batch", "classify", tmp_path / "picai", "--organ", "prostate", "-o", tmp_path / "out")
    (found,) = answer.outcomes
    assert (found["cases"], found["positive"], found["auc"]["value"]) == (2, 1, 1)
    assert "since their lesions are not given: 1" in answer.notes[0]


def test_the_lesion_finders_training_studies_leave_the_auc_and_the_report_names_it(ppai, study, tmp_path):
    answer = classify(ppai, tmp_path, "outcome", [0, 1, 0], f"--model={MODELS[0]}", more=f"3,{study},1\n")
    assert answer.outcomes[0]["cases"] == 3
    assert "a model trained on their scans: 1" in answer.notes[0]
    assert "on the lesions that prostate-lesions (SHA-256" in text_of(tmp_path / "out/report.html")
    assert "the organ was outlined by prostate-zones (SHA-256" in text_of(tmp_path / "out/report.html")
    performance = rows_of(tmp_path / "out/results.csv")[0]["performance"]
    assert "AUC" not in performance and "prostate-lesions" in performance


def test_a_perfect_score_gets_no_interval_of_zero_width():
    truth = {str(case): case < 8 for case in range(16)}
    model = ModelScores("m", "m", 0.5, {case: 0.9 if ill else int(case) / 20 for case, ill in truth.items()})
    (found,) = CohortScores([model], truth, {case: case for case in truth}).summary["outcomes"]
    assert found["sensitivity"] == {"value": 1, "low": None, "high": None}
    assert found["specificity"]["low"] < 0.25 < found["specificity"]["high"]


def test_scoring_one_case_again_keeps_the_report_of_all(ppai, tmp_path):
    words = (ppai, tmp_path, "outcome", [0, 1, 0, 1], f"--model={MODELS[0]}")
    before = classify(*words).outcomes
    assert classify(*words, "--only", "2", "--overwrite").outcomes == before
    files = contents(tmp_path / "out")
    classify(*words[:-1], f"--model={MODELS[1]}", code=2)
    assert contents(tmp_path / "out") == files


def test_an_outcome_that_is_not_yes_or_no_is_named_and_leaves_no_earlier_report(ppai, tmp_path):
    model = f"--model={MODELS[0]}"
    assert classify(ppai, tmp_path, "outcome", [0, 1], model).outcomes[0]["cases"] == 2
    assert "not taken as the outcome" in classify(ppai, tmp_path, "outcome", [0, 2], model).notes[0]
    assert not (tmp_path / "out/report.html").exists()
    assert "case 1 is '2'" in classify(ppai, tmp_path, "GG", [0, 2], "--outcome=gg", code=2).error
    assert "Its own are: GG" in classify(ppai, tmp_path, "GG", [0, 1], "--outcome=grade", code=2).error
