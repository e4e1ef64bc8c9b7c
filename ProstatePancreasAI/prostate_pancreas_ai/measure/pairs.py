"""One row of a comparison: which segments of the two sides stand for the same structure."""

from collections.abc import Hashable
from dataclasses import dataclass

from ..anatomy.structures import counts_towards, plain_name
from ..anatomy.targets import PRESETS
from ..core.errors import InputError
from ..imaging.segments import Segmentation
from .meaning import Indices

WHOLE = "whole"
ORGAN_KEYS = {key for organ in PRESETS.values() for key in (organ.whole, *organ.parts)}
LIES_ON = 0.3
"""A Dice that says "the same structure"."""
CLEARLY_BETTER = 1.25
"""How much better another partner must fit to contradict the values."""


class PairingInDoubt(InputError):
    """The user has to say which structure is which. It is no fault of the prediction."""


@dataclass(frozen=True)
class Pair:
    name: str
    reference: Indices
    prediction: Indices
    paired_by: str


def structures_of(segmentation: Segmentation) -> list[Indices]:
    """Segments that mean the same, such as several lesions or the inner zones, are one structure."""
    groups: dict[Hashable, Indices] = {}
    for index, segment in enumerate(segmentation.segments):
        meaning = counts_towards(segment.key) or plain_name(segment.label) or index
        groups[meaning] = (*groups.get(meaning, ()), index)
    return list(groups.values())
