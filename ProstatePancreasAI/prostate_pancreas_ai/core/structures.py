"""The structures we know by meaning: names, colours, codes and what people call them."""

import re
from dataclasses import dataclass

TERMINOLOGY_NAME = "Segmentation category and type - ProstatePancreasAI"
_ANATOMY = "SCT^123037004^Anatomical Structure"
_ALTERED = "SCT^49755003^Morphologically Altered Structure"

Color = tuple[float, float, float]


@dataclass(frozen=True)
class Structure:
    key: str
    title: str
    color: Color
    code: str
    """`scheme^value^meaning`, as in Slicer's terminology tag."""
    aliases: tuple[str, ...] = ()
    category: str = _ANATOMY

    @property
    def terminology(self) -> str:
        return f"{TERMINOLOGY_NAME}~{self.category}~{self.code}~^^~Anatomic codes - DICOM master list~^^~^^"


STRUCTURES = {
    structure.key: structure
    for structure in (
        Structure(
            "gland",
            "Prostate",
            (0.9, 0.62, 0.55),
            "SCT^41216001^Prostate",
            ("whole gland", "wg", "prostate gland", "whole prostate"),
        ),
        Structure(
            "peripheral_zone",
            "Peripheral zone",
            (0.34, 0.71, 0.91),
            "SCT^279706003^Peripheral zone of the prostate",
            ("pz", "peripheral"),
        ),
        # SNOMED CT has no code for the transition and central zones together; the larger one stands for both.
        Structure(
            "central_gland",
            "Central gland",
            (0.9, 0.62, 0.0),
            "SCT^399384005^Transition zone of the prostate",
            ("cg", "tz", "transition zone", "transitional zone"),
        ),
        Structure("organ", "Whole pancreas", (0.98, 0.71, 0.44), "SCT^15776009^Pancreas"),
        Structure("pancreas", "Pancreas", (0.98, 0.71, 0.44), "SCT^15776009^Pancreas", ("parenchyma",)),
        Structure(
            "tumor",
            "Tumor",
            (0.84, 0.15, 0.45),
            "SCT^4147007^Mass",
            ("tumour", "mass", "lesion", "cancer", "pancreas tumor", "pancreatic tumor", "prostate cancer"),
            _ALTERED,
        ),
    )
}


@dataclass(frozen=True)
class Organ:
    whole: str
    parts: tuple[str, ...]
    """In the order of their values in a plain label map, from 1."""
    modality: str
    default_model: str
    published_model: str
    """Offered when ours declines a scan."""


ORGANS = {
    "prostate": Organ("gland", ("peripheral_zone", "central_gland"), "MR", "prostate-zones", "monai-prostate"),
    "pancreas": Organ("organ", ("pancreas", "tumor"), "CT", "pancreas-organ", "monai-pancreas"),
}


def plain_name(name: str) -> str:
    """A name without its letter case and punctuation."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


_BY_CODE = {tuple(structure.code.split("^")[:2]): key for key, structure in STRUCTURES.items()}
_BY_NAME = {
    plain_name(name): key
    for key, structure in STRUCTURES.items()
    for name in (key, structure.title, *structure.aliases)
}


def title_of(name: str) -> str:
    return STRUCTURES[name].title if name in STRUCTURES else name


def key_for_name(name: str) -> str | None:
    plain = plain_name(name)
    # People number their lesions, and only their lesions.
    if _BY_NAME.get(plain.rstrip("0123456789_")) == "tumor":
        return "tumor"
    return _BY_NAME.get(plain) or _BY_NAME.get(plain.removeprefix("prostate_"))


def coded_type(terminology: str) -> tuple[str, ...] | None:
    """The type and its modifier in a terminology tag; None for the "Tissue" that Slicer gives every new segment."""
    fields = terminology.split("~")
    if len(fields) < 4:
        return None
    code, modifier = (tuple(field.split("^")[:2]) for field in fields[2:4])
    if not all(code) or code[-1] in ("85756007", "T-D0050"):
        return None
    return code + modifier if all(modifier) else code


def key_for_terminology(terminology: str) -> str | None:
    return _BY_CODE.get(coded_type(terminology) or ())
