"""The recipes that score findings or glands: cross-validate, then fit on everyone."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ....core.errors import InputError, needs_extra, private
from ....core.files import content_hash
from ....core.progress import Progress, part_of
from ....imaging.study import SEQUENCES
from ....models.card import ModelCard
from ....models.hub import BACKBONES
from ....pipelines.findings.patches import BY_TISSUE, EQUALISED, Settings
from ....pipelines.findings.scorers import PIPELINE, PatchScorer, open_scorer
from ...card_text import described
from ...evaluation.evaluate import for_card
from ...evaluation.findings_report import out_of_fold_report
from ...run_setup import About, Setup
from ...scans import list_scans
from ..registry import RECIPES, Patches
from .choosing import ChoosingLearner
from .classical import KINDS, ClassicalLearner
from .learning import FeatureStore, Learner, cross_validate
from .samples import Sample, level_of, read_samples

_FITTED_THRESHOLD = (
    "Its calibration and threshold (Youden's index) come from training patients, "
    "each scored by a fit that had left them out."
)
_MEAN_THRESHOLD = "Its threshold is the mean of its members'."
_PARTS = ("preprocessing", "augmentation", "guidance")
# A finding has 8 diffusion pixels a side and a gland 64, so more tokens would show nothing more. Swin's windows fit 56.
_PIXELS = {"finding": {"vit": 48, "swin": 56}, "gland": {"vit": 64, "swin": 56}}
_FEWEST_PIXELS = 32
_MOST_PIXELS = 448
_BLOCKS = 12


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
    pixels: int | None = None

    @property
    def method(self) -> Patches:
        patches = RECIPES[self.recipe].patches
        assert patches
        return patches

    def settings(self, level: str) -> Settings:
        if unknown := set(self.without) - set(_PARTS):
            raise InputError(f"This recipe has no part named {min(unknown)}; it has: {', '.join(_PARTS)}.")
        features = self.method.features
        learner = self.method.learner
        if bool(self.members) != (learner == "mean"):
            raise InputError("The ensemble needs --also MODEL for each member; no other takes it.")
        if (self.unfreeze or self.pixels is not None) and features not in BACKBONES:
            raise InputError("--unfreeze and --pixels are for the ViT and Swin recipes.")
        if level == "slice" and "guidance" in self.without:
            raise InputError("Whole slices are never cut to the gland. Leave out --without guidance.")
        # Stretching a 16 mm patch would erase the low ADC that marks a cancer, so only whole glands get it by default.
        steps = list(self.enhance) or (["brightness", "gamma", "stretch"] if level == "gland" else [])
        settings = Settings(
            level,
            features,
            [] if "preprocessing" in self.without else steps,
            [1.0, 0.0],
            "guidance" not in self.without,
            # A whole gland without guidance needs no mask, and so has no tissue to be scaled by.
            EQUALISED if level == "gland" and "guidance" in self.without else BY_TISSUE,
        )
        return self._for_backbone(settings) if features in BACKBONES else settings

    def _for_backbone(self, settings: Settings) -> Settings:
        usual = _PIXELS.get(settings.level, {}).get(settings.features, settings.pixels)
        pixels = usual if self.pixels is None else self.pixels
        if not 0 <= self.unfreeze <= _BLOCKS:
            raise InputError(f"--unfreeze takes 0 to {_BLOCKS} blocks.")
        multiple = 16 if settings.features == "vit" else 4
        if not _FEWEST_PIXELS <= pixels <= _MOST_PIXELS or pixels % multiple:
            raise InputError(f"--pixels takes a multiple of {multiple}, from {_FEWEST_PIXELS} to {_MOST_PIXELS}.")
        return replace(
            settings,
            pixels=pixels,
            windowed=settings.scale == BY_TISSUE and "preprocessing" not in self.without,
            flipped=settings.level == "finding" and "augmentation" not in self.without,
        )

    def learner(self, settings: Settings) -> Learner:
        kind = self.method.learner
        copies = self.method.copies * ("augmentation" not in self.without)
        store = FeatureStore(settings, copies)
        if kind == "chosen":
            return ChoosingLearner(store, self.seed)
        if kind in KINDS:
            return ClassicalLearner(kind, store, self.seed)
        with needs_extra("torch", "This recipe"):
            from .networks import SingleSliceHbrLearner
            from .transformers import TransformerLearner
        if kind == "hbr":
            return SingleSliceHbrLearner(store, self.steps, self.seed)
        return TransformerLearner(settings, self.steps, self.unfreeze, copies, self.seed)

    @classmethod
    def of(cls, card: ModelCard) -> "PatchRun":
        stored: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in card.training["run"].items()
        }
        return cls(**stored)


def out_of_fold(
    run: PatchRun, level: str, samples: list[Sample], members: Sequence[PatchScorer], progress: Progress
) -> np.ndarray:
    """Each sample's probability and threshold. An ensemble's members are each trained again in every fold."""
    if not members:
        return np.array(cross_validate(run.learner(run.settings(level)), samples, run.seed, progress))
    runs = [replace(PatchRun.of(member.card), seed=run.seed) for member in members]
    return np.mean([out_of_fold(member_run, level, samples, [], progress) for member_run in runs], 0)


def about(card: ModelCard) -> About:
    run = PatchRun.of(card)
    settings = card.settings(Settings)
    backbone = BACKBONES.get(settings.features)
    limits = (
        ["Trained on suspicious findings only: it has never seen normal tissue."] if settings.level == "finding" else []
    )
    if settings.scale == EQUALISED:
        limits += ["Patches are equalised over the whole volume, so another field of view shifts the scores."]
    if settings.features == "intensity":
        limits += [
            "Its figures use the zone that the table gives. In use, anterior stroma is told from the gland's shape."
        ]
    return About(
        tuple(limits),
        f"The {settings.level}s of {{data}}.",
        f"The backbone is {backbone.name} ({backbone.licence})." if backbone else "",
        _MEAN_THRESHOLD if run.members else _FITTED_THRESHOLD,
        lambda setup, organ: list_scans(setup.data, organ),
    )


def _level(run: PatchRun, table: Path, members: Sequence[PatchScorer]) -> str:
    level = level_of(table)
    if run.method.whole_slices and level == "finding":
        raise InputError(f"{run.recipe} needs a row for each study, and {private(table)} has one for each finding.")
    is_sliced = run.method.whole_slices or any(member.settings.level == "slice" for member in members)
    return "slice" if is_sliced and level == "gland" else level


def train_patch_classifier(run: PatchRun, setup: Setup, name: str, folder: Path, progress: Progress) -> ModelCard:
    members = [open_scorer(member) for member in run.members]
    data = setup.data
    level = _level(run, setup.data, members)
    settings = run.settings(level)
    samples = read_samples(data, settings.guided, scale=settings.scale, level=level)
    details: dict[str, Any] = {}
    if members:
        if {(member.settings.level, member.settings.guided) for member in members} != {(level, settings.guided)}:
            raise InputError(
                "An ensemble's members must be trained at the level of this table, with the same guidance."
            )
        if stale := [member.card.name for member in members if member.settings.scale != settings.scale]:
            raise InputError(f"{stale[0]} scales intensities in another way than this run. Train it again first.")
        answers = out_of_fold(run, level, samples, members, progress)
        threshold = float(np.mean([member.card.threshold for member in members]))
        calibration = settings.calibration
    else:
        learner = run.learner(settings)
        answers = np.array(cross_validate(learner, samples, run.seed, part_of(progress, 0, 0.85)))
        progress(0.85, "Fitting on every patient")
        fitted = learner.fit(samples)
        fitted.export(folder)
        threshold = fitted.threshold
        calibration = fitted.calibration
        details = fitted.choices
        settings = replace(settings, **fitted.settings)
    names = [Path(member).name for member in run.members]
    card = ModelCard(
        name=name,
        description=(
            f"{RECIPES[run.recipe].title}: significant cancer "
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
        sha256="" if members else content_hash(folder / "model.onnx"),
        ensemble=names,
        training={"run": asdict(replace(run, members=tuple(names))), **details},
        results=for_card(out_of_fold_report(samples, answers)),
    )
    scans = [scan for scan in list_scans(data, card.organ) if scan.split not in ("test", "check")]
    return described(card, about(card), setup, scans, validation=())
