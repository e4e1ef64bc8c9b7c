"""A cohort's figures, built so that a miss or a failure can never improve them."""

from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np

from ..cohort.cases import Case
from ..core.statistics import estimate
from ..measure.lesions import LesionMatch, average_precision
from ..measure.pairing import WHOLE

Row = dict[str, Any]
MEANS = ("dice", "iou", "precision", "recall", "surface_dice", "dice_apex", "dice_middle", "dice_base")
MEDIANS = ("hd_mm", "hd95_mm", "hd_percentile_mm", "assd_mm")
STATUSES = ("ok", "missed", "spurious", "both_empty")


def result_rows(cases: list[Case], records: list[dict[str, Any]]) -> list[Row]:
    """One row for each case, source and structure, and one for each case that could not be scored."""
    names = dict.fromkeys(
        one["name"] for r in records for source in r.get("sources", {}).values() for one in source["structures"]
    )
    # The whole repeats a lone label, and an organ's own name for it.
    if len(names) == 2 or names.keys() & {"gland", "organ"}:
        names.pop(WHOLE, None)
    rows: list[Row] = []
    for case, record in zip(cases, records, strict=True):
        who = {"case": case.id, "patient": case.person}
        if "sources" not in record:
            rows.append(who | {"source": "", "name": "", "status": "failed", "problem": record["message"]})
        for source, outcome in record.get("sources", {}).items():
            found = {one["name"]: one for one in outcome["structures"]}
            for name in names:
                row = who | {"source": source} | found.get(name, {"name": name, "status": "both_empty"})
                counts = {f"lesion_{key}": n for key, n in row.get("lesions", {}).items() if isinstance(n, int)}
                rows.append(row | counts | {"problem": outcome["problem"]})
    return rows


def _estimate(rows: list[Row], metric: str) -> dict[str, Any]:
    """An undefined overlap counts as 0, and an undefined distance as worse than any other."""
    if metric.startswith("dice_"):
        rows = [row for row in rows if row.get(metric) is not None]
    worst, statistic = (np.inf, np.median) if metric in MEDIANS else (0.0, np.mean)
    return estimate(
        [worst if row[metric] is None else row[metric] for row in rows], [row["patient"] for row in rows], statistic
    )


def _structure_summary(source: str, name: str, rows: list[Row]) -> Row:
    scored = [row for row in rows if row["status"] != "both_empty"]
    counts = Counter(row["status"] for row in rows)
    present = [
        metric
        for metric in (*MEANS, *MEDIANS, "volume_difference_ml", "added_path_length_mm")
        if any(metric in row for row in scored)
    ]
    summary = {"source": source, "name": name, "cases": len(scored)} | {status: counts[status] for status in STATUSES}
    summary["metrics"] = {metric: _estimate(scored, metric) for metric in present}
    if lesions := [row["lesions"] for row in scored if "lesions" in row]:
        totals = {key: sum(case[key] for case in lesions) for key in ("hits", "misses", "false_positives")}
        summary["lesions"] = totals | {"average_precision": average_precision([LesionMatch(**one) for one in lesions])}
    return summary


def _paired(name: str, first: list[Row], second: list[Row]) -> Row:
    from scipy.stats import wilcoxon

    # A structure rightly left empty is perfect, when the other model drew a false one.
    pairs = [(a, b) for a, b in zip(first, second, strict=True) if {a["status"], b["status"]} != {"both_empty"}]
    scores = np.array(
        [[1.0 if row["status"] == "both_empty" else row["dice"] for row in pair] for pair in pairs]
    ).reshape(-1, 2)
    differences, patients = scores[:, 1] - scores[:, 0], [a["patient"] for a, _ in pairs]
    _, owner = np.unique(patients, return_inverse=True)
    per_patient = np.bincount(owner, differences) / np.bincount(owner) if pairs else differences
    return {
        "name": name,
        "first": first[0]["source"],
        "second": second[0]["source"],
        "cases": len(pairs),
        "dice_difference": estimate(differences, patients),
        "second_better": int((differences > 0).sum()),
        "second_worse": int((differences < 0).sum()),
        "wilcoxon_p": float(wilcoxon(per_patient).pvalue) if per_patient.any() else None,
    }


def summarise(rows: list[Row], records: list[dict[str, Any]]) -> dict[str, Any]:
    groups: dict[str, dict[str, list[Row]]] = {}
    for row in rows:
        if row["name"]:
            groups.setdefault(row["name"], {}).setdefault(row["source"], []).append(row)
    return {
        "structures": [
            _structure_summary(source, name, own) for name, sources in groups.items() for source, own in sources.items()
        ],
        "paired": [
            _paired(name, *two) for name, sources in groups.items() for two in combinations(sources.values(), 2)
        ],
        "not_scored": sum("sources" not in record for record in records),
    }


def summary_rows(summary: dict[str, Any]) -> list[Row]:
    return [
        {key: structure[key] for key in ("source", "name", "cases", *STATUSES)}
        | {"metric": metric, "statistic": "median" if metric in MEDIANS else "mean"}
        | entry
        for structure in summary["structures"]
        for metric, entry in structure["metrics"].items()
    ]
