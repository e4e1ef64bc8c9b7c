"""How public data sets number their masks, and how we do."""

from .legend import Legend
from .targets import PRESETS, Target

_ADRENALS = "adrenal_gland_right adrenal_gland_left"
_BTCV_TO_9 = "spleen kidney_right kidney_left gallbladder esophagus liver stomach aorta inferior_vena_cava"


def _sides(*names: str, first: str = "left", second: str = "right") -> str:
    return " ".join(f"{name}_{side}" for name in names for side in (first, second))


def _series(prefix: str, first: int, last: int) -> str:
    step = 1 if last > first else -1
    return " ".join(f"{prefix}{number}" for number in range(first, last + step, step))


# The names of the values from 1 up.
_NUMBERINGS = {
    # Its authors' MONAI bundle, prostate_mri_anatomy.
    "prostate158": "central_gland peripheral_zone",
    # DIAGNijmegen/picai_labels: 2 to 5 are ISUP grades, and 1 is a significant lesion without a grade.
    "pi-cai": f"lesion {_series('lesion_ISUP_', 2, 5)}",
    # DIAGNijmegen/panorama_labels.
    "panorama": "tumor veins arteries pancreas pancreatic_duct bile_duct",
    "btcv": f"{_BTCV_TO_9} portal_vein_and_splenic_vein pancreas {_ADRENALS}",
    "amos": f"{_BTCV_TO_9} pancreas {_ADRENALS} duodenum urinary_bladder prostate_or_uterus",
    # 14 came with FLARE23, and is no pancreatic tumor unless it lies there.
    "flare": f"""liver kidney_right spleen pancreas aorta inferior_vena_cava {_ADRENALS} gallbladder esophagus stomach
        duodenum kidney_left any_organ_tumor""",
    # The task "total" of version 2, in its map_to_binary.py.
    "totalsegmentator": f"""spleen kidney_right kidney_left gallbladder liver stomach pancreas {_ADRENALS}
        lung_upper_lobe_left lung_lower_lobe_left lung_upper_lobe_right lung_middle_lobe_right lung_lower_lobe_right
        esophagus trachea thyroid_gland small_bowel duodenum colon urinary_bladder prostate {_sides("kidney_cyst")}
        sacrum vertebrae_S1 {_series("vertebrae_L", 5, 1)} {_series("vertebrae_T", 12, 1)}
        {_series("vertebrae_C", 7, 1)} heart aorta pulmonary_vein brachiocephalic_trunk
        {_sides("subclavian_artery", "common_carotid_artery", first="right", second="left")}
        {_sides("brachiocephalic_vein")} atrial_appendage_left superior_vena_cava inferior_vena_cava
        portal_vein_and_splenic_vein {_sides("iliac_artery", "iliac_vena", "humerus", "scapula", "clavicula")}
        {_sides("femur", "hip")} spinal_cord {_sides("gluteus_maximus", "gluteus_medius", "gluteus_minimus")}
        {_sides("autochthon", "iliopsoas")} brain skull {_series("rib_left_", 1, 12)} {_series("rib_right_", 1, 12)}
        sternum costal_cartilages""",
}


def documented_names(target: Target) -> dict[int, str]:
    """The values of the label maps that we write."""
    names = {value: key for key, value in target.neighbours.items()}
    return names | dict(enumerate(target.structures, 1))


# In the order in which they are suggested.
_NAMES = {preset: dict(enumerate(names.split(), 1)) for preset, names in _NUMBERINGS.items()}
_NAMES |= {f"ppai-{organ}": documented_names(target) for organ, target in PRESETS.items()}
# The dataset.json of Task05 and of Task07.
_NAMES["decathlon-prostate"] = {1: "peripheral_zone", 2: "central_gland"}
_NAMES["decathlon-pancreas"] = {1: "pancreas", 2: "tumor"}
LEGEND_PRESETS = {preset: Legend(names, preset=preset) for preset, names in _NAMES.items()}
