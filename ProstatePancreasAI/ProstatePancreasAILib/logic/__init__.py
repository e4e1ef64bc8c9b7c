from .assist import AssistLogic
from .bias import BiasCorrectionLogic
from .classification import ClassificationLogic
from .comparison import ComparisonLogic
from .dicom import DicomLogic
from .measurement import MeasurementLogic
from .review import ReviewLogic
from .runtime import Runtime
from .segmentation import SegmentationLogic
from .training import TrainingLogic

__all__ = [
    "AssistLogic",
    "BiasCorrectionLogic",
    "ClassificationLogic",
    "ComparisonLogic",
    "DicomLogic",
    "MeasurementLogic",
    "ReviewLogic",
    "Runtime",
    "SegmentationLogic",
    "TrainingLogic",
]
