"""The recipes that score findings or glands: cross-validate, then fit on everyone."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, needs_extra
from ..core.progress import Progress, part_of
from ..imaging.study import SEQUENCES
from ..models.card import ModelCard, sha256_of
from ..models.hub import BACKBONES
from ..pipelines.findings.patches import Settings
from ..pipelines.findings.scorers import PIPELINE, TUNED_WEIGHTS, Scorer
from .evaluation.findings import findings_report
from .findings.classical import KINDS, ClassicalLearner
from .findings.learning import FeatureStore, Learner, cross_validate
from .findings.samples import Sample, level_of, read_samples
from .recipes import PATCH_RECIPES

_PARTS = ("preprocessing", "augmentation", "guidance")


@dataclass(frozen=True)
class PatchRun:
    """Everything needed to repeat a recipe. A card keeps it under `training`."""

    recipe: str
    steps: int
    seed: int
    without: tuple[str, ...] = ()
    enhance: tuple[str, ...] = ()
    unfreeze: int = 0
    members: tuple[str, ...] = ()

    def settings(self, level: str) -> Settings:
        if unknown := set(self.without) - set(_PARTS):
            raise InputError(f"This recipe has no part named {min(unknown)}; it has: {', '.join(_PARTS)}.")
        features, learner = PATCH_RECIPES[self.recipe][:2]
        if (
            self.unfreeze < 0
            or (self.unfreeze and features not in BACKBONES)
            or bool(self.members) != (learner == "mean")
        ):
            raise InputError(
                "--unfreeze is for the ViT and Swin recipes. The ensemble needs --also MODEL for each "
                "member; no other takes it."
            )
        # Stretching a 16 mm patch would erase the low ADC that marks a cancer, so only whole glands get it by default.
        steps = list(self.enhance) or (["brightness", "gamma", "stretch"] if level == "gland" else [])
        members = [Path(member).name for member in self.members] or None
        return Settings(
            level,
            features,
            [] if "preprocessing" in self.without else steps,
            [1.0, 0.0],
            "guidance" not in self.without,
            members,
        )

    def learner(self, settings: Settings) -> Learner:
        kind, copies = (
            PATCH_RECIPES[self.recipe][1],
            PATCH_RECIPES[self.recipe][2] * ("augmentation" not in self.without),
        )
        store = FeatureStore(settings, copies, download=True)
        if kind in KINDS:
            return ClassicalLearner(kind, store, self.seed)
        with needs_extra("torch", "This recipe"):
            from .findings.networks import HeadLearner, SingleSliceHbrLearner
        if kind == "hbr":
            return SingleSliceHbrLearner(store, self.steps, self.seed)
        return HeadLearner(settings, store, self.steps, self.unfreeze, copies, self.seed)

    @classmethod
    def of(cls, card: ModelCard) -> "PatchRun":
        stored: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in card.training["run"].items()
        }
        return cls(**stored)


def out_of_fold(
    run: PatchRun, level: str, samples: list[Sample], members: list[Scorer], progress: Progress
) -> np.ndarray:
    """Each sample's probability and threshold. An ensemble's members are each trained again in every fold."""
    if not members:
        return np.array(cross_validate(run.learner(run.settings(level)), samples, run.seed, progress))
    runs = [replace(PatchRun.of(member.card), seed=run.seed) for member in members]
    return np.mean([out_of_fold(one, level, samples, [], progress) for one in runs], 0)


def train_patch_classifier(run: PatchRun, data: Path, folder: Path, progress: Progress) -> ModelCard:
    level = level_of(data)
    settings = run.settings(level)
    samples = read_samples(data, test=False, guided=settings.guided)
    members = [Scorer(member) for member in run.members]
    details: dict[str, Any] = {}
    if members:
        if {(one.settings.level, one.settings.guided) for one in members} != {(level, settings.guided)}:
            raise InputError(
                "An ensemble's members must be trained at the level of this table, with the same guidance."
            )
        answers = out_of_fold(run, level, samples, members, progress)
        threshold, calibration = float(np.mean([one.card.threshold for one in members])), settings.calibration
    else:
        learner = run.learner(settings)
        answers = np.array(cross_validate(learner, samples, run.seed, part_of(progress, 0, 0.85)))
        progress(0.85, "Fitting on every patient")
        fitted = learner.fit(samples)
        (folder / TUNED_WEIGHTS).unlink(missing_ok=True)
        fitted.export(folder)
        threshold, calibration, details = fitted.threshold, fitted.calibration, fitted.choices
    report = findings_report(samples, answers[0], answers[1], "out of fold")
    card = ModelCard(
        name=folder.absolute().name,
        description=(
            f"{PATCH_RECIPES[run.recipe][3]}: significant cancer "
            f"{'at a finding' if level == 'finding' else 'in the gland'}"
        ),
        task="classification",
        organ="prostate",
        pipeline=PIPELINE,
        inputs=list(SEQUENCES),
        labels=["significant_cancer"],
        preprocessing=asdict(replace(settings, calibration=calibration)),
        threshold=threshold,
        weights="" if members else "model.onnx",
        sha256="" if members else sha256_of(folder / "model.onnx"),
        training_data=f"{report['patients']} patients of {data.name}",
        training={"run": asdict(replace(run, members=tuple(settings.members or ()))), **details},
    ).with_results(report)
    card.write(folder)
    return card
