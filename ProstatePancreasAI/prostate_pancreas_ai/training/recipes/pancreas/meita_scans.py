"""Calibrate MEITA's score of a whole scan, and set its threshold, on validation patients."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

from ....core.errors import NoConfidentResult
from ....core.progress import Progress
from ....imaging.segments import Mask
from ....imaging.volume import Volume
from ....models.card import ModelCard
from ....pipelines.base import Pipeline, Request
from ....pipelines.meita import Settings
from ....pipelines.registry import open_pipeline
from .patient_scores import PatientScores, patient_scores
from .sources import CtDataset
from .stacks import CtStack


def scan_score(pipeline: Pipeline, stack: CtStack) -> float:
    """As `classify pancreas --mask` gives it. A gland that is declined scores 0."""
    scan, organ = stack.as_scan(), Mask.of(stack.labels)
    try:
        return pipeline.run(Request([scan], Volume(organ.voxels, scan.grid.region(organ.box).affine))).score or 0.0
    except NoConfidentResult:
        return 0.0


def calibrate_scans(validation: CtDataset, folder: Path, progress: Progress) -> ModelCard:
    progress(0.0, "Calibrating the scan's score on the validation patients")
    card, raw = ModelCard.read(folder), patient_scores(validation, partial(scan_score, open_pipeline(folder)))
    if not raw.are_enough:
        return card
    logits = special.logit(np.clip([*raw.with_tumor, *raw.tumor_free], 1e-4, 1 - 1e-4))
    outcomes = np.arange(len(logits)) < len(raw.with_tumor)
    fitted = LogisticRegression(class_weight="balanced").fit(logits[:, None], outcomes)
    line = [round(max(fitted.coef_.item(), 0.1), 3), round(fitted.intercept_.item(), 3)]
    card = replace(card, plausibility=card.plausibility | {"score_line": line})
    calibrated = card.settings(Settings).calibrated
    scores = PatientScores(list(map(calibrated, raw.with_tumor)), list(map(calibrated, raw.tumor_free)))
    threshold = round(scores.threshold, 4)
    how = f"Its feature selection and calibration were chosen on the validation patients. {scores.sentence(threshold)}"
    return replace(card, threshold=threshold, training=card.training | {"thresholds": how})
