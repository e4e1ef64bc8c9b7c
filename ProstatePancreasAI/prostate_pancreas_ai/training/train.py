"""From a recipe and a cohort to a model folder."""

import hashlib
import importlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cohort.table import write_table
from ..errors import InputError
from ..files import PathLike, whole_file
from ..models.card import CARD_NAME, ModelCard, sha256_of
from ..models.hub import needs_torch
from ..progress import Progress, silent
from .recipes import RECIPES

CHECKPOINT_NAME = "checkpoint.pt"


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
    data: PathLike,
    output: PathLike,
    *,
    steps: int | None = None,
    seed: int = 0,
    validation_fraction: float = 0.15,
    pretrained: bool = True,
    also: Iterable[PathLike] = (),
    without: Iterable[str] = (),
    overwrite: bool = False,
    progress: Progress = silent,
) -> ModelCard:
    """Train on the cohort's `train` rows. Repeating an interrupted call resumes it."""
    folder = Path(output)
    if recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe}. Choose one of {', '.join(RECIPES)}.")
    module, default_steps = RECIPES[recipe]
    steps = default_steps if steps is None else steps
    if steps < 1 or seed < 0 or not 0 <= validation_fraction < 1:
        raise InputError("Give at least 1 step, a seed of 0 or more, and a validation fraction from 0 to under 1.")
    if folder.is_file() or ((folder / CARD_NAME).exists() and not overwrite):
        raise InputError(f"{folder} already holds a model or is a file. Choose another folder or pass --overwrite.")
    with needs_torch("Training"):
        import torch

        from .export import export_onnx
        from .loop import fit
        from .recipe import Options

        make_plan = importlib.import_module(f".{module}", __package__).plan

    progress(0.0, "Reading the cohort")
    torch.manual_seed(seed)
    options = Options(Path(data), seed, validation_fraction, pretrained, tuple(map(str, also)), tuple(sorted(without)))
    plan = make_plan(options)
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
    network, curve = fit(plan.lesson, steps, seed, folder / CHECKPOINT_NAME, run, progress)
    card = plan.finish(network, plan.card) if plan.finish else plan.card
    example = plan.lesson.batch(np.random.default_rng(seed))[0][:3]
    settings["onnx_difference"] = export_onnx(network, example, plan.free_axes, folder / card.weights)
    card = replace(
        card,
        name=folder.absolute().name,
        sha256=sha256_of(folder / card.weights),
        training_data=f"{len(plan.patients)} patients of {options.data.name}",
        training=card.training | settings | {"validation_score": curve[-1]["validation"]},
    )
    card.write(folder)
    write_table(folder / "learning_curve.csv", list(curve))
    _draw_curve(curve, folder / "learning_curve.png")
    (folder / CHECKPOINT_NAME).unlink()
    return card
