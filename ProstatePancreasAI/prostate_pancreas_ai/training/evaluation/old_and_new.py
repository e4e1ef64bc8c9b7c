"""Whether a new model beats the one before it, on the same held-out patients, and whether their masks can tell."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ...cohort.case import Case
from ...core.statistics import format_number
from ...core.wording import counted, listed
from ...review.stored.rounds import BARELY_CORRECTED, LIGHTLY_CORRECTED
from ..held_out import FEWEST_TO_JUDGE, independent_patients, may_be_led
from ..results import Comparison, Verdict

Report = Mapping[str, Any]
_LEAST_GAIN = 0.005
_DRAW_BLIND = "For a fair verdict, draw three or more cases blind: they are held out first."


@dataclass(frozen=True)
class Judges:
    """The held-out patients."""

    left_out: frozenset[str] = frozenset()
    """Those whose masks may have begun as a model's, where enough others were drawn without one."""
    led: int = 0
    """How many of the other masks may have."""

    @classmethod
    def among(cls, cases: Sequence[Case], seen: Collection[str] = ()) -> "Judges":
        independent = independent_patients(cases) - set(seen)
        if len(independent) >= FEWEST_TO_JUDGE:
            return cls(frozenset(case.person for case in cases) - independent)
        return cls(led=sum(map(may_be_led, cases)))

    def warning(self, old_name: str, old: Report) -> str:
        """Empty unless the masks are, in effect, the old model's own. It is known before any training."""
        dice = float(_paired_dice(old, old, self.left_out)[:, 0].mean())
        if not old["per_patient"] or dice < (LIGHTLY_CORRECTED if self.led else BARELY_CORRECTED):
            return ""
        verb = "are" if self.led else "look like"
        return (
            f"The held-out masks have a Dice of {dice:.2f} with {old_name}, so they {verb} "
            f"its own drafts, hardly corrected. No other model can match them, however good it is. {_DRAW_BLIND}"
        )


def _paired_dice(old: Report, new: Report, left_out: Collection[str], added: Collection[str] = ()) -> np.ndarray:
    """For each patient, the mean Dice over the structures before and after."""
    scores: dict[str, list[list[float]]] = {}
    for name in sorted(old["per_patient"].keys() | new["per_patient"].keys()):
        before, after = (report["per_patient"].get(name, {}) for report in (old, new))
        for patient in sorted((before.keys() | after.keys()) - set(left_out)):
            # A model has no score where it rightly found nothing.
            pair = [0.0 if name in added else before.get(patient, 1.0), after.get(patient, 1.0)]
            scores.setdefault(patient, []).append(pair)
    return np.array([np.mean(pairs, 0) for pairs in scores.values()] or [[1.0, 1.0]])


def old_against_new(
    old_name: str,
    old: Report,
    new: Report,
    caveats: Sequence[str],
    judges: Judges = Judges(),
    added: Collection[str] = (),
) -> Comparison:
    """On the patients that neither model learned from, if there are any. Few call for Student's t, not a bootstrap.

    `added` are the structures that only the new model draws.
    """
    all_seen = new.get("unseen_patients") == 0
    left_out = {*judges.left_out, *(() if all_seen else new.get("seen_ids", ()))}
    before, after = _paired_dice(old, new, left_out, added).T
    count = len(before)
    gain = float(np.mean(after - before))
    margin = float(stats.t.ppf(0.975, count - 1) * stats.sem(after - before)) if count > 1 else 2.0
    low = max(gain - margin, -1.0)
    high = min(gain + margin, 1.0)
    verdict: Verdict = "no better" if gain < _LEAST_GAIN else "better" if low > 0 else "not clearly better"
    who = f"{counted(count, 'patient')} whose scans were trained on" if all_seen else counted(count, "held-out patient")
    who += " drawn without a model's help" if judges.left_out else ""
    signed = [format_number(value, 2, signed=True) for value in (gain, low, high)]
    sentences = [
        f"The new model is {verdict} than {old_name}: mean Dice {after.mean():.2f} against {before.mean():.2f} on "
        f"{who} (difference {signed[0]}, 95% interval {signed[1]} to {signed[2]})."
    ]
    if added:
        sentences.append(f"{old_name} does not draw {listed(added).replace('_', ' ')}, and scores 0 there.")
    if verdict == "no better" and (warning := judges.warning(old_name, old)):
        verdict = "unknown"
        sentences = [
            f"Whether the new model is better than {old_name} is unknown.",
            warning,
            f"The new model's mean Dice with them is {after.mean():.2f}, on {who}.",
        ]
    elif judges.led:
        sentences.append(f"{judges.led} of the held-out masks may have begun as an AI's, which favours that AI.")
    return {
        "summary": " ".join([*sentences, *caveats]),
        "verdict": verdict,
        "old_model": old_name,
        "old_dice": old["dice"],
        "difference": {"value": gain, "low": low, "high": high},
    }
