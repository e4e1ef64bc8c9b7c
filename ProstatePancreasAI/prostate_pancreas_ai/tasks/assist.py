"""Segment or correct any structure with boxes, clicks, scribbles and lassos."""

import json
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from ..anatomy.legend_option import GivenLabels
from ..core.errors import InputError, NoConfidentResult
from ..core.files import PathLike
from ..core.progress import Progress, silent
from ..core.task import task
from ..core.wording import listed
from ..imaging.alignment import moved_mask
from ..imaging.checks.suitability import check_values
from ..imaging.formats.markups import Curve, Markups, Point, read_markups
from ..imaging.formats.mask_output import MaskOutput
from ..imaging.reading import read_volume
from ..imaging.segments import ASSISTED_TAG, PROVENANCE_TAG, Mask, Segment, Segmentation
from ..imaging.slices import VIEWS, Slice, changed_slices, fixed_points, fixed_slices, fixed_tag
from ..imaging.volume import Grid, Volume, to_axial
from ..models.device import most_telling, wanted_device
from ..models.hub import SAM
from ..models.runner import OnnxModel
from ..models.sam import Sam
from ..pipelines.prompted.drawing import Drawer
from ..pipelines.prompted.prompts import Prompts, includes, slice_prompts
from ..pipelines.spread.clicks import Clicks
from ..pipelines.spread.fixed import on_slices
from ..pipelines.spread.marks import mark_of, to_remember
from ..pipelines.spread.network import Spreader
from ..pipelines.spread.segments import groups_of
from .given_mask import given_segments
from .options.assist import AssistOptions
from .refine import AssistProvenance, assisted_by, back_on_scan, named, segments_called, spread_network, write_corrected

_COLOR = (1.0, 0.85, 0.2)


@dataclass(frozen=True)
class AssistResult:
    segmentation: Segmentation
    provenance: AssistProvenance
    drawn: Segment
    """The one segment that the prompts made or changed."""
    notes: tuple[str, ...] = ()

    def summary(self) -> dict[str, Any]:
        volume_ml = self.drawn.mask.count * self.segmentation.grid.voxel_ml
        return {"volume_ml": volume_ml, "notes": list(self.notes), **self.provenance}


@lru_cache(maxsize=1)
def _load_sam(folder: Path, device: str) -> Sam:
    return Sam(folder)


def _segment_to_change(start: Segmentation, name: str | None) -> tuple[Segment, tuple[Segment, ...]]:
    """With the segments that the result is to hold. Without a name, all that `start` holds is one structure."""
    if name is None:
        if len(start.segments) == 1 and not start.segments[0].is_unnamed:
            return start.segments[0], start.segments
        made = {key: text for one in start.segments for key, text in one.tags.items() if key == PROVENANCE_TAG}
        tags = start.segments[0].tags if len(start.segments) == 1 else made
        whole = Segment("Assisted", start.mask(), 1, color=_COLOR, tags=tags)
        return whole, (whole,)
    if not name.strip():
        raise InputError("The segment's name is empty. Give one, or leave out --name.")
    found = segments_called(name, start.segments)
    if len(found) > 1:
        raise InputError(f"{name!r} fits several segments: {', '.join(one.label for one in found)}. Name one of them.")
    if found:
        return found[0], start.segments
    value = max((segment.value or 0 for segment in start.segments), default=0) + 1
    new = Segmentation(start.grid, (Segment(name.strip(), Mask.union([]), value, color=_COLOR),)).coded().segments[0]
    return new, (*start.segments, new)


class AssistSession:
    """Keeps what has been computed on one scan, so that each further prompt answers at once."""

    def __init__(
        self, volume: Volume, model: PathLike | None = None, download: bool = False, progress: Progress = silent
    ) -> None:
        check_values(volume)
        self.volume = volume
        self.download = download
        """Whether SAM may be fetched. Correcting a mask does not need it."""
        self._axial = to_axial(volume)

        def load_sam() -> Sam:
            folder = SAM.folder(model, self.download, progress)
            progress(0.0, "Loading the model")
            return _load_sam(folder, wanted_device())

        self._sam_identity = {"name": Path(model).name} if model else {"name": SAM.name, "sha256": SAM.sha256}
        self.drawer = Drawer(self._axial, load_sam, self._sam_identity)

    @cached_property
    def _network(self) -> OnnxModel:
        return spread_network()

    @cached_property
    def _clicks(self) -> Clicks:
        return Clicks(Spreader(self.volume, self._network))

    def _corrected(self, mask: Mask, prompts: list[Point | Curve], fixed: set[Slice], only_in: str | None) -> Mask:
        """With `only_in`, a view, nothing changes but the prompts' own slices."""
        grid, own = self.volume.grid, self._clicks.grid
        marks = [mark_of(prompt, own) for prompt in prompts]
        before = moved_mask(mask.within(grid), grid, own)
        after = self._clicks.corrected(before, marks, {one.moved(grid, own) for one in fixed})
        if only_in:
            places = [prompt.position if isinstance(prompt, Point) else prompt.positions.mean(0) for prompt in prompts]
            box = Mask.union([before, after]).box
            here = Mask(box, on_slices([Slice.through(place, only_in, own) for place in places], box, own))
            after = Mask.union([before.without(here), after.without(after.without(here))])
        return back_on_scan(after, mask, own, grid)

    def segment(
        self,
        markups: Markups,
        *,
        start: PathLike | Segmentation | None = None,
        draft: PathLike | Segmentation | None = None,
        labels: GivenLabels = None,
        name: str | None = None,
        view: str | None = None,
        one_slice: bool = False,
        organ_models: bool = True,
        progress: Progress = silent,
    ) -> AssistResult:
        """With `start`, the prompts correct that mask. They spare its fixed slices, and those unlike `draft`'s."""
        grid, axial = self.volume.grid, self._axial.grid
        given = given_segments(start, grid, labels)
        segment, everything = _segment_to_change(given, name)
        refining = bool(segment.mask.count)
        prompts = _usable_prompts(markups, axial, view, one_slice, refining)
        view = VIEWS[prompts.axis]
        mask, models, points = segment.mask, [], list(markups.points)
        if markups.boxes or not (refining or any(map(includes, markups.curves))):
            drawing = self.drawer.draw(prompts, refining, organ_models, progress)
            mask = Mask.union([mask, moved_mask(drawing.mask, axial, grid)])
            models = list({model["name"]: model for model in drawing.models}.values())
            points = [one for one in points if Slice.through(one.position, view, axial).index in drawing.unused_slices]
        devices = [self.drawer.sam.placement.description] if self._sam_identity in models else []
        corrections: list[Point | Curve] = [*points, *markups.curves]
        if corrections:
            fixed = fixed_slices(segment, grid)
            if draft is not None:
                fixed |= changed_slices(given_segments(draft, grid).mask(), segment.mask, grid)
            mask = self._corrected(mask, corrections, fixed, view if one_slice else None)
            models.append(named(self._network))
            devices.append(self._network.placement.description)
        if not mask.count and not refining:
            raise NoConfidentResult("The model found nothing at these prompts. Add a point inside the structure.")

        counts = {"boxes": len(markups.boxes), "points": len(markups.points), "curves": len(markups.curves)}
        provenance = assisted_by(
            models, {"view": view, **counts, "refined": refining}, most_telling(devices or ["CPU"])
        )
        # What one zone gains, the others lose.
        gained = mask.without(segment.mask)
        zones = next(group for group in groups_of(everything) if segment in group)
        masks = {one: rest for one in zones if (rest := one.mask.without(gained)).count < one.mask.count}
        tag = {ASSISTED_TAG: json.dumps(provenance)}
        changed = {
            one: replace(one, mask=new, tags={**one.tags, **tag}) for one, new in (masks | {segment: mask}).items()
        }
        if corrections:
            marked = [*fixed_points(segment), *(to_remember(mark_of(one, grid), grid) for one in corrections)]
            remembered = fixed_tag(fixed_slices(segment, grid), marked, grid)
            changed[segment] = replace(changed[segment], tags={**changed[segment].tags, **remembered})
        segments = tuple(changed.get(one, one) for one in everything)
        notes = [*self.volume.notes, *given.notes]
        if len(everything) < len(given.segments):
            notes.append("The mask's segments were joined into one. To correct one and keep the others, use --name.")
        elif given.segments and len(everything) > len(given.segments):
            had = listed(one.label for one in given.segments)
            notes.append(f"{segment.label} is a new segment, since the mask had only: {had}.")
        return AssistResult(Segmentation(grid, segments), provenance, changed[segment], tuple(notes))


def _usable_prompts(markups: Markups, axial: Grid, view: str | None, one_slice: bool, refining: bool) -> Prompts:
    prompts = slice_prompts(markups, axial, view, one_slice)
    marks: list[Point | Curve] = [*markups.points, *markups.curves]
    if not markups.boxes and not any(refining or includes(mark) for mark in marks):
        raise InputError("The prompts hold no box and no point that includes. Place one on the structure.")
    return prompts


@task(AssistOptions)
def assist(options: AssistOptions, progress: Progress) -> AssistResult:
    """A point or curve excludes if it is unselected, or if its label says exclude, negative or background."""
    target = None
    if options.output is not None:
        target = MaskOutput(
            Path(options.output), options.overwrite, options.image, "any", options.series, (options.start,)
        )
    prompts = options.prompts
    markups = read_markups(*(prompts if isinstance(prompts, list | tuple) else [prompts]), curves=True)
    volume = read_volume(options.image, "any", options.series)
    result = AssistSession(volume, options.model, options.download, progress).segment(
        markups,
        start=options.start,
        labels=options.labels,
        name=options.name,
        view=options.view,
        one_slice=options.one_slice,
        organ_models=options.organ_models,
        progress=progress,
    )
    notes = write_corrected(target, result.segmentation, options.start) if target else []
    return replace(result, notes=(*result.notes, *notes))
