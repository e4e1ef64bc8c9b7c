"""A cohort's figures, built so that a miss or a failure can never improve them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..anatomy.targets import PRESETS, PROSTATE
from ..cohort.case import Case
from ..core.statistics import estimate
from ..measure.lesions import LesionMatch, average_precision
from ..measure.metrics import METRICS, pooled_metrics
from ..measure.pairs import WHOLE

Row = dict[str, Any]
"""A line of results.csv: a structure's entry in `compare`, with its case and source."""
Record = Mapping[str, Any]
"""A case's record in a batch. Its `sources`, if it could be scored, are Outcomes by name."""
STATUSES = ("ok", "missed", "spurious", "both_empty")
_LESION_COUNTS = ("hits", "misses", "false_positives")


def _structure_names(records: Sequence[Record]) -> list[str]:
    outcomes = [outcome for record in records for outcome in record.get("sources", {}).values()]
    names = dict.fromkeys(structure["name"] for outcome in outcomes for structure in outcome["structures"])
    # The whole repeats a lone label, and an organ's own name for it.
    if len(names) == 2 or names.keys() & {organ.whole for organ in PRESETS.values()}:
        names.pop(WHOLE, None)
    return list(names)


def _was_not_drawn(name: str, found: Mapping[str, Row]) -> bool:
    """A zone, in a case that was compared as a whole gland only."""
    zones = PROSTATE.parts
    return name in zones and "gland" in found and found["gland"]["status"] != "both_empty" and not found.keys() & zones


def result_rows(cases: Sequence[Case], records: Sequence[Record]) -> list[Row]:
    """One row for each case, source and structure, and one for each case that could not be scored."""
    names = _structure_names(records)
    rows = []
    for case, record in zip(cases, records, strict=True):
        who = {"case": case.id, "patient": case.person}
        if "sources" not in record:
            rows.append(who | {"source": "", "name": "", "status": "failed", "problem": record["message"]})
        for source, outcome in record.get("sources", {}).items():
            found = {structure["name"]: structure for structure in outcome["structures"]}
            about = {
                "problem": outcome["problem"],
                "seen": outcome.get("seen"),
                "reference_made": outcome.get("reference", {}).get("kind"),
                "prediction_made": outcome.get("prediction", {}).get("kind"),
            }
            for name in names:
                if not _was_not_drawn(name, found):
                    entry = found.get(name, {"name": name, "status": "both_empty"})
                    counts = {f"lesion_{key}": entry["lesions"][key] for key in _LESION_COUNTS if "lesions" in entry}
                    rows.append(who | {"source": source} | entry | counts | about)
    return rows


def by_structure_and_source(rows: Sequence[Row]) -> dict[str, dict[str, list[Row]]]:
    groups: dict[str, dict[str, list[Row]]] = {}
    for row in rows:
        if row["name"]:
            groups.setdefault(row["name"], {}).setdefault(row["source"], []).append(row)
    return groups


def apart_by_training(rows: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """One source's rows to judge it by, and those of its training scans, unless there are no others."""
    unseen = [row for row in rows if not row["seen"]]
    seen = [row for row in rows if row["seen"]]
    return (unseen, seen) if unseen else (seen, [])


def _structure_summary(rows: Sequence[Row]) -> Row:
    counts = Counter(row["status"] for row in rows)
    seen = {row["seen"] for row in rows}
    summary = {
        "source": rows[0]["source"],
        "name": rows[0]["name"],
        "seen": seen.pop() if len(seen) == 1 else None,
        "cases": len(rows) - counts["both_empty"],
        **{status: counts[status] for status in STATUSES},
        "metrics": pooled_metrics(rows, [row["patient"] for row in rows]),
    }
    if matches := [LesionMatch(**row["lesions"]) for row in rows if "lesions" in row]:
        totals = {key: sum(getattr(match, key) for match in matches) for key in _LESION_COUNTS}
        summary["lesions"] = totals | {"average_precision": average_precision(matches)}
    return summary


def paired_dice(row: Row) -> float:
    """Two masks that both lack a structure agree, in a case where a third has it."""
    return 1.0 if row["status"] == "both_empty" else float(row["dice"])


def _paired(first: Sequence[Row], second: Sequence[Row]) -> Row:
    from scipy.stats import wilcoxon

    partner = {row["case"]: row for row in second}
    shared = [(row, partner[row["case"]]) for row in first if row["case"] in partner]
    scored = [(a, b) for a, b in shared if {a["status"], b["status"]} != {"both_empty"}]
    fair = [(a, b) for a, b in scored if not a["seen"] and not b["seen"]]
    pairs = fair or scored
    differences = np.array([paired_dice(b) - paired_dice(a) for a, b in pairs])
    patients = [a["patient"] for a, _ in pairs]
    _, owner = np.unique(patients, return_inverse=True)
    per_patient = np.bincount(owner, differences) / np.bincount(owner) if pairs else differences
    return {
        "name": first[0]["name"],
        "first": first[0]["source"],
        "second": second[0]["source"],
        "seen": bool(scored and not fair),
        "cases": len(pairs),
        "dice_difference": estimate(differences, patients),
        "second_better": int((differences > 0).sum()),
        "second_worse": int((differences < 0).sum()),
        "wilcoxon_p": float(wilcoxon(per_patient).pvalue) if per_patient.any() else None,
    }


def summarise(rows: Sequence[Row], records: Sequence[Record]) -> dict[str, Any]:
    groups = by_structure_and_source(rows).values()
    divided = [apart_by_training(own) for sources in groups for own in sources.values()]
    return {
        "structures": [_structure_summary(judged) for judged, _ in divided],
        "seen_structures": [_structure_summary(seen) for _, seen in divided if seen],
        "paired": [_paired(*two) for sources in groups for two in combinations(sources.values(), 2)],
        "not_scored": sum("sources" not in record for record in records),
    }


def summary_rows(summary: Mapping[str, Any]) -> list[Row]:
    rows = []
    for structure in (*summary["structures"], *summary["seen_structures"]):
        counts = {key: structure[key] for key in ("source", "name", "cases", *STATUSES)}
        for key, entry in structure["metrics"].items():
            pooling = METRICS[key].pooling
            rows.append(
                counts | {"metric": key, "statistic": pooling and pooling.name, **entry, "seen": structure["seen"]}
            )
    return rows
