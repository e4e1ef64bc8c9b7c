"""Each recipe's module and default number of steps. This file needs no torch."""

RECIPES = {
    "prostate-zones": ("prostate_zones", 5000),
    "pancreas-organ": ("pancreas_organ", 4000),
    "pancreas-tumor": ("pancreas_tumor", 2500),
    "pancreas-meita": ("pancreas_meita", 700),
}
