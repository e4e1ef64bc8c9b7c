from .assist import AssistLogic
from .bias import BiasCorrectionLogic
from .classification import ClassificationLogic
from .comparison import ComparisonLogic
from .review import ReviewLogic
from .runtime import Runtime
from .segmentation import SegmentationLogic

__all__ = [
    "AssistLogic",
    "BiasCorrectionLogic",
    "ClassificationLogic",
    "ComparisonLogic",
    "ReviewLogic",
    "Runtime",
    "SegmentationLogic",
]
