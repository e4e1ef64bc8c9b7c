"""Counts and scores in words."""

MEASURED_AS_PART = "Measured as a part of"


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"


def format_score(score: float, threshold: float, digits: int = 2) -> str:
    """With the digits that it takes to see which side of the threshold the score is on."""
    while digits < 6 and score != threshold and round(score, digits) == round(threshold, digits):
        digits += 1
    return f"{score:.{digits}f}"
