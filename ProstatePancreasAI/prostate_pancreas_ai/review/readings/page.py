"""The part of a report that tells how a review went. Comments and text answers may name a patient, so they stay out."""

from collections import Counter
from dataclasses import replace

from ...core.statistics import format_estimate
from ...core.wording import counted
from ...figures.charts import COLORS, Chart
from ...report.charts import add_spread
from ...report.document import Column, Document, Figure, Part, Section, Table
from ..stored.verdicts import CONSENSUS, RATINGS, Verdict
from .summary import AFTER_REVEAL, ARMS, WITHOUT_AI, Readings, negated

_READER = Column("reader", "Reader")


def _decisions(readings: Readings) -> list[Part]:
    columns = [
        Column("accepted", "Accepted"),
        Column("rejected", "Rejected", alarming=True),
        Column("blind", "Drawn blind"),
        Column("assisted", "Begun from the AI's mask"),
        Column("unchanged", "Of those, left unchanged"),
        Column("editing_seconds", "Editing time (s), median", 0),
    ]
    scale = [Column(str(stars), f"{stars}, {words}") for stars, words in RATINGS.items()]
    rated = [{column.key: 0 for column in scale} | row["ratings"] | row for row in readings.summary if row["ratings"]]
    rejected = [
        {"case": reading.case, "reader": reading.reader}
        for reading in readings.decided
        if reading.verdict.status == "rejected"
    ]
    return [
        Table(
            "decisions",
            "Decisions. The last four columns are of accepted cases.",
            [_READER, *columns],
            readings.summary,
        ),
        Table("ratings", "Ratings of the AI's masks.", [_READER, *scale], rated),
        Table("rejections", "Rejected cases.", [Column("case", "Case"), _READER], rejected),
    ]


def _ruling_in_words(verdict: Verdict) -> str:
    if verdict.status == "rejected":
        return "Rejected the case"
    if not verdict.taken_from:
        return "Drew a mask of their own"
    taken = "the consensus" if verdict.taken_from == CONSENSUS else f"the mask of {verdict.taken_from}"
    return f"Took {taken}{', and edited it' if verdict.editing_seconds else ''}"


def _rulings(readings: Readings) -> Table:
    counts = Counter((ruling.reader, _ruling_in_words(ruling.verdict)) for ruling in readings.rulings)
    rows = [{"by": by, "ruling": ruling, "cases": cases} for (by, ruling), cases in sorted(counts.items())]
    columns = [Column("by", "Adjudicator"), Column("ruling", "Ruling"), Column("cases", "Cases")]
    return Table("adjudication", "Adjudication.", columns, rows)


def _arms_figure(readings: Readings, time: str) -> Figure:
    accepted = [reading for reading in readings.decided if reading.verdict.status == "accepted"]
    arms = [[reading for reading in accepted if reading.arm == arm] for arm in ARMS]
    names = [f"{name} (n={len(arm)})" for name, arm in zip(("Blind", "Assisted"), arms, strict=True)]
    seconds = Chart(time, "", "Seconds", (0, None), names)
    dice = Chart("Agreement with the AI's mask", "", "Dice", (None, 1), names)
    for place, arm in enumerate(arms):
        for chart, of in ((seconds, readings.seconds), (dice, lambda reading: reading.own_dice_with_ai)):
            add_spread(chart, place, [value for reading in arm if (value := of(reading)) is not None], COLORS[place])
    return Figure("assistance", "Each accepted reading, with median and quartiles.", [seconds, dice])


def _assistance(readings: Readings) -> list[Part]:
    time = "Reading time" if readings.is_timed_whole else "Editing time"
    timed = [row["seconds"] | {"reader": row["reader"]} for row in readings.summary if "seconds" in row]
    pulled = [row | row.get("dice_with_ai", {}) for row in readings.summary if "dice_with_ai" in row]
    revealed = [row for row in readings.summary if "pull_after_reveal" in row]
    time_columns = [Column("blind", "Blind", 0), Column("assisted", "Assisted", 0), Column("saved", "Saved", 0, True)]
    pull_columns = [Column("blind", "Blind"), Column("assisted", "Assisted"), Column("pull", "Pull", signed=True)]
    reveal_column = Column("pull_after_reveal", "Change in Dice with the AI's mask", signed=True)
    findings = ""
    if timed and pulled:
        saved = timed[-1]["saved"]
        effect = f"saved {format_estimate(saved, 0)} seconds"
        if saved["value"] < 0:
            effect = f"cost {format_estimate(negated(saved), 0)} more seconds"
        findings = (
            f"Starting from the AI's mask {effect} a case, and changed "
            f"the readers' Dice with that mask by {format_estimate(pulled[-1]['pull'], signed=True)}."
        )
        if not readings.protocol.is_randomised:
            findings += " The arms were not drawn by lot, so their cases or readers may differ in other ways too."
    return [
        findings,
        Table("time-saved", f"{time} for a case, mean in seconds.", [_READER, *time_columns], timed),
        Table(
            "pull",
            "Mean Dice of the readers' masks with the AI's. The pull is assisted minus blind.",
            [_READER, *pull_columns],
            pulled,
        ),
        Table(
            "pull-after-reveal",
            "How blind readers' masks moved once they saw the AI's.",
            [_READER, reveal_column],
            revealed,
        ),
        _arms_figure(readings, time) if timed else "",
    ]


def _every_reading(readings: Readings) -> Table:
    fields = [question for question in readings.protocol.fields if question.kind != "text"]
    columns = [
        Column("case", "Case"),
        _READER,
        Column("status", "Decision"),
        Column("arm", "Arm"),
        Column("rating", "Rating"),
        Column("reading_seconds", "Reading time (s)", 0),
        Column("editing_seconds", "Editing time (s)", 0),
        Column("dice", "Dice with the AI's mask"),
        *(Column(f"answer {question.name}", question.name, 1) for question in fields),
    ]
    rows = []
    for reading in sorted(readings.decided, key=lambda decided: decided.case):
        answers = {f"answer {name}": value for name, value in reading.verdict.own_answers.items()}
        rows.append(
            vars(reading.verdict)
            | answers
            | {"case": reading.case, "reader": reading.reader, "arm": reading.arm, "dice": reading.own_dice_with_ai}
        )
    return Table(
        "every-reading",
        "Every reading. Of a blind one, the Dice and answers from before the AI's mask was shown.",
        columns,
        rows,
        is_folded=True,
    )


def _every_lesion(readings: Readings) -> Table:
    rows = [
        {"case": reading.case, "reader": reading.reader, "arm": reading.arm, "number": number}
        | lesion
        | dict(zip("LPS", lesion["position_lps"], strict=True))
        for reading in sorted(readings.decided, key=lambda decided: decided.case)
        if reading.verdict.status == "accepted"
        for number, lesion in enumerate(reading.verdict.own_lesions, 1)
    ]
    columns = [Column("case", "Case"), _READER, Column("arm", "Arm"), Column("number", "Lesion")]
    columns += [Column("pirads", "PI-RADS")] if any(row["pirads"] for row in rows) else []
    columns += [Column("volume_ml", "Volume (ml)", 2), Column("longest_axial_mm", "Longest axial diameter (mm)", 1)]
    columns += [Column(axis, f"Position, {axis} (mm)", 1) for axis in "LPS"]
    caption = "Every lesion of the accepted readings. Of a blind one, those from before the AI's mask was shown."
    return Table("every-lesion", caption, columns, rows, is_folded=True)


def _outside_the_arms(readings: Readings) -> list[str]:
    arms = Counter(reading.arm for reading in readings.decided if reading.verdict.status == "accepted")
    causes = {
        WITHOUT_AI: "the AI gave no mask to begin from",
        AFTER_REVEAL: "the reader rejected the case blind and drew it once the AI's mask was shown",
    }
    return [
        f"That leaves out {counted(arms[arm], 'reading')} in which {cause}."
        for arm, cause in causes.items()
        if arms[arm]
    ]


def _methods(readings: Readings) -> str:
    protocol = readings.protocol
    sentences = []
    if protocol.is_randomised:
        sentences.append(
            f"Of the {counted(len(protocol.blind), 'patient')} at the start, {sum(protocol.blind.values())} were "
            f"assigned by lot (seed {protocol.seed}) to be outlined without the AI's mask, and the others to begin "
            "from it; a patient was in the same arm for every reader."
        )
    if readings.is_timed_whole:
        sentences.append(
            "Reading time is the time that a case was open, over all visits, until the reader's first decision."
        )
    sentences.append("Editing time adds up the gaps between edits, those after a decision included.")
    sentences.append("A pause without any action counts as at most 60 seconds.")
    sentences.append("Dice with the AI's mask is pooled over all structures.")
    if any("seconds" in row for row in readings.summary):
        sentences.append("Time saved and pull are differences between the arms' means, over accepted readings.")
        sentences += _outside_the_arms(readings)
    if readings.rulings:
        sentences.append("Adjudication changed no reader's own mask or decision.")
    return " ".join(sentences)


def with_readings(document: Document, readings: Readings | None) -> Document:
    """Its sections go before the last one, which lists the cases."""
    if readings is None or not readings.decided:
        return document
    *results, cases = document.sections
    added = [
        Section("The reading", [*_decisions(readings), _rulings(readings)]),
        Section("What the AI's help did", _assistance(readings)),
    ]
    sections = [
        *results,
        *added,
        Section(cases.heading, [*cases.parts, _every_reading(readings), _every_lesion(readings)]),
    ]
    return replace(document, sections=sections, methods=[*document.methods, _methods(readings)])
