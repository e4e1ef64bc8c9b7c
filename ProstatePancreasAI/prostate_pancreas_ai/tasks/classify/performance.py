"""What may be said of a score's accuracy where nobody marked the findings."""

from ...models.card import ModelCard

UNMARKED = "Not measured for patients without marked findings."


def unmarked_performance(finder: ModelCard) -> str:
    """A scorer was measured on findings that a radiologist marked, which says nothing of a search of the gland."""
    return f"{UNMARKED} The lesions were found by {finder.name}: {finder.performance}"
