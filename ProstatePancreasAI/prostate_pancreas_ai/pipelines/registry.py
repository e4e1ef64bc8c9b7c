"""The one place that knows pipelines by name. A module is imported only when a card asks for it.

Options go one way: the catalogue finds a model, its card is assembled here, and `chosen_stages` picks what runs.
"""

import importlib
from pathlib import Path

from ..anatomy.targets import PRESETS, target_of
from ..core.errors import InputError
from ..core.files import PathLike
from ..migrations.pancreas import EARLIER_PIPELINES
from ..models.card import ITSELF, ModelCard
from ..models.catalogue import ALL_FINDING_MODELS, Entry, companion, find_model, shipped_models
from ..models.meanings import asked_target
from ..models.runner import Model
from .base import Pipeline
from .joined import Cascade, Ensemble

PIPELINES = {
    "locate-then-refine": "prostate_zones.LocateThenRefine",
    "whole-volume": "prostate_vit.WholeVolume",
    "gland-window": "prostate_vit.GlandWindow",
    "coarse-to-fine": "pancreas.coarse_to_fine.CoarseToFine",
    "likeliest-tumor": "pancreas.likeliest_tumor.LikeliestTumor",
    "structures": "structures.AnyStructures",
    "spread": "base.Pipeline",  # it takes corrections, so `pipelines.spread` feeds it
    "sliding-window": "sliding_window.SlidingWindow",
    "nnunet": "nnunet.own.OwnNnunet",
    "nnunet-torch": "nnunet.with_torch.TorchNnunet",
    "published-nnunet": "nnunet.published.PublishedNnunet",
    "nnunet-detector": "nnunet.detector.NnunetDetector",
    "one-window-finder": "lesions.one_window.OneWindowFinder",
    "patch-features": "findings.study_scorer.StudyScorer",
    "lesion-map": "lesions.finder.LesionFinder",
    "hbr-patches": "hybrid.patches.HbrPatches",
    "meita-windows": "meita.MeitaWindows",
    "hadamard-field": "hadamard.HadamardField",
    "tissue-signals": "hybrid.tissue.TissueSignals",
    **EARLIER_PIPELINES,
}


def pipeline_class(card: ModelCard) -> type[Pipeline]:
    if card.pipeline not in PIPELINES:
        raise InputError(f"{card.name} uses the pipeline {card.pipeline!r}. Update ProstatePancreasAI.")
    module, _, name = PIPELINES[card.pipeline].rpartition(".")
    return getattr(importlib.import_module(f".{module}", __package__), name)


def pipeline_on(model: Model) -> Pipeline:
    """The card's own pipeline around a network that is already in memory, such as one in training."""
    return pipeline_class(model.card)(model.card, model=model)


def _assemble(entry: Entry, within: tuple[Path, ...] = ()) -> Pipeline:
    card = entry.card
    if entry.folder in within:
        raise InputError(f"The model.json of {card.name} lists itself as one of its own parts. Remove that entry.")

    def part(name: str) -> Pipeline:
        return _assemble(companion(entry, name), (*within, entry.folder))

    def own() -> Pipeline:
        single = pipeline_class(card)(card, entry.folder)
        if not card.ensemble:
            return single
        members = [single if name == ITSELF else part(name) for name in card.ensemble]
        return single.averaging(members) or Ensemble(single, members)

    if card.cascade:
        return Cascade(card, [own() if name == ITSELF else part(name) for name in card.cascade])
    return own()


def open_pipeline(model: PathLike | Entry) -> Pipeline:
    """A model by name or folder, with all that its card joins to it. No weights are read yet."""
    return _assemble(model if isinstance(model, Entry) else find_model(model))


def open_for(task: str, model: PathLike, organ: str | None = None) -> Pipeline:
    """Refuses a model whose card names another task or organ."""
    entry = find_model(model)
    card = entry.card
    if card.task != task or organ not in (None, card.organ):
        raise InputError(f"{card.name} ({card.description}) is not a model for this task. See: ppai models")
    return open_pipeline(entry)


def finding_models() -> list[str]:
    """The shipped models that score a marked finding."""
    return [entry.card.name for entry in shipped_models() if entry.card.preprocessing.get("level") == "finding"]


def extra_for(model: PathLike) -> str:
    """The optional set of packages that a model needs, if any."""
    names = finding_models() if model == ALL_FINDING_MODELS else [model]
    return max(open_pipeline(name).extra for name in names)


def open_segmenter(organ: str, model: PathLike | None = None) -> Pipeline:
    """All the stages that can draw this target, by default ours. A model that draws no part of it is refused."""
    model = model or target_of(organ).default_model
    if not model:
        raise InputError(
            f"There is no default model for the {target_of(organ).title}. Choose {' or '.join(PRESETS)}. "
            "Or give a model that draws it, with --model."
        )
    entry = find_model(model)
    card = entry.card
    target = asked_target(card, organ)
    refusal = InputError(f"{card.name} is for {card.organ} {card.task}. Choose a {target.title} segmentation model.")
    if card.task not in ("segmentation", "refinement"):
        raise refusal
    pipeline = open_pipeline(entry)
    if isinstance(pipeline, Cascade) and not (pipeline.is_ours or pipeline.finders or target == pipeline.target):
        # Its later stages are for its own organ alone.
        pipeline = pipeline.outliner
    pipeline.aim_at(target)
    pipeline.check_labels()
    if pipeline.target.organ != target.organ and target.whole not in pipeline.structures:
        raise refusal
    if not pipeline.follows:
        return pipeline
    usual = open_segmenter(card.organ)
    stages = usual.parts if isinstance(usual, Cascade) else [usual]
    outlining = [stage for stage in stages if stage.card.task != "refinement"]
    return Cascade(usual.card, [*outlining, pipeline])
