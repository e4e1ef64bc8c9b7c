"""The data dictionary: each column's heading, unit and definition."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ..anatomy.structures import ARTERIES, STRUCTURES, VEINS, title_of

ADC_UNIT = "1e-6 mm²/s"


@dataclass(frozen=True)
class Column:
    title: str
    unit: str
    meaning: str
    digits: int = 1

    def text(self, value: object) -> str:
        """For people; files keep every digit."""
        if isinstance(value, float):
            return f"{value:.{self.digits}f}"
        return "" if value is None else title_of(str(value))

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title


_MIDLINE = "on the mid-sagittal plane, along the gland's own axis"
COLUMNS = {
    "case": Column("Case", "", "The case's id"),
    "patient": Column("Patient", "", "The patient's id in the cohort"),
    "split": Column("Split", "", "The cohort's split"),
    "status": Column("Status", "", "ok; declined, where a model was not confident; or failed"),
    "message": Column("Message", "", "Why there is no result, or what to know about it"),
    "mask_source": Column("Mask", "", "The cohort's mask or prediction, or ai for one that was made in this run"),
    "made_by": Column("Made by", "", "How the mask came to be, by its own record: the models, checksums and version"),
    "doubts": Column("Doubts", "", "Reasons to look at this case first"),
    "cut_off": Column("Cut off", "", "The sides at which the scan's edge cuts the organ, so that it is too small"),
    "confidence": Column("Confidence", "", "The Dice that the model expects of its own mask", 2),
    "patient_score": Column("Patient score", "", "The model's score for the patient, from 0 to 1", 2),
    "threshold": Column("Threshold", "", "The score from which the model calls a result positive", 2),
    "performance": Column("Performance", "", "The models that made the mask, and their measured accuracy"),
    "name": Column("Name", "", "The structure, or the lesion's segment. Separate pieces of a segment are numbered"),
    "kind": Column("Kind", "", "structure or lesion"),
    "image": Column("Image", "", "The image that the features are of: image, hu, adc or high_b"),
    "lesion_count": Column(
        "Lesions", "", "The number of lesions. Empty, and not 0, where the mask has no segment for them"
    ),
    "uncounted_candidates": Column(
        "Candidates not counted", "", "How many more the model found, but scored under its threshold"
    ),
    "volume_ml": Column("Volume", "ml", "The number of voxels times the volume of one", 2),
    "longest_axial_mm": Column(
        "Long axis", "mm", "The longest distance between voxel centres on one axial slice, plus one pixel"
    ),
    "short_axis_mm": Column("Short axis", "mm", "The longest chord at a right angle to the long axis, on its slice"),
    "longest_3d_mm": Column("Longest in 3D", "mm", "The longest distance between any voxel centres, plus one pixel"),
    "l_mm": Column("L", "mm", "The lesion's deepest point in DICOM patient coordinates: towards the left"),
    "p_mm": Column("P", "mm", "The same point: towards the back"),
    "s_mm": Column("S", "mm", "The same point: towards the head"),
    "probability": Column("Score", "", "The model's score for the lesion, from 0 to 1", 2),
    "pi_rads": Column("PI-RADS", "", "The category that a reader gave the lesion"),
    "transverse_mm": Column("Transverse", "mm", "The gland's greatest width on an axial slice (PI-RADS v2.1)"),
    "anteroposterior_mm": Column("Anteroposterior", "mm", f"The greatest depth {_MIDLINE} (PI-RADS v2.1)"),
    "longitudinal_mm": Column("Longitudinal", "mm", f"The greatest length {_MIDLINE} (PI-RADS v2.1)"),
    "ellipsoid_volume_ml": Column("Ellipsoid volume", "ml", "The product of the three diameters and 0.52"),
    "transition_zone_index": Column(
        "Transition zone index",
        "",
        "The transition zone's share of the gland. The central gland stands for it unless finer zones are drawn",
        2,
    ),
    "psa": Column("PSA", "ng/ml", "As given"),
    "psa_density": Column("PSA density", "ng/ml per ml", "The PSA over the gland's volume in the mask", 3),
    "psa_density_ellipsoid": Column("PSA density, ellipsoid", "ng/ml per ml", "The PSA over the ellipsoid volume", 3),
    "side": Column("Side", "", "The patient's left or right; both where each side holds a fifth of the lesion"),
    "zone": Column("Zone", "", "The zone that holds most of the lesion"),
    "level": Column("Level", "", "base, middle or apex: the third of the gland's height that holds most of it"),
    "sector": Column("Sector", "", "The main PI-RADS v2.1 sector. Borders within a zone are approximated by geometry"),
    "sectors": Column("Sectors", "", "The main sector, and every other that holds a tenth of the lesion"),
    "capsule_contact_mm": Column(
        "Capsule contact",
        "mm",
        "The longest curve of the gland's axial outline that the lesion follows within 1 mm. "
        "A touch at one point is near 0",
    ),
    "adc_opposite_mean": Column(
        "Opposite ADC", ADC_UNIT, "The mean in the same zone on the other side, on the lesion's slices, lesion-free", 0
    ),
    "adc_ratio": Column("ADC ratio", "", "The lesion's mean ADC over adc_opposite_mean", 2),
    "length_mm": Column("Length", "mm", "Of the pancreas's centre line. Empty for a gland that is cut off", 0),
    "parts_by": Column("Parts by", "", "What set the borders of head, body and tail"),
    "fat_share": Column("Fat share", "", "The share of voxels from -190 to -30 HU, without tumor and duct", 3),
    "pancreatic_duct_width_mm": Column("Pancreatic duct", "mm", "The largest circle in the duct on an axial slice"),
    "bile_duct_width_mm": Column("Bile duct", "mm", "The largest circle in the duct on an axial slice"),
    "part": Column("Part", "", "head, body or tail: the part that holds most of the tumor"),
    "hu_contrast": Column("Contrast", "HU", "The tumor's mean minus that of the gland without tumor and duct", 0),
    "t_size_class": Column(
        "T by size",
        "",
        "TNM 8 by longest_3d_mm: T1a to 5, T1b under 10, T1c to 20, T2 to 40 mm, then T3. Not a stage. "
        "Empty for a model's outline that nobody has edited or accepted",
    ),
}
_FEATURE_FAMILIES = {
    "morph": "Morphology",
    "loc": "Local intensity",
    "stat": "Intensity statistics",
    "ih": "Intensity histogram",
    "cm": "Grey level co-occurrence",
    "rlm": "Grey level run length",
    "szm": "Grey level size zone",
    "dzm": "Grey level distance zone",
    "ngt": "Neighbourhood grey tone difference",
    "ngl": "Neighbouring grey level dependence",
}
_IMAGES = {
    "image": ("Image", "as stored", 1),
    "hu": ("CT", "HU", 0),
    "adc": ("ADC", ADC_UNIT, 0),
    "high_b": ("High b", "as stored", 1),
}
_STATISTICS = {
    "mean": ("mean", "The mean"),
    "median": ("median", "The median"),
    "sd": ("SD", "The sample standard deviation"),
    "p10": ("10th percentile", "The 10th percentile"),
}
for _image, (_title, _unit, _digits) in _IMAGES.items():
    for _key, (_word, _what) in _STATISTICS.items():
        COLUMNS[f"{_image}_{_key}"] = Column(
            f"{_title} {_word}", _unit, f"{_what} of the image's voxels whose centres lie in the mask", _digits
        )
    COLUMNS[f"{_image}_coverage"] = Column(
        f"{_title} coverage", "", "The share of the mask with a value on the image. Under 0.75, statistics are empty", 2
    )
for _key in (*ARTERIES, *VEINS):
    COLUMNS[f"{_key}_contact_degrees"] = Column(
        STRUCTURES[_key].title,
        "degrees",
        "The most of the vessel's circumference that the tumor follows within 1 mm, across its axis. "
        "A touch at one point is 0. Over 180 is encasement",
        0,
    )


def column_for(name: str) -> Column | None:
    """In a row for each patient, a structure's name stands before its column's, as in gland_volume_ml."""
    if name in COLUMNS:
        return COLUMNS[name]
    key = max((key for key in COLUMNS if name.endswith(f"_{key}")), key=len, default=None)
    if key is None:
        return None
    own, structure = COLUMNS[key], title_of(name.removesuffix(f"_{key}"))
    return Column(f"{structure}: {own.title}", own.unit, own.meaning, own.digits)


def _feature(name: str) -> Column:
    family = _FEATURE_FAMILIES.get(name.partition("_")[0], "Other")
    return Column(name, "", f"{family}: the IBSI feature with this tag. radiomics_settings.json has the settings")


def dictionary_rows(table: str, names: Iterable[str], own: Collection[str] = ()) -> list[dict[str, str]]:
    """`own` are the cohort's columns."""
    rows = []
    for name in names:
        if name in own:
            column = Column(name, "", "Copied from the cohort's table")
        else:
            column = COLUMNS.get(name) or (None if table == "radiomics.csv" else column_for(name)) or _feature(name)
        rows.append(
            {"table": table, "column": name, "title": column.title, "unit": column.unit, "meaning": column.meaning}
        )
    return rows
