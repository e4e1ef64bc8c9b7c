"""From a recipe and a cohort to a model folder."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..core.errors import InputError, needs_extra
from ..core.files import PathLike, check_folder_writable
from ..core.progress import Progress, silent
from ..models.card import CARD_NAME, ModelCard
from ..models.catalogue import Entry, find_model
from .recipes import CACHE_NAME, CHECKPOINT_NAME, FINE_TUNING, PATCH_RECIPES, PATCH_STEPS, RECIPES, SECOND_STAGE


def _starting_point(model: PathLike, recipe: str | None, folder: Path) -> Entry:
    base = find_model(model)
    own = base.card.training.get("recipe")
    if own not in FINE_TUNING:
        raise InputError(
            f"{base.card.name} cannot be fine-tuned. Start from {', '.join(FINE_TUNING)}, or a model made from one."
        )
    if recipe not in (None, own):
        raise InputError(f"{base.card.name} was made by the recipe {own}, not {recipe}. Leave out the recipe.")
    if base.folder.resolve() == folder.resolve():
        raise InputError(f"{folder} holds the model to start from. Choose another folder for the new one.")
    return base


def _discard_unfinished(folder: Path) -> None:
    for checkpoint in (folder / CHECKPOINT_NAME, folder / SECOND_STAGE / CHECKPOINT_NAME):
        checkpoint.unlink(missing_ok=True)
    shutil.rmtree(folder / CACHE_NAME, ignore_errors=True)


def train(
    recipe: str | None,
    data: PathLike | None,
    output: PathLike,
    *,
    from_model: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    validation_fraction: float | None = None,
    pretrained: bool = True,
    also: Iterable[PathLike] = (),
    without: Iterable[str] = (),
    enhance: Sequence[str] = (),
    unfreeze: int = 0,
    grid: Sequence[int] | None = None,
    overwrite: bool = False,
    restart: bool = False,
    progress: Progress = silent,
) -> ModelCard:
    """Train on the cohort's `train` rows. Repeating an interrupted call resumes it.

    With `from_model`, that model is fine-tuned, judged against the new one, and the recipe may be None.
    """
    folder = Path(output)
    base = _starting_point(from_model, recipe, folder) if from_model else None
    recipe = base.card.training["recipe"] if base else recipe
    if recipe is None or recipe not in (*RECIPES, *PATCH_RECIPES):
        lacking = f"There is no recipe {recipe}" if recipe else "Give --from MODEL or a recipe"
        raise InputError(f"{lacking}. The recipes are {', '.join([*RECIPES, *PATCH_RECIPES])}.")
    if validation_fraction is None:
        validation_fraction = 0 if base else 0.15
    if (steps is not None and steps < 1) or seed < 0 or not 0 <= validation_fraction < 1:
        raise InputError("Give at least 1 step, a seed of 0 or more, and a validation fraction from 0 to under 1.")
    if data is None and recipe != "tissue-autoencoder":
        raise InputError(f"The recipe {recipe} needs a cohort. Give it with --data.")
    cohort = Path(data or "")
    if folder.is_file() or ((folder / CARD_NAME).exists() and not overwrite):
        raise InputError(f"{folder} already holds a model or is a file. Choose another folder or pass --overwrite.")
    check_folder_writable(folder)
    if restart:
        _discard_unfinished(folder)
    if recipe in PATCH_RECIPES and not grid:
        with needs_extra("torch", "Training"):
            from .patch_classifiers import PatchRun, train_patch_classifier

        run_settings = PatchRun(
            recipe, steps or PATCH_STEPS, seed, tuple(without), tuple(enhance), unfreeze, tuple(map(str, also))
        )
        return train_patch_classifier(run_settings, cohort, folder, progress)
    if recipe in PATCH_RECIPES or enhance or unfreeze:
        raise InputError(
            "--enhance and --unfreeze are for the recipes that score findings or glands, and --grid for prostate-vit."
        )
    with needs_extra("torch", "Training"):
        from .fine_tune import fine_tune
        from .model_run import publish, run_recipe, staging_folder
        from .recipe import Options

    options = Options(
        cohort,
        seed,
        validation_fraction,
        pretrained and not base,
        tuple(map(str, also)),
        tuple(sorted(without)),
        folder / CACHE_NAME,
        tuple(grid or ()),
    )
    if base:
        return fine_tune(base, options, steps, folder, progress)
    card = run_recipe(recipe, options, steps, folder, staging_folder(folder), progress)
    publish(folder)
    return card
