"""Counts and scores in words."""

from collections.abc import Iterable

MEASURED_AS_PART = "Measured as a part of"


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def in_minutes(minutes: float) -> str:
    return counted(max(round(minutes), 1), "minute") if minutes < 120 else f"{minutes / 60:.1f} hours"


def format_score(score: float, threshold: float, digits: int = 2) -> str:
    """With the digits that it takes to see which side of the threshold the score is on."""
    while digits < 6 and score != threshold and round(score, digits) == round(threshold, digits):
        digits += 1
    return f"{score:.{digits}f}"
