"""The API's results hold what their types declare, and nothing else."""

import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.structures import ARTERIES, VEINS
from prostate_pancreas_ai.batch.rows import BatchDetails
from prostate_pancreas_ai.measure.intensities import IMAGE_TITLES, STATISTICS
from prostate_pancreas_ai.measure.lesions import LesionMatch
from prostate_pancreas_ai.measure.metrics import METRICS
from prostate_pancreas_ai.measure.rows import ComparedStructure, MeasuredLesion, MeasuredStructure, PairMetrics
from prostate_pancreas_ai.report.scores import CohortScores, ModelScores
from prostate_pancreas_ai.review.agreement.one_case import RaterPair
from prostate_pancreas_ai.review.stored.consensus import DroppedRow
from prostate_pancreas_ai.tasks.classify.rows import PancreasDetails, ProstateDetails, SliceScore
from prostate_pancreas_ai.tasks.measure_result import AiDetails
from Testing.helpers import box, named, undrawn
from Testing.phantoms import adc_map, grid_of, prostate
from Testing.readers import outline, simulated_study
from Testing.typed import mismatches

LEFT = (np.array([7, 6, 0]), 5, 4)
RIGHT = (np.array([-8, 4, 0]), 4, 3)


@pytest.fixture(autouse=True)
def quick_reports(monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.core.statistics.RESAMPLES", 20)
    monkeypatch.setattr("prostate_pancreas_ai.report.document.draw_charts", undrawn)


def test_a_missing_a_new_and_a_mistyped_entry_are_found():
    assert mismatches({"score": "high", "area_mm2": 1.0, "extra": 0}, SliceScore) == [
        "result.superior_mm is missing",
        "result.score is a str",
        "result.extra is new",
    ]


def test_every_name_in_the_tables_of_metrics_is_declared():
    assert list(PairMetrics.__annotations__) == list(METRICS)
    intensities = {f"{image}_{statistic}" for image in IMAGE_TITLES for statistic in (*STATISTICS, "coverage")}
    contacts = {f"{vessel}_contact_degrees" for vessel in (*ARTERIES, *VEINS)}
    assert intensities | contacts <= MeasuredLesion.__annotations__.keys()


@pytest.mark.parametrize("found", [[LEFT, RIGHT], []])
def test_compare(found):
    comparison = api.compare(outline(lesions=[LEFT]), outline(15, lesions=found))
    assert "lesions" in comparison["tumor"]
    assert not mismatches(comparison.structures, list[ComparedStructure])


def test_agreement():
    result = api.agreement({"Ann": outline(lesions=[LEFT]), "Bo": outline(15, lesions=[LEFT, RIGHT])}, ai=outline(14))
    assert result.dropped and not mismatches(result.dropped, list[DroppedRow])
    assert not mismatches(result.rows, list[RaterPair])


def test_measure():
    grid = grid_of((70, 60, 60), (1.5, 1.5, 3))
    in_prostate = api.measure(mask=prostate(grid), adc=adc_map(grid), psa=6)
    drawn = named({"Pancreas": box((2, 28), (5, 15), (2, 28)), "Tumor": box((8, 13), (8, 13), (8, 13))})
    for result in (in_prostate, api.measure(mask=drawn)):
        assert result.lesions and not mismatches(result.lesions, list[MeasuredLesion])
        assert result.structures and not mismatches(result.structures, list[MeasuredStructure])


def test_the_prostates_scores(study):
    result = api.measure(image=study)
    assert result.made and not mismatches(result.made, AiDetails)
    details = api.classify_prostate(study, mask=result.segmentation, psa=6).details
    assert details["candidates"] and not mismatches(details, ProstateDetails)


def test_the_pancreass_scores(data):
    slab = api.read_volume(data / "abdomen_ct/cb001_dicom").cropped(np.s_[12:16, 0:512, 0:512])
    result = api.classify_pancreas(slab)
    assert not mismatches(result.details, PancreasDetails)
    assert result.slices and not mismatches(result.slices, list[SliceScore])


def test_the_batches_of_a_review(tmp_path):
    review = simulated_study(tmp_path, cases=4, readers=("Ann", "Bo", "Cy"))
    agreed = api.batch_agree(review, tmp_path / "agreed").details
    assert all(agreed[key] for key in ("ai_within_readers", "overlap", "sizes", "lesions", "grades", "readings"))
    assert not mismatches(agreed, BatchDetails)
    compared = api.batch_compare(review, tmp_path / "compared").details
    assert compared["structures"] and not mismatches(compared, BatchDetails)


def test_a_cohorts_scores():
    scores = {"a": 0.9, "b": 0.2, "c": 0.6, "d": 0.7}
    matches = {case: LesionMatch(1, 0, 1, [score], [0.3]) for case, score in scores.items()}
    models = [ModelScores(name, name, 0.5, scores, matches) for name in ("first", "second")]
    summary = CohortScores(models, {case: case in "ac" for case in scores}, {case: case for case in scores}).summary
    assert all(summary.values()) and not mismatches(summary, BatchDetails)
