"""Volume nodes to and from the engine."""

from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.volume import Grid, Volume

from .frames import WORLD, Frame, addNode
from .headers import headerOf, keepHeader, realWorldFactor


def volumeFromNode(node: Any, frame: Frame) -> Volume:
    if node.GetImageData().GetNumberOfScalarComponents() > 1:
        raise InputError(f"{node.GetName()} has several values per voxel (RGB or a series). Choose a grey 3D volume.")
    array = slicer.util.arrayFromVolume(node)
    factor = realWorldFactor(node)
    return Volume(array if factor == 1 else array * factor, frame.affineOf(node), *headerOf(node))


def gridOf(node: Any) -> Grid:
    return Grid(node.GetImageData().GetDimensions()[::-1], Frame.of(node).affineOf(node))


def exportVolume(node: Any, path: Path, frame: Frame) -> Path:
    volume = volumeFromNode(node, frame)
    write_image_file(volume, path, volume.header_fields(), compress=False)
    return path


def exportBeside(node: Any, path: Path, frame: Frame) -> Path | None:
    """A further volume, if there is one, in the space of the main one."""
    return exportVolume(node, path, frame.beside(node)) if node else None


def addVolumeNode(volume: Volume, name: str, frame: Frame = WORLD) -> Any:
    node = addNode("vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(frame.ijkToRas(volume.affine))
    slicer.util.updateVolumeFromArray(node, volume.array)
    node.CreateDefaultDisplayNodes()
    frame.adopt(node)
    keepHeader(node, volume.modality, volume.acquisition)
    return node


def displayAsHeatMap(node: Any, top: float) -> None:
    """A fixed scale, so that a low score never looks like a high one."""
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, top)
    display.SetThreshold(0.05 * top, 2)
    display.SetApplyThreshold(True)
