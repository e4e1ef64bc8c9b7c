"""Names that the panels need too. This file imports nothing."""

DEFAULT_FINDINGS_MODEL = "prostate-findings"
DEFAULT_LESION_MODEL = "prostate-lesions"
DEFAULT_PANCREAS_CLASSIFIER = "pancreas-meita"
TISSUE_MAPS = (
    "epithelium_fraction",
    "lumen_fraction",
    "epithelium_diffusivity",
    "stroma_diffusivity",
    "epithelium_t2",
    "stroma_t2",
)
