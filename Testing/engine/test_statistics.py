"""Each statistic against an independent library, or a published example."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve
from statsmodels.stats.inter_rater import cohens_kappa

from prostate_pancreas_ai.core import classification
from prostate_pancreas_ai.core.reliability import bland_altman, icc, kappa
from prostate_pancreas_ai.core.statistics import bootstrap, estimate, estimates

SEEDS = st.integers(0, 2**31)


def test_icc_gives_the_example_of_shrout_and_fleiss():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
    assert icc(ratings) == pytest.approx(0.29, abs=0.005)
    assert np.isnan(icc(np.ones((5, 2)))) and np.isnan(icc(ratings[:1]))


@settings(max_examples=5)
@given(SEEDS, st.integers(2, 4))
def test_icc_agrees_with_pingouin(seed, raters):
    random = np.random.default_rng(seed)
    ratings = random.normal(40, 10, (12, 1)) + random.normal(0, 4, raters) + random.normal(0, 5, (12, raters))
    long = pd.DataFrame([(*at, value) for at, value in np.ndenumerate(ratings)], columns=["case", "reader", "ml"])
    theirs = pingouin.intraclass_corr(long, "case", "reader", "ml")
    assert icc(ratings) == pytest.approx(theirs[theirs["Type"].isin(["ICC2", "ICC(A,1)"])]["ICC"].item())


def test_limits_of_agreement_are_the_lines_that_pingouin_draws():
    from matplotlib.figure import Figure

    first, second = np.random.default_rng(0).normal(40, 10, (2, 30))
    axes = pingouin.plot_blandaltman(first, second, confidence=None, ax=Figure().add_subplot())
    drawn = [line.get_ydata()[0] for line in axes.lines]
    assert all(np.isclose(drawn, figure).any() for figure in bland_altman(first - second))


@given(SEEDS, st.sampled_from(["unweighted", "linear", "quadratic"]))
def test_kappa_agrees_with_two_libraries_also_where_a_grade_is_never_given(seed, weights):
    first, other = np.random.default_rng(seed).choice([1, 2, 4, 5], (2, 30))
    second, scale = np.where(np.arange(30) % 2, first, other), [1, 2, 3, 4, 5]
    named = None if weights == "unweighted" else weights
    ours = kappa(first, second, weights)
    assert ours == pytest.approx(metrics.cohen_kappa_score(first, second, labels=scale, weights=named))
    assert ours == pytest.approx(cohens_kappa(metrics.confusion_matrix(first, second, labels=scale), wt=named).kappa)


@given(SEEDS)
def test_curves_and_their_areas_agree_with_scikit_learn_also_with_tied_scores(seed):
    truth = np.arange(40) % 3 == 0
    scores = (0.7 * np.random.default_rng(seed).random(40) + 0.3 * truth).round(1)
    assert classification.auc(truth, scores) == pytest.approx(metrics.roc_auc_score(truth, scores))
    assert classification.average_precision(truth, scores) == pytest.approx(
        metrics.average_precision_score(truth, scores)
    )
    assert classification.brier_score(truth, scores) == pytest.approx(metrics.brier_score_loss(truth, scores))
    assert np.allclose(
        classification.roc_curve(truth, scores).T, metrics.roc_curve(truth, scores, drop_intermediate=False)[:2]
    )
    precision, recall, _ = metrics.precision_recall_curve(truth, scores)
    assert np.allclose(classification.precision_recall_curve(truth, scores).T, [recall[-2::-1], precision[-2::-1]])
    observed, predicted = calibration_curve(truth, scores, n_bins=4, strategy="quantile")
    assert np.allclose(classification.calibration(truth, scores).T[:2], [predicted, observed])
    confusion = classification.Confusion.of(truth, scores >= 0.5)
    assert list(confusion) == metrics.confusion_matrix(truth, scores >= 0.5).T.ravel()[::-1].tolist()
    precisions, recalls, *_ = metrics.precision_recall_fscore_support(truth, scores >= 0.5)
    assert list(confusion.rates().values()) == pytest.approx([*recalls[::-1], *precisions[::-1]])


def test_there_is_no_interval_on_fewer_than_six_patients_or_on_a_group_of_fewer():
    values = np.arange(12.0)
    assert estimate(values, [0, 1, 2, 3, 4, 4] * 2) == {"value": 5.5, "low": None, "high": None}
    assert estimate(values[:6])["low"] < 2.5
    assert np.isnan(bootstrap(lambda rows: [1, 2], range(5))).tolist() == [[True, True]]
    for ill, has_interval in ((5, False), (6, True)):
        found = estimates(lambda rows: {"mean": values[rows].mean()}, range(12), values < ill)
        assert (found["mean"]["low"] is not None) == has_interval


def test_more_scans_of_the_same_patients_do_not_narrow_an_interval():
    values = np.random.default_rng(0).normal(size=20)

    def mean_of(numbers, patients):
        return estimates(lambda rows: {"mean": numbers[rows].mean()}, patients)["mean"]

    once = mean_of(values, range(20))
    assert mean_of(np.tile(values, 5), list(range(20)) * 5) == pytest.approx(once)
    assert once["high"] - once["low"] == pytest.approx(2 * 1.96 * values.std() / np.sqrt(20), rel=0.1)
    assert mean_of(values, [1] * 20)["low"] is None


@pytest.mark.parametrize(
    "figures",
    [
        lambda table: [icc(table), *bland_altman(table[..., 0] - table[..., 1])],
        lambda table: [kappa(table[..., 0], table[..., 1], "linear")],
    ],
)
def test_stacked_resamples_give_what_a_plain_loop_over_drawn_patients_gives(figures, monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.core.statistics.RESAMPLES", 50)
    monkeypatch.setattr("prostate_pancreas_ai.core.statistics._ROWS_AT_ONCE", 200)
    table, patients = np.random.default_rng(1).integers(1, 6, (11, 2)), np.array([0, 1, 1, 2, 3, 3, 3, 4, 5, 6, 0])
    random = np.random.default_rng(0)
    looped = [
        figures(np.concatenate([table[patients == drawn] for drawn in random.integers(7, size=7)])) for _ in range(50)
    ]
    stacked = bootstrap(lambda rows: figures(table[rows]), patients, stacked=True)
    assert np.allclose(np.sort(stacked, 0), np.sort(looped, 0))
