"""The bias network against N4: agreement, what is left of an added field, speed, and the effect on the gland's Dice."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...cohort.cases import read_cohort
from ...cohort.labelled import read_labelled
from ...core.progress import Progress
from ...core.statistics import estimate, format_estimate
from ...models.runner import OnnxModel
from ...pipelines.hadamard import tissue_mask
from ...pipelines.masks import dice
from ...tasks.correct_bias import correct_bias
from ...tasks.segment import segment
from ..synthetic_bias import random_log_field

_ADDED_DEVIATION = 0.2


def evaluate_bias(model: OnnxModel, data: Path, progress: Progress) -> dict[str, Any]:
    cohort = read_cohort(data)
    cases = cohort.rows("test")
    figures: dict[str, list[float]] = defaultdict(list)
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Case {case.id}")
        scan, manual = read_labelled(case, cohort, "prostate")
        tissue = tissue_mask(scan.array)
        added = random_log_field(np.random.default_rng([7, index]), scan.array.shape, _ADDED_DEVIATION)
        fields, scans = {}, {"uncorrected": scan}
        for method, folder in (("n4", None), ("hadamard", model.folder)):
            started = time.perf_counter()
            clean = correct_bias(scan, method=method, model=folder)
            figures[f"seconds_{method}"].append(time.perf_counter() - started)
            fields[method], scans[method] = clean.field.array[tissue], clean.corrected
            biased = correct_bias(scan.with_array(scan.array * np.exp(added)), method=method, model=folder)
            left = added[tissue] - np.log(biased.field.array[tissue] / fields[method])
            figures[f"added_field_left_{method}"].append(float(left.std() / added[tissue].std()))
        figures["correlation_with_n4"].append(float(np.corrcoef(fields["n4"], fields["hadamard"])[0, 1]))
        for name, one in scans.items():
            figures[f"gland_dice_{name}"].append(
                dice(segment("prostate", one).segmentation.label_map() > 0, manual > 0)
            )
    metrics = {name: estimate(values, [case.person for case in cases]) for name, values in figures.items()}
    patients = len({case.person for case in cases})
    summary = (
        f"On {patients} test patients (95% interval), its field correlates with N4's at "
        f"{format_estimate(metrics['correlation_with_n4'], 2)}, "
        f"and it leaves {format_estimate(metrics['added_field_left_hadamard'], 2)} of a simulated added field."
    )
    return {"summary": summary, "patients": patients, "metrics": metrics}
