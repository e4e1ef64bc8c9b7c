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

PAGES = [ROOT / "README.md", ROOT / "docs/models.md", ROOT / "docs/methods.md"]
CARDS = {entry.card.name: entry.card for entry in shipped_models()}
DEFAULT_SEGMENTERS = ("prostate-zones", "pancreas-organ", "pancreas-tumor")


def markdown(heading, rows):
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (heading, *rows)]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


def dice():
    rows = []
    for name in DEFAULT_SEGMENTERS:
        results = CARDS[name].results
        for structure, value in results["dice"].items():
            low, high = results["dice_interval"][structure]
            figure = format_estimate({"value": value, "low": low, "high": high}, 2)
            baseline = f"{results['baseline']['dice'][structure]:.2f}"
            rows.append((STRUCTURES[structure].title, figure, baseline, results["patients"]))
    return markdown(("Outline", "Mean Dice", "Baseline", "Patients"), rows)


def metrics_of(model, keys):
    structures = CARDS[model].results["structures"]
    rows = [
        (
            f"{METRICS[key].heading()}, {METRICS[key].pooling.name}",
            *(format_estimate(figures["metrics"][key], METRICS[key].digits) for figures in structures.values()),
        )
        for key in keys
    ]
    return markdown(("", *(STRUCTURES[structure].title for structure in structures)), rows)


def findings_auc():
    """The default has its own place, among the default models."""
    cards = [card for card in CARDS.values() if "auc_minus_baseline" in card.results]
    rows = [
        (
            f"`{card.name}`",
            format_estimate(card.results["metrics"]["auc"], 2),
            format_estimate(card.results["auc_minus_baseline"], 2, signed=True),
        )
        for card in sorted(cards, key=lambda card: -card.results["auc"])
        if card.name != "prostate-findings"
    ]
    baseline = "Mean ADC", format_estimate(cards[0].results["baseline_auc"]["mean ADC"], 2), ""
    return markdown(("Model", "AUC", "Gain over mean ADC"), [*rows, baseline])


def by_key(model, rows, columns, digits):
    """A row's and a column's part of a metric's key fill in the row's pattern. An absent metric leaves a gap."""
    metrics = CARDS[model].results["metrics"]

    def cell(key):
        return format_estimate(metrics[key], digits) if key in metrics else ""

    cells = [(title, *(cell(pattern.format(part)) for part in columns.values())) for title, pattern in rows.items()]
    return markdown(("", *columns), cells)


TABLES = {
    "dice": dice,
    "prostate metrics": partial(metrics_of, "prostate-zones", ("hd95_mm", "volume_difference_ml")),
    "findings auc": findings_auc,
    "bias": partial(
        by_key,
        "hadamard-bias",
        {
            "Seconds": "seconds_{}",
            "Share of an added field that is left": "added_field_left_{}",
            "Variation inside the gland": "gland_variation_{}",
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
    "hbr": partial(
        by_key,
        "prostate-hbr",
        {"`prostate-hbr`": "network_{}", "Epithelium and lumen rule": "rule_{}"},
        {"Sensitivity": "patient_sensitivity", "Specificity": "patient_specificity"},
        2,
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
