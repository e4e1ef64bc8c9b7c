"""The space in which the engine sees a volume, and the way back from it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import slicer
import vtk

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.volume import swap_lps_ras


@dataclass(frozen=True, eq=False)
class Frame:
    """World space, unless the volume is warped: then its own space, with the warp applied to what is made from it."""

    transformNode: Any = None
    toEngine: np.ndarray = field(default_factory=lambda: np.eye(4))
    """From the volume's own RAS to the engine's RAS."""

    @classmethod
    def of(cls, volume: Any) -> "Frame":
        if volume is None or volume.GetImageData() is None:
            raise InputError("Choose a volume that holds an image.")
        parent = volume.GetParentTransformNode()
        if parent is None or not parent.IsTransformToWorldLinear():
            return cls(parent)
        return cls(parent, slicer.util.arrayFromTransformMatrix(parent, toWorld=True))

    @property
    def warped(self) -> bool:
        return self.transformNode is not None and not self.transformNode.IsTransformToWorldLinear()

    def beside(self, volume: Any) -> "Frame":
        """The frame of another volume that the engine must see in this same space."""
        other = Frame.of(volume)
        if (self.warped or other.warped) and other.transformNode is not self.transformNode:
            raise InputError(f"{volume.GetName()} is warped against the other volumes. Harden that transform first.")
        return other

    def affineOf(self, volume: Any) -> np.ndarray:
        return swap_lps_ras(self.toEngine @ matrixFrom(volume.GetIJKToRASMatrix))

    def withoutTransform(self, engineAffine: np.ndarray) -> np.ndarray:
        """The same voxels in the volume's own LPS."""
        return swap_lps_ras(np.linalg.inv(self.toEngine) @ swap_lps_ras(engineAffine))

    def ijkToRas(self, engineAffine: np.ndarray) -> Any:
        return slicer.util.vtkMatrixFromArray(swap_lps_ras(self.withoutTransform(engineAffine)))

    def transformFrom(self, transformNode: Any) -> Any:
        """From the space under `transformNode`, or from the world if that is None, to the engine's RAS."""
        transform = vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            transformNode, self.transformNode if self.warped else None, transform
        )
        return transform

    def adopt(self, node: Any) -> None:
        if self.transformNode is not None:
            node.SetAndObserveTransformNodeID(self.transformNode.GetID())


WORLD = Frame()


def matrixFrom(getter: Any) -> np.ndarray:
    """For the VTK methods that fill in a matrix."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def addNode(className: str, name: str) -> Any:
    scene = slicer.mrmlScene
    return scene.AddNewNodeByClass(
        className, scene.GenerateUniqueName(name) if scene.GetFirstNodeByName(name) else name
    )
