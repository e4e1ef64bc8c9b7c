"""What a DICOM header says about a scan, in a form that identifies nobody."""

import hmac
import json
import secrets
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

MrSequence = Literal["T2", "T1", "ADC", "diffusion", "other"]
Difference = Literal["patient", "exam", "frame"]

_HEADER_KEY = "ProstatePancreasAI_Acquisition"
# It never leaves this process, so no list of record numbers can be tried against a digest.
_KEY = secrets.token_bytes(32)


def _digest(text: str) -> str:
    return hmac.digest(_KEY, text.encode(errors="replace"), "sha256").hex()[:16] if text else ""


@dataclass(frozen=True)
class Origin:
    """Keyed digests of the patient's id and of the study's and frame of reference's UIDs; empty where not stated."""

    key: str = ""
    """Digests can be compared only if they were made with the same key."""
    patient: str = ""
    exam: str = ""
    frame: str = ""

    @classmethod
    def of(cls, patient_id: str, study_uid: str, frame_uid: str) -> "Origin":
        return cls(*map(_digest, ("key", patient_id.strip().casefold(), study_uid, frame_uid)))


@dataclass(frozen=True)
class Acquisition:
    sequence: MrSequence | None = None
    """None where the header does not say."""
    b_value: float | None = None
    series: str = ""
    """For messages, as in "series 4"."""
    origin: Origin = field(default_factory=Origin)

    def differs_from(self, other: "Acquisition") -> Difference | None:
        """The gravest way in which two scans are known not to belong together."""
        ours = self.origin
        theirs = other.origin
        if ours.key != theirs.key:
            return None
        pairs: dict[Difference, tuple[str, str]] = {
            "patient": (ours.patient, theirs.patient),
            "exam": (ours.exam, theirs.exam),
            "frame": (ours.frame, theirs.frame),
        }
        return next((name for name, (first, second) in pairs.items() if first and second and first != second), None)


def header_fields(modality: str | None, acquisition: Acquisition) -> dict[str, str]:
    return {_HEADER_KEY: json.dumps({"modality": modality, **asdict(acquisition)})}


def from_header_fields(header: Mapping[str, str]) -> tuple[str | None, Acquisition]:
    if _HEADER_KEY not in header:
        return None, Acquisition()
    stated = json.loads(header[_HEADER_KEY])
    return stated.pop("modality"), Acquisition(**(stated | {"origin": Origin(**stated["origin"])}))
