"""Readers' plain folders give a consensus for the cohort, and the AI against it."""

import numpy as np
import pytest

import prostate_pancreas_ai as api
from Testing.helpers import box, dice, rows_of, save, text_of, undrawn

LESIONS = {"ann": 2 * box((24, 28), (4, 8), (4, 8)), "bo": box() * 0, "cy": box() * 0}


def gland(size):
    return box((2, 12 + size), (2, 22), (2, 22))


@pytest.fixture
def folders(tmp_path, monkeypatch):
    """Three readers of two cases, of whom the middle one is the majority. The AI numbers the gland 7, and lacks c1."""
    monkeypatch.setattr("prostate_pancreas_ai.report.document.draw_charts", undrawn)
    monkeypatch.setattr("prostate_pancreas_ai.report.page.overlay", lambda *_, kind: b"")
    for case in range(2):
        for size, (reader, lesion) in enumerate(LESIONS.items()):
            save(gland(2 * size + case) + lesion, tmp_path / reader / f"c{case}.nii.gz")
    save(7 * gland(7), tmp_path / "ai/c0.nii.gz")
    labels = ("--labels", "1=pancreas,2=tumor", "--labels", "AI:7=pancreas")
    return (*(tmp_path / reader for reader in LESIONS), "--ai", tmp_path / "ai", *labels, "-o", tmp_path / "out")


def test_the_consensus_is_a_cohort_and_the_ai_is_scored_on_every_case(ppai, folders, tmp_path):
    answer = ppai("batch", "agree", *folders, "--consensus")
    for case in range(2):
        mask = api.read_segmentation(tmp_path / f"out/consensus/c{case}.seg.nrrd")
        assert np.array_equal(mask.mask().on(mask.grid), gland(2 + case))
    pooled = next(entry for entry in answer.structures if entry["name"] == "pancreas")
    assert (pooled["missed"], pooled["metrics"]["dice"]["value"]) == (1, pytest.approx(dice(gland(2), gland(7)) / 2))
    assert "for want of a majority: c0 (0.06 ml, by ann), c1" in " ".join(answer.notes)
    report = tmp_path / "out/ai-against-consensus/report.html"
    assert "consensus of outlines that may have begun from the AI's mask" in text_of(report)
    api.batch_measure(answer.consensus, tmp_path / "measured", report=False)
    assert [float(row["pancreas_volume_ml"]) for row in rows_of(tmp_path / "measured/patients.csv")] == [4.8, 5.2]


def test_it_follows_the_readers_masks_and_what_is_declared_and_never_outlives_them(ppai, folders, tmp_path):
    ppai("batch", "agree", *folders, "--consensus")
    save(gland(3), tmp_path / "bo/c0.nii.gz")
    answer = ppai("batch", "agree", *folders, "--consensus", "--made", "manual")
    pooled = next(entry for entry in answer.structures if entry["name"] == "pancreas")
    assert (answer.reused, pooled["metrics"]["dice"]["value"]) == (1, pytest.approx(dice(gland(3), gland(7)) / 2))
    assert "readers who had not seen the AI's mask" in text_of(tmp_path / "out/ai-against-consensus/report.html")
    ppai("batch", "agree", *folders)
    assert (
        not (tmp_path / "out/consensus").exists() and not (tmp_path / "out/ai-against-consensus/report.html").exists()
    )
