"""ppai models, ppai train and ppai evaluate."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from ..core.errors import InputError
from ..core.files import check_output
from ..core.task import Flag, Options
from ..training.options import TrainOptions
from .answers import call
from .arguments import Answer
from .console import table


@dataclass(frozen=True)
class ModelsOptions(Options):
    """List the models and their measured results"""

    command = "models"
    uses_networks = False

    add: Annotated[str | None, Flag("list this model too, and know it by its name", "FOLDER")] = None
    remove: Annotated[str | None, Flag("take it off the list; its folder stays", "NAME_OR_FOLDER")] = None


def models(options: ModelsOptions) -> Answer:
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


def train(options: TrainOptions) -> Answer:
    card = call(options)
    measured = card.performance if card.results else "Measure it with: ppai evaluate --record"
    return Answer(asdict(card), [f"Wrote {options.output}", measured])


def evaluate(options: Any) -> Answer:
    from ..core.statistics import format_estimate
    from ..training.evaluation.evaluate import evaluate

    if options.curves:
        check_output(options.curves, options.overwrite, (options.data,))
    results = evaluate(
        options.model, options.data, record=options.record, download=options.download, progress=options.progress
    )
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
