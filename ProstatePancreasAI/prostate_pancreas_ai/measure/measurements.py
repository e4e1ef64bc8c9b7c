"""Everything that is measured in one mask. `dictionary.py` says what each metric means."""

import importlib
from collections.abc import Mapping
from dataclasses import replace

from ..anatomy.structures import STRUCTURES, title_of
from ..anatomy.targets import target_of
from ..imaging.segments import PIRADS_TAG, PROBABILITY_TAG
from ..imaging.volume import Grid, Volume
from .contents import Contents, Region
from .intensities import IMAGE_TITLES
from .lesions import Lesion, find_lesions
from .measured import Circumstances, Measured, Measurements, Metrics, measure_region

_FULL_COVERAGE = 0.98
_SPECK_SHARE = 0.05


def _pools_separate_things(structure: Region, contents: Contents) -> bool:
    """A line across them would be the diameter of none. An organ is one thing, even with a gap in its mask."""
    if structure.name in STRUCTURES:
        return structure.name == "tumor" and (contents.lesion_count or 0) > 1
    pieces = find_lesions(structure.mask, contents.segmentation.grid)
    return len(pieces) > 1 and pieces[1].mask.count >= _SPECK_SHARE * pieces[0].mask.count


def _lesion(region: Region, grid: Grid, images: Mapping[str, Volume]) -> Measured:
    lesion = measure_region(region, grid, images)
    position = Lesion(region.mask, grid).position.tolist() if region.mask.count else [None] * 3
    metrics: Metrics = lesion.metrics | dict(zip(("l_mm", "p_mm", "s_mm"), position, strict=True))
    if PROBABILITY_TAG in region.tags:
        metrics["probability"] = float(region.tags[PROBABILITY_TAG])
    if PIRADS_TAG in region.tags:
        metrics["pi_rads"] = region.tags[PIRADS_TAG]
    return replace(lesion, metrics=metrics)


def _coverage_notes(entries: list[Measured], image: str) -> list[str]:
    coverage = {title_of(entry.name): entry.metrics[f"{image}_coverage"] for entry in entries}
    shares = {name: share for name, share in coverage.items() if isinstance(share, float)}
    lacking = [f"{share:.0%} of {name}" for name, share in shares.items() if share < _FULL_COVERAGE]
    if not lacking:
        return []
    return [
        f"The {IMAGE_TITLES[image]} does not cover the whole mask: it has values for {', '.join(lacking[:6])}. "
        "Only those count, and under 75% there are no statistics."
    ]


def is_part_of_organ(structure: Measured, organ: str | None) -> bool:
    if organ is None:
        return False
    target = target_of(organ)
    return target.covers(structure.name) or structure.name in target.others


def measure_contents(contents: Contents, images: Mapping[str, Volume], case: Circumstances) -> Measurements:
    """`images` are named by the keys of IMAGE_TITLES, and the ADC is in 1e-6 mm²/s."""
    grid = contents.segmentation.grid
    structures = [
        measure_region(structure, grid, images, has_diameters=not _pools_separate_things(structure, contents))
        for structure in contents.structures
    ]
    lesions = [_lesion(lesion, grid, images) for lesion in contents.lesions]
    entries = [structure for structure in structures if structure.name != "tumor"] + lesions
    notes = [*contents.notes, *(note for name in images for note in _coverage_notes(entries, name))]
    found = Measurements(contents, structures, lesions, {}, {}, notes)
    if contents.organ and (module := target_of(contents.organ).metrics_module):
        found = importlib.import_module(f".{module}", __package__).add_metrics(found, images, case)
    # A report has room for only the first few.
    organ_first = sorted(found.structures, key=lambda structure: not is_part_of_organ(structure, contents.organ))
    return replace(found, structures=organ_first)
