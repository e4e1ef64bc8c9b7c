"""The layout of the PI-CAI challenge: PATIENT/PATIENT_STUDY_t2w.mha, with _adc and _hbv beside it."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..imaging.formats.suffixes import image_stem, image_suffix

_T2_ENDING = "_t2w"
_OTHER_ENDINGS = {"adc": "_adc", "high_b": "_hbv"}
_BY_EXPERTS = "csPCa_lesion_delineations/human_expert"
# The challenge's further outlines, under AI, are a model's.
_LABEL_FOLDERS = ("labels", *(f"{_BY_EXPERTS}/{name}" for name in ("resampled", "Pooch25", "original")))
_PROBED = 5


@dataclass(frozen=True)
class PicaiStudy:
    id: str
    patient: str
    t2: Path
    others: dict[str, Path]
    lesions: Path | None


def _images_in(folder: Path) -> dict[str, Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return {image_stem(path): path for path in files if image_suffix(path) and not path.name.startswith(".")}


def _holds_patients(folder: Path) -> bool:
    """Only a few folders are looked into, since most cohorts have another layout."""
    children = (child for child in sorted(folder.iterdir()) if child.is_dir()) if folder.is_dir() else ()
    return any(next(child.glob(f"{child.name}_*_hbv.*"), None) for child in islice(children, _PROBED))


def picai_studies(folder: Path) -> list[PicaiStudy]:
    """Of the folder of patients, or of the one above it. Empty for any other layout."""
    places = (folder, folder / "images", *sorted(folder.glob("picai_public_images*")))
    parents = [place for place in places if _holds_patients(place)]
    labels: dict[str, Path] = {}
    for top in (folder.parent, folder) if folder in parents else (folder,) if parents else ():
        for name in reversed(_LABEL_FOLDERS):
            labels |= _images_in(top / name) | _images_in(top / "picai_labels" / name)
    studies = []
    for patient in (child for parent in parents for child in sorted(parent.iterdir())):
        images = _images_in(patient)
        for name in (stem.removesuffix(_T2_ENDING) for stem in images if stem.endswith(_T2_ENDING)):
            others = {key: images[name + end] for key, end in _OTHER_ENDINGS.items() if name + end in images}
            studies.append(PicaiStudy(name, patient.name, images[name + _T2_ENDING], others, labels.get(name)))
    return studies
