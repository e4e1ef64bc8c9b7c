"""How each reader's mask came to be, where no review saw it made: its record, the user's word, and its likeness."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ...report.methods import COPY_OF_AI, COPY_OF_READER, LED_BY_AI
from ...report.outcome import Made
from .one_case import AI, AMONG_READERS
from .summary import AgreedCase, Row

# Two people who draw apart do not come this close, and a copy with a few strokes added still does.
_COPY_DICE = 0.99


def _repeats_another_reader(reader: str, rows: Sequence[Row]) -> bool:
    scores: dict[str, set[float]] = {}
    for row in rows:
        if row["kind"] == AMONG_READERS and row["second"] == reader and row.get("dice") is not None:
            scores.setdefault(row["first"], set()).add(row["dice"])
    return {1.0} in scores.values()


def _kind(reader: str, recorded: str, rows: Sequence[Row], declared: str | None) -> str:
    if recorded in LED_BY_AI:
        return recorded
    with_ai = [row.get("dice") or 0 for row in rows if (row["first"], row["second"]) == (reader, AI)]
    if max(with_ai, default=0) >= _COPY_DICE:
        return COPY_OF_AI
    if _repeats_another_reader(reader, rows):
        return COPY_OF_READER
    return declared if declared and recorded == "unrecorded" else recorded


def as_far_as_known(
    recorded: Mapping[str, Made], outside_review: Sequence[str], rows: Sequence[Row], declared: str | None
) -> dict[str, Made]:
    """By rater. A copy counts as one, whatever is declared."""
    made = dict(recorded)
    for reader in outside_review:
        made[reader] = Made(kind=_kind(reader, made[reader]["kind"], rows, declared), by=made[reader]["by"])
    return made


def origin_notes(cases: Sequence[AgreedCase]) -> Iterator[str]:
    counts = Counter(made["kind"] for case in cases for rater, made in case.made.items() if rater != AI)
    if count := counts[COPY_OF_AI]:
        yield f"Readers' masks that are copies of the AI's, in one structure or more: {count}."
    if count := counts[COPY_OF_READER]:
        yield f"Readers' masks that are copies of another reader's: {count}."
    if count := counts["unrecorded"]:
        yield (
            f"Readers' masks with no record of how they were made: {count}. "
            "If they were drawn without the AI's mask, pass --made manual."
        )
