"""The recipe of the shipped lesion finder: real glands, simulated lesions, and the contrast of real findings.

`--data` is a table of findings with their patches. Each `--also` is a table of marked points, beside a folder for each
of its patients. Those points are used only for the final figures: the network learns from the images alone.
"""

from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage

from ....core.errors import InputError, private
from ....core.progress import Progress, part_of
from ....core.statistics import estimate
from ....core.table import Row, read_table
from ....imaging.fingerprint import fingerprint
from ....imaging.reading import read_volume
from ....imaging.segments import Mask
from ....imaging.study import SEQUENCES
from ....imaging.volume import Grid
from ....models.card import ModelCard
from ....pipelines.findings.patches import Patch
from ....pipelines.lesions.finder import LesionFinder
from ....pipelines.lesions.outlines import outline_peaks
from ....pipelines.lesions.tissue import rule_map, tissue_of, working_grid
from ....tasks.classify.exam import read_exam
from ...evaluation.evaluate import for_card
from ...evaluation.lesions import RULE, Outcome, detection_metrics, rule_like
from ...loop import TrainingSpec, fit
from ...plan import Plan, TorchModel
from ...run_setup import About, Setup
from ...scans import Scan, list_scans
from ..findings.samples import LABEL_COLUMNS, Sample, label_and_grade, read_samples
from .finder import FREE_AXES, Example, lesion_card, lesion_training_spec, searched_in
from .simulation import look_of, with_lesions
from .studies import LabelledStudy, near_gland
from .transplants import transplants_found

_WIDTHS = (12, 24, 32)
_FOLDS = 3
_RULE_SHARES = (1.0, 0.5, 0.0)
_MOST_LESIONS = 6
_DOUBTED_PEAKS = 2


def _studies_of(table: Path) -> dict[Path, list[Row]]:
    studies: dict[Path, list[Row]] = {}
    for row in read_table(table, LABEL_COLUMNS):
        if not (row.person and (table.parent / row.person).is_dir()):
            raise row.refuse("it needs a patient, whose study lies in a folder of that name beside the table.")
        studies.setdefault(table.parent / row.person, []).append(row)
    return studies


def _files_in(folder: Path) -> list[Path | None]:
    """Named after their sequences. A DICOM study has none."""
    return [next(folder.glob(f"{name}.*"), None) for name in SEQUENCES]


def _scans(setup: Setup, organ: str) -> list[Scan]:
    def read(folder: Path) -> str:
        return fingerprint(read_volume(_files_in(folder)[0] or folder, "MR"))

    beds = [folder for table in setup.also for folder in _studies_of(Path(table))]
    return [*list_scans(setup.data, organ), *(Scan(bed.name, "", bed, partial(read, bed)) for bed in beds)]


ABOUT = About(
    limits=(
        "It has never seen a real lesion's outline, so an outline's size is not validated.",
        "Its own scores say how much a place stands out, and not how likely it is to be cancer.",
    ),
    data="Simulated lesions in a few real glands, with the contrast of real findings: in all, {data}.",
    thresholds="The rule's share was chosen on real findings set into glands that the network had not seen.",
    scans=_scans,
)


@dataclass(frozen=True, eq=False)
class _Bed:
    study: LabelledStudy
    cancers: tuple[np.ndarray, ...]
    example: Example
    grid: Grid


def _bed(folder: Path, rows: list[Row]) -> _Bed:
    t2, adc, high_b = _files_in(folder)
    request = near_gland(read_exam(None if t2 else folder, t2, adc, high_b))
    grid = working_grid(request.organ, RULE.pixel_mm)
    tissue = tissue_of(request, grid)
    searched = searched_in(tissue, grid, RULE.margin_mm)
    # The gland's own lesions must not be taught as normal tissue, so what the rule doubts most does not count.
    rule = np.where(searched, rule_map(tissue, RULE.pixel_mm), -np.inf)
    peaks = outline_peaks(rule - 4, grid, _DOUBTED_PEAKS, -np.inf)
    doubted = ndimage.binary_dilation(Mask.union(peak.mask for peak in peaks).on(grid), np.ones((1, 3, 3)), 2)
    example = Example(tissue, np.zeros(grid.shape, np.float32), (searched & ~doubted).astype(np.float32))
    points = tuple(np.array([row.number(f"{axis}_mm", np.nan) for axis in "lps"]) for row in rows)
    cancers = tuple(point for point, row in zip(points, rows, strict=True) if label_and_grade(row)[0])
    study = LabelledStudy(folder.name, request, request.organ.grid, Mask.union([]), points)
    return _Bed(study, cancers, example, grid)


def _training_spec(beds: list[_Bed], patches: list[Patch]) -> TrainingSpec:
    looks = [look for look in map(look_of, patches) if look]

    def draw(random: Generator) -> Example:
        bed = beds[random.integers(len(beds))]
        return with_lesions(bed.example, bed.grid, looks, int(random.integers(1, _MOST_LESIONS + 1)), random)

    return lesion_training_spec(draw, RULE, _WIDTHS)


def _real_metrics(finders: list[LesionFinder], beds: list[_Bed]) -> dict[str, Any]:
    outcomes = []
    cancers_found = 0
    for finder, bed in zip(finders, beds, strict=True):
        assert bed.study.request
        prediction = finder.run(bed.study.request)
        outcomes.append(Outcome.judged(prediction, bed.study))
        cancers_found += replace(bed.study, points=bed.cancers).matched(prediction).hits
    return detection_metrics(outcomes) | {
        "cancers": sum(len(bed.cancers) for bed in beds),
        "cancers_found": cancers_found,
    }


class _Trial:
    """Networks that each miss a third of the glands and findings choose the rule's share, and give the figures."""

    def __init__(self, beds: list[_Bed], samples: list[Sample], card: ModelCard, seed: int) -> None:
        self._beds = beds
        self._card = card
        self._seed = seed
        patients = sorted({sample.patient for sample in samples})
        self._samples = [(sample, patients.index(sample.patient) % _FOLDS) for sample in samples]

    def finish(self, network: torch.nn.Module, card: ModelCard) -> ModelCard:
        return replace(card, preprocessing=self._card.preprocessing)

    def _fold(self, fold: int, steps: int, folder: Path, run: str, progress: Progress) -> LesionFinder:
        torch.manual_seed(self._seed)
        beds = [bed for index, bed in enumerate(self._beds) if index % _FOLDS != fold]
        spec = _training_spec(beds, [sample.patches[0] for sample, own in self._samples if own != fold])
        network = fit(spec, steps, self._seed, folder / f"fold-{fold}.pt", run, progress)[0]
        return LesionFinder(self._card, model=TorchModel(network, self._card))

    def _transplants(self, finders: list[LesionFinder]) -> tuple[np.ndarray, list[int]]:
        """A row for each transplant, and its gland."""
        random = np.random.default_rng(self._seed)
        found = []
        glands = []
        for index, (finder, bed) in enumerate(zip(finders, self._beds, strict=True)):
            patches = [sample.patches[0] for sample, own in self._samples if own == index % _FOLDS]
            usable = [patch for patch in patches if look_of(patch)]
            found.append(transplants_found(finder, _RULE_SHARES, bed.example.tissue, bed.grid, usable, random))
            glands += [index] * len(found[-1])
        return np.concatenate(found), glands

    def cross_validate(self, steps: int, folder: Path, run: str, progress: Progress) -> dict[str, Any]:
        folds = [
            self._fold(at, steps, folder, run, part_of(progress, at / 3.3, (at + 1) / 3.3)) for at in range(_FOLDS)
        ]
        finders = [folds[index % _FOLDS] for index in range(len(self._beds))]
        found, glands = self._transplants(finders)
        share = _RULE_SHARES[int(found.mean(0).argmax())]
        self._card = replace(self._card, preprocessing=asdict(replace(RULE, rule_share=share)))
        ours = _real_metrics([LesionFinder(self._card, model=finder.model) for finder in finders], self._beds)
        rule = _real_metrics([rule_like(finder) for finder in finders], self._beds)
        summary = (
            f"On only {len(self._beds)} real studies, each left out of training, an outline came within 3 mm of "
            f"{ours['found']} of {ours['lesions']} findings and {ours['cancers_found']} of {ours['cancers']} cancers, "
            f"with {ours['marked_ml']['mean']:.1f} ml marked a patient. The plain rule found {rule['found']} and "
            f"{rule['cancers_found']}."
        )
        by_share = {str(share): estimate(column, glands) for share, column in zip(_RULE_SHARES, found.T, strict=True)}
        results = {
            "summary": summary,
            "patients": len(self._beds),
            **ours,
            "baseline": {"name": "the plain rule", **rule},
            "transplants": {"count": len(found), "found_by_rule_share": by_share},
        }
        return for_card(results)


def plan(setup: Setup) -> Plan:
    setup.allow(also=True)
    studies = {folder: rows for table in setup.also for folder, rows in _studies_of(Path(table)).items()}
    if len(studies) < _FOLDS:
        raise InputError(
            f"This recipe needs at least {_FOLDS} whole studies. Give their table of findings with --also."
        )
    beds = [_bed(folder, rows) for folder, rows in studies.items()]
    names = {bed.study.person for bed in beds}
    samples = [sample for sample in read_samples(setup.data) if sample.patient not in names]
    if sum(bool(look_of(sample.patches[0])) for sample in samples) < 10 * _FOLDS:
        raise InputError(f"{private(setup.data)} needs at least {10 * _FOLDS} findings of other patients.")
    card = lesion_card("Finds and outlines places that stand out on T2, ADC and high b", RULE, simulated=True)
    trial = _Trial(beds, samples, card, setup.seed)
    return Plan(
        _training_spec(beds, [sample.patches[0] for sample in samples]),
        card,
        sorted(names | {sample.patient for sample in samples}),
        FREE_AXES,
        finish=trial.finish,
        cross_validate=trial.cross_validate,
    )
