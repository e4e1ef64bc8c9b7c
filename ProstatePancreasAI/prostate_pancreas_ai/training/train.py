"""From a recipe and a cohort to a model folder."""

import hashlib
import importlib
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cohort.table import write_table
from ..errors import InputError
from ..files import PathLike, whole_file
from ..models.card import CARD_NAME, ModelCard, sha256_of
from ..models.hub import needs_torch
from ..progress import Progress, part_of, silent
from .recipes import PATCH_RECIPES, PATCH_STEPS, RECIPES

CHECKPOINT_NAME, CACHE_NAME = "checkpoint.pt", "prepared"


def _draw_curve(curve: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    scored = [point for point in curve if point["validation"] is not None]
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([point["step"] for point in curve], [point["loss"] for point in curve], label="Training loss")
    if scored:
        axes.plot([p["step"] for p in scored], [p["validation"] for p in scored], "o-", label="Validation score")
    axes.set(xlabel="Step", ylim=(0, None))
    axes.legend()
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=90)


def train(
    recipe: str,
    data: PathLike | None,
    output: PathLike,
    *,
    steps: int | None = None,
    seed: int = 0,
    validation_fraction: float = 0.15,
    pretrained: bool = True,
    also: Iterable[PathLike] = (),
    without: Iterable[str] = (),
    enhance: Sequence[str] = (),
    unfreeze: int = 0,
    grid: Sequence[int] | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ModelCard:
    """Train on the cohort's `train` rows. Repeating an interrupted call resumes it."""
    folder = Path(output)
    if recipe not in (*RECIPES, *PATCH_RECIPES):
        raise InputError(f"There is no recipe {recipe}. Choose one of {', '.join([*RECIPES, *PATCH_RECIPES])}.")
    if (steps is not None and steps < 1) or seed < 0 or not 0 <= validation_fraction < 1:
        raise InputError("Give at least 1 step, a seed of 0 or more, and a validation fraction from 0 to under 1.")
    if data is None and recipe != "tissue-autoencoder":
        raise InputError(f"The recipe {recipe} needs a cohort. Give it with --data.")
    cohort = Path(data or "")
    if folder.is_file() or ((folder / CARD_NAME).exists() and not overwrite):
        raise InputError(f"{folder} already holds a model or is a file. Choose another folder or pass --overwrite.")
    if recipe in PATCH_RECIPES and not grid:
        from .patch_classifiers import PatchRun, train_patch_classifier

        run_settings = PatchRun(
            recipe, steps or PATCH_STEPS, seed, tuple(without), tuple(enhance), unfreeze, tuple(map(str, also))
        )
        return train_patch_classifier(run_settings, cohort, folder, progress)
    if recipe in PATCH_RECIPES or enhance or unfreeze:
        raise InputError(
            "--enhance and --unfreeze are for the recipes that score findings or glands, and --grid for prostate-vit."
        )
    module, default_steps = RECIPES[recipe]
    with needs_torch("Training"):
        import torch

        from .export import export_onnx
        from .loop import fit
        from .recipe import Options

        make_plan = importlib.import_module(f".{module}", __package__).plan

    progress(0.0, "Reading the cohort")
    torch.manual_seed(seed)
    options = Options(
        cohort,
        seed,
        validation_fraction,
        pretrained,
        tuple(map(str, also)),
        tuple(sorted(without)),
        folder / CACHE_NAME,
        tuple(grid or ()),
    )
    plan = make_plan(options)
    steps = steps or default_steps or plan.steps
    settings = {
        "recipe": recipe,
        "steps": steps,
        "seed": seed,
        "validation_fraction": validation_fraction,
        "pretrained": pretrained,
        "patients": len(plan.patients),
        **plan.details,
    }
    run = hashlib.sha256(repr((settings, plan.patients)).encode()).hexdigest()
    results = {}
    if plan.cross_validate:
        results = plan.cross_validate(steps, folder / CACHE_NAME, run, part_of(progress, 0, 0.8))
        progress = part_of(progress, 0.8, 1)
    network, curve = fit(plan.lesson, steps, seed, folder / CHECKPOINT_NAME, run, progress)
    card = plan.finish(network, plan.card) if plan.finish else plan.card
    example = plan.lesson.batch(np.random.default_rng(seed))[0][[0, 1, 0]]
    settings["onnx_difference"] = export_onnx(network, example, plan.free_axes, folder / card.weights, plan.quantise)
    card = replace(
        card,
        name=folder.absolute().name,
        results=results,
        sha256=sha256_of(folder / card.weights),
        training_data=f"{len(plan.patients)} patients of {options.data.name}" if plan.patients else "Simulated signals",
        training=card.training | settings | {"validation_score": curve[-1]["validation"]},
    )
    card.write(folder)
    write_table(folder / "learning_curve.csv", list(curve))
    _draw_curve(curve, folder / "learning_curve.png")
    (folder / CHECKPOINT_NAME).unlink()
    shutil.rmtree(folder / CACHE_NAME, ignore_errors=True)
    return card
