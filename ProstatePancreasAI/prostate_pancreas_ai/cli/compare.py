"""How ppai compare and ppai agree word their results."""

from ..tasks.options.compare import AgreeOptions, CompareOptions
from .arguments import Answer
from .console import table

_SHOWN = ("name", "status", "dice", "hd_percentile_mm", "assd_mm", "surface_dice", "reference_ml", "prediction_ml")


def compare(options: CompareOptions) -> Answer:
    summary = options.run().summary()
    heading = [name.replace("_percentile", f"{options.percentile:g}") for name in _SHOWN]
    rows = [[structure[key] for key in _SHOWN] for structure in summary["structures"]]
    return Answer(summary, [*table([heading, *rows]), *summary["notes"]])


def agree(options: AgreeOptions) -> Answer:
    summary = options.run().summary()
    rows = [(name, kind, dice) for name, kinds in summary["mean_dice"].items() for kind, dice in kinds.items()]
    return Answer(summary, [*table([("name", "comparison", "mean dice"), *rows]), *summary["notes"]])
