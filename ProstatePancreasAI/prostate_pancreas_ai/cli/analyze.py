"""How ppai analyze words its result."""

from typing import Any

from ..tasks.options.analyze import AnalyzeOptions
from .answers import written
from .arguments import Answer
from .console import table

_MOST_LISTED = 20


def analyze(options: AnalyzeOptions) -> Answer:
    from ..core.statistics import format_estimate, format_p

    def figures(row: dict[str, Any], key: str) -> list[str | None]:
        p_values = (None if row[name] is None else format_p(row[name]) for name in ("p", "p_adjusted"))
        return [format_estimate(row | {"value": row[key]}, signed=key == "difference"), *p_values]

    data = options.run().summary()
    markers = data["markers"]
    lines = ["{rows} rows of {patients} patients, {positive} positive.".format(**data)]
    if len(markers) > _MOST_LISTED:
        model = markers[-1:] if options.combine or options.select else []
        given = markers[: len(markers) - len(model)]
        lines.append(f"The best {_MOST_LISTED} of {len(given)} markers:")
        markers = sorted(given, key=lambda row: -row["auc"])[:_MOST_LISTED] + model
    rows = [(row["name"], row["direction"], row["rows"], *figures(row, "auc")) for row in markers]
    lines += table([("marker", "suspicious when", "n", "AUC (95% interval)", "p", "adjusted"), *rows])
    if rows := [
        (f"{row['first']} minus {row['second']}", row["rows"], *figures(row, "difference"))
        for row in data["comparisons"]
    ]:
        lines += ["", *table([("DeLong's test", "n", "difference in AUC", "p", "adjusted"), *rows])]
    return written(options, data, lines + data["notes"])
