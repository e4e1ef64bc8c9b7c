from .assist import AssistLogic
from .classification import ClassificationLogic
from .comparison import ComparisonLogic
from .review import ReviewLogic
from .runtime import Runtime
from .segmentation import SegmentationLogic

__all__ = ["AssistLogic", "ClassificationLogic", "ComparisonLogic", "ReviewLogic", "Runtime", "SegmentationLogic"]
