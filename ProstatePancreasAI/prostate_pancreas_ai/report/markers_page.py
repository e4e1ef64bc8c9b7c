"""The report of a table's markers against an outcome."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from .. import __version__
from ..cohort.marker_study import MOST_DESCRIBED, Marker, Outcome
from ..core.association import Association
from ..core.statistics import FEWEST_FOR_INTERVAL
from ..core.wording import counted
from ..figures.canvas import as_label
from ..figures.charts import COLORS, Chart
from .charts import add_spread, roc_chart
from .document import Column, Document, Figure, Part, Section, Table, in_words
from .markers import MOST_COMPARED, Analysis, Combination, MarkerRow
from .methods import how_areas_were_estimated
from .table_one import digits_for, table_one

_MOST_DRAWN = 6
_ROWS_PER_MARKER = 10
_DELONG = "In brackets: 95% intervals by DeLong's method."
_P_VALUES = (Column("p", "p", is_p=True), Column("p_adjusted", "p, adjusted", is_p=True))


def _estimate(row: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {"value": row[key], "low": row["low"], "high": row["high"]}


def _shown(analysis: Analysis, most: int) -> list[tuple[Marker, MarkerRow]]:
    """All the given markers, or the best of many."""
    pairs = list(zip(analysis.given, analysis.rows, strict=False))
    return pairs if len(pairs) <= most else sorted(pairs, key=lambda pair: -pair[1]["auc"])[:most]


def _cut_off(marker: Marker, row: MarkerRow) -> str:
    """With the digits that it takes to make the same calls."""
    sign, is_called = ("≤", np.less_equal) if row["direction"] == "lower" else ("≥", np.greater_equal)
    calls = is_called(marker.values, row["cut_off"])
    gap = np.abs(marker.values[~calls & ~np.isnan(marker.values)] - row["cut_off"]).min(initial=np.inf)
    digits = max(digits_for(marker.values), int(np.ceil(-np.log10(min(gap, 1)) - 1e-9)))
    outwards = np.ceil if sign == "≤" else np.floor
    return f"{sign} {outwards(round(row['cut_off'] * 10**digits, 6)) / 10**digits:.{digits}f}"


def _marker_tables(analysis: Analysis) -> list[Part]:
    rows: list[dict[str, Any]] = [
        {**row, "name": marker.title, "auc": _estimate(row, "auc")}
        | {"direction": f"{row['direction']}{'*' if row['direction_from_data'] else ''}"}
        | {"cut_off": _cut_off(marker, row)}
        for marker, row in zip(analysis.markers, analysis.rows, strict=True)
    ]
    if len(analysis.given) > MOST_COMPARED:
        rows.sort(key=lambda row: -row["auc"]["value"])
    columns = [
        *(Column("name", "Marker"), Column("direction", "Suspicious when"), Column("rows", "n")),
        *(Column("positive", "Positive"), Column("missing", "Missing", alarming=True), Column("auc", "AUC")),
        *_P_VALUES[: 1 + (len(analysis.given) > 1)],
        *(
            Column("cut_off", "Cut-off"),
            Column("sensitivity", "Sensitivity", 2),
            Column("specificity", "Specificity", 2),
        ),
    ]
    note = f"{_DELONG} Each cut-off was chosen on these rows, which flatters its sensitivity and specificity."
    if any(row["direction_from_data"] for row in analysis.rows):
        note += " *Taken from the data, so that the AUC is never under 0.5."
    titles = {marker.name: marker.title for marker in analysis.markers}
    differences = [
        {**row, "pair": f"{titles[row['first']]} minus {titles[row['second']]}"}
        | {"difference": _estimate(row, "difference")}
        for row in analysis.comparisons
    ]
    compared = [Column("pair", "Markers"), Column("rows", "n"), Column("difference", "Difference in AUC", signed=True)]
    compared += _P_VALUES[: 1 + (len(differences) > 1)]
    return [
        Table("markers", "Each marker against the outcome.", columns, rows, note, is_folded=True),
        Table("comparisons", "DeLong's test, on the rows that have both markers.", compared, differences, _DELONG),
    ]


def _figures(analysis: Analysis) -> list[Part]:
    shown = _shown(analysis, _MOST_DRAWN)
    model = [(analysis.combined.marker, analysis.rows[-1])] if analysis.combined else []
    curves = [
        (
            f"{marker.title}{', low' if row['direction'] == 'lower' else ''}",
            analysis.curve(marker),
            _estimate(row, "auc"),
        )
        for marker, row in shown + model
    ]
    spreads = []
    for (marker, _), color in zip(shown, COLORS, strict=False):
        known = ~np.isnan(marker.values)
        groups = {"Negative": known & ~analysis.truth, "Positive": known & analysis.truth}
        names = [f"{name} (n={rows.sum()})" for name, rows in groups.items()]
        spreads.append(Chart("", "", as_label(marker.heading), categories=names))
        for place, rows in enumerate(groups.values()):
            add_spread(spreads[-1], place, marker.values[rows].tolist(), color)
    about = "ROC curves, with the AUC and its 95% interval."
    if any(row["direction"] == "lower" for _, row in shown):
        about += (
            " \N{LEFT DOUBLE QUOTATION MARK}Low\N{RIGHT DOUBLE QUOTATION MARK} marks where low values are suspicious."
        )
    about += " The model's curve is cross-validated." if model else ""
    if len(shown) < len(analysis.given):
        about += f" These are the best {len(shown)} of {len(analysis.given)} markers, which flatters them."
    return [
        Figure("roc", about, [roc_chart(curves)]),
        Figure("markers", "The markers by outcome. Boxes show the median and the quartiles.", spreads),
    ]


def _model_tables(analysis: Analysis, combined: Combination, lines: Sequence[Mapping[str, Any]]) -> list[Part]:
    model = combined.of_all
    terms = zip(model.columns, model.means, model.deviations, model.weights, strict=True)
    rows: list[dict[str, Any]] = [
        {"name": analysis.given[at].title, "mean": mean, "sd": deviation, "weight": weight}
        | {"odds": np.exp(weight), "folds": sum(at in fold.columns for fold in combined.of_folds)}
        for at, mean, deviation, weight in terms
    ]
    columns = [Column("name", "Marker"), Column("mean", "Mean"), Column("sd", "SD")]
    columns += [Column("weight", "Coefficient per SD", signed=True), Column("odds", "Odds ratio per SD", 2)]
    if len(rows) < len(analysis.given):
        columns.append(Column("folds", f"Chosen in, of {len(combined.of_folds)} folds"))
    rows.append(dict.fromkeys(rows[0], "") | {"name": "Intercept", "weight": model.intercept})
    scores = [
        {**line, "outcome": int(truth), "fold": int(fold), "score": score}
        for line, truth, fold, score in zip(lines, analysis.truth, combined.folds, combined.marker.values, strict=True)
        if fold
    ]
    scored = [Column(key, key.capitalize()) for key in scores[0]]
    note = "The penalty shrinks the coefficients, so they have no intervals. The AUC is not this fit's, but the folds'."
    return [
        Table("model", "The logistic model, fitted to all complete rows.", columns, rows, note, is_folded=True),
        Table("model-scores", "Each row's cross-validated probability.", scored, scores, is_folded=True),
    ]


def _how_combined(analysis: Analysis, combined: Combination) -> str:
    used = len(combined.of_all.columns)
    selected = f"the {used} markers with the best AUC were chosen, " if used < len(analysis.given) else ""
    return (
        "The markers were combined by logistic regression with a fixed ridge penalty (C = 1), on the "
        f"{np.count_nonzero(combined.folds)} rows that have them all, in {len(combined.of_folds)}-fold "
        f"cross-validation by patient, stratified by outcome. Within each training fold, {selected}the markers were "
        "standardised and the model was fitted. Its AUC is that of the pooled held-out probabilities; its interval "
        "and tests take those as fixed, and so leave out the variation from fitting."
    )


def _methods(analysis: Analysis, outcome: Outcome, tests: Sequence[Association]) -> str:
    is_clustered = len(set(analysis.patients)) < len(analysis.patients)
    names = list(dict.fromkeys(found.test for found in (*analysis.associations, *tests) if found.test))
    from_data = sum(row["direction_from_data"] for row in analysis.rows)
    families = ["the markers"] * (len(analysis.given) > 1) + ["their comparisons"] * (len(analysis.comparisons) > 1)
    sentences = [
        f"The analysis used ProstatePancreasAI {__version__} with SciPy {scipy.__version__}.",
        f"The outcome \u201c{outcome.heading}\u201d was positive where it read {in_words(outcome.positive, 'or')}, and "
        f"negative where it read {in_words(outcome.negative, 'or')}.",
        "" if is_clustered else "Each row was taken as a different patient.",
        "Missing values were not imputed: each figure uses the rows that have its values.",
        f"The groups were compared with {in_words(names)}; all tests are two-sided." if names else "",
        how_areas_were_estimated(is_clustered, bool(analysis.comparisons))
        if any(row["low"] is not None for row in analysis.rows)
        else "",
        f"For {counted(from_data, 'marker')}, the suspicious direction was taken from the data." if from_data else "",
        "Cut-offs maximise Youden's index.",
        f"P-values were adjusted by Benjamini and Hochberg's method over {in_words(families, 'and, separately,')}."
        if families
        else "",
        _how_combined(analysis, analysis.combined) if analysis.combined else "",
    ]
    return " ".join(filter(None, sentences))


def cautions(analysis: Analysis) -> list[str]:
    notes = []
    if incomplete := [f"{row['name']} {row['missing']}" for row in analysis.rows if row["missing"]]:
        more = f" and {len(incomplete) - MOST_COMPARED} more" if incomplete[MOST_COMPARED:] else ""
        notes.append(f"Rows without a value, left out for that marker: {', '.join(incomplete[:MOST_COMPARED])}{more}.")
    if any(row["low"] is None for row in analysis.rows):
        notes.append(f"An AUC has no interval with under {FEWEST_FOR_INTERVAL} patients in a group, or where it is 1.")
    if len(analysis.given) > MOST_COMPARED:
        notes.append(f"Markers are compared in pairs only where there are at most {MOST_COMPARED}.")
    if analysis.combined:
        row = analysis.rows[-1]
        fewer = min(row["positive"], row["rows"] - row["positive"])
        if fewer < _ROWS_PER_MARKER * (used := len(analysis.combined.of_all.columns)):
            notes.append(
                f"The model fits {counted(used, 'marker')} to {fewer} rows of the rarer outcome, which is few."
            )
    return notes


def markers_document(
    analysis: Analysis,
    outcome: Outcome,
    characteristics: Mapping[str, np.ndarray],
    lines: Sequence[Mapping[str, Any]],
    about_table: str,
    notes: Sequence[str],
) -> Document:
    """`lines` say where each row is in the user's table."""
    markers = {marker.heading: marker.values for marker in analysis.given if len(analysis.given) <= MOST_DESCRIBED}
    first, tests = table_one({**characteristics, **markers}, analysis.truth, analysis.patients)
    patients = len(set(analysis.patients))
    lead = f"{counted(len(analysis.truth), 'row')} of {counted(patients, 'patient')}, {analysis.truth.sum()} positive."
    sections = [
        Section("Cohort", [first]),
        Section("Markers", [*_marker_tables(analysis), *_figures(analysis)]),
        Section("Combined", _model_tables(analysis, analysis.combined, lines) if analysis.combined else []),
    ]
    methods = [about_table, _methods(analysis, outcome, tests)]
    return Document(f"Markers against {outcome.heading}", lead, sections, methods, notes)
