"""Prostate MRI and pancreas CT for research. See docs/command-and-api.md.

Names load on first use, so that importing the package costs nothing and needs only what the caller uses.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "InputError": "errors",
    "NoConfidentResult": "errors",
    "Volume": "imaging.volume",
    "read_volume": "imaging.reading",
    "read_segmentation": "imaging.segment_files",
    "list_models": "models.catalogue",
    "on_device": "models.device",
    "convert": "imaging.convert",
    "export_nnunet": "cohort.nnunet_export",
    "segment": "segmentation.segment",
    "assist": "prompted.session",
    "compare": "comparison.compare",
    "agreement": "comparison.readers",
    "classify_pancreas": "classification.pancreas",
    "classify_prostate": "classification.prostate",
    "correct_bias": "bias.correct",
    "tissue_maps": "hybrid.maps",
    "enhance": "imaging.enhancement",
    "batch_correct_bias": "cohort.batch_bias",
    "batch_segment": "cohort.batch_segment",
    "batch_compare": "cohort.batch_compare",
    "batch_classify": "cohort.batch_classify",
    "train": "training.train",
    "evaluate": "evaluation.evaluate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
