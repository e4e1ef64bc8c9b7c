"""Reports and results say what happened, and nothing else."""

import base64
import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prostate_pancreas_ai as api
from prostate_pancreas_ai.core.statistics import format_estimate, format_number, format_p
from prostate_pancreas_ai.figures.charts import Chart, draw_charts
from prostate_pancreas_ai.figures.overlay import plane_around
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import FINGERPRINT_TAG, Mask
from prostate_pancreas_ai.imaging.volume import Grid, Volume
from prostate_pancreas_ai.measure.metrics import METRICS, Metric
from prostate_pancreas_ai.measure.origin import origin_of
from prostate_pancreas_ai.models.catalogue import find_model
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review
from prostate_pancreas_ai.tasks.wording import result_lines, scored_rows
from Testing.helpers import box, named, save, text_of

CUBE, MOVED = box((5, 15), (5, 15), (5, 15)), box((5, 15), (5, 15), (10, 20))
BY_OUR_MODEL = {"models": [{"name": "our-model", "sha256": "abc"}]}


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.core.statistics.RESAMPLES", 50)


def redrawn(mask, voxels):
    return replace(mask, segments=(replace(mask.segments[0], mask=Mask.of(voxels)),))


def test_a_model_is_credited_only_with_masks_that_are_still_its_own(tmp_path):
    made = named({"Prostate": CUBE}).made_by(BY_OUR_MODEL)
    api.compare(named({"Prostate": CUBE}), made, report=tmp_path / "a.html")
    assert "The predicted mask was the unedited output of our-model" in text_of(tmp_path / "a.html")
    api.compare(named({"Prostate": CUBE}), redrawn(made, CUBE | MOVED), report=tmp_path / "b.html")
    page = text_of(tmp_path / "b.html")
    assert "The predicted mask was edited or redrawn by a person" in page and "unedited" not in page


def test_a_mask_that_was_only_shifted_is_edited_and_one_that_was_only_cropped_is_not():
    made = named({"Prostate": CUBE}).made_by(BY_OUR_MODEL)
    assert [origin_of(one).kind for one in (made.cropped(), redrawn(made, MOVED))] == ["automatic", "edited"]
    (segment,) = made.segments
    as_in_0_2_0 = replace(segment, tags=segment.tags | {FINGERPRINT_TAG: segment.mask.fingerprint})
    assert as_in_0_2_0.is_as_made(made.grid)


def test_a_reviews_report_tells_blind_masks_from_those_that_began_as_the_ais(ppai, tmp_path):
    made = named({"Prostate": CUBE}).made_by(BY_OUR_MODEL)
    work = {"kept": made, "edited": redrawn(made, CUBE | MOVED), "replaced": named({"Prostate": MOVED})}
    work["blind"] = work["replaced"]
    for seed, name in enumerate(work):
        scan = Volume(np.random.default_rng(seed).random(CUBE.shape, np.float32), np.eye(4))
        write_image_file(scan, tmp_path / f"scans/{name}.nrrd")
    review = Review(tmp_path / "review", "Ann", tmp_path / "scans")
    for case in review.cohort.cases:
        write_segmentation(made, review.ai_path(case))
        review.save(case, work[case.id], Verdict("accepted", blind=case.id == "blind"))
    answer = ppai("batch", "compare", review.write_table(), "-o", tmp_path / "out")
    assert "3 of the 4 reference masks began from an AI's mask" in answer.notes[0]
    page = text_of(tmp_path / "out/report.html")
    for how in (
        "the unedited output",
        "edited or redrawn",
        "drawn by a reader who had not",
        "drawn by a reader who had been",
    ):
        assert f"1 was {how}" in page
    assert "manual" not in page and str(tmp_path) not in page


def test_a_models_training_scans_are_summarised_apart(ppai, data, tmp_path):
    model = {"models": [find_model("prostate-zones").card.identity]}
    table = "case,image,mask,prediction\n"
    for name, predicted in {"Case00": CUBE, "Case02": MOVED}.items():  # a training scan, and a test scan
        write_segmentation(named({"x": predicted}).made_by(model), tmp_path / f"{name}.seg.nrrd")
        table += f"renamed {name[-1]},{data}/prostate_t2/images/{name}.nii.gz,a.nrrd,{name}.seg.nrrd\n"
    save(CUBE, tmp_path / "a.nrrd")
    (tmp_path / "cases.csv").write_text(table)
    answer = ppai("batch", "compare", tmp_path / "cases.csv", "-o", tmp_path / "out")
    (unseen,), (seen,) = answer.structures, answer.seen_structures
    assert [(one["seen"], one["metrics"]["dice"]["value"]) for one in (unseen, seen)] == [(False, 0.5), (True, 1)]
    assert "trained on 1 of the 2 scans" in answer.notes[0] in text_of(tmp_path / "out/report.html")


def test_a_doubt_about_labels_is_no_miss_and_a_whole_gland_has_no_zones_to_score(ppai, tmp_path):
    back, front = box((5, 25), (18, 25), (5, 25)), box((5, 25), (5, 18), (5, 25))
    write_segmentation(named({"PZ": back, "TZ": front}), tmp_path / "ai.seg.nrrd")
    masks = {"zones": back + 2 * front, "whole": back + front, "swapped": 2 * back + front}
    rows = "".join(f"{name},{save(mask, tmp_path / f'{name}.nrrd')},ai.seg.nrrd\n" for name, mask in masks.items())
    (tmp_path / "cases.csv").write_text(f"case,mask,prediction\n{rows}")
    answer = ppai("batch", "compare", tmp_path / "cases.csv", "-o", tmp_path / "out", code=2)
    counts = {
        one["name"]: (one["cases"], one["both_empty"], one["metrics"]["dice"]["value"]) for one in answer.structures
    }
    assert counts == {"peripheral_zone": (1, 0, 1), "central_gland": (1, 0, 1), "gland": (2, 0, 1)}
    assert answer.not_scored == 1 and "--labels reference:prostate158" in answer.cases[2]["message"]


def test_one_line_adds_a_metric_to_compare_batches_and_reports(ppai, tmp_path, monkeypatch):
    monkeypatch.setitem(METRICS, "shared", Metric("shared", "Shared voxels", lambda pair: pair.overlap.both))
    manual, predicted = save(CUBE, tmp_path / "a.nrrd"), save(MOVED, tmp_path / "b.nrrd")
    assert api.compare(manual, predicted)["1"]["shared"] == 500
    (tmp_path / "cases.csv").write_text("case,mask,prediction\na,a.nrrd,b.nrrd\nb,a.nrrd,a.nrrd\n")
    answer = ppai("batch", "compare", tmp_path / "cases.csv", "-o", tmp_path / "out")
    assert answer.structures[0]["metrics"]["shared"]["value"] == 750
    assert all("shared" in (tmp_path / "out" / name).read_text() for name in ("results.csv", "summary.csv"))
    page = (tmp_path / "out/report.html").read_text()
    assert "Shared voxels" in page
    assert b"Dice by case" in base64.b64decode(re.findall(r"svg\+xml;base64,([^\"]+)", page)[0])


@given(st.floats(1e-8, 1), st.sampled_from([-1, 1]), st.integers(0, 4))
def test_rounding_never_hides_which_side_of_zero_a_figure_is_on(size, sign, digits):
    assert np.sign(float(format_number(sign * size, digits, signed=True))) == sign


def test_intervals_and_p_values_keep_their_meaning():
    assert format_estimate({"value": 0.03, "low": -0.0002, "high": 0.06}, 2, signed=True) == "+0.03 (-0.0002 to +0.06)"
    assert [format_number(-1e-17, 2), format_p(1e-6), format_p(0.0496)] == ["0.00", "<0.001", "0.0496"]


def test_scores_print_with_their_threshold():
    model = {"name": "a", "performance": ""}
    summary = {
        "patient_score": 0.22,
        "threshold": 0.2,
        "models": [model],
        "findings": [{"label": "F", "probability": 0.22}],
    }
    assert result_lines(summary)[0] == "Patient score: 0.22, above the threshold of 0.20"
    assert result_lines({"score": 0.198, "threshold": 0.2})[0].endswith("0.198, below the threshold of 0.200")
    assert scored_rows(summary)[0] == ["label", "probability (threshold 0.200)"]


def test_a_name_in_a_chart_stays_text():
    name = "_$\\x^$ <b>&病"
    chart = Chart("Title", "x", "y", categories=[name + "\x01"])
    chart.line([(0, 0), (0, 1)], label=name)
    assert [one.text for one in ElementTree.fromstring(draw_charts([chart], ["svg"])["svg"]).iter()].count(name) == 2
    assert draw_charts([chart], ["png"])["png"].startswith(b"\x89PNG")


def test_a_chart_leaves_nothing_at_home_and_no_pyplot_behind(tmp_path):
    script = """import json, os, sys
from prostate_pancreas_ai.figures.charts import Chart, draw_charts
early = "matplotlib" in sys.modules
draw_charts([Chart("", "", "")], ["png"])
print(json.dumps([early, "matplotlib.pyplot" in sys.modules, "MPLCONFIGDIR" in os.environ]))"""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL"))}
    done = subprocess.run([sys.executable, "-c", script], env=kept | {"HOME": str(tmp_path)}, capture_output=True)
    assert (json.loads(done.stdout), done.stderr, list(tmp_path.iterdir())) == ([False] * 3, b"", [])


def test_the_worst_disagreement_is_shown_on_its_own_oblique_slice():
    tilted = np.array([[-1, 0, 0, 7], [0, 0.8, -1.8, 7], [0, 0.6, 2.4, 7], [0, 0, 0, 1]])
    spur = CUBE | box((15, 17), (8, 10), (8, 10))
    worst = np.array(api.compare(named({"x": CUBE}, tilted), named({"x": spur}, tilted))["x"]["worst_position_lps"])
    grid = Grid(CUBE.shape, tilted)
    plane = plane_around(grid, [Mask.of(spur)], worst)
    corners = plane.positions(np.array([[0, 0, 0], [0, 0, 399], [0, 399, 0]]))
    assert grid.indices(corners)[:, 0] == pytest.approx([16] * 3)
    assert corners[1, 0] > corners[0, 0] and corners[2, 1] > corners[0, 1]  # the patient's left, and the back
