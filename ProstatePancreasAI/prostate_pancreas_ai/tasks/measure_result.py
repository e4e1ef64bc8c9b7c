"""What `measure` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict, cast

from .. import __version__
from ..figures.case_view import CaseView
from ..imaging.segments import Segmentation
from ..measure.candidates import UNCOUNTED, uncounted_in
from ..measure.measured import Measurements, Metrics
from ..measure.radiomics import Radiomics
from ..measure.rows import MeasuredLesion, MeasuredStructure
from .measure_inputs import Scans


class AiDetails(TypedDict, total=False):
    """Empty, unless the AI made the mask."""

    confidence: float | None
    models: list[dict[str, str | float]]
    models_disagree: bool
    patient_score: float | None
    threshold: float | None


@dataclass(frozen=True, eq=False)
class MeasureResult:
    measurements: Measurements
    scans: Scans
    cut_off: list[str] | None
    """None without a scan to check against, unless the mask itself shows the cut."""
    notes: list[str]
    made: AiDetails = field(default_factory=AiDetails)
    radiomics: Radiomics | None = None

    @cached_property
    def view(self) -> CaseView:
        return CaseView(self.measurements.contents, self.scans)

    @property
    def segmentation(self) -> Segmentation:
        return self.measurements.contents.segmentation

    @property
    def structures(self) -> list[MeasuredStructure]:
        return [cast(MeasuredStructure, structure.summary()) for structure in self.measurements.structures]

    @property
    def lesions(self) -> list[MeasuredLesion]:
        return [cast(MeasuredLesion, lesion.summary()) for lesion in self.measurements.lesions]

    @property
    def patient(self) -> Metrics:
        counts: Metrics = {"lesion_count": self.measurements.contents.lesion_count}
        if (uncounted := uncounted_in(self.segmentation)) is not None:
            counts[UNCOUNTED] = uncounted
        scores = {name: value for name, value in self.made.items() if name != "models"}
        return self.measurements.patient | counts | cast(Metrics, scores)

    def summary(self) -> dict[str, Any]:
        found = self.measurements
        radiomics = self.radiomics
        return {
            "organ": found.contents.organ,
            "structures": self.structures,
            "lesions": self.lesions,
            **self.patient,
            "lines_lps": {name: line.ends.tolist() for name, line in found.diameters.items()},
            **({"radiomics": {"settings": radiomics.settings, "features": radiomics.rows}} if radiomics else {}),
            **(found.contents.doubt.details if found.contents.doubt else {}),
            "cut_off": self.cut_off,
            "notes": self.notes,
            "models": self.made.get("models", []),
            "software": f"ProstatePancreasAI {__version__}",
        }
