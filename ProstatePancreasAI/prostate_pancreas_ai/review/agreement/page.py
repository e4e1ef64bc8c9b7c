"""The report of a cohort's agreement."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...anatomy.structures import title_of
from ...core.statistics import format_estimate
from ...core.wording import counted
from ...figures.charts import COLORS, Chart
from ...measure.metrics import METRICS
from ...measure.options import MetricOptions
from ...measure.reader_lesions import PIRADS_SCORES, SPECK_SHARE
from ...report.charts import MOST_STRUCTURES, structure_charts
from ...report.document import INTERVALS, Column, Document, Figure, Part, Section, Table, in_words
from ...report.methods import LESION_RULE, account_of, how_compared, how_resampled
from ...report.page import metric_columns
from .one_case import AI
from .summary import AIDED_IN_WORDS, CASE_PIRADS, FEWEST_PATIENTS, OVERLAP_METRICS, CohortAgreement, Row

_ANSWERS = {"yes": "Yes", "no": "No", "undecided": "Undecided", "unknown": "Cannot tell"}
_WHY_UNKNOWN = {
    True: ", since the readers began from the AI's mask",
    None: ", since it is not known whether the readers began from the AI's mask",
}
_MOST_PAIRS_DRAWN = 5
_STRUCTURE = Column("structure", "Structure")
_RATERS = Column("raters", "Between")


def structure_in_words(name: str) -> str:
    return "All lesions together" if name == "tumor" else title_of(name)


def _raters(entry: Mapping[str, Any]) -> str:
    return in_words([name for name in (entry["first"], entry["second"]) if name])


def _worded(entry: Row) -> Row:
    return entry | {"structure": structure_in_words(entry["name"]), "raters": _raters(entry)}


def _by_help(
    name: str, caption: str, columns: list[Column], entries: Sequence[Row], note: str = INTERVALS
) -> list[Part]:
    """Readings that began from the AI's mask get a table of their own, and so do those of which that is not known."""
    unaided = [_worded(entry) for entry in entries if entry["aided"] is False]
    unknown = [_worded(entry) for entry in entries if entry["aided"] is None]
    aided = [_worded(entry) for entry in entries if entry["aided"] is True]
    without_help = f"{caption} Readings without the AI's mask." if aided or unknown else caption
    unknown_name = f"{name}-unknown" if unaided else name
    return [
        Table(name, without_help, columns, unaided, note),
        Table(unknown_name, f"{caption} Readings that may have begun from the AI's mask.", columns, unknown, note),
        Table(f"{name}-assisted", f"{caption} Readings that began from the AI's mask.", columns, aided, note),
    ]


def answer_in_words(entry: Mapping[str, Any]) -> str:
    ai = f"{entry['ai_dice']['value']:.3f}"
    readers = f"{entry['readers_dice']['value']:.3f}"
    difference = format_estimate(entry["difference_dice"], signed=True)
    why = _WHY_UNKNOWN.get(entry["aided"], "")
    if not why and entry["answer"] == "undecided":
        why = " with this many patients"
    return (
        f"{structure_in_words(entry['name'])}: {_ANSWERS[entry['answer']].lower()}{why}. Mean Dice was {ai} "
        f"between the AI and a reader and {readers} between readers, a difference of {difference} "
        f"in {counted(entry['cases'], 'case')}."
    )


def _differences_figure(entries: Sequence[Row], margin: float) -> Figure:
    shown = entries[:MOST_STRUCTURES]
    names = [structure_in_words(entry["name"]) for entry in shown]
    chart = Chart("AI with readers, minus between readers", "", "Difference in Dice", categories=names)
    for place, difference in enumerate(entry["difference_dice"] for entry in shown):
        chart.add(
            "line", [(place, end) for end in (difference["low"], difference["high"]) if end is not None], COLORS[0]
        )
        chart.add("dots", [place, difference["value"]], COLORS[0])
    chart.level(0, kind="line")
    chart.level(-margin, "Margin", "crimson")
    return Figure("ai-within-readers", "Mean paired difference in Dice, with its 95% interval.", [chart])


def _answers(agreement: CohortAgreement, options: MetricOptions) -> list[Part]:
    if not (entries := agreement.summary["ai_within_readers"]):
        return []
    distance = f"HD{options.percentile:g} (mm), median"
    columns = [_STRUCTURE, Column("cases", "Cases"), Column("patients", "Patients"), Column("answer", "Within?")]
    for key, title, digits in (("dice", "Dice, mean", 3), ("distance_mm", distance, 1)):
        columns += [
            Column(f"readers_{key}", f"{title}: between readers", digits),
            Column(f"ai_{key}", f"{title}: AI with readers", digits),
            Column(f"difference_{key}", f"{title}: paired difference", digits, signed=True),
        ]
    rows = [
        entry | {"structure": structure_in_words(entry["name"]), "answer": _ANSWERS[entry["answer"]]}
        for entry in entries
    ]
    note = f"{INTERVALS} A distance is undefined or unbounded where too many structures were drawn by one rater only."
    has_both_arms = len({row["aided"] for row in agreement.rows}) > 1
    meaning = f"Yes means that the AI's mean Dice falls short of the readers' by less than {agreement.margin:g}, "
    meaning += "over the whole of its 95% interval."
    if has_both_arms and all(entry["aided"] is False for entry in entries):
        meaning += " Only readings known to be made without the AI's mask are used here."
    return [
        meaning,
        *map(answer_in_words, entries),
        Table("ai-within-readers", "The AI beside the readers.", columns, rows, note),
        _differences_figure(entries, agreement.margin),
    ]


def _pirads_tables(entries: Sequence[Row]) -> list[Part]:
    rows = [
        entry | {"score": first} | {str(second): count for second, count in zip(PIRADS_SCORES, counts, strict=True)}
        for entry in entries
        if "table" in entry
        for first, counts in zip(PIRADS_SCORES, entry["table"], strict=True)
        if any(counts)
    ]
    columns = [Column("name", "Scale"), _RATERS, Column("score", "The first gave")]
    columns += [Column(str(score), f"The second gave {score}") for score in PIRADS_SCORES]
    return _by_help("pirads", "PI-RADS, reader against reader.", columns, rows, note="")


def _tables(summary: Mapping[str, Any], options: MetricOptions) -> list[Section]:
    metrics = metric_columns((METRICS[key] for key in OVERLAP_METRICS), options, pooled=True)
    overlap = [_STRUCTURE, _RATERS, Column("cases", "Cases"), Column("drawn_once", "Drawn by one only", alarming=True)]
    sizes = [_STRUCTURE, Column("quantity", "Quantity"), _RATERS, Column("count", "n"), Column("icc", "ICC")]
    sizes += [
        Column(key, title, 2, True)
        for key, title in (("bias", "Bias"), ("lower_limit", "Lower limit"), ("upper_limit", "Upper limit"))
    ]
    lesions = [_RATERS, Column("shared", "Found by both"), Column("first_only", "By the first only")]
    lesions += [Column("second_only", "By the second only"), Column("agreement", "Positive agreement")]
    grades = [Column("name", "Scale"), _RATERS, Column("count", "n"), Column("same", "Share with the same grade", 2)]
    grades += [
        Column(f"kappa_{weighting}", f"Kappa, {weighting}", 2) for weighting in ("unweighted", "linear", "quadratic")
    ]
    about_sizes = "Intraclass correlation, and Bland-Altman bias and 95% limits of the second rater minus the first."
    return [
        Section("Outlines", _by_help("overlap", "Overlap and distance.", [*overlap, *metrics], summary["overlap"])),
        Section("Sizes", _by_help("sizes", about_sizes, sizes, summary["sizes"])),
        Section("Lesions", _by_help("lesions", "Agreement on where the lesions are.", lesions, summary["lesions"])),
        Section(
            "Scores",
            [
                *_by_help("scores", "Agreement on scores.", grades, summary["grades"]),
                *_pirads_tables(summary["grades"]),
            ],
        ),
    ]


def _figures(agreement: CohortAgreement) -> list[Part]:
    drawn = [row for row in agreement.rows if row["status"] != "both_empty"]
    figures = list[Part]()
    for name in list(dict.fromkeys(row["name"] for row in drawn))[:MOST_STRUCTURES]:
        own = [row for row in drawn if row["name"] == name]
        unaided = [row for row in own if row["aided"] is False]
        by_pair: dict[str, list[Row]] = {}
        for row in unaided or own:
            by_pair.setdefault(_raters(row), []).append(row)
        caption = f"{structure_in_words(name)}: Dice of each case, and Bland-Altman plots of the volume"
        caption += ", for readings without the AI's mask" if 0 < len(unaided) < len(own) else ""
        caption += f", for the first {_MOST_PAIRS_DRAWN} pairs of raters" if len(by_pair) > _MOST_PAIRS_DRAWN else ""
        charts = structure_charts(dict(list(by_pair.items())[:_MOST_PAIRS_DRAWN]), "Drawn by one only")
        figures.append(Figure(name, f"{caption}.", charts))
    return figures


def _methods(agreement: CohortAgreement, options: MetricOptions, raters: Sequence[str], patients: int) -> list[str]:
    summary = agreement.summary
    cases = agreement.cases
    made = [
        account_of(
            "AI {mask}" if rater == AI else f"{{mask}} of {rater}",
            [case.made[rater] for case in cases if rater in case.made],
        )
        for rater in raters
    ]
    sentences = [
        how_compared(options, "the first rater's"),
        "A structure that only one of two raters drew counts as Dice 0 and as a distance worse than any other; "
        "one that neither drew is not scored.",
    ]
    if any(size["count"] > 1 for size in summary["sizes"]):
        sentences.append(
            "The ICC is two-way, for absolute agreement of single raters, ICC(2,1). Limits of agreement are the bias "
            "plus and minus 1.96 standard deviations. Both take each case or lesion as one observation."
        )
    if summary["lesions"]:
        sentences.append(
            f"{LESION_RULE} A piece of less than {SPECK_SHARE:.0%} of its segment's largest piece is no lesion. "
            "Positive agreement is twice the lesions that both found, over the sum of those that each found."
        )
    if summary["grades"]:
        sentences.append("Kappa is Cohen's, with weights over the whole scale.")
    if any(grade["name"] == CASE_PIRADS for grade in summary["grades"]):
        sentences.append("A case without lesions counts as PI-RADS 1, and one with an unscored lesion is left out.")
    if summary["ai_within_readers"]:
        sentences.append(
            "In each case, the readers' mean Dice with each other was subtracted from the AI's mean Dice with each "
            "reader; there, two raters who both drew nothing count as Dice 1. Only readings known to be made without "
            "the AI's mask can decide the question. The AI counts as within the readers' disagreement if the interval "
            f"of the mean difference lies above \N{MINUS SIGN}{agreement.margin:g}, and otherwise as outside it if the "
            f"interval lies below 0. With fewer than {FEWEST_PATIENTS} patients the question is left undecided."
        )
    sentences.append(how_resampled(patients))
    return [" ".join(made), " ".join(sentences)]


def agreement_document(
    title: str, agreement: CohortAgreement, options: MetricOptions, failures: Mapping[str, str], notes: Sequence[str]
) -> Document:
    cases = agreement.cases
    raters = sorted(dict.fromkeys(rater for case in cases for rater in case.made), key=lambda rater: rater == AI)
    readers = [rater for rater in raters if rater != AI]
    patients = len({case.patient for case in cases})
    by = f"two or more of {in_words(readers)}" if readers[2:] else in_words(readers)
    lead = f"{counted(len(cases), 'case')} of {counted(patients, 'patient')}, each read by {by}."
    failed = [{"case": case, "cause": cause} for case, cause in failures.items()]
    metrics = metric_columns((METRICS[key] for key in OVERLAP_METRICS), options, pooled=False)
    volumes = [Column("reference_ml", "First volume (ml)", 1), Column("prediction_ml", "Second volume (ml)", 1)]
    columns = [Column("case", "Case"), _STRUCTURE, _RATERS, Column("arm", "From the AI's mask"), *metrics, *volumes]
    every_case = [_worded(row) | {"arm": AIDED_IN_WORDS[row["aided"]].capitalize()} for row in agreement.rows]
    listed = [
        Table(
            "failures", "Cases that could not be compared.", [Column("case", "Case"), Column("cause", "Cause")], failed
        ),
        Table("every-case", "Every case.", columns, every_case, is_folded=True),
    ]
    sections = [
        Section("Is the AI within the readers' own disagreement?", _answers(agreement, options)),
        *_tables(agreement.summary, options),
        Section("Figures", _figures(agreement)),
        Section("Cases", listed),
    ]
    return Document(title, lead, sections, _methods(agreement, options, raters, patients), notes)
