"""How a whole mask came to be, from the origins of its segments."""

from dataclasses import dataclass

from ..imaging.authorship import Author, Maker, segment_origin
from ..imaging.segments import Segmentation


@dataclass(frozen=True)
class Origin:
    kind: str = "unrecorded"
    """automatic, guided (by a region or a mask), edited (by a person, afterwards), assisted or unrecorded."""
    makers: tuple[Maker, ...] = ()
    seen: bool | None = None
    """Whether they trained on this very scan, where they said so."""
    authors: frozenset[Author] = frozenset({Author.UNKNOWN})
    """Of its segments. Only {Author.PERSON} says that no model had a part in it."""
    software: tuple[str, ...] = ()
    """The programs that ran the makers, with their versions."""


def origin_of(segmentation: Segmentation) -> Origin:
    origins = []
    for segment in segmentation.segments:
        origin = segment_origin(segment, segmentation.grid)
        # A review offers empty segments, which are nobody's work.
        if segment.mask.count or origin.author is not Author.UNKNOWN:
            origins.append(origin)
    if not origins:
        return Origin()
    authors = frozenset(origin.author for origin in origins)
    begun_by_model = [origin for origin in origins if origin.makers and not origin.assisted]
    makers = tuple(dict.fromkeys(maker for origin in begun_by_model or origins for maker in origin.makers))
    software = tuple(dict.fromkeys(origin.software for origin in begun_by_model or origins if origin.software))
    if not begun_by_model:
        return Origin("assisted" if makers else "unrecorded", makers, None, authors, software)
    if authors != {Author.MODEL}:
        kind = "edited"
    else:
        kind = "guided" if any(origin.guided for origin in origins) else "automatic"
    answers = [origin.seen for origin in begun_by_model if origin.seen is not None]
    return Origin(kind, makers, any(answers) if answers else None, authors, software)
