"""What is outlined, as data. The prostate and the pancreas are presets, and any other structures can be named.

A target travels as its name, in options, cards and reviews: "pancreas", "liver", "liver,tumor" or "prostate,urethra".
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from ..core.errors import InputError
from .structures import ARTERIES, NEIGHBOURS, VEINS, counts_towards, key_for_name, plain_name

ANY_MODALITY = "any"
_MISSPELT = 0.87


@dataclass(frozen=True)
class Target:
    organ: str
    """The preset, or else the first structure."""
    whole: str
    """The structure that is all of it."""
    parts: tuple[str, ...] = ()
    """The structures that fill the whole between them."""
    others: tuple[str, ...] = ()
    """Further structures that were named with it, and are no parts of it."""
    modality: str = ANY_MODALITY
    plausible_ml: tuple[float, float] | None = None
    shortest_mm: float = 0.0
    """A whole organ's longest side is at least this."""
    least_box_fill: float = 0.33
    """The share of a user's box that the organ's own box must fill, for Assist to propose the organ."""
    cut_share: float = 0.25
    """An organ that merely ends at a scan's edge has a cross-section there below this share of its largest."""
    neighbours: Mapping[str, int] = field(default_factory=dict, hash=False)
    """What can be drawn around it, with each structure's value in a plain label map."""
    shown: tuple[str, ...] = ()
    """The structures that a picture of it outlines, besides `structures`."""
    metrics_module: str = ""
    """The module in `measure` whose `add_metrics` measures what is particular to this organ."""
    default_model: str = ""
    published_model: str = ""
    """Offered when ours declines a scan."""

    @property
    def name(self) -> str:
        return ",".join((self.organ, *self.others))

    @property
    def title(self) -> str:
        """For use inside a sentence."""
        return self.name.replace("_", " ").replace(",", ", ")

    @property
    def first_title(self) -> str:
        return self.organ.replace("_", " ")

    @property
    def is_preset(self) -> bool:
        return self.organ in PRESETS

    @property
    def structures(self) -> tuple[str, ...]:
        """What is drawn, in the order of the values in a plain label map, from 1."""
        return (*(self.parts or (self.whole,)), *self.others)

    @property
    def members(self) -> tuple[str, ...]:
        """The structures that count as the organ itself."""
        return (self.whole, *self.parts)

    @property
    def healthy_parts(self) -> tuple[str, ...]:
        return tuple(part for part in self.parts if part != "tumor")

    @property
    def undivided(self) -> str:
        """What an outline of the whole is called where nothing divides it: "gland", "pancreas" or "liver"."""
        return self.healthy_parts[0] if len(self.healthy_parts) == 1 else self.whole

    @property
    def has_zones(self) -> bool:
        """Its parts are all healthy tissue, so that its lesions lie on top of them."""
        return len(self.healthy_parts) > 1

    @property
    def may_be_absent(self) -> bool:
        """A scan without a lesion is a result. One without its organ is not."""
        return self.whole == "tumor"

    def covers(self, key: str | None) -> bool:
        """Whether a structure counts towards the organ. A preset's lesions lie inside it."""
        return key in self.members or counts_towards(key) in self.members or (self.is_preset and key == "tumor")


PROSTATE = Target(
    organ="prostate",
    whole="gland",
    parts=("peripheral_zone", "central_gland"),
    modality="MR",
    plausible_ml=(8, 400),
    shortest_mm=25,
    shown=("central_zone", "anterior_stroma", "urethra", "seminal_vesicles"),
    metrics_module="prostate_metrics",
    default_model="prostate-zones",
    published_model="monai-prostate",
)
PANCREAS = Target(
    organ="pancreas",
    whole="organ",
    parts=("pancreas", "tumor"),
    modality="CT",
    plausible_ml=(15, 300),
    shortest_mm=50,
    least_box_fill=0.12,  # SAM cannot follow it from a box alone, so even a part of it is the better start
    cut_share=0.1,  # it is slender, so much of it can lie beyond a small cross-section
    neighbours=NEIGHBOURS,
    shown=("pancreatic_duct", "bile_duct", *ARTERIES, *VEINS),
    metrics_module="pancreas_metrics",
    default_model="pancreas-organ",
    published_model="totalsegmentator",
)
PRESETS = {target.organ: target for target in (PROSTATE, PANCREAS)}


def preset_for(modality: str) -> Target:
    """What a scan is taken to show where nothing names a target."""
    return next(preset for preset in PRESETS.values() if preset.modality == modality)


def structure_key(name: str) -> str:
    """Ours where we know the name, and otherwise the name itself, without letter case and punctuation."""
    return key_for_name(name) or plain_name(name)


def target_of(name: str) -> Target:
    """From a preset's name, or from the names of structures with commas between them."""
    if name in PRESETS:
        return PRESETS[name]
    return target_with(name.split(","))


def target_with(names: Iterable[str]) -> Target:
    """The first name is the organ. A preset covers its own parts, wherever they are listed."""
    keys = [structure_key(name) for name in names]
    if not keys or not all(keys):
        raise InputError("Name what is outlined: prostate, pancreas, or structures with commas between them.")
    if keys[0] not in PRESETS and (near := get_close_matches(keys[0], PRESETS, 1, _MISSPELT)):
        raise InputError(f"{keys[0]!r} looks like a misspelling of {near[0]}. Correct it.")
    presets = [preset for preset in PRESETS.values() if keys[0] in (preset.whole, preset.undivided)]
    target = presets[0] if presets else Target(organ=keys[0], whole=keys[0])
    others = [key for key in keys[1:] if key != target.whole and counts_towards(key) not in target.members]
    return replace(target, others=tuple(dict.fromkeys(others)))
