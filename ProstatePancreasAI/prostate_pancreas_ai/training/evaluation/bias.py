"""The bias network against N4: agreement, what is left of an added field, speed, and the gland's evenness and Dice."""

import time
from collections import defaultdict
from typing import Any

import numpy as np

from ...cohort.labelled import read_case
from ...core.errors import NoConfidentResult
from ...core.progress import Progress
from ...core.statistics import estimate, format_estimate
from ...imaging.volume import Volume
from ...measure.overlap import dice
from ...models.catalogue import Entry
from ...pipelines.hadamard import tissue_mask
from ...tasks.correct_bias import correct_bias
from ...tasks.segment import segment
from ..recipes.bias.synthetic_fields import random_log_field
from .selection import Selection

_ADDED_DEVIATION = 0.2


def _gland_dice(scan: Volume, manual: np.ndarray) -> float:
    try:
        return dice(manual, segment("prostate", scan).segmentation.label_map() > 0) or 0.0
    except NoConfidentResult:
        return 0.0


def measure(model: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    cohort = selection.cohort()
    cases = selection.cases()
    figures: dict[str, list[float]] = defaultdict(list)
    for index, case in enumerate(cases):
        progress(index / len(cases), f"Case {case.id}")
        labelled = read_case(case, cohort, "prostate")
        scan = labelled.scan
        tissue = tissue_mask(scan.array)
        added = random_log_field(np.random.default_rng([7, index]), scan.array.shape, _ADDED_DEVIATION)
        fields = {}
        scans = {"uncorrected": scan}
        for method, folder in (("n4", None), ("hadamard", model.folder)):
            started = time.perf_counter()
            clean = correct_bias(scan, method=method, model=folder)
            figures[f"seconds_{method}"].append(time.perf_counter() - started)
            fields[method] = clean.field.array[tissue]
            scans[method] = clean.corrected
            biased = correct_bias(scan.with_array(scan.array * np.exp(added)), method=method, model=folder)
            left = added[tissue] - np.log(biased.field.array[tissue] / fields[method])
            figures[f"added_field_left_{method}"].append(float(left.std() / added[tissue].std()))
        figures["correlation_with_n4"].append(float(np.corrcoef(fields["n4"], fields["hadamard"])[0, 1]))
        for name, version in scans.items():
            figures[f"gland_dice_{name}"].append(_gland_dice(version, labelled.whole))
            inside = version.array[labelled.whole]
            figures[f"gland_variation_{name}"].append(float(inside.std() / inside.mean()))
    metrics = {name: estimate(values, [case.person for case in cases]) for name, values in figures.items()}
    patients = len({case.person for case in cases})
    summary = (
        f"On {selection.who(patients)} (95% interval), its field correlates with N4's at "
        f"{format_estimate(metrics['correlation_with_n4'], 2)}, "
        f"and it leaves {format_estimate(metrics['added_field_left_hadamard'], 2)} of a simulated added field."
    )
    return {"summary": summary, "patients": patients, "metrics": metrics}
