"""Every finding classifier out of fold, as Markdown tables. A folder as argument gets the per-case table and curves."""

import sys
from pathlib import Path

import numpy as np

from prostate_pancreas_ai.core.progress import silent
from prostate_pancreas_ai.core.statistics import format_estimate
from prostate_pancreas_ai.core.table import write_table
from prostate_pancreas_ai.training.evaluation.classifier import draw_classifier_curves
from prostate_pancreas_ai.training.evaluation.findings_report import findings_report
from prostate_pancreas_ai.training.recipes.findings.patch_classifiers import PatchRun, out_of_fold
from prostate_pancreas_ai.training.recipes.findings.samples import read_samples
from prostate_pancreas_ai.training.recipes.registry import RECIPES
from Testing.helpers import DATA

METRICS = ("auc", "pr_auc", "sensitivity", "specificity", "ppv", "npv", "accuracy", "f1")

samples = read_samples(DATA / "prostate_findings/findings.csv")
answers = {}
for name in (name for name, recipe in RECIPES.items() if recipe.patches and not recipe.patches.whole_slices):
    if name == "findings-ensemble":
        answers[name] = (answers["findings-vit"] + answers["findings-swin"]) / 2
    else:
        run = PatchRun(name, RECIPES[name].steps, 0, unfreeze=RECIPES[name].patches.unfreeze)
        answers[name] = out_of_fold(run, "finding", samples, [], silent)
reports = {name: findings_report(samples, *answer, "out of fold") for name, answer in answers.items()}

for level in ("metrics", "patient_metrics"):
    extra = ["auc_minus_baseline"] if level == "metrics" else []
    print("\n| Model | " + " | ".join([*METRICS, *extra]) + " |\n" + "|---" * (1 + len(METRICS) + len(extra)) + "|")
    for name, report in reports.items():
        cells = [*(report[level][metric] for metric in METRICS), *(report[key] for key in extra)]
        print(f"| `{name}` | " + " | ".join(format_estimate(cell, 2) for cell in cells) + " |")
print("\nMean ADC:", format_estimate(reports["prostate-findings"]["baseline_auc"]["mean ADC"]))
cases = [
    {
        "patient": vit["patient"],
        "significant": vit["label"],
        "vit": vit["probability"],
        "swin": swin["probability"],
        "vit_right": vit["right"],
        "swin_right": swin["right"],
    }
    for vit, swin in zip(reports["findings-vit"]["per_case"], reports["findings-swin"]["per_case"], strict=True)
]
print(
    "Right: neither, Swin only, ViT only, both:",
    np.bincount([2 * case["vit_right"] + case["swin_right"] for case in cases]),
)
for folder in map(Path, sys.argv[1:]):
    write_table(folder / "vit_against_swin.csv", cases)
    draw_classifier_curves(reports, folder / "curves.png")
