"""Whether a fine-tuned model beats the one it came from, on the same held-out patients."""

from typing import Any

import numpy as np
from scipy import stats

from ...core.statistics import format_number
from ...core.wording import counted


def _paired_dice(old: dict[str, Any], new: dict[str, Any], left_out: set[str]) -> np.ndarray:
    """For each patient, the mean Dice over the structures before and after."""
    scores: dict[str, list[list[float]]] = {}
    for name in sorted(old["per_patient"].keys() | new["per_patient"].keys()):
        sides = [report["per_patient"].get(name, {}) for report in (old, new)]
        for patient in sorted((sides[0].keys() | sides[1].keys()) - left_out):
            # A model has no score where it rightly found nothing.
            scores.setdefault(patient, []).append([side.get(patient, 1.0) for side in sides])
    return np.array([np.mean(pairs, 0) for pairs in scores.values()] or [[1.0, 1.0]])


def old_against_new(old_name: str, old: dict[str, Any], new: dict[str, Any], caveats: list[str]) -> dict[str, Any]:
    """On the patients that neither model learned from, if there are any. Few call for Student's t, not a bootstrap."""
    all_seen = new.get("unseen_patients") == 0
    before, after = _paired_dice(old, new, set() if all_seen else set(new.get("seen_ids", ()))).T
    count = len(before)
    gain = float(np.mean(after - before))
    margin = float(stats.t.ppf(0.975, count - 1) * stats.sem(after - before)) if count > 1 else 2.0
    low = max(gain - margin, -1.0)
    high = min(gain + margin, 1.0)
    verdict = "no better" if gain < 0.005 else "better" if low > 0 else "not clearly better"
    who = f"{counted(count, 'patient')} whose scans were trained on" if all_seen else counted(count, "held-out patient")
    signed = [format_number(value, 2, signed=True) for value in (gain, low, high)]
    summary = (
        f"The new model is {verdict} than {old_name}: mean Dice {after.mean():.2f} against {before.mean():.2f} on "
        f"{who} (difference {signed[0]}, 95% interval {signed[1]} to {signed[2]})."
    )
    return {
        "summary": " ".join([summary, *caveats]),
        "verdict": verdict,
        "old_model": old_name,
        "old_dice": old["dice"],
        "difference": {"value": gain, "low": low, "high": high},
    }
