"""How ppai measure words its result."""

from collections.abc import Sequence

from ..tasks.options.measure import MeasureOptions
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
