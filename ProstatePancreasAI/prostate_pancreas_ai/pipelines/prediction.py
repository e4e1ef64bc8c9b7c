"""What every pipeline answers with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..imaging.resample import resample
from ..imaging.segments import EMPTY_BOX, Mask, box_shape, enclosing_box, relative_box
from ..imaging.volume import Box, Grid, Volume
from ..measure.lesions import Lesion


@dataclass(frozen=True, eq=False)
class Prediction:
    grid: Grid
    """For a segmenter, the scan's grid in axial order."""
    box: Box = EMPTY_BOX
    """The part of the grid that the probabilities and masks cover. Both are zero elsewhere."""
    probabilities: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By structure. The structures exclude each other, and the rest is background."""
    masks: Mapping[str, np.ndarray] = field(default_factory=dict)
    """By structure, once the pipeline has decided. They do not overlap."""
    confidence: float | None = None
    """The Dice that the model expects of itself."""
    is_doubtful: bool = False
    """The model would have declined the scan, and the user asked for its draft all the same."""
    score: float | None = None
    """For the scan as a whole: how likely it is to hold a tumor."""
    score_threshold: float | None = None
    """The score from which the pipeline draws a tumor."""
    slice_scores: Mapping[int, float] = field(default_factory=dict)
    """The score of each slice of the grid that was scored."""
    lesions: tuple[Lesion, ...] = ()
    maps: Mapping[str, Volume] = field(default_factory=dict)
    """Pictures that are no structure's probability, such as a bias field."""
    notes: tuple[str, ...] = ()
    beside: Mapping[str, Mask] = field(default_factory=dict)
    """Structures around the target that the model draws unasked, on the grid."""
    is_disputed: bool = False
    """It is another project's model, and ours sees the scan very differently."""

    @classmethod
    def certain(cls, grid: Grid, masks: Mapping[str, Mask], margin_mm: float = 0) -> "Prediction":
        """Masks that came without probabilities, such as a user's own. The box leaves a margin around them."""
        box = enclosing_box(mask.box for mask in masks.values())
        box = grid.box_within(grid.region(box).corners(), margin_mm)
        arrays = {name: mask.over(box) for name, mask in masks.items()}
        return cls(grid, box, {name: array.astype(np.float32) for name, array in arrays.items()}, arrays)

    @classmethod
    def mean(cls, predictions: Sequence["Prediction"]) -> "Prediction":
        """Of predictions on one grid. Masks and lesions are dropped, to be decided again."""
        box = enclosing_box(prediction.box for prediction in predictions)
        totals: dict[str, np.ndarray] = {}
        for prediction in predictions:
            for name, values in prediction.probabilities.items():
                total = totals.setdefault(name, np.zeros(box_shape(box), np.float32))
                total[relative_box(prediction.box, box)] += values
        maps = {}
        for name, first in predictions[0].maps.items():
            on_first = [resample(prediction.maps[name], first.grid) for prediction in predictions]
            maps[name] = first.with_array(np.mean(on_first, 0))
        return cls(
            predictions[0].grid,
            box,
            {name: total / len(predictions) for name, total in totals.items()},
            confidence=_mean([prediction.confidence for prediction in predictions]),
            score=_mean([prediction.score for prediction in predictions]),
            slice_scores={
                index: float(np.mean([prediction.slice_scores[index] for prediction in predictions]))
                for index in predictions[0].slice_scores
            },
            maps=maps,
            notes=tuple(dict.fromkeys(note for prediction in predictions for note in prediction.notes)),
        )

    @property
    def region(self) -> Grid:
        """The grid of the arrays themselves."""
        return self.grid.region(self.box)

    @property
    def foreground(self) -> np.ndarray:
        """The probability of any structure, over the box."""
        return sum(self.probabilities.values(), np.zeros(box_shape(self.box), np.float32))

    @property
    def whole(self) -> np.ndarray:
        """The union of the masks, over the box."""
        return np.logical_or.reduce([np.zeros(box_shape(self.box), bool), *self.masks.values()])

    def mask(self, structure: str | None = None) -> Mask:
        """One structure, or all together, placed on the grid."""
        return Mask.of(self.whole if structure is None else self.masks[structure], self.box)

    def probability(self, structure: str | None = None) -> Volume:
        """Of one structure, or of any, as a volume that covers the box."""
        return Volume(self.foreground if structure is None else self.probabilities[structure], self.region.affine)

    def uncertainty(self) -> Volume:
        """The entropy of the structures and the background, from 0 (sure) to 1 (all equally likely)."""
        shares = [share.clip(0, 1) for share in (1 - self.foreground, *self.probabilities.values())]
        entropy = -sum(share * np.log(share.clip(1e-12)) for share in shares) / np.log(len(shares))
        return Volume(entropy.clip(0, 1).astype(np.float32), self.region.affine)

    def label_map(self, values: Mapping[str, int]) -> np.ndarray:
        """The masks over the whole grid, each with its value."""
        labels = np.zeros(self.grid.shape, np.uint8)
        for name, mask in self.masks.items():
            labels[self.box][mask] = values[name]
        return labels

    def limited_to(self, region: Volume) -> "Prediction":
        inside = resample(region, self.region)
        return replace(
            self,
            probabilities={name: values * inside for name, values in self.probabilities.items()},
            masks={name: mask & inside for name, mask in self.masks.items()},
        )

    def noting(self, *notes: str) -> "Prediction":
        return replace(self, notes=(*self.notes, *notes))


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
