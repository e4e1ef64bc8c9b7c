"""Rewrite the manual's tables of results from the shipped cards. Nothing is measured here.

A table stands between `<!-- from the cards: NAME -->` and `<!-- end -->`, where NAME is a key of TABLES.
A model's own summary stands between `<!-- the card of MODEL -->` and `<!-- end -->`.
"""

import re
from functools import partial

from prostate_pancreas_ai.anatomy.structures import STRUCTURES
from prostate_pancreas_ai.core.statistics import format_estimate
from prostate_pancreas_ai.measure.metrics import METRICS
from prostate_pancreas_ai.models.catalogue import shipped_models
from Testing.helpers import ROOT

PAGES = [ROOT / "docs/models.md", ROOT / "docs/results.md"]
CARDS = {entry.card.name: entry.card for entry in shipped_models()}
CLASSIFIER_FIGURES = {
    "auc": "AUC",
    "pr_auc": "PR AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
    "f1": "F1",
}


def markdown(heading, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def segmenters(organ):
    return [card for card in CARDS.values() if card.organ == organ and "dice" in card.results]


def dice(organ):
    rows = []
    for card in sorted(segmenters(organ), key=lambda card: -len(card.results["dice"])):
        results = card.results
        for structure, value in results["dice"].items():
            low, high = results["dice_interval"][structure]
            baseline = results["baseline"]["dice"].get(structure)
            figure = format_estimate({"value": value, "low": low, "high": high}, 2)
            cells = figure, "" if baseline is None else f"{baseline:.2f}", results["patients"]
            rows.append((f"`{card.name}`", STRUCTURES[structure].title, *cells))
    return markdown(("Model", "Structure", "Mean Dice", "Baseline", "Patients"), rows)


def every_metric(organ):
    columns = {
        f"`{card.name}`: {STRUCTURES[structure].title}": figures["metrics"]
        for card in segmenters(organ)
        for structure, figures in card.results.get("structures", {}).items()
    }
    rows = [
        (
            f"{metric.heading()}, {metric.pooling.name}",
            *(format_estimate(one[key], metric.digits) if key in one else "" for one in columns.values()),
        )
        for key, metric in METRICS.items()
        if key != "hd_percentile_mm" and any(key in one for one in columns.values())
    ]
    return markdown(("", *columns), rows)


def finding_classifiers():
    cards = [card for card in CARDS.values() if "auc_minus_baseline" in card.results]
    return sorted(cards, key=lambda card: -card.results["auc"])


def findings_auc():
    cards = finding_classifiers()
    rows = [
        (
            f"`{card.name}`",
            card.description.partition(":")[0],
            format_estimate(card.results["metrics"]["auc"], 2),
            format_estimate(card.results["auc_minus_baseline"], 2, signed=True),
        )
        for card in cards
    ]
    baseline = "Baseline", "Mean ADC", format_estimate(cards[0].results["baseline_auc"]["mean ADC"], 2), ""
    return markdown(("Model", "Method", "AUC", "AUC minus baseline"), [*rows, baseline])


def findings(level, figures):
    rows = [
        (f"`{card.name}`", *(format_estimate(card.results[level][key], 2) for key in figures))
        for card in finding_classifiers()
    ]
    return markdown(("Model", *(CLASSIFIER_FIGURES[key] for key in figures)), rows)


def by_key(model, rows, columns, digits):
    """A row's and a column's part of a metric's key fill in the row's pattern. An absent metric leaves a gap."""
    metrics = CARDS[model].results["metrics"]

    def cell(key):
        return format_estimate(metrics[key], digits) if key in metrics else ""

    cells = [(title, *(cell(pattern.format(part)) for part in columns.values())) for title, pattern in rows.items()]
    return markdown(("", *columns), cells)


TABLES = {
    "prostate dice": partial(dice, "prostate"),
    "pancreas dice": partial(dice, "pancreas"),
    "prostate metrics": partial(every_metric, "prostate"),
    "pancreas metrics": partial(every_metric, "pancreas"),
    "findings auc": findings_auc,
    "by finding": partial(findings, "metrics", list(CLASSIFIER_FIGURES)[1:]),
    "by patient": partial(findings, "patient_metrics", list(CLASSIFIER_FIGURES)),
    "bias": partial(
        by_key,
        "hadamard-bias",
        {
            "Seconds": "seconds_{}",
            "Share of an added field that is left": "added_field_left_{}",
            "Variation inside the gland": "gland_variation_{}",
            "Gland Dice": "gland_dice_{}",
        },
        {"`hadamard-bias`": "hadamard", "N4, shrink factor 4": "n4", "Uncorrected": "uncorrected"},
        2,
    ),
    "tissue": partial(
        by_key,
        "tissue-autoencoder",
        {
            "`tissue-autoencoder`": "autoencoder_fraction_error_snr_{}",
            "Bounded least squares, SciPy": "least_squares_fraction_error_snr_{}",
        },
        {f"SNR {snr}": snr for snr in (20, 50, 100)},
        3,
    ),
    "stage one": partial(
        by_key,
        "prostate-hbr",
        {"`prostate-hbr`": "stage_one_{}"},
        {"Most that a voxel of a map without a field moves": "voxel_moved", "Share of a field left": "field_left"},
        2,
    ),
    "hbr": partial(
        by_key,
        "prostate-hbr",
        {"`prostate-hbr`": "network_{}", "Epithelium and lumen rule": "rule_{}"},
        {
            f"{level.title()} {rate}": f"{level}_{rate}"
            for level in ("patch", "patient")
            for rate in ("sensitivity", "specificity")
        },
        3,
    ),
}


def with_current_tables(page):
    pattern = r"(<!-- from the cards: (.+?) -->\n).*?(<!-- end -->)"
    page = re.sub(pattern, lambda found: f"{found[1]}{TABLES[found[2]]()}\n{found[3]}", page, flags=re.DOTALL)
    summaries = r"(<!-- the card of (\S+) -->\n).*?(<!-- end -->)"
    return re.sub(
        summaries, lambda found: f"{found[1]}{CARDS[found[2]].performance}\n{found[3]}", page, flags=re.DOTALL
    )


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(with_current_tables(path.read_text()))
