"""Labelled glands for HBR-Net-18, from a user's cohort or simulated in real anatomy."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....cohort.case import Case, Cohort
from ....cohort.labelled import read_case
from ....core.errors import InputError
from ....core.table import Row, check_split_by_patient, read_table
from ....imaging.checks.one_exam import as_one_exam
from ....imaging.formats.segment_files import read_onto
from ....imaging.resample import resample
from ....imaging.study import read_study
from ....imaging.volume import Volume, to_axial
from ....pipelines.base import Pipeline
from ....pipelines.hybrid.patches import Gland, Settings, prepare, simple_rule
from ....tasks.organ_mask import gland_of
from ....tasks.tissue_maps import read_maps
from .simulated import simulate_case


@dataclass(frozen=True, eq=False)
class LabelledGland:
    patient: str
    gland: Gland
    lesions: np.ndarray
    rule: np.ndarray | None
    """The simple rule on the maps as they were given."""


@dataclass(frozen=True, eq=False)
class MappedGland:
    """A patient's volumes as they were given, before stage one."""

    patient: str
    volumes: Sequence[Volume]
    mask: Volume
    lesions: Volume
    without_fields: Sequence[Volume] = ()
    """Known only of simulated maps."""

    def prepared(self, settings: Settings, stage_one: Pipeline | None) -> LabelledGland:
        gland = prepare(self.volumes, self.mask, settings, stage_one)
        rule = None
        if not settings.relative:
            rule = simple_rule(*(resample(volume, gland.grid) for volume in self.volumes[:2])) & gland.mask
        return LabelledGland(self.patient, gland, resample(self.lesions, gland.grid) & gland.mask, rule)


def simulated_glands(cohort: Cohort, cases: list[Case], versions: int) -> Iterator[MappedGland]:
    """Each real anatomy gives `versions` simulated patients, every other one with cancer."""
    for case in cases:
        labelled = read_case(case, cohort, "prostate")
        if not labelled.parts:
            raise InputError(f"Case {case.id}: tissue is simulated zone by zone, and the mask has no zones. Give both.")
        scan = labelled.scan
        zones = labelled.label_map()
        for version in range(versions):
            made = simulate_case(
                scan, zones, np.random.default_rng([zlib.crc32(case.id.encode()), version]), version % 2 == 0
            )
            gland, lesions = map(made.maps[0].with_array, (made.gland, made.lesions))
            yield MappedGland(case.person, made.maps, gland, lesions, made.without_fields)


def has_lesions(data: Path) -> bool:
    return data.is_file() and "lesions" in read_table(data, ("lesions", "mask"))[0].cells


def lesion_rows(data: Path) -> list[Row]:
    rows = read_table(data, ("lesions",))
    if unnamed := next((row for row in rows if not row.person), None):
        raise unnamed.refuse("it has no patient or case.")
    check_split_by_patient(((row.person, row.split) for row in rows), data)
    return rows


def real_glands(rows: list[Row], settings: Settings) -> Iterator[MappedGland]:
    """An empty `lesions` cell is a patient without cancer."""
    for row in rows:
        try:
            if settings.relative:
                study = read_study(row.path("study"), row.path("t2"), row.path("adc"), row.path("high_b"))
                mask = gland_of(study.t2, row.path("mask"), study.t2)
                volumes = as_one_exam(study, mask).study.volumes
            else:
                volumes = [to_axial(volume) for volume in read_maps(row.path("maps") or "")]
                mask = gland_of(volumes[0], row.path("mask"), row.path("t2"))
            drawn = row.path("lesions")
            lesions = np.zeros(volumes[0].array.shape, bool)
            if drawn:
                lesions = read_onto(drawn, volumes[0].grid).mask().on(volumes[0].grid)
        except InputError as error:
            raise row.refuse(error.wording) from error
        yield MappedGland(row.person, volumes, mask, volumes[0].with_array(lesions))
