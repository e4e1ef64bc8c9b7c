"""`ppai analyze`, held to R's pROC 1.18, statsmodels and scikit-learn."""

import csv
import re

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.multitest import multipletests

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.association import association
from prostate_pancreas_ai.core.delong import auc_difference, auc_estimate
from prostate_pancreas_ai.report.markers import ComparisonRow, MarkerRow
from prostate_pancreas_ai.report.scores import CohortScores, ModelScores
from Testing.helpers import rows_of, text_of, undrawn
from Testing.typed import mismatches

ROW = np.arange(60)
TRUTH = ROW % 3 == 0
RISES = ROW * 37 % 23 + 8 * TRUTH
FALLS = ROW * 11 % 17 - 4 * TRUTH - RISES // 4
CASES = [f"c{row}" for row in ROW]


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.report.document.draw_charts", undrawn)


def table(path, **columns):
    with path.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def ends(row):
    return [row["low"], row["auc"], row["high"]]


def clustered(random, patients=80):
    """Up to four lesions each, which share much of their outcome and of their value."""
    owner = np.repeat(np.arange(patients), random.integers(1, 5, patients))
    truth = random.normal(size=patients)[owner] + 0.5 * random.normal(size=len(owner)) > 0
    return truth, random.normal(size=patients)[owner] + 0.3 * random.normal(size=len(owner)), owner


def test_hanley_and_mcneils_ratings_give_their_published_area(tmp_path):
    ratings = np.repeat([1, 2, 3, 4, 5] * 2, [33, 6, 6, 11, 2, 3, 2, 2, 11, 33])
    result = api.analyze(table(tmp_path / "t.csv", outcome=[0] * 58 + [1] * 51, rating=ratings))
    assert ends(result.markers[0]) == pytest.approx([0.8329523277, 0.8931710615, 0.9533897954])


def test_areas_intervals_and_delongs_test_are_procs_and_the_direction_is_stated(ppai, tmp_path):
    path = table(tmp_path / "t.csv", case=CASES, csPCa=np.where(TRUTH, "Yes", "no"), PSA=RISES, ADC=FALLS)
    answer = ppai("analyze", path, "--outcome", "cspca", "--markers", "psa", "adc", "-o", tmp_path / "out")
    rises, falls = answer.markers
    assert ends(rises) == pytest.approx([0.695012982, 0.809375, 0.923737018])
    assert ends(falls) == pytest.approx([0.6369214662, 0.76375, 0.8905785338])
    assert (rises["direction"], falls["direction"], rises["p"]) == ("higher", "lower", pytest.approx(0.0001063688535))
    (compared,) = answer.comparisons
    assert (compared["difference"], compared["p"]) == pytest.approx((0.809375 - 0.76375, 0.6074444434))
    assert not mismatches(answer.markers, list[MarkerRow]) and not mismatches([compared], list[ComparisonRow])
    assert falls["sensitivity"] == np.mean(FALLS[TRUTH] <= falls["cut_off"])
    assert falls["specificity"] == pytest.approx(np.mean(FALLS[~TRUTH] > falls["cut_off"]))
    page = text_of(tmp_path / "out/report.html")
    assert "DeLong" in page and "Mann-Whitney" in page and "Obuchowski" not in page and "logistic" not in page
    assert f"≤ {falls['cut_off']:.0f}" in page


def test_a_declared_direction_and_a_models_score_are_never_turned_round(tmp_path):
    path = table(tmp_path / "t.csv", outcome=TRUTH, adc=FALLS, score=FALLS)
    found = api.analyze(path, higher="adc").markers
    assert [(row["auc"], row["direction_from_data"]) for row in found] == [(pytest.approx(0.23625), False)] * 2


def test_batch_classify_gives_the_same_figures(tmp_path, monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.core.statistics.RESAMPLES", 5)
    patients = [f"p{row // 2}" for row in ROW]
    ours = api.analyze(table(tmp_path / "t.csv", patient=patients, outcome=TRUTH, a=RISES, b=-FALLS))
    models = [ModelScores("m", "m", 0.5, dict(zip(CASES, scores, strict=True))) for scores in (RISES, -FALLS)]
    theirs = CohortScores(models, *(dict(zip(CASES, column, strict=True)) for column in (TRUTH, patients))).summary
    assert theirs["outcomes"][0]["auc"]["low"] == pytest.approx(ours.markers[0]["low"])
    assert theirs["paired"][0]["delong_p"] == pytest.approx(ours.comparisons[0]["p"])


def test_copies_of_a_patients_row_add_no_certainty(tmp_path):
    columns = {"patient": CASES, "outcome": TRUTH, "a": RISES, "b": FALLS}
    path = table(tmp_path / "t.csv", **{name: np.repeat(column, 3) for name, column in columns.items()})
    result = api.analyze(path, tmp_path / "out")
    assert (result.rows, result.patients) == (180, 60)
    assert ends(result.markers[0]) == pytest.approx([0.695012982, 0.809375, 0.923737018])
    assert result.comparisons[0]["p"] == pytest.approx(0.6074444434)
    page = text_of(tmp_path / "out/report.html")
    assert "Obuchowski" in page and "Mann-Whitney" not in page


def test_with_several_lesions_a_patient_the_tests_keep_their_level():
    random = np.random.default_rng(0)
    alarms = []
    for _ in range(1000):
        truth, values, owner = clustered(random)
        area = auc_estimate(truth, values, owner)
        other = random.normal(size=80)[owner]
        ignoring = association(truth, values, np.arange(len(owner))).p
        p_values = [association(truth, values, owner).p, auc_difference(truth, values, other, owner)[1], ignoring]
        alarms.append([not area["low"] < 0.5 < area["high"], *(p < 0.05 for p in p_values)])
    *ours, if_ignored = np.mean(alarms, 0)
    assert all(0.025 < share < 0.085 for share in ours) and if_ignored > 0.15


def test_the_clustered_test_is_statsmodels_score_test():
    truth, values, owner = clustered(np.random.default_rng(1))
    categories = np.array(list("abc"))[np.digitize(values, [-0.5, 0.5])]
    dummies = np.column_stack([categories == "b", categories == "c"])
    for given, design in ((values, stats.rankdata(values)), (categories, dummies)):
        null = sm.GEE(truth * 1.0, np.ones(len(truth)), owner).fit()
        theirs = sm.GEE(truth * 1.0, sm.add_constant(design * 1.0), owner).compare_score_test(null)
        assert association(truth, given, owner).p == pytest.approx(theirs["p-value"], rel=0.1)


def test_the_model_is_scikit_learns_with_selection_inside_folds_of_whole_patients(tmp_path):
    random = np.random.default_rng(2)
    truth, _, owner = clustered(random, 50)
    noise = random.normal(size=(50, 150))[owner] + 0.1 * random.normal(size=(len(owner), 150))
    features = {f"stat_{at}": column for at, column in enumerate(noise.T)}
    path = table(tmp_path / "t.csv", patient=[f"MRN{at}" for at in owner], outcome=truth, **features)
    result = api.analyze(path, tmp_path / "out", markers="stat_*", select=5)
    *markers, model = result.markers
    scored = rows_of(tmp_path / "out/tables/model-scores.csv")
    folds = np.array([int(row["Fold"]) for row in scored])
    assert len(set(zip(owner, folds, strict=True))) == 50

    def strengths(values, outcome):
        outcome = outcome == 1
        wins = stats.mannwhitneyu(values[outcome], values[~outcome]).statistic
        first_of_equals = -1e-6 * np.arange(len(wins))
        return abs(wins - outcome.sum() * (~outcome).sum() / 2) + first_of_equals

    steps = make_pipeline(SelectKBest(strengths, k=5), StandardScaler(), LogisticRegression(tol=1e-9))
    theirs = cross_val_predict(steps, noise, truth, cv=PredefinedSplit(folds), method="predict_proba")[:, 1]
    assert [float(row["Score"]) for row in scored] == pytest.approx(theirs, abs=1e-4)
    # Noise, which looks good only to a model that has seen it.
    assert model["low"] < 0.5 and roc_auc_score(truth, steps.fit(noise, truth).decision_function(noise)) > 0.8
    p_values = [row["p"] for row in markers]
    assert [row["p_adjusted"] for row in markers] == pytest.approx(multipletests(p_values, method="fdr_bh")[1])
    assert min(p_values) < 0.05 < min(row["p_adjusted"] for row in markers) and not result.comparisons
    assert "MRN" not in text_of(tmp_path / "out/report.html")


def test_a_join_counts_what_is_missing_and_table_1_leaves_out_what_identifies(ppai, tmp_path):
    gaps = ["NA" if row < 5 else value for row, value in enumerate(RISES)]
    measured = table(tmp_path / "t.csv", case=CASES, status=["ok"] * 60, psa_density=gaps, adc_mean=FALLS)
    columns = {
        "Case ID": [*map(str.upper, CASES[:-1]), "other"],
        "Name": ["Doe"] * 60,
        "ISUP": [*(3 * TRUTH[:-2]), "", 1],
        "Age": 50 + ROW / 2,
        "Smoker": np.where(ROW % 4, "no", "Yes"),
    }
    outcomes = table(tmp_path / "o.csv", **{name: column[::-1] for name, column in columns.items()})
    words = ("analyze", measured, "--outcomes", outcomes, "--outcome", "isup")
    assert "--positive" in ppai(*words, code=2).error
    answer = ppai(*words, "--positive", 2, 3, 4, 5, "-o", tmp_path / "out")
    first, second = answer.markers
    assert (answer.rows, first["missing"], second["missing"], answer.comparisons[0]["rows"]) == (58, 5, 0, 53)
    assert first["auc"] == pytest.approx(roc_auc_score(TRUTH[5:58], RISES[5:58]))
    assert [note[-2] for note in answer.notes] == ["1", "1", "2", "5"]
    lines = {row["Characteristic"].strip(): row for row in rows_of(tmp_path / "out/tables/table-1.csv")}
    assert list(lines)[:4] == ["Age", "Smoker", "Yes", "no"] and "Doe" not in text_of(tmp_path / "out/report.html")
    assert lines["Age"]["Positive (n=20)"] == "64.2 (57.1 to 71.4)" and lines["Yes"]["Positive (n=20)"] == "5 (25%)"
    assert lines["Smoker"]["p"] == f"{stats.fisher_exact([[5, 15], [10, 28]]).pvalue:.3f}"


def test_the_methods_name_the_model_and_the_release_behind_our_table(phantom, tmp_path):
    api.segment("prostate", phantom[0], tmp_path / "ai.seg.nrrd")
    cohort = table(tmp_path / "t.csv", case="ab", mask=["ai.seg.nrrd"] * 2, psa=[4, 9], outcome=[0, 1])
    api.batch_measure(cohort, tmp_path / "tables", report=False)
    api.analyze(tmp_path / "tables/patients.csv", tmp_path / "out", markers="psa_density")
    page = text_of(tmp_path / "out/report.html")
    assert re.search(rf"output of prostate-zones \(SHA-256 \w+\) in ProstatePancreasAI {api.__version__}", page)
    assert "PSA density (ng/ml per ml)" in page and "DeLong et al" not in page


def test_cases_join_though_a_spreadsheet_dropped_their_zeros_unless_that_tells_two_apart(tmp_path):
    outcomes = table(tmp_path / "o.csv", case=ROW, outcome=TRUTH)
    result = api.analyze(table(tmp_path / "t.csv", case=[f"{row:02}" for row in ROW], a=RISES), outcomes=outcomes)
    assert (result.rows, result.markers[0]["auc"]) == (60, pytest.approx(0.809375))
    assert api.analyze(table(tmp_path / "t.csv", case=[*ROW[:-1], "07"], a=RISES), outcomes=outcomes).rows == 59


def test_a_patients_stand_in_is_not_taken_for_another_patients_id(tmp_path):
    ours = table(tmp_path / "t.csv", case=ROW, patient=ROW // 2 * 2, a=RISES)
    for ids in (ROW, CASES):
        with pytest.raises(api.InputError, match="go by their cases' ids"):
            api.analyze(ours, outcomes=table(tmp_path / "o.csv", patient=ids, outcome=TRUTH))
    theirs = table(tmp_path / "t.csv", case=ROW, patient=ROW // 2, a=RISES)
    assert api.analyze(theirs, outcomes=table(tmp_path / "o.csv", patient=ROW, outcome=TRUTH)).patients == 30


def test_a_code_that_counts_as_negative_is_named_and_four_patients_get_no_p(tmp_path):
    path = table(tmp_path / "t.csv", patient=ROW % 4, outcome=[99, *(1 * TRUTH[1:])], a=RISES)
    result = api.analyze(path, positive=["1"])
    assert result.notes[0].startswith("Counted as negative: 0, 99.") and result.markers[0]["p"] is None


def test_each_lesion_may_have_its_own_outcome(tmp_path):
    ids = {"case": [f"c{row // 2}" for row in ROW], "name": [f"Lesion {row % 2 + 1}" for row in ROW]}
    lesions = table(tmp_path / "t.csv", **ids, volume_ml=RISES)
    result = api.analyze(lesions, outcomes=table(tmp_path / "o.csv", **ids, outcome=TRUTH))
    assert (result.patients, result.markers[0]["auc"]) == (30, pytest.approx(0.809375))


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"a": ["<0.1", *RISES[1:]]}, {"markers": "a"}, "line 2: a is '<0.1'"),
        ({}, {"markers": "volume"}, "no column 'volume'"),
        ({"outcome": [1] * 60}, {}, "No row's outcome is negative"),
        ({"outcome": ["PDAC", "benign", "pending"] * 20}, {"positive": "pdac"}, "may mean unknown"),
        ({"a": [1] * 60}, {}, "a does not vary"),
        ({}, {"combine": True}, "One marker"),
        ({"MRN": ROW // 2}, {}, "--patient"),
        ({"case": ROW // 2, "name": ["gland"] * 60, "image": ["adc", "hu"] * 30}, {}, "--where image=adc"),
        ({}, {"where": "a=99"}, "No row has a=99"),
    ],
)
def test_what_would_give_a_wrong_figure_is_refused(tmp_path, columns, options, cause):
    with pytest.raises(api.InputError, match=cause):
        api.analyze(table(tmp_path / "t.csv", **{"outcome": TRUTH, "a": RISES} | columns), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"case": ROW}, "Write the ids alike"),
        ({"case": ["c1", *CASES[1:]]}, "also on line 2"),
        ({"a": FALLS}, "a is not as in the second table"),
    ],
)
def test_a_doubtful_join_is_refused(tmp_path, columns, cause):
    outcomes = table(tmp_path / "o.csv", **{"case": CASES, "outcome": TRUTH} | columns)
    with pytest.raises(api.InputError, match=cause):
        api.analyze(table(tmp_path / "t.csv", case=CASES, a=RISES), outcomes=outcomes)
