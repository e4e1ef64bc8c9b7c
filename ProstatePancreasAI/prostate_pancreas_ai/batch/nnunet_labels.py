"""The labels of a data set for nnU-Net, which are settled only once every mask has been read."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..anatomy.targets import Target
from ..cohort.labelled import Labelled
from ..core.errors import InputError
from ..core.wording import listed
from ..imaging.formats.image_files import write_image_file
from ..imaging.reading import read_volume
from ..imaging.segments import MAX_LABELS


class Labels:
    def __init__(self, target: Target, cases: int, is_stated: bool) -> None:
        """Unless the target `is_stated`, whatever else every mask names is exported too."""
        self._target = target
        self._cases = cases
        self._is_stated = is_stated
        self._lesion = "lesion" if target.has_zones else "tumor"
        order = (*target.parts, target.undivided, *target.others, self._lesion)
        self._drafted = list(dict.fromkeys(["background", *map(self._label_name, order)]))
        """In the order of their values in the drafts."""
        self._cases_with: Counter[str] = Counter()
        self._unasked: set[str] = set()
        """What lies outside the organ, and is not among the target's structures."""

    def _label_name(self, key: str) -> str:
        return self._lesion if key == "tumor" else key

    def _layers(self, labelled: Labelled) -> Iterator[tuple[str, np.ndarray]]:
        """Later ones are painted over earlier ones."""
        outside = [name for name in labelled.outside if self._may_be_exported(name)]
        for name in sorted(outside, key=lambda name: -np.count_nonzero(labelled.outside[name])):
            yield name, labelled.outside[name]
        layers = dict(labelled.parts) or {self._target.undivided: labelled.whole}
        layers |= labelled.inside
        if labelled.lesions is not None:
            layers["tumor"] = labelled.lesions
        for key, mask in layers.items():
            yield self._label_name(key), mask

    def _may_be_exported(self, name: str) -> bool:
        return name in self._target.others or not (self._is_stated or name.isdecimal())

    def draft(self, labelled: Labelled) -> np.ndarray:
        self._unasked |= labelled.outside.keys() - set(self._target.others)
        labels = np.zeros(labelled.whole.shape, np.uint8)
        for name, mask in self._layers(labelled):
            if not mask.any():
                continue
            if name not in self._drafted:
                self._drafted.append(name)
            if len(self._drafted) > MAX_LABELS:
                raise InputError(f"The masks name more than {MAX_LABELS} structures. Give each one name throughout.")
            self._cases_with[name] += 1
            labels[mask] = self._drafted.index(name)
        return labels

    @property
    def _left_out(self) -> list[str]:
        """Where a mask lacks one of these, it may only not have been outlined."""
        return sorted(name for name in self._unasked if self._cases_with[name] < self._cases)

    @property
    def _joins_zones(self) -> bool:
        """nnU-Net cannot learn zones from some cases and the whole gland from others."""
        target = self._target
        has_zones = target.has_zones and any(self._cases_with[zone] for zone in target.parts)
        return has_zones and self._cases_with[target.whole] > 0

    def _final_name(self, name: str) -> str:
        if name in self._left_out or not self._cases_with[name]:
            return "background"
        return self._target.whole if self._joins_zones and name in self._target.parts else name

    def final(self) -> dict[str, int]:
        names = dict.fromkeys(map(self._final_name, self._drafted))
        return {name: value for value, name in enumerate(names)}

    def finish(self, paths: list[Path]) -> None:
        """Give the drafts their final values."""
        final = self.final()
        values = np.array([final[self._final_name(name)] for name in self._drafted], np.uint8)
        if any(self._cases_with[name] and values[drafted] != drafted for drafted, name in enumerate(self._drafted)):
            for path in paths:
                labels = read_volume(path)
                write_image_file(labels.with_array(values[labels.array]), path)

    def notes(self) -> list[str]:
        target = self._target
        cases = self._cases
        notes = []
        if self._joins_zones:
            notes.append(
                f"{self._cases_with[target.whole]} of the {cases} masks outline only the whole gland, so the others' "
                "zones were joined. To train zones, export the cases with zones alone."
            )
        organ = {"background", target.whole, *target.healthy_parts} - {"tumor"}
        for name in dict.fromkeys([*self.final(), *map(self._label_name, target.others)]):
            if name not in organ and (lacking := cases - self._cases_with[name]):
                notes.append(f"{lacking} of the {cases} masks mark no {name}, so nnU-Net learns that they have none.")
        if left_out := self._left_out:
            why = f"they are no part of the {target.title}" if self._is_stated else "not every mask names them"
            named = [name for name in left_out if not name.isdecimal()]
            advice = f" To add one, use --organ {target.name},{named[0]}." if named else ""
            notes.append(f"Not exported, since {why}: {listed(left_out)}.{advice}")
        return notes
