"""On the test patients of every hospital: the gland's Dice and volume, and what the confidence and the slices to
check are worth. An argument names another model.
"""

import sys
from dataclasses import dataclass

import numpy as np
from scipy import stats

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.training.recipes.prostate.degraded import DEGRADATIONS
from Testing.benchmarks.common import with_interval
from Testing.helpers import DATA, dice


@dataclass
class Outcome:
    dice: float
    confidence: float
    volume_ratio: float


def outcome(labelled):
    try:
        result = api.segment("prostate", labelled.scan, model=sys.argv[1] if sys.argv[1:] else None)
    except (api.NoConfidentResult, api.InputError):
        return None
    ours, manual = result.segmentation.label_map() > 0, labelled.whole
    return Outcome(dice(ours, manual), result.confidence, ours.sum() / manual.sum())


def report(title, outcomes):
    answered = [one for one in outcomes if one]
    print(f"{title}: {len(outcomes) - len(answered)} of {len(outcomes)} declined")
    if len(answered) < 2:
        print(" ", answered)
        return
    for name in vars(answered[0]):
        print(f"  {name}:", with_interval([getattr(one, name) for one in answered]))
    print("  confidence misses by:", with_interval([abs(one.confidence - one.dice) for one in answered]))
    ranks = stats.spearmanr([one.confidence for one in answered], [one.dice for one in answered])
    print(f"  Spearman: {ranks.statistic:.2f}; lowest Dice: {min(one.dice for one in answered):.2f}", flush=True)


patients = {}
for folder in ("prostate_t2", "prostate_sites"):
    cohort = read_cohort(DATA / folder / "cases.csv")
    patients[folder] = [read_case(case, cohort, "prostate") for case in cohort.rows("test")]
real = {folder: [outcome(one) for one in group] for folder, group in patients.items()}
for folder, outcomes in real.items():
    report(folder, outcomes)
print(*real["prostate_sites"], sep="\n")
everyone = [one for outcomes in real.values() for one in outcomes]
report("All real scans", everyone)

worse = []
for name, degrade in DEGRADATIONS.items():
    random = np.random.default_rng(1)
    outcomes = [outcome(degrade(one, random)) for group in patients.values() for one in group]
    report(f"Simulated: {name}", outcomes)
    worse += outcomes
report("Real and simulated; the intervals take no account of shared patients", everyone + worse)
