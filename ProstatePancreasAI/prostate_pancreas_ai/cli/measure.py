"""How ppai measure and ppai follow-up word their results."""

from collections.abc import Sequence

from ..tasks.options.follow_up import FollowUpOptions
from ..tasks.options.measure import MeasureOptions
from .answers import written
from .arguments import Answer
from .console import table


def measure(options: MeasureOptions) -> Answer:
    from ..measure.words import lesion_table, patient_metrics, structure_table

    summary = options.run().summary()
    lines = []
    tables: list[Sequence[Sequence[str]]] = [structure_table(summary), patient_metrics(summary), lesion_table(summary)]
    for rows in filter(None, tables):
        lines += [*table(rows), ""]
    lines += [*summary["notes"], *(f"{model['name']}: {model['performance']}" for model in summary["models"])]
    if options.output is None:
        return Answer(summary, lines)
    return Answer({"output": str(options.output), **summary}, [*lines, f"Wrote {options.output}"])


def follow_up(options: FollowUpOptions) -> Answer:
    from ..measure.change_words import KEY, lesion_table, patient_cells

    summary = options.run().summary()
    lines = [*table(lesion_table(summary)), *table(list(patient_cells(summary).items())), KEY]
    return written(options, summary, lines + summary["notes"])
