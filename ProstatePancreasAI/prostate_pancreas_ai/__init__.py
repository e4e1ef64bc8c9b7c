"""Prostate MRI and pancreas CT for research. See docs/command-and-api.md.

Names load on first use, so that importing the package costs nothing and needs only what the caller uses.
"""

import importlib
import sys
from types import ModuleType
from typing import Any

from .core import no_telemetry  # noqa: F401

__version__ = "0.4.0"

_HOMES = {
    "InputError": "core.errors",
    "NoConfidentResult": "core.errors",
    "Volume": "imaging.volume",
    "read_volume": "imaging.reading",
    "read_segmentation": "imaging.formats.segment_files",
    "list_models": "models.catalogue",
    "install_model": "tasks.choose_model",
    "make_default": "tasks.choose_model",
    "on_device": "models.device",
    "run_demo": "demo.run",
    "convert": "tasks.convert",
    "export_nnunet": "batch.nnunet_export",
    "segment": "tasks.segment",
    "assist": "tasks.assist",
    "refine": "tasks.refine",
    "measure": "tasks.measure",
    "follow_up": "tasks.follow_up.run",
    "analyze": "tasks.analyze",
    "compare": "tasks.compare",
    "agreement": "review.agreement.one_case",
    "classify_pancreas": "tasks.classify.pancreas",
    "classify_prostate": "tasks.classify.prostate",
    "correct_bias": "tasks.correct_bias",
    "tissue_maps": "tasks.tissue_maps",
    "enhance": "tasks.enhance",
    "batch_correct_bias": "batch.correct_bias",
    "batch_segment": "batch.segment",
    "batch_measure": "batch.measure",
    "batch_follow_up": "batch.follow_up",
    "batch_compare": "batch.compare",
    "batch_classify": "batch.classify",
    "batch_agree": "review.agreement.batch",
    "start_review": "review.workflow.start",
    "adjudicate": "review.workflow.adjudication",
    "review_masks": "review.workflow.masks",
    "import_masks": "review.workflow.importing",
    "review_progress": "review.workflow.outlook",
    "learn_from_review": "training.learning",
    "train": "training.train",
    "evaluate": "training.evaluation.evaluate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Python binds each folder that it imports to its name here, and `measure` must stay the function.
        if name not in _HOMES or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
