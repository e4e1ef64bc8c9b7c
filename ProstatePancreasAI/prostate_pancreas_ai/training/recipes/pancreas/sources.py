"""Whatever a pancreas recipe is given, as stacks: cohorts of scans, and tables of slices, crops and label maps."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np
from scipy import ndimage, signal
from skimage.morphology import convex_hull_image

from ....anatomy.structures import NEIGHBOURS
from ....cohort.case import Cohort
from ....cohort.labelled import Labelled, read_case
from ....cohort.slices import CtSlice, is_slice_table, read_slices
from ....core.errors import InputError, private
from ....imaging.fingerprint import fingerprint
from ....imaging.reading import read_volume
from ....imaging.resample import resize
from ....imaging.segments import Mask
from ....imaging.volume import Volume, bounding_box, to_axial
from ....models.card import ModelCard
from ...evaluation.selection import Selection
from ...run_setup import NothingToLearn, Setup
from ...scans import Scan, list_scans
from .painting.maps import TissueMap, is_map_table, listed_maps, read_maps
from .stacks import AIR_HU, CtStack

_BRIGHTEST_HU, _BLACK_HU, _FAT_HU = 400, 6, -100.0
_LONE_SLICE_MM = 2.5
"""A lone slice stands for a slab of the usual thickness."""
_FINEST_MM = np.array([2.0, 1.0, 1.0])
"""Finer scans are averaged to this, which is all that the networks see, so that a cohort fits in memory."""
SURROUNDINGS = (*NEIGHBOURS, "liver", "spleen", "kidney_left", "kidney_right")
"""The organ's network learns these too. The last four teach it where it is, but come out too roughly to offer."""
_FREE_SLICES = re.compile(r"(.*)@(\d+-\d+(?:,\d+-\d+)*)")


@dataclass
class CtDataset:
    scans: list[CtStack] = field(default_factory=list)
    slices: list[CtStack] = field(default_factory=list)
    """Each a lone whole slice."""
    crops: list[CtStack] = field(default_factory=list)
    """Each one patient's crops, with nothing around them."""
    maps: list[TissueMap] = field(default_factory=list)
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
        return sorted({stack.patient for stack in self.everything} | {own.patient for own in self.maps})

    def where(self, keep: Callable[[CtStack], bool]) -> "CtDataset":
        scans, slices, crops = (list(filter(keep, kind)) for kind in self.kinds)
        return replace(self, scans=scans, slices=slices, crops=crops)

    def of(self, patients: Collection[str]) -> "CtDataset":
        maps = [own for own in self.maps if own.patient in patients]
        return replace(self.where(lambda stack: stack.patient in patients), maps=maps)

    def without(self, patients: Collection[str]) -> "CtDataset":
        return self.of(set(self.patients) - set(patients))

    def validation_patients(self, setup: Setup) -> set[str]:
        """Of scans, slices and crops each: the patients of val rows, or a share where it has none."""
        held_out = set(self.named_validation)
        for kind in filter(None, self.kinds):
            patients = {stack.patient for stack in kind}
            if not patients & self.named_validation:
                held_out |= setup.validation_patients(patients)
        return held_out

    def telling_of_tumor(self) -> "CtDataset":
        """What shows a gland, and says whether it holds a tumor."""
        return self.where(lambda stack: stack.knows_tumor and bool(stack.labels.any()))

    def ill_and_healthy(self) -> tuple["CtDataset", "CtDataset"]:
        return self.where(lambda stack: stack.has_tumor), self.where(lambda stack: not stack.has_tumor)

    def add_pictures(self, pictures: list[CtSlice]) -> None:
        masked = sorted(
            (picture for picture in pictures if picture.labels is not None),
            key=lambda picture: (picture.patient, picture.number),
        )
        self.slices += [_lone_slice(picture) for picture in masked if not picture.is_crop]
        crops = groupby((picture for picture in masked if picture.is_crop), lambda picture: picture.patient)
        self.crops += [_stacked_crops(list(own)) for _, own in crops]


def scan_stack(patient: str, scan: Volume, labels: np.ndarray, neighbours: np.ndarray | None = None) -> CtStack:
    """`scan` is axial. `neighbours` is a label map of SURROUNDINGS, numbered from 1."""
    _, rows, columns = bounding_box(scan.array[::4] > AIR_HU + 50, 2) or scan.grid.box
    hu, labels = scan.array[:, rows, columns].clip(AIR_HU, _BRIGHTEST_HU), labels[:, rows, columns]
    spacing = np.maximum(scan.grid.spacing, _FINEST_MM)
    spacing[1:] = spacing[1:].max()
    shape = tuple(max(round(size), 1) for size in hu.shape * scan.grid.spacing / spacing)
    if shape != hu.shape:
        hu = resize(hu, shape)
        labels = (resize(labels > 0, shape) > 0.5).astype(np.uint8) + (resize(labels == 2, shape) > 0.5)
    stack = CtStack(patient, hu.astype(np.int16), labels.copy(), float(spacing[1]), float(spacing[0]))
    if neighbours is None:
        return stack
    neighbours = neighbours[:, rows, columns]
    neighbours = ndimage.zoom(neighbours, np.divide(shape, neighbours.shape), order=0, mode="nearest", grid_mode=True)
    masks = {name: Mask.of(neighbours == value) for value, name in enumerate(SURROUNDINGS, 1)}
    return replace(stack, neighbours={name: mask for name, mask in masks.items() if mask.count})


def _body(hu: np.ndarray) -> np.ndarray:
    solid = ndimage.binary_opening(hu[::2, ::2] > 20, iterations=3)
    return resize(ndimage.binary_dilation(convex_hull_image(solid), iterations=6), hu.shape) > 0.5


def _with_fat(hu: np.ndarray) -> np.ndarray:
    """Pictures clipped at 0 HU have lost their fat. What is black becomes fat again, with soft edges."""
    is_black = hu < _BLACK_HU
    depth = (ndimage.gaussian_filter(is_black.astype(np.float32), 1.1) - 0.3) / 0.65
    return hu + _FAT_HU * depth.clip(0, 1) * is_black


def _lone_slice(picture: CtSlice) -> CtStack:
    assert picture.labels is not None
    hu = picture.hu if picture.shows_fat else _with_fat(picture.hu)
    # Every lone slice holds pancreas, so their table and their grey background must not give the answer away.
    hu = np.where(_body(picture.hu) | (picture.labels > 0), hu.clip(AIR_HU, _BRIGHTEST_HU), AIR_HU)
    stack = CtStack(picture.patient, hu[None].astype(np.int16), picture.labels[None], picture.pixel_mm, _LONE_SLICE_MM)
    return replace(stack, height_mm=-picture.number * picture.slice_mm)


def _stacked_crops(crops: list[CtSlice]) -> CtStack:
    """The crops' places were not kept, so each is put where its outline best covers the one before."""
    outlines = [(np.asarray(crop.labels) > 0).astype(np.float32) for crop in crops]
    corners = np.zeros((len(crops), 2), int)
    for index in range(1, len(crops)):
        overlap = ndimage.gaussian_filter(signal.correlate(outlines[index - 1], outlines[index], method="fft"), 2)
        best = np.array(np.unravel_index(overlap.argmax(), overlap.shape))
        corners[index] = corners[index - 1] + best - np.array(outlines[index].shape) + 1
    corners -= corners.min(0)
    hu = np.full((len(crops), *(corners + np.array([crop.hu.shape for crop in crops])).max(0)), AIR_HU, np.int16)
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


def _neighbours(labelled: Labelled) -> np.ndarray | None:
    values = {name: value for value, name in enumerate(SURROUNDINGS, 1) if name in labelled.outside}
    if not values:
        return None
    labels = np.zeros(labelled.whole.shape, np.uint8)
    for name, value in values.items():
        labels[labelled.outside[name]] = value
    return labels


def _add_cohort(dataset: CtDataset, cohort: Cohort) -> None:
    splits = {case.split or "train" for case in cohort.cases} & {"train", "val"} or {"train"}
    for case in (case for split in sorted(splits) for case in cohort.rows(split)):
        labelled = read_case(case, cohort, "pancreas")
        stack = scan_stack(case.person, labelled.scan, labelled.label_map(), _neighbours(labelled))
        dataset.scans.append(replace(stack, knows_tumor=bool(labelled.parts)))
        if case.split == "val":
            dataset.named_validation.add(case.person)


def read_dataset(setup: Setup) -> CtDataset:
    """The train and val rows of every source. `SCAN@0-4,34-78` names slices, from the feet, that hold no pancreas."""
    setup_scans = listed_scans(setup, "pancreas")
    tested = {scan.patient for scan in setup_scans if scan.split in ("test", "check")}
    dataset = CtDataset()
    for source in (setup.cohort or setup.data, *setup.also):
        if isinstance(source, Cohort):
            _add_cohort(dataset, source)
        elif free := _FREE_SLICES.fullmatch(str(source)):
            dataset.scans += _free_slices(*free.groups())
        elif source in setup.also and is_map_table(Path(source)):
            dataset.maps += read_maps(Path(source))
        elif is_slice_table(Path(source)):
            dataset.add_pictures(read_slices(Path(source), lambda row: row.split in ("train", "val", "")))
        else:
            _add_cohort(dataset, setup.further_cohort(source))
    dataset.named_validation |= {scan.patient for scan in setup_scans if scan.split == "val"}
    if twice := tested & set(dataset.patients):
        raise InputError(f"Patient {min(twice)} is trained on in one table and held out in another. Choose one.")
    return dataset


def check_same_design(setup: Setup, card: ModelCard) -> None:
    if setup.base and setup.base.card.pipeline != card.pipeline:
        raise NothingToLearn(
            f"{setup.base.card.name} still runs, but its network is not the one that this release trains. "
            "Start from the shipped model, with the same cohort."
        )


def selected_pictures(selection: Selection) -> CtDataset:
    dataset = CtDataset()
    dataset.add_pictures(read_slices(selection.table, lambda row: row.person in selection.patients))
    return dataset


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
        elif source in setup.also and is_map_table(Path(source)):
            scans += listed_maps(Path(source))
        else:
            scans += [scan for scan in list_scans(Path(source), organ) if scan.mask]
    return scans
