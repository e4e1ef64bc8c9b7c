"""Lesion matching by the rule of the PI-CAI challenge."""

from typing import Any

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

MIN_IOU = 0.10


def match_lesions(reference: np.ndarray, confidence: np.ndarray) -> dict[str, Any]:
    """`confidence` is zero outside the candidates. Lesions are 26-connected and matched one to one."""
    lesions, lesion_count = ndimage.label(reference, np.ones((3, 3, 3)))
    candidates, candidate_count = ndimage.label(confidence > 0, np.ones((3, 3, 3)))
    both = (lesions > 0) & (candidates > 0)
    # Only those that touch another take part in the matching, which keeps a speckled mask cheap.
    touched, rows = np.unique(lesions[both], return_inverse=True)
    touching, columns = np.unique(candidates[both], return_inverse=True)
    shared = np.zeros((len(touched), len(touching)))
    np.add.at(shared, (rows, columns), 1)
    iou = shared / (np.bincount(lesions.ravel())[touched, None] + np.bincount(candidates.ravel())[touching] - shared)
    hit = iou >= MIN_IOU
    scores = np.zeros(candidate_count + 1)
    np.maximum.at(scores, candidates[candidates > 0], confidence[candidates > 0])
    # The 1 makes the number of hits count for more than their overlap.
    matches = zip(*linear_sum_assignment(np.where(hit, 1 + iou, 0), maximize=True), strict=True)
    hits = [float(scores[touching[column]]) for row, column in matches if hit[row, column]]
    false = np.setdiff1d(np.arange(1, candidate_count + 1), touching[hit.any(0)])
    return {
        "hits": len(hits),
        "misses": lesion_count - len(hits),
        "false_positives": len(false),
        "hit_confidences": hits,
        "false_confidences": scores[false].tolist(),
    }


def average_precision(cases: list[dict[str, Any]]) -> float | None:
    """Over all the cases' lesions. One that was missed is never recalled."""
    lesions = sum(case["hits"] + case["misses"] for case in cases)
    hits, false = (
        np.sort([x for case in cases for x in case[key]]) for key in ("hit_confidences", "false_confidences")
    )
    true_above, false_above = (len(scores) - np.searchsorted(scores, hits) for scores in (hits, false))
    return float(np.sum(true_above / (true_above + false_above)) / lesions) if lesions else None
