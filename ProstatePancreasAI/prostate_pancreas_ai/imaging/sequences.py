"""Which MR sequence a series is: by its tags first, and by its name second."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from .acquisition import MrSequence

_B_VALUE = re.compile(r"(?:(?<![a-z])[sce]?b|bval(?:ue)?|dwi_?b)[ _=-]?(\d{2,4}|0)(?!\d)")
_ADC = re.compile(r"adc|apparent")
# The e of eADC starts a word, and is not the end of "prostate" or "trace". Philips puts a d before a derived series.
_EXPONENTIAL_ADC = r"((?<![a-z])d?e[\W_]?|(dwi?|diff|dti|focus|e)e|exp[\W_]?)adc|exponential"
_DERIVED_MAP = re.compile(rf"{_EXPONENTIAL_ADC}|t[12][\W_]?map|ktrans")
# In a T2's name these are a flip angle and a breath-hold.
_DIFFUSION_MAP = re.compile(r"(?<![a-z])(exp|fa|colfa|tensor)(?![a-z])")
_DIFFUSION = re.compile(r"diff|dwi|trace|bval|(?<![a-z])(hbv|dw|dti|high.?b)(?![a-z])")
_LOCALIZER = re.compile(r"locali[sz]er|scout|survey|topogram|(?<![a-z])loc(?![a-z])")
_T1, _T2 = (re.compile(rf"(?<![a-z])(ax|tra|sag|cor|[tf]se|[des])?t{digit}(?!\d)") for digit in "12")
_FAT_SUPPRESSED = re.compile(r"(?<![a-z])(s?fs|fat|fatsat|spair|spir|stir|tirm)(?![a-z])")
_SINGLE_SHOT = re.compile(r"haste|ss.?fse|ssh|(?<![a-z])h2d")
_CALCULATED = re.compile(r"calc|synth|comput|magic|(?<![a-z])([cs]dwi|[cs]b\d)")
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "R", "REAL", "I", "IMAGINARY"}
_MAP_TYPES = {
    # The standard's derived pixel contrasts, but for those that are still a weighted image, such as a mean.
    *("DIFFUSION_ANISO", "DIFFUSION_ATTNTD", "DIVISION", "SUBTRACTION", "STD_DEVIATION", "T_TEST", "Z_SCORE"),
    *("T1_MAP", "T2_MAP", "T2_STAR_MAP", "R2_MAP", "R2_STAR_MAP", "SNR_MAP", "FIELD_MAP", "R_COEFFICIENT", "RHO"),
    # The vendors' own words.
    *("ATTNTD", "EADC", "EXP", "FA", "TENSOR", "T1 MAP", "T2 MAP"),
}


@dataclass(frozen=True)
class Protocol:
    """How an image was made, as its header states it."""

    series_uid: str
    number: str
    description: str
    modality: str
    image_type: tuple[str, ...]
    contrast: str
    scanning: str
    sequence_name: str
    options: str
    is_3d: bool
    is_capture: bool
    repetition_ms: float
    identifiers: tuple[str, str, str]
    """The patient's id, and the UIDs of the study and the frame of reference."""

    @property
    def name(self) -> str:
        return self.description.lower()

    @property
    def content(self) -> MrSequence | None:
        """Philips puts maps and phase images in the series that they were made from."""
        kinds = set(self.image_type[2:]) if self.modality == "MR" else set()
        if kinds & (_NOT_MAGNITUDE | _MAP_TYPES):
            return "other"
        return "ADC" if kinds & {"ADC", "ADC_UNSPECIFIED"} else None

    @property
    def is_localizer(self) -> bool:
        return "LOCALIZER" in self.image_type or bool(_LOCALIZER.search(self.name))

    @property
    def may_be_diffusion(self) -> bool:
        return not self.scanning or "EP" in self.scanning or sequence_named(self.name) == "diffusion"

    @property
    def is_derived(self) -> bool:
        return self.image_type[:1] == ("DERIVED",)

    @property
    def is_calculated(self) -> bool:
        return bool(_CALCULATED.search(" ".join((self.name, *self.image_type)).lower()))

    @property
    def is_fat_suppressed(self) -> bool:
        return bool(_FAT_SUPPRESSED.search(f"{self.name} {self.options.lower()}"))

    @property
    def is_single_shot(self) -> bool:
        return bool(_SINGLE_SHOT.search(f"{self.name} {self.sequence_name.lower()}"))


def b_value_named(name: str) -> float | None:
    """The b-value in a name such as "Ax FOCUS b1400", unless it lists several."""
    found = _B_VALUE.findall(name.lower())
    return float(found[0]) if len(found) == 1 and not re.search(rf"{found[0]}[ _,/+-]+\d{{3}}", name) else None


def sequence_named(name: str) -> MrSequence | None:
    """What the name of a series or a file suggests."""
    name = name.lower()
    if _DERIVED_MAP.search(name) or (_DIFFUSION_MAP.search(name) and not _T2.search(name)):
        return "other"
    if _ADC.search(name):
        return "ADC"
    if _DIFFUSION.search(name):
        return "diffusion"
    if _T2.search(name):
        return "T2"
    if _T1.search(name):
        return "T1"
    return "diffusion" if _B_VALUE.search(name) else None


def _weighting(protocol: Protocol, echo_ms: float, named: MrSequence | None) -> MrSequence | None:
    stated = {protocol.contrast, *protocol.image_type}
    has_short_echo = 0 < echo_ms < 30
    if has_short_echo and named == "T2" and "GR" in protocol.scanning:
        return "other"
    # No T2 is ever called a T1, so here the name is heard even against the timing.
    if "T1" in stated or named == "T1" or (has_short_echo and 0 < protocol.repetition_ms < 1000):
        return "T1"
    if has_short_echo or "PROTON_DENSITY" in stated:
        return "other"
    return "T2" if "T2" in stated or echo_ms >= 60 or named == "T2" else None


def sequence_of(protocol: Protocol, echo_ms: float, b_values: Collection[float]) -> MrSequence | None:
    if protocol.modality != "MR":
        return None
    if protocol.content:
        return protocol.content
    named = sequence_named(protocol.name)
    # An ADC often keeps a b-value of the images that it was made from.
    if named in ("ADC", "other") and len(b_values) < 2 and "TRACEW" not in protocol.image_type:
        return named
    # Philips and GE state b = 0 for every sequence.
    if any(b_values) or {"DIFFUSION", "TRACEW"} & {protocol.contrast, *protocol.image_type}:
        return "diffusion"
    if named == "diffusion":
        return "diffusion"
    if "EP" in protocol.scanning:
        return "diffusion" if b_values else "other"
    return _weighting(protocol, echo_ms, named)
