"""The one place that knows pipelines by name. A module is imported only when a card asks for it."""

import importlib
from pathlib import Path

from ..anatomy.targets import PRESETS, target_of
from ..core.errors import InputError
from ..core.files import PathLike
from ..migrations.pancreas import EARLIER_PIPELINES
from ..models.card import ITSELF, ModelCard
from ..models.catalogue import ALL_FINDING_MODELS, Entry, companion, find_model, shipped_models
from ..models.runner import Model
from .base import Pipeline
from .joined import Cascade, Ensemble

PIPELINES = {
    "locate-then-refine": "prostate_zones.LocateThenRefine",
    "whole-volume": "prostate_vit.WholeVolume",
    "gland-window": "prostate_vit.GlandWindow",
    "coarse-to-fine": "pancreas.coarse_to_fine.CoarseToFine",
    "likeliest-tumor": "pancreas.likeliest_tumor.LikeliestTumor",
    "sliding-window": "sliding_window.SlidingWindow",
    "nnunet": "nnunet.Nnunet",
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
    return max(open_pipeline(one).extra for one in (finding_models() if model == ALL_FINDING_MODELS else [model]))


def refiners_of(pipeline: Pipeline) -> Pipeline:
    """The stages that come after the organ's outline, to run on a user's own mask."""
    if not isinstance(pipeline, Cascade) or not pipeline.refiners:
        raise InputError(f"{pipeline.card.name} has no step that looks for a tumor inside a mask. Leave out the mask.")
    return Cascade(pipeline.card, pipeline.refiners)


def open_segmenter(organ: str, model: PathLike | None = None, located: bool = False) -> Pipeline:
    """What `segment` runs. Once the organ is `located`, no stage need find it."""
    if organ not in PRESETS:
        raise InputError(f"There is no model for {organ!r}. Choose {' or '.join(PRESETS)}.")
    entry = find_model(model or target_of(organ).default_model)
    card = entry.card
    if card.organ != organ or card.task not in ("segmentation", "refinement"):
        raise InputError(f"{card.name} is for {card.organ} {card.task}. Choose a {organ} segmentation model.")
    pipeline = open_pipeline(entry)
    pipeline.check_labels()
    if pipeline.follows:
        usual = open_pipeline(target_of(organ).default_model)
        stages = usual.parts if isinstance(usual, Cascade) else [usual]
        pipeline = Cascade(usual.card, [*(one for one in stages if one.card.task != "refinement"), pipeline])
    return pipeline.located() if located and isinstance(pipeline, Cascade) else pipeline
