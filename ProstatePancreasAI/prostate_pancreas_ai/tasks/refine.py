"""Spread: fix a few slices, and the rest follows."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict

from .. import __version__
from ..anatomy.targets import structure_key
from ..core.errors import InputError
from ..core.files import PathLike
from ..core.progress import Progress
from ..core.task import task
from ..imaging.alignment import moved_mask, on_grid, on_own_region
from ..imaging.checks.suitability import check_values
from ..imaging.formats.mask_output import MaskOutput
from ..imaging.formats.suffixes import image_suffix
from ..imaging.reading import read_volume
from ..imaging.segments import ASSISTED_TAG, Mask, Segment, Segmentation
from ..imaging.slices import Slice, fixed_points, fixed_tag
from ..imaging.volume import Grid, Volume
from ..models.runner import OnnxModel
from ..pipelines.registry import open_for
from ..pipelines.spread.network import Spreader
from ..pipelines.spread.segments import spread_segments
from .edits import check_draft, continuing
from .given_mask import given_segments
from .label_map import as_file
from .options.assist import RefineOptions


class AssistProvenance(TypedDict):
    software: str
    ai_assisted: bool
    models: list[dict[str, str]]
    parameters: dict[str, str | int]
    device: str


def assisted_by(models: list[dict[str, str]], parameters: dict[str, str | int], device: str) -> AssistProvenance:
    software = f"ProstatePancreasAI {__version__}"
    return {"software": software, "ai_assisted": True, "models": models, "parameters": parameters, "device": device}


def spread_network(model: PathLike | None = None) -> OnnxModel:
    return open_for("correction", model or "spread").model


def named(model: OnnxModel) -> dict[str, str]:
    return {"name": model.card.name, "sha256": model.card.sha256}


@dataclass(frozen=True)
class RefineResult:
    segmentation: Segmentation
    """Every segment of the mask, in its order."""
    spread: tuple[Segment, ...]
    fixed: tuple[Slice, ...]
    next_slice: Slice | None
    """The one that is most worth fixing next."""
    provenance: AssistProvenance
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        grid = self.segmentation.grid
        return {
            "spread": [segment.label for segment in self.spread],
            "volume_ml": {segment.label: segment.mask.count * grid.voxel_ml for segment in self.spread},
            "fixed": [one.spelt(grid) for one in self.fixed],
            "next_slice": self.next_slice and self.next_slice.spelt(grid),
            "next_position": self.next_slice and self.next_slice.centre(grid).tolist(),
            "notes": list(self.notes),
            **self.provenance,
        }


def segments_called(name: str, segments: Sequence[Segment]) -> list[Segment]:
    """By their own name or value, or else by the structure that the name means."""
    found = [segment for segment in segments if segment.label.lower() == name.strip().lower()]
    return found or [segment for segment in segments if segment.structure == structure_key(name)]


def _chosen(segments: Sequence[Segment], names: Sequence[str]) -> list[Segment]:
    for name in names:
        if not segments_called(name, segments):
            raise InputError(f"The mask has no segment {name!r}. It has: {', '.join(one.label for one in segments)}.")
    return [segment for name in names for segment in segments_called(name, segments)]


def back_on_scan(new: Mask, old: Mask, source: Grid, grid: Grid) -> Mask:
    """What was drawn beyond the scan stays as it was."""
    return Mask.union([moved_mask(new, source, grid), old.without(old.within(grid))])


def spread_edits(
    volume: Volume,
    mask: PathLike | Segmentation,
    draft: PathLike | Segmentation | None = None,
    right: Sequence[str | int] = (),
    segments: Sequence[str] = (),
    model: PathLike | None = None,
    draft_is_lost: bool = False,
) -> RefineResult:
    """Without a draft, every outlined slice is the user's. If the draft is lost, only those in `right` are."""
    grid = volume.grid
    now, before = given_segments(mask, grid), given_segments(draft, grid)
    if not now.filled and not before.filled:
        raise InputError("The mask is empty. Outline the structure on a slice or two, and spread again.")
    network = spread_network(model)
    spreader = Spreader(volume, network)
    own = on_grid(now, spreader.grid).segments
    checked = [Slice.named(name, grid).moved(grid, spreader.grid) for name in right]
    drafts = None if draft_is_lost else on_grid(before, spreader.grid).segments
    done = spread_segments(spreader, own, drafts, checked, _chosen(own, segments))

    fixed = sorted({one.moved(spreader.grid, grid) for slices in done.fixed.values() for one in slices})
    provenance = assisted_by([named(network)], {"fixed_slices": len(fixed)}, network.placement.description)
    results, changed = [], []
    for given, segment in zip(now.segments, own, strict=True):
        if segment in done.masks:
            new = back_on_scan(done.masks[segment], given.mask, spreader.grid, grid)
            tags = {**given.tags, **fixed_tag(done.fixed[segment], fixed_points(given), spreader.grid)}
            if new.without(given.mask).count or given.mask.without(new).count:
                tags[ASSISTED_TAG] = json.dumps(provenance)
            given = replace(given, mask=new, tags=tags)
            changed.append(given)
        results.append(given)
    following = done.next_slice and done.next_slice.moved(spreader.grid, grid)
    whole = replace(now, segments=tuple(results))
    return RefineResult(whole, tuple(changed), tuple(fixed), following, provenance, (*volume.notes, *now.notes))


def write_corrected(target: MaskOutput, segmentation: Segmentation, source: object) -> list[str]:
    """With whatever of `source` lies beyond the scan. Returns what the user should know."""
    fitted, notes = as_file(target.path, on_own_region(segmentation), source)
    return notes + target.write(fitted)


@task(RefineOptions)
def refine(options: RefineOptions, progress: Progress) -> RefineResult:
    """`slices` never change, nor do those where `mask` differs from `draft`, or that earlier rounds fixed."""
    target = None
    if options.output is not None:
        inputs = (options.mask, options.draft)
        target = MaskOutput(Path(options.output), options.overwrite, options.image, "any", options.series, inputs)
    progress(0.0, "Reading the scan")
    volume = read_volume(options.image, "any", options.series)
    check_values(volume)
    before = given_segments(options.draft, volume.grid, options.labels)
    now = continuing(given_segments(options.mask, volume.grid, options.labels), before)
    given = options.slices
    slices = re.findall(r"[^,;\s]+", given if isinstance(given, str) else ",".join(map(str, given)))
    draft_is_lost = options.draft is None and bool(slices)
    if not draft_is_lost:
        check_draft(now, before, _chosen(now.segments, options.segments))
    progress(0.5, "Spreading the corrections")
    result = spread_edits(volume, now, before, slices, options.segments, options.model, draft_is_lost)
    if target is None:
        return result
    notes = write_corrected(target, result.segmentation, options.mask)
    if image_suffix(target.path) != ".seg.nrrd":
        notes.append("Only a .seg.nrrd remembers which slices are yours. In a further round, name them with --slices.")
    return replace(result, notes=(*result.notes, *notes))
