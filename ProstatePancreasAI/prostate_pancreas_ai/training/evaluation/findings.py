"""Measure a finding or gland classifier on a table."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, private
from ...core.progress import Progress
from ...models.catalogue import Entry
from ...pipelines.findings.scorers import PatchScorer, open_scorer
from ..recipes.findings.samples import level_of, read_samples
from .findings_report import findings_report, out_of_fold_report
from .selection import Selection


def _scorer(model: Entry, table: Path) -> PatchScorer:
    scorer = open_scorer(model.folder)
    if (level_of(table) == "finding") != (scorer.settings.level == "finding"):
        raise InputError(
            f"{scorer.card.name} scores each {scorer.settings.level}, "
            f"and {private(table)} has a row for each {level_of(table)}."
        )
    return scorer


def measure(model: Entry, selection: Selection, progress: Progress) -> dict[str, Any]:
    scorer = _scorer(model, selection.table)
    settings = scorer.settings
    samples = read_samples(selection.table, settings.guided, selection.patients, settings.scale, settings.level)
    probabilities = np.array([scorer.pooled_probability(sample.patches) for sample in samples])
    how = f"on {len(samples)} samples of {selection.who(len(selection.patients))}"
    return findings_report(samples, probabilities, np.full(len(samples), scorer.card.threshold), how)


def cross_validated(model: Entry, table: Path, progress: Progress) -> dict[str, Any]:
    """For a table without `test` rows. The recipe is measured, since the model may have seen every patient."""
    from ..recipes.findings.patch_classifiers import PatchRun, out_of_fold  # needs the torch extra

    scorer = _scorer(model, table)
    run = PatchRun.of(scorer.card)
    settings = scorer.settings
    samples = read_samples(table, settings.guided, scale=settings.scale, level=settings.level)
    answers = out_of_fold(run, settings.level, samples, scorer.members, progress)
    return out_of_fold_report(samples, answers)
