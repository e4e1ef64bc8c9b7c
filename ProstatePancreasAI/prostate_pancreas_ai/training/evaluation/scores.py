"""A segmenter's masks against manual ones, with every metric of `compare`, pooled over patients."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...anatomy.targets import target_of
from ...cohort.labelled import Labelled
from ...core.statistics import estimate, format_estimate
from ...imaging.segments import Mask, enclosing_box
from ...imaging.volume import Grid
from ...measure.lesions import find_lesions, match_lesions
from ...measure.metrics import MaskPair, measure_pair, pooled_metrics
from ...measure.overlap import Overlap
from ...pipelines.prediction import Prediction
from .selection import Selection


@dataclass(frozen=True)
class Pair:
    structure: str
    manual: Mask
    predicted: Mask


def pairs_of(labelled: Labelled, prediction: Prediction | None, drawn: Iterable[str]) -> list[Pair]:
    """The whole organ, and each structure that both the mask and the model know. A declined scan has no prediction."""
    target = target_of(labelled.organ)
    masks = {name: prediction.mask(name) for name in prediction.masks} if prediction else {}
    organ = Mask.union(mask for name, mask in masks.items() if target.covers(name))
    pairs = [Pair(target.whole, Mask.of(labelled.whole), organ)]
    lesions = {} if labelled.lesions is None else {"tumor": labelled.lesions}
    for name in (*labelled.parts, *target.others):
        for known in (labelled.parts, lesions, labelled.inside, labelled.outside):
            if name in drawn and name in known:
                pairs.append(Pair(name, Mask.of(known[name]), masks.get(name, Mask.union([]))))
                break
    return pairs


@dataclass
class DiceTally:
    """Pools each patient's voxels. A structure that is empty on both sides is not scored."""

    overlaps: dict[str, dict[str, Overlap]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(Overlap)))

    def add(self, structure: str, patient: str, overlap: Overlap) -> None:
        if overlap.dice is not None:
            self.overlaps[structure][patient] += overlap

    def per_patient(self) -> dict[str, dict[str, float]]:
        return {
            structure: {patient: overlap.dice or 0.0 for patient, overlap in people.items()}
            for structure, people in self.overlaps.items()
        }

    def means(self) -> dict[str, float]:
        return {structure: float(np.mean(list(dice.values()))) for structure, dice in self.per_patient().items()}


@dataclass
class Scores:
    dice: DiceTally = field(default_factory=DiceTally)
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=lambda: defaultdict(list))
    """For each structure, one row for each scan."""

    def add(self, patient: str, pair: Pair, grid: Grid, gland: Mask | None = None) -> None:
        overlap = Overlap.of_masks(pair.manual, pair.predicted)
        self.dice.add(pair.structure, patient, overlap)
        row: dict[str, Any] = {"patient": patient, "status": overlap.status}
        if overlap.dice is not None:
            box = enclosing_box(mask.box for mask in (pair.manual, pair.predicted, gland) if mask and mask.count)
            manual = pair.manual.over(box)
            predicted = pair.predicted.over(box)
            row |= measure_pair(MaskPair(manual, predicted, grid.region(box), gland=gland.over(box) if gland else None))
            if pair.structure == "tumor":
                row["lesions"] = match_lesions(find_lesions(pair.manual, grid), find_lesions(pair.predicted, grid))
        self.rows[pair.structure].append(row)

    def structures(self) -> dict[str, dict[str, Any]]:
        return {structure: _pooled(rows) for structure, rows in self.rows.items()}


def _pooled(rows: list[dict[str, Any]]) -> dict[str, Any]:
    patients = [row["patient"] for row in rows]
    pooled = {
        "patients": len(set(patients)),
        "statuses": dict(Counter(row["status"] for row in rows)),
        "metrics": pooled_metrics(rows, patients),
    }
    if matches := [row["lesions"] for row in rows if "lesions" in row]:
        pooled["lesions"] = {
            key: sum(getattr(match, key) for match in matches) for key in ("hits", "misses", "false_positives")
        }
    return pooled


def dice_report(model: DiceTally, baseline: DiceTally, baseline_name: str, selection: Selection) -> dict[str, Any]:
    per_patient = model.per_patient()
    estimates = {structure: estimate(list(dice.values())) for structure, dice in per_patient.items()}
    count = len({patient for dice in per_patient.values() for patient in dice})
    phrases = [
        f"{structure.replace('_', ' ')} {format_estimate(entry, 2)}"
        + (f" on {len(per_patient[structure])} of them" if len(per_patient[structure]) < count else "")
        for structure, entry in estimates.items()
    ]
    interval = " (95% interval)" if any(entry["low"] is not None for entry in estimates.values()) else ""
    return {
        "summary": f"Mean Dice{interval} on {selection.who(count)}: {', '.join(phrases) or 'undefined'}.",
        "patients": count,
        "dice": {structure: entry["value"] for structure, entry in estimates.items()},
        "dice_interval": {structure: [entry["low"], entry["high"]] for structure, entry in estimates.items()},
        "baseline": {"name": baseline_name, "dice": baseline.means()},
        "per_patient": per_patient,
    }
