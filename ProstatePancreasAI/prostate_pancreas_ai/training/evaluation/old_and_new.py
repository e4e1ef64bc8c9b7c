"""Whether a fine-tuned model beats the one it came from, on the same held-out patients."""

from typing import Any

import numpy as np
from scipy import stats


def old_against_new(old_name: str, old: dict[str, Any], new: dict[str, Any], caveats: list[str]) -> dict[str, Any]:
    """Each patient's mean Dice over the structures, paired. Few patients call for Student's t, not a bootstrap."""
    scores: dict[str, list[list[float]]] = {}
    for name in sorted(old["per_patient"].keys() | new["per_patient"].keys()):
        sides = [report["per_patient"].get(name, {}) for report in (old, new)]
        for patient in sorted(sides[0].keys() | sides[1].keys()):
            # A model has no score where it rightly found nothing.
            scores.setdefault(patient, []).append([side.get(patient, 1.0) for side in sides])
    before, after = np.array([np.mean(pairs, 0) for pairs in scores.values()]).T
    count, gain = len(before), float(np.mean(after - before))
    margin = float(stats.t.ppf(0.975, count - 1) * stats.sem(after - before)) if count > 1 else 2.0
    low, high = max(gain - margin, -1.0), min(gain + margin, 1.0)
    verdict = "no better" if gain < 0.005 else "better" if low > 0 else "not clearly better"
    summary = (
        f"The new model is {verdict} than {old_name}: mean Dice {after.mean():.2f} against {before.mean():.2f} on "
        f"{count} held-out patient{'s' * (count > 1)} "
        f"(difference {gain:+z.2f}, 95% interval {low:+z.2f} to {high:+z.2f})."
    )
    return {
        "summary": " ".join([summary, *caveats]),
        "verdict": verdict,
        "old_model": old_name,
        "old_dice": old["dice"],
        "difference": {"value": gain, "low": low, "high": high},
    }
