"""Whatever a pancreas recipe is given, as stacks: cohorts of scans, tables of slices and tables of crops."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage, signal
from skimage.morphology import convex_hull_image

from ...cohort.cases import Cohort, read_cohort
from ...cohort.labelled import read_case
from ...cohort.slices import CtSlice, is_slice_table, read_slices
from ...core.errors import InputError, private
from ...imaging.fingerprint import fingerprint
from ...imaging.reading import read_volume
from ...imaging.resample import resize
from ...imaging.volume import Volume, bounding_box, to_axial
from ..evaluation.selection import Selection
from ..run_setup import Setup
from ..scans import Scan, list_scans
from .protocols import refill_fat
from .stacks import AIR_HU, CtStack

_BRIGHTEST_HU = 400
_FINEST_MM = np.array([2.0, 1.0, 1.0])
"""Finer scans are averaged to this, which is all that the networks see, so that a cohort fits in memory."""
_FREE_SLICES = re.compile(r"(.*)@(\d+-\d+(?:,\d+-\d+)*)")


@dataclass
class Material:
    scans: list[CtStack] = field(default_factory=list)
    slices: list[CtStack] = field(default_factory=list)
    """Each a lone whole slice."""
    crops: list[CtStack] = field(default_factory=list)
    """Each one patient's crops, with nothing around them."""
    named_validation: set[str] = field(default_factory=set)
    """The patients of val rows."""

    @property
    def kinds(self) -> tuple[list[CtStack], ...]:
        return self.scans, self.slices, self.crops

    @property
    def everything(self) -> list[CtStack]:
        return [*self.scans, *self.slices, *self.crops]

    @property
    def patients(self) -> list[str]:
        return sorted({one.patient for one in self.everything})

    def where(self, keep: Callable[[CtStack], bool]) -> "Material":
        scans, slices, crops = (list(filter(keep, kind)) for kind in self.kinds)
        return Material(scans, slices, crops, self.named_validation)

    def of(self, patients: Collection[str]) -> "Material":
        return self.where(lambda one: one.patient in patients)

    def without(self, patients: Collection[str]) -> "Material":
        return self.where(lambda one: one.patient not in patients)

    def telling_of_tumor(self) -> "Material":
        """What shows a gland, and says whether it holds a tumor."""
        return self.where(lambda one: one.knows_tumor and len(one.organ_voxels) > 0)

    def ill_and_healthy(self) -> tuple["Material", "Material"]:
        return self.where(lambda one: one.has_tumor), self.where(lambda one: not one.has_tumor)

    def add_pictures(self, pictures: list[CtSlice]) -> None:
        masked = sorted((one for one in pictures if one.labels is not None), key=lambda one: (one.patient, one.number))
        self.slices += [_lone_slice(one) for one in masked if not one.is_crop]
        crops = groupby((one for one in masked if one.is_crop), lambda one: one.patient)
        self.crops += [_stacked_crops(list(own)) for _, own in crops]


def scan_stack(patient: str, scan: Volume, labels: np.ndarray) -> CtStack:
    """`scan` is axial."""
    _, rows, columns = bounding_box(scan.array[::4] > AIR_HU + 50, 2) or scan.grid.box
    hu, labels = scan.array[:, rows, columns].clip(AIR_HU, _BRIGHTEST_HU), labels[:, rows, columns]
    spacing = np.maximum(scan.grid.spacing, _FINEST_MM)
    spacing[1:] = spacing[1:].max()
    shape = tuple(max(round(size), 1) for size in hu.shape * scan.grid.spacing / spacing)
    if shape != hu.shape:
        hu = resize(hu, shape)
        labels = (resize(labels > 0, shape) > 0.5).astype(np.uint8) + (resize(labels == 2, shape) > 0.5)
    return CtStack(patient, hu.astype(np.int16), labels.copy(), float(spacing[1]), float(spacing[0]))


def _body(hu: np.ndarray) -> np.ndarray:
    solid = ndimage.binary_opening(hu[::2, ::2] > 20, iterations=3)
    return resize(ndimage.binary_dilation(convex_hull_image(solid), iterations=6), hu.shape) > 0.5


def _lone_slice(picture: CtSlice) -> CtStack:
    assert picture.labels is not None
    hu = picture.hu[None]
    if not picture.shows_fat:
        hu = refill_fat(torch.from_numpy(hu), 1.1).numpy()
    # Every lone slice holds pancreas, so their table and their grey background must not give the answer away.
    hu = np.where(_body(picture.hu) | (picture.labels > 0), hu.clip(AIR_HU, _BRIGHTEST_HU), AIR_HU)
    return CtStack(picture.patient, hu.astype(np.int16), picture.labels[None], picture.pixel_mm, picture.slice_mm)


def _stacked_crops(crops: list[CtSlice]) -> CtStack:
    """The crops' places were not kept, so each is put where its outline best covers the one before."""
    outlines = [(np.asarray(one.labels) > 0).astype(np.float32) for one in crops]
    corners = np.zeros((len(crops), 2), int)
    for index in range(1, len(crops)):
        overlap = ndimage.gaussian_filter(signal.correlate(outlines[index - 1], outlines[index], method="fft"), 2)
        best = np.array(np.unravel_index(overlap.argmax(), overlap.shape))
        corners[index] = corners[index - 1] + best - np.array(outlines[index].shape) + 1
    corners -= corners.min(0)
    hu = np.full((len(crops), *(corners + np.array([one.hu.shape for one in crops])).max(0)), AIR_HU, np.int16)
    labels = np.zeros(hu.shape, np.uint8)
    for index, (crop, (row, column)) in enumerate(zip(crops, corners, strict=True)):
        place = np.s_[index, row : row + crop.hu.shape[0], column : column + crop.hu.shape[1]]
        assert crop.labels is not None
        hu[place], labels[place] = crop.hu, crop.labels
    return CtStack(crops[0].patient, hu, labels, crops[0].pixel_mm, crops[0].slice_mm)


def _free_slices(scan_path: str, ranges: str) -> Iterator[CtStack]:
    scan = to_axial(read_volume(scan_path, "CT"))
    for first, last in (map(int, part.split("-")) for part in ranges.split(",")):
        if not first <= last < len(scan.array):
            raise InputError(f"{private(scan_path)} has slices 0 to {len(scan.array) - 1}, and no {first} to {last}.")
        part = scan.cropped((slice(first, last + 1), *scan.grid.box[1:]))
        stack = scan_stack(Path(scan_path).name, part, np.zeros(part.array.shape, np.uint8))
        yield replace(stack, knows_tumor=False)


def _add_cohort(material: Material, cohort: Cohort) -> None:
    has_validation = any(case.split == "val" for case in cohort.cases)
    for case in (*cohort.rows("train"), *(cohort.rows("val") if has_validation else ())):
        labelled = read_case(case, cohort, "pancreas")
        stack = scan_stack(case.person, labelled.scan, labelled.label_map())
        fold = next((text for heading, text in case.columns.items() if heading.strip().lower() == "fold"), "")
        material.scans.append(replace(stack, knows_tumor=bool(labelled.parts), fold=fold))
        if case.split == "val":
            material.named_validation.add(case.person)


def read_material(setup: Setup) -> Material:
    """The train and val rows of every source. `SCAN@0-4,34-78` names slices, from the feet, that hold no pancreas."""
    setup_scans = listed_scans(setup, "pancreas")
    tested = {one.patient for one in setup_scans if one.split in ("test", "check")}
    material = Material()
    for source in (setup.cohort or setup.data, *setup.also):
        if isinstance(source, Cohort):
            _add_cohort(material, source)
        elif free := _FREE_SLICES.fullmatch(str(source)):
            material.scans += _free_slices(*free.groups())
        elif is_slice_table(Path(source)):
            material.add_pictures(read_slices(Path(source), lambda row: row.split in ("train", "val", "")))
        else:
            _add_cohort(material, read_cohort(source))
    material.named_validation |= {one.patient for one in setup_scans if one.split == "val"}
    if twice := tested & set(material.patients):
        raise InputError(f"Patient {min(twice)} is trained on in one table and held out in another. Choose one.")
    return material


def selected_pictures(selection: Selection) -> Material:
    material = Material()
    material.add_pictures(read_slices(selection.table, lambda row: row.person in selection.patients))
    return material


def _fingerprint_of(path: Path) -> str:
    return fingerprint(read_volume(path, "CT"))


def listed_scans(setup: Setup, organ: str) -> list[Scan]:
    """For a card. Crops without a mask teach nothing, so their patients are left out."""
    scans = []
    for source in (setup.cohort or setup.data, *setup.also):
        if isinstance(source, Cohort):
            scans += list_scans(source, organ)
        elif free := _FREE_SLICES.fullmatch(str(source)):
            path = Path(free[1])
            scans.append(Scan(path.name, "train", path, partial(_fingerprint_of, path)))
        else:
            scans += [one for one in list_scans(Path(source), organ) if one.mask]
    return scans
