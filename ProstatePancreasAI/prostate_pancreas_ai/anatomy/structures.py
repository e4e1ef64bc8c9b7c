"""The structures we know by meaning: titles, colours and codes."""

import colorsys
import re
import unicodedata
import zlib
from dataclasses import dataclass
from functools import lru_cache

from .structure_names import FILLERS, NAMES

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
    """`scheme^value^meaning`, as in Slicer's terminology tag. Empty for a structure that only a user has named."""
    category: str = _ANATOMY
    part_of: str = ""
    """The structure that it counts towards, where it is finer than those that our models draw."""

    @property
    def terminology(self) -> str:
        if not self.code:
            return ""
        return f"{TERMINOLOGY_NAME}~{self.category}~{self.code}~^^~Anatomic codes - DICOM master list~^^~^^"


_ARTERY, _VEIN = (0.85, 0.3, 0.2), (0.25, 0.45, 0.8)
_PANCREAS = (0.98, 0.71, 0.44)

STRUCTURES = {
    structure.key: structure
    for structure in (
        Structure("gland", "Prostate", (0.9, 0.62, 0.55), "SCT^41216001^Prostate"),
        Structure(
            "peripheral_zone", "Peripheral zone", (0.34, 0.71, 0.91), "SCT^279706003^Peripheral zone of the prostate"
        ),
        # SNOMED CT has no code for the transition and central zones together; the larger one stands for both.
        Structure("central_gland", "Central gland", (0.9, 0.62, 0.0), "SCT^399384005^Transition zone of the prostate"),
        # DICOM's lists code the central zone only by side, so this code is our own.
        Structure(
            "central_zone",
            "Central zone",
            (0.0, 0.62, 0.45),
            "99PPAI^CZ^Central zone of the prostate",
            part_of="central_gland",
        ),
        Structure(
            "anterior_stroma",
            "Anterior stroma",
            (0.8, 0.47, 0.65),
            "SCT^717025007^Anterior fibromuscular stroma of prostate",
            part_of="central_gland",
        ),
        Structure("organ", "Whole pancreas", _PANCREAS, "SCT^15776009^Pancreas"),
        Structure("pancreas", "Pancreas", _PANCREAS, "SCT^15776009^Pancreas"),
        Structure("pancreas_head", "Pancreas head", _PANCREAS, "SCT^64163001^Head of pancreas", part_of="pancreas"),
        Structure("pancreas_body", "Pancreas body", _PANCREAS, "SCT^40133006^Body of pancreas", part_of="pancreas"),
        Structure("pancreas_tail", "Pancreas tail", _PANCREAS, "SCT^73239005^Tail of pancreas", part_of="pancreas"),
        Structure("tumor", "Tumor", (0.84, 0.15, 0.45), "SCT^4147007^Mass", _ALTERED),
        Structure("seminal_vesicles", "Seminal vesicles", (0.96, 0.67, 0.58), "SCT^64739004^Seminal vesicle"),
        Structure("urethra", "Urethra", (0.94, 0.89, 0.26), "SCT^13648007^Urethra"),
        Structure("pancreatic_duct", "Pancreatic duct", (0.94, 0.89, 0.26), "SCT^69930009^Pancreatic duct"),
        Structure("bile_duct", "Common bile duct", (0.0, 0.62, 0.45), "SCT^79741001^Common bile duct"),
        Structure("aorta", "Aorta", _ARTERY, "SCT^15825003^Aorta"),
        Structure("celiac_trunk", "Celiac trunk", _ARTERY, "SCT^57850000^Celiac artery"),
        Structure(
            "superior_mesenteric_artery",
            "Superior mesenteric artery",
            _ARTERY,
            "SCT^42258001^Superior mesenteric artery",
        ),
        Structure("hepatic_artery", "Common hepatic artery", _ARTERY, "SCT^66559000^Common hepatic artery"),
        Structure("splenic_artery", "Splenic artery", _ARTERY, "SCT^22083002^Splenic artery"),
        Structure("inferior_vena_cava", "Inferior vena cava", _VEIN, "SCT^64131007^Inferior vena cava"),
        Structure("portal_vein", "Portal vein", _VEIN, "SCT^32764006^Portal vein"),
        Structure("splenic_vein", "Splenic vein", _VEIN, "SCT^35819009^Splenic vein"),
        Structure(
            "portal_vein_and_splenic_vein",
            "Portal vein and splenic vein",
            _VEIN,
            "SCT^110765007^Portal vein and splenic vein",
        ),
        Structure(
            "superior_mesenteric_vein", "Superior mesenteric vein", _VEIN, "SCT^90771006^Superior mesenteric vein"
        ),
        Structure("duodenum", "Duodenum", (0.55, 0.75, 0.35), "SCT^38848004^Duodenum"),
        Structure("stomach", "Stomach", (0.8, 0.6, 0.75), "SCT^69695003^Stomach"),
        Structure("liver", "Liver", (0.65, 0.42, 0.33), "SCT^10200004^Liver"),
        Structure("spleen", "Spleen", (0.55, 0.42, 0.7), "SCT^78961009^Spleen"),
        Structure("kidney_left", "Left kidney", (0.35, 0.7, 0.68), "SCT^18639004^Left kidney"),
        Structure("kidney_right", "Right kidney", (0.35, 0.7, 0.68), "SCT^9846003^Right kidney"),
    )
}
ARTERIES = tuple(key for key, structure in STRUCTURES.items() if structure.color == _ARTERY)
VEINS = tuple(key for key, structure in STRUCTURES.items() if structure.color == _VEIN)


NEIGHBOURS = {
    "aorta": 3,
    "inferior_vena_cava": 4,
    "portal_vein_and_splenic_vein": 5,
    "duodenum": 6,
    "stomach": 7,
}
"""What can be drawn around the pancreas, with each structure's value in a plain label map."""


def plain_name(name: str) -> str:
    """A name without its letter case and punctuation."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


def _words(name: str) -> list[str]:
    """Without letter case, accents and punctuation."""
    letters = unicodedata.normalize("NFKD", name)
    return plain_name("".join(letter for letter in letters if not unicodedata.combining(letter))).split("_")


# Tissue, which Slicer gives every new segment; organ; anatomical structure; altered structure. In SCT and in SRT.
_VAGUE_CODES = (
    "85756007",
    "T-D0050",
    "113343008",
    "T-D0060",
    "123037004",
    "91723000",
    "T-D000A",
    "49755003",
    "M-01000",
)
_BY_CODE = {tuple(structure.code.split("^")[:2]): key for key, structure in STRUCTURES.items()}
_BY_NAME = {
    "".join(_words(name)): key
    for key, structure in STRUCTURES.items()
    for name in (key, structure.title, *NAMES.get(key, "").split(","))
    if name
}


def structure_of(key: str) -> Structure:
    """Any other structure than ours takes its title and a lasting colour from its name."""
    if key in STRUCTURES:
        return STRUCTURES[key]
    hue = zlib.crc32(key.encode()) % 360 / 360
    return Structure(key, key.replace("_", " ").capitalize(), colorsys.hsv_to_rgb(hue, 0.65, 0.85), code="")


def title_of(name: str) -> str:
    return STRUCTURES[name].title if name in STRUCTURES else name


def counts_towards(key: str | None) -> str | None:
    """The central gland for the central zone, say. Most structures count towards themselves."""
    return (STRUCTURES[key].part_of or key) if key in STRUCTURES else key or None


@lru_cache(maxsize=4096)
def key_for_name(name: str) -> str | None:
    if re.search(r"\+\s*\d", name):  # "Prostate+5" has a margin
        return None
    words = [word for word in _words(name) if word not in FILLERS]
    whole_name = "".join(words)
    if whole_name in _BY_NAME:
        return _BY_NAME[whole_name]
    # People number their lesions, and add a side, a zone or a score.
    for count in (1, 2):
        if _BY_NAME.get("".join(words[:count]).rstrip("0123456789")) == "tumor" and _describe_a_lesion(words[count:]):
            return "tumor"
    rest = [word for word in words if word != "of" and not word.isdecimal()]
    beside_prostate = [word for word in rest if word == "gland" or _BY_NAME.get(word) != "gland"]
    return _BY_NAME.get("".join(rest)) if beside_prostate == rest else _within_prostate(beside_prostate)


def _within_prostate(words: list[str]) -> str | None:
    """From the words beside "prostate". Its CTV is the gland itself, but a PTV has a margin."""
    if words in ([], ["ctv"]):
        return "gland"
    key = _BY_NAME.get("".join(words))
    # "Prostate SV" is the gland with the vesicles, and "GTV prostate" may be the gland or a lesion in it.
    is_within = counts_towards(key) in ("gland", "peripheral_zone", "central_gland", "tumor", "urethra")
    return key if is_within and "gtv" not in words else None


def _describe_a_lesion(words: list[str]) -> bool:
    place_or_score = r"\d+|[a-z]|left|right|pz|tz|cz|apex|mid|base|pi|rads\d?|pirads\d?|isup|exploratory"
    return all(_BY_NAME.get(word) == "tumor" or re.fullmatch(place_or_score, word) for word in words)


def coded_type(terminology: str) -> tuple[str, ...] | None:
    """The type and its modifier in a terminology tag; None for a code that fits any structure."""
    fields = terminology.split("~")
    if len(fields) < 4:
        return None
    code, modifier = (tuple(field.split("^")[:2]) for field in fields[2:4])
    if not all(code) or code[-1] in _VAGUE_CODES:
        return None
    return code + modifier if all(modifier) else code


def key_for_terminology(terminology: str) -> str | None:
    """By its code, or for a code that we lack, by the words that come with it."""
    code = coded_type(terminology)
    if code is None or code in _BY_CODE:
        return _BY_CODE.get(code or ())
    meaning, modifier = (field.split("^")[-1] for field in terminology.split("~")[2:4])
    return key_for_name(f"{modifier} {meaning}") or key_for_name(f"{meaning} {modifier}")


def key_for(name: str, terminology: str) -> str | None:
    """A code outranks the name, also where it is of a structure that we do not know."""
    return key_for_terminology(terminology) if coded_type(terminology) else key_for_name(name)
