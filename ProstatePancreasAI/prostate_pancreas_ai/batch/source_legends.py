"""The organ and the legends of a batch with several sources of masks, settled before its first case."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ..anatomy.legend import Legend
from ..anatomy.legend_files import legend_beside
from ..core.errors import InputError
from ..imaging.formats.segment_files import read_segmentation
from ..imaging.segments import Segmentation
from ..imaging.volume import Grid
from ..measure.legends import legend_of_source, names_nothing, organ_of

_MOST_SAMPLES = 5


@dataclass(frozen=True)
class SourceLegends:
    organ: str | None
    declared: Mapping[str, Legend]
    """By source."""
    documented: Mapping[str, Legend]
    """Our values, for the models whose masks name nothing."""

    def read(self, source: str, path: Path, like: Grid | None = None) -> Segmentation:
        mask = read_segmentation(path, like, self.declared.get(source))
        ours = self.documented.get(source)
        if ours and names_nothing(mask) and all(segment.number in ours.names for segment in mask.filled):
            return mask.with_legend(ours)
        return mask

    def as_setting(self, files: Mapping[str, Path | None]) -> dict[str, Any]:
        """For a case's record, so that another legend redoes it."""
        legends = {source: self.declared.get(source) or legend_beside(path) for source, path in files.items() if path}
        labels = {source: legend.as_setting() for source, legend in legends.items() if legend}
        return {"labels": labels} if labels else {}


def samples_of(paths: Iterable[Path], legend: Legend | None) -> list[Segmentation]:
    """The first masks that can be read. One with names speaks for the rest."""
    samples = []
    for path in islice(paths, _MOST_SAMPLES):
        with suppress(InputError):
            samples.append(read_segmentation(path, None, legend))
        if samples and samples[-1].filled and not names_nothing(samples[-1]):
            break
    return samples


def settle_legends(
    samples: Mapping[str, list[Segmentation]], declared: Mapping[str, Legend], models: Iterable[str], organ: str | None
) -> SourceLegends:
    """A person's masks are then held against the anatomy one by one, since people mix zones and whole glands."""
    organ = organ or organ_of(*(mask for masks in samples.values() for mask in masks))
    documented = {}
    for source in models:
        if organ and (legend := legend_of_source(samples[source], organ, source)):
            documented[source] = legend
    return SourceLegends(organ, declared, documented)
