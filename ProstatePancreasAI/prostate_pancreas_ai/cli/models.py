"""ppai models, ppai train and ppai evaluate."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import check_output
from ..core.progress import Progress
from ..training.recipes import PATCH_RECIPES, RECIPES
from .arguments import Answer, Options, command, pick
from .console import table


def _models(options: Options, progress: Progress) -> Answer:
    from ..models.catalogue import forget_model, listed_models, remember_model

    if options.add:
        remember_model(options.add)
    if options.remove:
        forget_model(options.remove)
    entries, lines = listed_models(), []
    for entry in entries:
        place = "" if entry.is_shipped else f" ({entry.folder})"
        lines += [f"{entry.card.name}: {entry.card.description}{place}", f"    {entry.card.performance}"]
    return Answer({"models": [asdict(entry.card) for entry in entries]}, lines)


def _train(options: Options, progress: Progress) -> Answer:
    from ..training.train import train

    settings = pick(
        options,
        "from_model",
        "restart",
        "steps",
        "seed",
        "validation_fraction",
        "pretrained",
        "also",
        "without",
        "enhance",
        "unfreeze",
        "grid",
        "overwrite",
    )
    card = train(options.recipe, options.data, options.output, progress=progress, **settings)
    measured = card.performance if card.results else "Measure it with: ppai evaluate --record"
    return Answer(asdict(card), [f"Wrote {options.output}", measured])


def _evaluate(options: Options, progress: Progress) -> Answer:
    from ..core.statistics import format_estimate
    from ..training.evaluation.evaluate import evaluate

    if options.curves:
        check_output(options.curves, options.overwrite, (options.data,))
    results = evaluate(options.model, options.data, record=options.record, download=options.download, progress=progress)
    lines = [results["summary"]]
    if "dice" in results:
        baseline = results["baseline"]
        rows = [(name, dice, baseline["dice"].get(name)) for name, dice in results["dice"].items()]
        lines += table([("structure", "dice", f"baseline: {baseline['name']}"), *rows])
    lines += table([(name, format_estimate(entry)) for name, entry in results.get("metrics", {}).items()])
    if options.curves:
        from ..training.evaluation.classifier import draw_classifier_curves

        if "curves" not in results:
            raise InputError(f"{results['model']} is not a classifier, so it has no curves. Leave out --curves.")
        draw_classifier_curves({results["model"]: results}, options.curves)
    return Answer(results, lines)


def register(commands: Any) -> None:
    models = command(commands, "models", "List the models and their measured results", _models, networks=False)
    models.add_argument("--add", metavar="FOLDER", help="list this model too, and know it by its name")
    models.add_argument("--remove", metavar="NAME_OR_FOLDER", help="take it off the list; its folder stays")

    train = command(
        commands, "train", "Train a model on a cohort's train rows; running again resumes", _train, long_running=True
    )
    train.add_argument("recipe", metavar="RECIPE", nargs="?", help=", ".join([*RECIPES, *PATCH_RECIPES]))
    train.add_argument(
        "--from", dest="from_model", metavar="MODEL", help="fine-tune this model, and judge the new one against it"
    )
    train.add_argument("--restart", action="store_true", help="discard an unfinished run instead of resuming it")
    train.add_argument(
        "--data", metavar="COHORT", type=Path, help="a cohort or a review; tissue-autoencoder needs none"
    )
    train.add_output("MODEL_FOLDER", "where the model goes")
    train.add_argument("--steps", type=int, help="default: as for the shipped model")
    train.add_argument("--seed", type=int, default=0)
    train.add_argument(
        "--validation-fraction",
        type=float,
        metavar="SHARE",
        help="of the train patients (default 0.15, or 0 with --from)",
    )
    train.add_argument(
        "--no-pretrained", dest="pretrained", action="store_false", help="start from random weights; needs no download"
    )
    train.add_argument("--also", action="append", default=[], metavar="DATA", help="extra data that the recipe accepts")
    train.add_argument("--without", action="append", default=[], metavar="PART", help="leave out a part of the method")
    train.add_argument(
        "--enhance", nargs="+", default=[], metavar="STEP", help="finding and gland recipes: see ppai enhance"
    )
    train.add_argument(
        "--unfreeze", type=int, default=0, metavar="BLOCKS", help="ViT and Swin: train up to this many last blocks"
    )
    train.add_argument(
        "--grid", type=int, nargs=3, metavar="N", help="prostate-vit: slices, rows, columns (default 96 128 128)"
    )

    evaluate = command(commands, "evaluate", "Score a model on a cohort's test rows", _evaluate, long_running=True)
    evaluate.add_argument("model", metavar="MODEL")
    evaluate.add_argument("--data", metavar="COHORT", type=Path, help="every model but tissue-autoencoder needs one")
    evaluate.add_argument("--record", action="store_true", help="write the figures into the model's card")
    evaluate.add_argument(
        "--curves", metavar="FILE.png", type=Path, help="draw a classifier's ROC, PR and calibration curves"
    )
    evaluate.add_download()
    evaluate.add_argument("--overwrite", action="store_true", help="replace existing output")
