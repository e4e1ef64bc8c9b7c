"""The recipes by name, one line each. This file needs no torch."""

import importlib
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...models.card import ModelCard

CHECKPOINT_NAME = "checkpoint.pt"
CURVE_NAME = "learning_curve.csv"
SECOND_STAGE = "tumor"
"""The folder, inside a fine-tuned model's, of the model that refines its result."""
STRUCTURES = "structures"
"""The recipe for any structures; and the folder, inside a fine-tuned model's, of the network that adds some."""
SEGMENTER_EVALUATOR = "evaluation.segmenters"


@dataclass(frozen=True)
class FineTuning:
    steps: int
    learning_rate: float


@dataclass(frozen=True)
class Patches:
    """A classifier of findings or glands. It is cross-validated and then fitted, outside the training loop."""

    features: str
    learner: str
    copies: int = 0
    """Augmented copies of each sample."""
    unfreeze: int = 0
    """The default for a backbone."""
    whole_slices: bool = False


@dataclass(frozen=True)
class Recipe:
    module: str
    """Holds ABOUT, the card's prose, and `plan`."""
    steps: int = 0
    """The default. 0 leaves it to the plan."""
    evaluator: str = SEGMENTER_EVALUATOR
    """A module that holds `measure(model, selection, progress)`."""
    fine_tuning: FineTuning | None = None
    patches: Patches | None = None
    title: str = ""
    """Of a classifier, which Slicer's Train tab then offers."""
    asks_to_download: bool = False
    needs_data: bool = True
    takes_networks: bool = False


def _patches(title: str, features: str, learner: str, copies: int = 0, asks_to_download: bool = False) -> Recipe:
    patches = Patches(features, learner, copies)
    return Recipe(
        "recipes.findings.patch_classifiers", 200, "evaluation.findings", None, patches, title, asks_to_download
    )


def _transformer(title: str, backbone: str, whole_slices: bool = False) -> Recipe:
    patches = Patches(backbone, "head", 1 if whole_slices else 4, 3, whole_slices)
    return Recipe(
        "recipes.findings.patch_classifiers", 25, "evaluation.findings", None, patches, title, asks_to_download=True
    )


RECIPES = {
    "prostate-zones": Recipe("recipes.prostate.zones", 5000, fine_tuning=FineTuning(600, 8e-4), takes_networks=True),
    "prostate-vit": Recipe("recipes.prostate.vit"),
    "pancreas-organ": Recipe("recipes.pancreas.organ", 24000, "recipes.pancreas.organ_metrics", FineTuning(300, 5e-4)),
    "pancreas-tumor": Recipe("recipes.pancreas.tumor", 5000, "recipes.pancreas.tumor_metrics", FineTuning(200, 3e-4)),
    STRUCTURES: Recipe("recipes.structures.recipe", 0, "evaluation.structures", FineTuning(1000, 3e-3)),
    "spread": Recipe("recipes.spread.recipe", 10300, "recipes.spread.metrics"),
    "hadamard-bias": Recipe("recipes.bias.hadamard", 6000, "evaluation.bias"),
    "tissue-autoencoder": Recipe(
        "recipes.hybrid.tissue_autoencoder", 10000, "evaluation.tissue_signals", needs_data=False
    ),
    "prostate-findings": _patches("Features and model chosen in nested folds", "lesion", "chosen"),
    "texture-svm": _patches("SVM on texture", "texture", "svm", 1),
    "texture-bayes": _patches("Naive Bayes on texture", "texture", "bayes", 1),
    "texture-tree": _patches("Decision tree on texture", "texture", "tree", 1),
    "texture-rusboost": _patches("RUSBoost on texture", "texture", "rusboost", 1),
    "findings-vit": _transformer("ViT-Base/16", "vit"),
    "findings-swin": _transformer("Swin", "swin"),
    "slices-vit": _transformer("ViT-Base/16 on whole slices", "vit", whole_slices=True),
    "slices-swin": _transformer("Swin on whole slices", "swin", whole_slices=True),
    "findings-ensemble": _patches("The mean of several models", "", "mean", asks_to_download=True),
    "findings-hbr": _patches("Single-slice HBR-Net-18", "pixels", "hbr", 2),
    "prostate-lesions": Recipe(
        "recipes.lesions.outlined", 4000, "evaluation.lesions", title="Lesion finder, from your outlines"
    ),
    "prostate-lesions-simulated": Recipe("recipes.lesions.simulated", 500, "evaluation.lesions"),
    "prostate-hbr": Recipe("recipes.hybrid.hbr", 500, "evaluation.hybrid", title="HBR-Net-18 on tissue maps"),
    "prostate-hbr-simulated": Recipe("recipes.hybrid.hbr_simulated", 500, "evaluation.hybrid"),
    "pancreas-meita": Recipe(
        "recipes.pancreas.meita",
        1200,
        "recipes.pancreas.meita_metrics",
        title="MEITA, for the pancreas",
        asks_to_download=True,
    ),
}
FINE_TUNING = [name for name, recipe in RECIPES.items() if recipe.fine_tuning]
CLASSIFIER_TITLES = {name: recipe.title for name, recipe in RECIPES.items() if recipe.title}
STARTS_PRETRAINED = [name for name, recipe in RECIPES.items() if recipe.asks_to_download]


def recipe_name(card: "ModelCard") -> str:
    """Empty for a model that `ppai train` did not make."""
    return card.training.get("run", card.training).get("recipe", "")


def load_module(name: str) -> ModuleType:
    """A recipe's module or evaluator. Most import torch."""
    return importlib.import_module(f"..{name}", __package__)
