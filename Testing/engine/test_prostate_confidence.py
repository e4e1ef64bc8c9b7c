import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.pipelines.prostate_confidence import Doubts
from prostate_pancreas_ai.training.recipes.prostate.confidence import Trial, fit_to
from prostate_pancreas_ai.training.recipes.prostate.degraded import DEGRADATIONS
from Testing.helpers import dice


def test_the_confidence_is_near_the_real_dice_and_falls_with_it(data):
    cohort = read_cohort(data / "prostate_sites/cases.csv")
    patients = [read_case(case, cohort, "prostate") for case in cohort.rows("test")]
    results = [api.segment("prostate", one.scan) for one in patients]
    scores = [
        dice(result.segmentation.label_map() > 0, one.whole) for result, one in zip(results, patients, strict=True)
    ]
    assert np.mean([one.confidence for one in results]) == pytest.approx(np.mean(scores), abs=0.05)
    worse = DEGRADATIONS["flipped head to foot"](patients[1], None)
    assert api.segment("prostate", worse.scan).confidence < results[1].confidence


def test_a_scan_flipped_front_to_back_is_not_called_good(t2_path):
    scan = api.read_volume(t2_path)
    assert api.segment("prostate", scan.with_array(scan.array[:, ::-1])).confidence < 0.75


def test_unfamiliar_scans_get_their_masks_with_a_low_confidence_that_never_promises_too_much():
    confidences = []
    scores = []
    for seed in range(10):
        scan, drawn = prostate_phantom(seed)
        result = api.segment("prostate", scan)
        confidences.append(result.confidence)
        scores.append(dice(result.segmentation.label_map() > 0, drawn.label_map() > 0))
    assert np.all(np.array(confidences) < scores)
    assert np.mean(confidences) < 0.7 < min(scores)


def test_the_confidence_fit_recovers_a_known_law_and_never_rewards_doubt():
    doubts = np.random.default_rng(0).uniform(0, 0.1, (40, 2))
    for law, wanted in (([0.04, 2, 0.5], [0.04, 2, 0.5]), ([0.2, 0, -1], [0.15, 0, 0])):
        trials = [Trial(at > 5, Doubts(*one), 1 - np.dot(law, [1, *one])) for at, one in enumerate(doubts)]
        assert min(fit := fit_to(trials)) >= 0 and fit[::2] == pytest.approx(wanted[::2], abs=0.03)
