"""Which lesion of a later exam is which of an earlier one. Both are on one lattice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError, private
from ..core.wording import listed
from .lesions import Lesion, pair_lesions

REACH_MM = 5.0
_NEVER = 1e6


class Link(NamedTuple):
    """Indices. One is None for a lesion that only one exam has."""

    before: int | None
    after: int | None
    by: str | None = None
    """overlap, distance or user."""


def centre_of(lesion: Lesion) -> np.ndarray:
    return lesion.grid.region(lesion.mask.box).positions(np.argwhere(lesion.mask.voxels).mean(0))


def _radius_mm(lesion: Lesion) -> float:
    return float(np.cbrt(lesion.volume_ml * 1000 * 3 / (4 * np.pi)))


def _near_pairs(before: Sequence[Lesion], after: Sequence[Lesion]) -> list[tuple[int, int]]:
    """A lesion that has shrunk much, or a small one that is a little off, overlaps too little."""
    from scipy.optimize import linear_sum_assignment  # slow to import
    from scipy.spatial.distance import cdist

    distances = cdist(*([centre_of(lesion) for lesion in side] for side in (before, after)))
    reach = np.maximum.outer(*([_radius_mm(lesion) for lesion in side] for side in (before, after))) + REACH_MM
    pairs = zip(*linear_sum_assignment(np.where(distances <= reach, distances, _NEVER)), strict=True)
    return [(int(left), int(right)) for left, right in pairs if distances[left, right] <= reach[left, right]]


def _index_of(name: str, lesions: Sequence[Lesion], exam: str) -> int | None:
    names = [lesion.name.casefold() for lesion in lesions]
    if name and name.casefold() not in names:
        own = private(listed(lesion.name for lesion in lesions) or "none", "others")
        raise InputError(f"The {exam} exam has no lesion {private(repr(name), 'of that name')}. It has: {own}.")
    return names.index(name.casefold()) if name else None


def _corrections(texts: Sequence[str], before: Sequence[Lesion], after: Sequence[Lesion]) -> list[Link]:
    links = []
    for text in texts:
        earlier, sign, later = (part.strip() for part in text.partition("="))
        if not sign or not (earlier or later):
            raise InputError(
                f"{private(repr(text), 'That')} is no match. Write BEFORE=AFTER, as in 'Lesion 1=Lesion 2'."
            )
        links.append(Link(_index_of(earlier, before, "earlier"), _index_of(later, after, "later"), "user"))
    links = list(dict.fromkeys(links))
    for side in ([link.before for link in links], [link.after for link in links]):
        if any(index is not None and side.count(index) > 1 for index in side):
            raise InputError("A lesion is in two matches, and can have only one. Join the pieces in one segment.")
    return links


def link_lesions(before: Sequence[Lesion], after: Sequence[Lesion], corrections: Sequence[str] = ()) -> list[Link]:
    """One to one: as the user says, then by overlap, then by distance. The earlier exam's come first, in order."""
    links = _corrections(corrections, before, after)

    def unlinked() -> tuple[list[int], list[int]]:
        earlier = sorted(set(range(len(before))) - {link.before for link in links})
        return earlier, sorted(set(range(len(after))) - {link.after for link in links})

    for by, find_pairs in (("overlap", pair_lesions), ("distance", _near_pairs)):
        earlier, later = unlinked()
        if earlier and later:
            pairs = find_pairs([before[at] for at in earlier], [after[at] for at in later])
            links += [Link(earlier[left], later[right], by) for left, right in pairs]
    earlier, later = unlinked()
    links += [*(Link(at, None) for at in earlier), *(Link(None, at) for at in later)]
    return sorted(links, key=lambda link: len(before) + (link.after or 0) if link.before is None else link.before)
