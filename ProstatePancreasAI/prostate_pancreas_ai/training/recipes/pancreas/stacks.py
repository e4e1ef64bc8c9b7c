"""Annotated CT as the pancreas recipes hold it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ....imaging.segments import Mask
from ....imaging.volume import Volume

AIR_HU = -200.0
"""Below every window, so nothing darker need be kept."""


@dataclass(frozen=True, eq=False)
class CtStack:
    """Neighbouring axial slices of one patient: a whole scan, a run of crops, or a lone slice."""

    patient: str
    hu: np.ndarray
    labels: np.ndarray
    """1 is pancreas and 2 is tumor."""
    pixel_mm: float
    slice_mm: float
    knows_tumor: bool = True
    """False for a mask of the whole organ, which does not say that it is free of tumor."""
    neighbours: Mapping[str, Mask] = field(default_factory=dict)
    """Those that its mask outlines."""
    unlabelled_slices: Sequence[int] = ()
    height_mm: float = 0
    """Of a lone slice, among its patient's others."""

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.array([self.slice_mm, self.pixel_mm, self.pixel_mm])

    def as_scan(self) -> Volume:
        return Volume(self.hu, np.diag([self.pixel_mm, self.pixel_mm, self.slice_mm, 1]))

    @cached_property
    def has_tumor(self) -> bool:
        return bool(self.labels.max() == 2)


def by_patient(stacks: Iterable[CtStack]) -> list[list[CtStack]]:
    groups: dict[str, list[CtStack]] = {}
    for stack in stacks:
        groups.setdefault(stack.patient, []).append(stack)
    return list(groups.values())
