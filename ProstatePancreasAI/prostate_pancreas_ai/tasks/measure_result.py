"""What `measure` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .. import __version__
from ..figures.case_view import CaseView
from ..imaging.segments import Segmentation
from ..measure.candidates import UNCOUNTED, uncounted_in
from ..measure.measured import Measurements, Metrics
from ..measure.radiomics import Radiomics
from .measure_inputs import Scans


@dataclass(frozen=True, eq=False)
class MeasureResult:
    measurements: Measurements
    scans: Scans
    cut_off: list[str] | None
    """None without a scan to check against, unless the mask itself shows the cut."""
    notes: list[str]
    made: dict[str, Any] = field(default_factory=dict)
    """Where the AI made the mask: its confidence, scores and models."""
    radiomics: Radiomics | None = None

    @cached_property
    def view(self) -> CaseView:
        return CaseView(self.measurements.contents, self.scans)

    @property
    def segmentation(self) -> Segmentation:
        return self.measurements.contents.segmentation

    @property
    def patient(self) -> Metrics:
        counts: Metrics = {"lesion_count": self.measurements.contents.lesion_count}
        if (uncounted := uncounted_in(self.segmentation)) is not None:
            counts[UNCOUNTED] = uncounted
        scores = {name: value for name, value in self.made.items() if name != "models"}
        return self.measurements.patient | counts | scores

    def summary(self) -> dict[str, Any]:
        found = self.measurements
        radiomics = self.radiomics
        return {
            "organ": found.contents.organ,
            "structures": [structure.summary() for structure in found.structures],
            "lesions": [lesion.summary() for lesion in found.lesions],
            **self.patient,
            "lines_lps": {name: line.ends.tolist() for name, line in found.diameters.items()},
            **({"radiomics": {"settings": radiomics.settings, "features": radiomics.rows}} if radiomics else {}),
            **(found.contents.doubt.details if found.contents.doubt else {}),
            "cut_off": self.cut_off,
            "notes": self.notes,
            "models": self.made.get("models", []),
            "software": f"ProstatePancreasAI {__version__}",
        }
