"""A prostate study made ready to be scored: its three scans on one anatomy, and its gland in zones."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ...core.errors import InputError, NoConfidentResult
from ...core.files import PathLike
from ...imaging.alignment import on_grid
from ...imaging.checks.one_exam import NOTABLE_SHIFT_MM, as_one_exam
from ...imaging.formats.segment_files import read_segmentation
from ...imaging.registration import translated
from ...imaging.segments import Mask, Segmentation
from ...imaging.study import Source, read_study
from ...imaging.volume import Grid, Volume
from ...measure.meaning import organ_in
from ...pipelines.base import Request
from ...pipelines.prediction import Prediction
from ..organ_mask import gland_of
from ..segment import segment


@dataclass(frozen=True, eq=False)
class Exam:
    scans: list[Volume]
    """In axial order."""
    gland: Volume
    stored: Grid
    """The first scan's grid as it lay in its file."""
    zones: dict[str, Mask] = field(default_factory=dict)
    """On the gland's grid. Empty where they cannot be told apart."""
    outlined: Segmentation | None = None
    """Our own model's zones, where the user gave no mask."""
    shift: np.ndarray | None = None
    """Where the diffusion lay against the T2, in LPS millimetres."""
    notes: tuple[str, ...] = ()

    @property
    def request(self) -> Request:
        return Request(self.scans, self.gland, Prediction.certain(self.gland.grid, self.zones) if self.zones else None)

    def without_slight_shift(self) -> "Exam":
        if self.shift is None or np.linalg.norm(self.shift) > NOTABLE_SHIFT_MM:
            return self
        t2, *diffusion = self.scans
        return replace(self, scans=[t2, *(translated(scan, self.shift) for scan in diffusion)], shift=np.zeros(3))


def _zones(t2: Volume, mask: PathLike | Segmentation) -> dict[str, Mask]:
    """The mask's own, or for a mask of the whole gland, our model's."""
    with suppress(InputError):
        if zones := organ_in(on_grid(read_segmentation(mask, t2.grid), t2.grid), "prostate").parts:
            return zones
    with suppress(InputError, NoConfidentResult):
        return organ_in(segment("prostate", t2).segmentation, "prostate").parts
    return {}


def read_exam(
    folder: PathLike | None,
    t2: Source = None,
    adc: Source = None,
    high_b: Source = None,
    series: str | int | None = None,
    mask: PathLike | Segmentation | None = None,
) -> Exam:
    study = read_study(folder, t2, adc, high_b, series)
    given = segment("prostate", study.t2).segmentation if mask is None else mask
    gland = gland_of(study.t2, given, study.t2)
    aligned = as_one_exam(study, gland)
    return Exam(
        aligned.study.volumes,
        gland,
        study.t2_as_given.grid,
        _zones(study.t2, given),
        given if mask is None and isinstance(given, Segmentation) else None,
        aligned.shift,
        (*dict.fromkeys(note for scan in study for note in scan.notes), *aligned.notes),
    )
