"""One recipe through the loop, into a model folder that appears whole or not at all."""

import hashlib
import importlib
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from ..core.files import write_bytes
from ..core.progress import Progress, part_of
from ..figures.charts import Chart, draw_charts
from ..models.card import CARD_NAME, ModelCard, sha256_of
from ..models.catalogue import Entry
from .export import export_onnx
from .loop import Curve, fit
from .onnx_weights import load_onnx_weights
from .recipe import Options
from .recipes import CACHE_NAME, CHECKPOINT_NAME, FINE_TUNING, RECIPES


def staging_folder(folder: Path) -> Path:
    return folder / CACHE_NAME / "model"


def _draw_curve(curve: Curve, path: Path) -> None:
    chart = Chart("Learning curve", "Step", "", (0, None))
    for key, label in (("loss", "Training loss"), ("validation", "Validation score")):
        if points := [(point["step"], point[key]) for point in curve if point[key] is not None]:
            chart.line(points, label=label, dots=key == "validation")
    write_bytes(path, draw_charts([chart]))


def run_recipe(
    recipe: str,
    options: Options,
    steps: int | None,
    folder: Path,
    staged: Path,
    progress: Progress,
    base: Entry | None = None,
) -> ModelCard:
    """Checkpoints go to `folder`, and the finished model to `staged`. With `base`, start from its weights."""
    module, default_steps = RECIPES[recipe]
    progress(0.0, "Reading the cohort")
    torch.manual_seed(options.seed)
    plan = importlib.import_module(f".{module}", __package__).plan(options)
    lesson, card, origin = plan.lesson, plan.card, {}
    if base:
        load_onnx_weights(lesson.network, base.folder / base.card.weights)
        default_steps, rate = FINE_TUNING[recipe]
        lesson, card = replace(lesson, learning_rate=rate), replace(base.card, training={})
        origin = {"from": {"name": base.card.name, "sha256": base.card.sha256}}
    steps = steps or default_steps or plan.steps
    settings = {
        "recipe": recipe,
        "steps": steps,
        "seed": options.seed,
        "validation_fraction": options.validation_fraction,
        "pretrained": options.pretrained,
        "patients": len(plan.patients),
        **plan.details,
        **origin,
    }
    run, results = hashlib.sha256(repr((settings, plan.patients)).encode()).hexdigest(), {}
    if plan.cross_validate:
        results = plan.cross_validate(steps, folder / CACHE_NAME, run, part_of(progress, 0, 0.8))
        progress = part_of(progress, 0.8, 1)
    network, curve = fit(lesson, steps, options.seed, folder / CHECKPOINT_NAME, run, progress)
    card = plan.finish(network, card) if plan.finish else card
    example = lesson.batch(np.random.default_rng(options.seed))[0][[0, 1, 0]]
    settings["onnx_difference"] = export_onnx(network, example, plan.free_axes, staged / card.weights, plan.quantise)
    own_data = f"{len(plan.patients)} patients of {options.data.name}" if plan.patients else "Simulated signals"
    card = replace(
        card,
        name=folder.absolute().name,
        results=results,
        sha256=sha256_of(staged / card.weights),
        training_data=f"{own_data}. Before that: {base.card.training_data}" if base else own_data,
        training=card.training
        | settings
        | {"validation_score": curve[-1]["validation"], "device": curve[-1]["device"]},
    )
    card.write(staged)
    _draw_curve(curve, staged / "learning_curve.png")
    return card


def publish(folder: Path) -> None:
    """Move the staged model into place. The card comes last, so that it never describes other weights."""
    staged = staging_folder(folder)
    (folder / CARD_NAME).unlink(missing_ok=True)
    files = [path.relative_to(staged) for path in staged.rglob("*") if path.is_file()]
    for name in sorted(files, key=lambda name: name == Path(CARD_NAME)):
        (folder / name).parent.mkdir(exist_ok=True)
        (staged / name).replace(folder / name)
    for name in files:
        (folder / name.with_name(CHECKPOINT_NAME)).unlink(missing_ok=True)
    shutil.rmtree(folder / CACHE_NAME, ignore_errors=True)
