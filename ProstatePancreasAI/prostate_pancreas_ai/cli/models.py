"""ppai models, ppai train and ppai evaluate."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from ..core.task import Flag, Options
from ..training.options import EvaluateOptions, TrainOptions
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
    card = options.run()
    measured = card.performance if card.results else "It is not measured yet. Do that with: ppai evaluate --record"
    return Answer(asdict(card), [f"Wrote {options.output}", measured])


def _figures(results: dict[str, Any]) -> list[str]:
    from ..core.statistics import format_estimate
    from ..measure.metrics import METRICS

    lines = table([(name, format_estimate(entry)) for name, entry in results.get("metrics", {}).items()])
    if "dice" in results:
        baseline = results["baseline"]
        rows = [(name, dice, baseline["dice"].get(name)) for name, dice in results["dice"].items()]
        lines += table([("structure", "dice", f"baseline: {baseline['name']}"), *rows])
    if structures := results.get("structures"):
        cells = [("", *structures)]
        for key, metric in METRICS.items():
            entries = [structure["metrics"].get(key) for structure in structures.values()]
            if any(entries) and metric.pooling and key != "hd_percentile_mm":
                figures = (format_estimate(entry, metric.digits) if entry else None for entry in entries)
                cells.append((f"{metric.heading()}, {metric.pooling.name}", *figures))
        lines += ["", *table(cells)]
    return lines


def evaluate(options: EvaluateOptions) -> Answer:
    results = options.run()
    lines = [results["summary"], *_figures(results)]
    if "seen" in results:
        lines += ["", "The training patients, apart:", *_figures(results["seen"])]
    return Answer(results, [*lines, *results.get("notes", ())])
