"""Volume nodes to and from the engine."""

from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.core.errors import InputError
from prostate_pancreas_ai.imaging.image_files import write_image_file
from prostate_pancreas_ai.imaging.suffixes import image_suffix
from prostate_pancreas_ai.imaging.volume import Volume

from .frames import WORLD, Frame, addNode


def volumeFromNode(node: Any, frame: Frame) -> Volume:
    if node.GetImageData().GetNumberOfScalarComponents() > 1:
        raise InputError(f"{node.GetName()} has several values per voxel (RGB or a series). Choose a grey 3D volume.")
    return Volume(slicer.util.arrayFromVolume(node), frame.affineOf(node))


def exportVolume(node: Any, path: Path, frame: Frame) -> Path:
    write_image_file(volumeFromNode(node, frame), path, compress=False)
    return path


def exportSequences(nodes: dict[str, Any], folder: Path, frame: Frame) -> list[str]:
    """An option for the command from each name that has a node."""
    chosen = {name: node for name, node in nodes.items() if node}
    return [
        f"--{name}={exportVolume(node, folder / f'{name}.nrrd', frame.beside(node))}" for name, node in chosen.items()
    ]


def sourceFile(node: Any) -> Path | None:
    """One of the DICOM files that the volume was loaded from."""
    instances, storage = (node.GetAttribute("DICOM.instanceUIDs") or "").split(), node.GetStorageNode()
    # The database is there only once the DICOM module has been set up.
    database = getattr(slicer, "dicomDatabase", None)
    names = [database.fileForInstance(instances[0])] if instances and database else []
    names += [storage.GetFileName()] if storage else []
    return next((Path(name) for name in names if name and Path(name).is_file() and not image_suffix(Path(name))), None)


def addVolumeNode(volume: Volume, name: str, frame: Frame = WORLD) -> Any:
    node = addNode("vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(frame.ijkToRas(volume.affine))
    slicer.util.updateVolumeFromArray(node, volume.array)
    node.CreateDefaultDisplayNodes()
    frame.adopt(node)
    return node


def displayAsHeatMap(node: Any, top: float) -> None:
    """A fixed scale, so that a low score never looks like a high one."""
    display = node.GetDisplayNode()
    display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeIron")
    display.SetAutoWindowLevel(False)
    display.SetWindowLevelMinMax(0, top)
    display.SetThreshold(0.05 * top, 2)
    display.SetApplyThreshold(True)
