"""One recipe's plan through the loop, into a staged model folder."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..core.files import content_hash
from ..core.progress import Progress, part_of
from ..core.wording import MEASURED_AS_PART
from ..figures.charts import Chart, write_charts
from ..migrations.training import run_without_fingerprints
from ..models.card import ModelCard
from ..models.catalogue import Entry, companion
from .card_text import described
from .checkpoint import Curve
from .export import export_onnx
from .loop import fit
from .model_folder import CURVE_PICTURES, check_free, work_folder
from .onnx_weights import load_onnx_weights
from .plan import Plan
from .recipes.registry import CHECKPOINT_NAME, RECIPES, STRUCTURES, load_module
from .run_setup import About, Setup
from .scans import Scan

_READING_SHARE = 0.05


@dataclass(frozen=True)
class Places:
    folder: Path
    """Checkpoints and the learning curve go here."""
    staged: Path
    """The finished files go here."""

    def __truediv__(self, name: str) -> "Places":
        return Places(self.folder / name, self.staged / name)


def _draw_curve(curve: Curve, folder: Path) -> None:
    chart = Chart("Learning curve", "Step", "", (0, None))
    chart.line([(point["step"], point["loss"]) for point in curve], label="Training loss")
    if scores := [(point["step"], point["validation"]) for point in curve if point["validation"] is not None]:
        chart.line(scores, label="Validation score", dots=True)
    write_charts([chart], *(folder / name for name in CURVE_PICTURES))


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _data_digest(scans: list[Scan]) -> str:
    masks = [content_hash(scan.mask) for scan in scans if scan.mask and scan.mask.exists()]
    return _digest(([scan.fingerprint for scan in scans], masks))


@dataclass(frozen=True)
class _Run:
    recipe: str
    setup: Setup
    about: About
    scans: list[Scan]
    steps: int | None
    """As the user gave them, for every network."""

    def _settings(self, plan: Plan, steps: int, base: Entry | None) -> dict[str, Any]:
        legend = self.setup.cohort.legend if self.setup.cohort else None
        further = self.setup.also_legends.values()
        return {
            "recipe": self.recipe,
            "steps": steps,
            "seed": self.setup.seed,
            "validation_fraction": self.setup.validation_fraction,
            "pretrained": self.setup.pretrained,
            "patients": len(plan.patients),
            **plan.details,
            **({"labels": legend.listing()} if legend and legend.replaces != "no names" else {}),
            **({"also_labels": [own.listing() for own in further]} if further else {}),
            **({"from": {"name": base.card.name, "sha256": base.card.sha256}} if base else {}),
        }

    def _identity(self, settings: dict[str, Any], plan: Plan, places: Places) -> str:
        """A checkpoint resumes only with the same settings and data."""
        of_settings = _digest((settings, plan.patients))
        if of_settings == run_without_fingerprints(places.folder):
            return of_settings
        return f"{of_settings}:{_data_digest(self.scans)}"

    def _train_network(self, plan: Plan, card: ModelCard, places: Places, progress: Progress) -> ModelCard:
        assert plan.spec
        steps = card.training["steps"]
        seed = self.setup.seed
        run = self._identity(card.training, plan, places)
        results = {}
        if plan.cross_validate:
            results = plan.cross_validate(steps, work_folder(places.folder), run, part_of(progress, 0, 0.8))
            progress = part_of(progress, 0.8, 1)
        network, curve = fit(plan.spec, steps, seed, places.folder / CHECKPOINT_NAME, run, progress)
        card = plan.finish(network, card) if plan.finish else card
        inputs = plan.spec.prepare(network.eval(), plan.spec.batch(np.random.default_rng(seed)))[0]
        example = inputs[[0, 1, 0]]  # three samples, however few a batch has
        weights = places.staged / card.weights
        outcome = {
            "onnx_difference": export_onnx(network, example, plan.free_axes, weights, plan.quantise),
            "validation_score": curve[-1]["validation"],
            "device": curve[-1]["device"],
        }
        _draw_curve(curve, places.staged)
        return replace(card, sha256=content_hash(weights), results=results, training=card.training | outcome)

    def carry_out(
        self, plan: Plan, usual_steps: int, places: Places, base: Entry | None, progress: Progress
    ) -> ModelCard:
        fine_tuning = RECIPES[self.recipe].fine_tuning if base else None
        steps = self.steps or (fine_tuning.steps if fine_tuning else usual_steps or plan.steps)
        share = 0.95 / (len(plan.parts) + bool(plan.spec or plan.after_parts))
        for index, (name, part) in enumerate(plan.parts.items()):
            own_progress = part_of(progress, index * share, (index + 1) * share)
            # A network that the starting model lacks starts from that model's own.
            start = companion(base, name) if base and name in (*base.card.cascade, *base.card.ensemble) else base
            own = self.carry_out(part, part.steps or steps, places / name, start, own_progress)
            results = own.results or {"summary": f"{MEASURED_AS_PART} {places.folder.absolute().name}."}
            replace(own, results=results).write((places / name).staged)
        progress = part_of(progress, len(plan.parts) * share, 1)
        plan = plan.after_parts(places.staged) if plan.after_parts else plan

        card = replace(
            base.card if base and not plan.start else plan.card,
            name=places.folder.absolute().name,
            ensemble=plan.card.ensemble,
            results={},
            training=self._settings(plan, steps, plan.start or base),
        )
        if plan.spec:
            if base and fine_tuning:
                if not plan.start:
                    load_onnx_weights(plan.spec.network, base.folder / base.card.weights)
                plan = replace(plan, spec=replace(plan.spec, learning_rate=fine_tuning.learning_rate))
            card = self._train_network(plan, card, places, part_of(progress, 0, 0.95) if plan.tune else progress)
        if plan.tune:
            card.write(places.staged)
            card = plan.tune(places.staged, part_of(progress, 0.95, 1))
        card = described(card, self.about, replace(self.setup, base=base), self.scans, plan.validation, plan.start)
        card.write(places.staged)
        return card


def _check_parts_free(plan: Plan, folder: Path, overwrite: bool) -> None:
    for name, part in plan.parts.items():
        check_free(folder / name, overwrite)
        _check_parts_free(part, folder / name, overwrite)


def prepare_run(
    name: str, setup: Setup, steps: int | None, places: Places, overwrite: bool, progress: Progress
) -> Callable[[Progress], ModelCard]:
    """Reads and checks the data. What it returns does the training."""
    recipe = RECIPES[name]
    module = load_module(recipe.module)
    progress(0.0, "Reading the cohort")
    torch.manual_seed(setup.seed)
    plan: Plan = module.plan(replace(setup, progress=progress))
    _check_parts_free(plan, places.folder, overwrite)
    scans = plan.scans or (
        module.ABOUT.used_scans(setup, plan.card.organ, plan.validation) if recipe.needs_data else []
    )
    return partial(_Run(name, setup, module.ABOUT, scans, steps).carry_out, plan, recipe.steps, places, setup.base)


def run_recipe(
    name: str, setup: Setup, steps: int | None, places: Places, overwrite: bool, progress: Progress
) -> ModelCard:
    share = _READING_SHARE if name == STRUCTURES else 0
    return prepare_run(name, setup, steps, places, overwrite, part_of(progress, 0, share))(part_of(progress, share, 1))
