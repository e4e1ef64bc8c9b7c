"""What `follow_up` returns."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NotRequired, TypedDict, cast

import numpy as np

from ... import __version__
from ...imaging.alignment import on_lattice
from ...imaging.rigid import RigidFit
from ...imaging.segments import Mask, Segment, Segmentation
from ...imaging.volume import Grid, Volume
from ...measure.change import QUANTITIES, Row, change_row, readings_of, sums_of_diameters
from ...measure.lesions import Lesion
from ...measure.origin import origin_of
from ...measure.tracking import Link, centre_of, link_lesions
from ...report.outcome import how_made
from .exams import Visit

STATUSES = ("matched", "new", "gone")


class FollowedLesion(TypedDict):
    """`dictionary.csv` defines each entry."""

    status: Literal["matched", "new", "gone", "not_covered"]
    before_name: str | None
    after_name: str | None
    matched_by: str | None
    distance_mm: float | None
    before_ml: float | None
    after_ml: float | None
    change_ml: float | None
    one_voxel_ml: float | None
    before_mm: float | None
    after_mm: float | None
    change_mm: float | None
    one_voxel_mm: float | None
    before_adc: NotRequired[float | None]
    after_adc: NotRequired[float | None]
    change_adc: NotRequired[float | None]
    one_voxel_adc: NotRequired[float | None]
    before_hu: NotRequired[float | None]
    after_hu: NotRequired[float | None]
    change_hu: NotRequired[float | None]
    one_voxel_hu: NotRequired[float | None]
    change_percent: float | None
    exceeds_one_voxel: bool | None
    doubling_days: float | None
    before_lps: list[float]
    after_lps: list[float]
    """Its centre in each exam, or the place that corresponds to it."""


def _covers(scan: Volume, position: np.ndarray) -> bool:
    index = scan.grid.indices(position)
    return bool(((index > -0.5) & (index < np.array(scan.grid.shape) - 0.5)).all())


@dataclass(frozen=True, eq=False)
class FollowUpResult:
    before: Visit
    after: Visit
    fit: RigidFit
    days: float | None
    corrections: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)

    def moved(self, mask: Mask) -> Mask:
        """From the earlier exam onto the later one's lattice: to match and to draw, never to measure."""
        grid = Grid(self.before.grid.shape, self.fit.matrix @ self.before.grid.affine)
        return on_lattice(Segmentation(grid, (Segment("", mask),)), self.after.grid).mask()

    @cached_property
    def moved_lesions(self) -> list[Lesion]:
        return [replace(lesion, mask=self.moved(lesion.mask), grid=self.after.grid) for lesion in self.before.lesions]

    @cached_property
    def links(self) -> list[Link]:
        return link_lesions(self.moved_lesions, self.after.lesions, self.corrections)

    def pair(self, link: Link) -> tuple[Lesion | None, Lesion | None]:
        first = None if link.before is None else self.before.lesions[link.before]
        return first, None if link.after is None else self.after.lesions[link.after]

    def _change(self, first: Mask | None, second: Mask | None, left_out: str = "") -> Row:
        scans = self.before.measured.scans | self.after.measured.scans
        keys = [key for key in QUANTITIES if key in ("ml", "mm", *scans) and key != left_out]
        before, after = (
            readings_of(mask, visit.grid, visit.measured.scans) if mask else {}
            for visit, mask in ((self.before, first), (self.after, second))
        )
        return change_row(before, after, keys, self.days)

    def _lesion(self, link: Link) -> FollowedLesion:
        first, second = self.pair(link)
        earlier = centre_of(first) if first else self.fit.back(centre_of(cast(Lesion, second)))
        later = centre_of(second) if second else self.fit.forward(earlier)
        status = "matched" if first and second else "gone" if first else "new"
        if status != "matched" and not (_covers(self.before.scan, earlier) and _covers(self.after.scan, later)):
            status = "not_covered"
        row = {
            "status": status,
            "before_name": first and first.name,
            "after_name": second and second.name,
            "matched_by": link.by,
            "distance_mm": float(np.linalg.norm(self.fit.forward(earlier) - later)) if first and second else None,
            **self._change(first.mask if first else None, second.mask if second else None),
        }
        return cast(FollowedLesion, row | {"before_lps": earlier.tolist(), "after_lps": later.tolist()})

    @cached_property
    def lesions(self) -> list[FollowedLesion]:
        return list(map(self._lesion, self.links))

    @cached_property
    def patient(self) -> Row:
        """The counts and the sums are None where lesions were not looked for."""
        organ = self._change(self.before.organ, self.after.organ, left_out="mm")
        counts = Counter(row["status"] for row in self.lesions)
        of_lesions = {status: counts[cast(Any, status)] for status in STATUSES}
        of_lesions |= sums_of_diameters([dict(row) for row in self.lesions])
        is_known = bool(self.lesions) or (self.before.knows_lesions and self.after.knows_lesions)
        return {
            "days": self.days,
            **(of_lesions if is_known else dict.fromkeys(of_lesions)),
            **{f"organ_{key}": value for key, value in organ.items() if key != "doubling_days"},
            "fit_dice": self.fit.dice,
            "fit_correlation": self.fit.correlation,
            "fit_degrees": self.fit.degrees,
        }

    @property
    def organ_centres(self) -> list[np.ndarray]:
        centre = centre_of(Lesion(self.before.organ, self.before.grid))
        return [centre, self.fit.forward(centre)]

    def summary(self) -> dict[str, Any]:
        visits = (self.before, self.after)
        return {
            "lesions": self.lesions,
            **self.patient,
            "transform_lps": self.fit.matrix.tolist(),
            "organ_lps": [centre.tolist() for centre in self.organ_centres],
            "masks": [how_made(origin_of(visit.measured.segmentation)) for visit in visits],
            "outlined_organs": [how_made(origin_of(visit.outlined)) for visit in visits if visit.outlined],
            "notes": self.notes,
            "software": f"ProstatePancreasAI {__version__}",
        }
