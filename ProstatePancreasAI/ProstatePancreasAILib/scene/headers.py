"""What a volume's DICOM header said. It is kept on the node, since saving a scene turns the volume into a NRRD."""

import json
from pathlib import Path
from typing import Any

import slicer

from prostate_pancreas_ai.imaging.acquisition import Acquisition, from_header_fields, header_fields
from prostate_pancreas_ai.imaging.dicom.series import missing_factor
from prostate_pancreas_ai.imaging.dicom.tags import acquisition_of_file
from prostate_pancreas_ai.imaging.formats.suffixes import image_suffix

_ATTRIBUTE = "ProstatePancreasAI.Header"
_STUDY = "ProstatePancreasAI.Study"
_MADE_FROM = "ProstatePancreasAI.MadeFrom"
_FACTOR = "ProstatePancreasAI.RealWorldFactor"


def sourceFile(node: Any) -> Path | None:
    """One of the DICOM files that the volume was loaded from."""
    instances, storage = (node.GetAttribute("DICOM.instanceUIDs") or "").split(), node.GetStorageNode()
    # The database is there only once the DICOM module has been set up.
    database = getattr(slicer, "dicomDatabase", None)
    names = [database.fileForInstance(instances[0])] if instances and database else []
    names += [storage.GetFileName()] if storage else []
    return next((Path(name) for name in names if name and Path(name).is_file() and not image_suffix(Path(name))), None)


def keepStudy(node: Any, study: Path, modality: str, series: str | int | None) -> None:
    """For a volume that we read from DICOM ourselves."""
    node.SetAttribute(_STUDY, json.dumps([str(study), modality, series]))


def keepSource(made: Any, source: Any) -> None:
    """For a volume that has the voxels' places of another, and so lies on its series."""
    made.SetNodeReferenceID(_MADE_FROM, source.GetID())


def studyOf(node: Any) -> tuple[Path, str, str | int | None] | None:
    """What `choose_series` needs to find the series again."""
    stored = json.loads(node.GetAttribute(_STUDY) or "null")
    return (Path(stored[0]), stored[1], stored[2]) if stored and Path(stored[0]).exists() else None


def loadedVolume(node: Any) -> Any:
    source = node.GetNodeReference(_MADE_FROM)
    return loadedVolume(source) if source else node


def keepHeader(node: Any, modality: str | None, acquisition: Acquisition) -> None:
    if modality:
        node.SetAttribute(_ATTRIBUTE, json.dumps(header_fields(modality, acquisition)))


def headerOf(node: Any) -> tuple[str | None, Acquisition]:
    """The modality and the acquisition, as far as they are known."""
    if not node.GetAttribute(_ATTRIBUTE) and (file := sourceFile(node)):
        modality, acquisition = acquisition_of_file(file)
        keepHeader(node, modality, acquisition)
        if acquisition.sequence == "ADC":
            node.SetAttribute(_FACTOR, str(missing_factor(file, slicer.util.arrayFromVolume(node))))
    return from_header_fields(json.loads(node.GetAttribute(_ATTRIBUTE) or "{}"))


def realWorldFactor(node: Any) -> float:
    """What an ADC's values lack, where Slicer read it without its real-world or Philips slope."""
    headerOf(node)
    return float(node.GetAttribute(_FACTOR) or 1)
