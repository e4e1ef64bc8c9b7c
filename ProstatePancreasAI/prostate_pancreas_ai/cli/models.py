"""ppai models, ppai train and ppai evaluate."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from ..core.errors import InputError
from ..core.task import Flag, Options
from ..tasks.options.common import Download
from ..training.options import EvaluateOptions, TrainOptions
from .arguments import Answer
from .console import asking_to_download, table


@dataclass(frozen=True)
class ModelsOptions(Options):
    """List the models and their measured results, install one, or choose a default"""

    command = "models"
    long_running = True

    add: Annotated[str | None, Flag("list this model too, and know it by its name", "FOLDER")] = None
    remove: Annotated[str | None, Flag("take it off the list; its folder stays", "NAME_OR_FOLDER")] = None
    get: Annotated[str | None, Flag("install a published model, and check it", "NAME")] = None
    default: Annotated[str | None, Flag("use this model for its organ from now on", "NAME_OR_FOLDER")] = None
    download: Download = False
    copies: Annotated[
        Path | None, Flag("install it from the publisher's files in this folder", "DIR", Path, name="--from")
    ] = None


def _install(name: str, options: ModelsOptions) -> list[str]:
    from ..tasks.choose_model import install_model

    return asking_to_download(
        lambda agreed: install_model(name, agreed, options.copies, options.progress), options.download
    )


def _changed(options: ModelsOptions) -> list[str]:
    from ..models.catalogue import remember_model
    from ..models.defaults import remove_model

    if options.add:
        remember_model(options.add)
    if options.remove:
        remove_model(options.remove)
    if (options.download or options.copies) and not (options.get or options.default):
        raise InputError("Name the model to install. Use --get or --default.")
    notes = _install(options.get, options) if options.get else []
    if options.default:
        from ..tasks.choose_model import make_default, role_for

        role_for(options.default)
        notes += [] if options.get == options.default else _install(options.default, options)
        notes.append(make_default(options.default))
    return notes


def models(options: ModelsOptions) -> Answer:
    from ..models.catalogue import listed_models
    from ..models.defaults import defaults_by_role
    from ..models.published import download_text

    notes = _changed(options)
    entries, defaults, lines = listed_models(), defaults_by_role(), []
    for entry in entries:
        place = "" if entry.is_shipped else f" ({entry.folder})"
        roles = [f"    The default for the {role}." for role, key in defaults.items() if key == entry.key]
        needed = [f"    Not downloaded: {text}."] if (text := download_text(entry.card)) else []
        lines += [
            f"{entry.card.name}: {entry.card.description}{place}",
            f"    {entry.card.performance}",
            *roles,
            *needed,
        ]
    data = {"models": [asdict(entry.card) for entry in entries], "defaults": defaults, "notes": notes}
    return Answer(data, notes or lines)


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
