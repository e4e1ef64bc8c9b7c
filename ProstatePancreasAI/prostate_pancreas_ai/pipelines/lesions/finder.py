"""Find and outline lesions on T2, ADC and high b."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.special import expit, logit

from ...core.errors import InputError, private
from ...imaging.checks.appearance import blurred
from ...imaging.resample import resample
from ...imaging.volume import Grid, Volume, bounding_box
from ...measure.lesions import Lesion
from ..base import Pipeline, Request
from ..masks import as_candidates
from ..prediction import Prediction
from .outlines import outline_at, outline_peaks, within_volume
from .tissue import SEARCH_MARGIN_MM, Tissue, network_input, rule_map, tissue_of, working_grid

PIPELINE = "lesion-map"
MOST_LESIONS = 5
_FARTHEST_FROM_GLAND_MM = 15
_EVEN_ODDS_BY_RULE = 5.0
_SUREST = 14.0
"""In log odds. Beyond it, single precision cannot tell two probabilities apart."""


@dataclass(frozen=True)
class Settings:
    pixel_mm: float
    rule_share: float = 0.0
    """The rule's share in the log odds. The rest is the network's."""
    margin_mm: float = SEARCH_MARGIN_MM
    """How far outside the gland a lesion may reach."""
    least_probability: float = 0.05
    most_ml: float | None = None
    """For all outlines together."""


def check_places(request: Request) -> None:
    tissue = request.organ.grid.positions(np.argwhere(request.organ.array))
    for finding in request.marked or ():
        name = private(finding.name, "that was marked")
        position = finding.position
        away_mm = np.linalg.norm(tissue - position, axis=1).min()
        if away_mm > _FARTHEST_FROM_GLAND_MM:
            raise InputError(f"The finding {name} lies {away_mm:.0f} mm outside the gland. Check its position.")
        if not covered(request.scans, position):
            raise InputError(f"The finding {name} lies outside one of the three scans. Check its position.")


def covered(scans: Sequence[Volume], position: np.ndarray) -> bool:
    indices = [(image.grid.indices(position), np.array(image.array.shape)) for image in scans]
    return all((at > -0.5).all() and (at < shape - 0.5).all() for at, shape in indices)


def blended(network: np.ndarray, rule: np.ndarray, rule_share: float) -> np.ndarray:
    """Log odds, from the network's and from the rule's z-scores."""
    return (1 - rule_share) * network + rule_share * (rule - _EVEN_ODDS_BY_RULE)


def outlined(odds: np.ndarray, grid: Grid, settings: Settings) -> tuple[list[Lesion], bool]:
    """The lesions, and whether any had to be drawn tighter to fit the volume."""
    found = outline_peaks(odds, grid, MOST_LESIONS, logit(settings.least_probability))
    marked_ml = sum(lesion.volume_ml for lesion in found)
    if settings.most_ml is not None and marked_ml > settings.most_ml:
        found = within_volume(found, odds, settings.most_ml)
    return found, sum(lesion.volume_ml for lesion in found) < marked_ml


def at_marks(prediction: Prediction, marked: Sequence[Lesion]) -> list[Lesion]:
    odds = logit(prediction.foreground)
    return [replace(outline_at(odds, prediction.region, finding.position), name=finding.name) for finding in marked]


def with_chances(prediction: Prediction, found: Sequence[Lesion]) -> Prediction:
    """The lesions come with log odds as their scores."""
    chances = expit([lesion.score for lesion in found]).tolist()
    lesions = tuple(replace(lesion, score=own, presence=own) for lesion, own in zip(found, chances, strict=True))
    return replace(prediction, lesions=lesions, score=max(chances, default=0.0))


class LesionFinder(Pipeline):
    """The region is the gland on the T2's grid, and `earlier` holds its zones."""

    @property
    def settings(self) -> Settings:
        return self.card.settings(Settings)

    def network_odds(self, tissue: Tissue, rule: np.ndarray) -> np.ndarray:
        """The mean of the gland and its mirror image, so that neither side is favoured."""
        inputs = network_input(tissue, rule, self.settings.pixel_mm)
        plain, mirrored = (self.model.run(view)[0][:, 0] for view in (inputs, inputs[..., ::-1]))
        return (plain + mirrored[..., ::-1]) / 2

    def predict(self, request: Request) -> Prediction:
        check_places(request)
        settings = self.settings
        gland = request.organ
        grid = working_grid(gland, settings.pixel_mm)
        tissue = tissue_of(request, grid)
        rule = rule_map(tissue, settings.pixel_mm)
        network = self.network_odds(tissue, rule) if settings.rule_share < 1 else np.zeros_like(rule)
        odds = blended(network, rule, settings.rule_share)

        places = [gland.grid.region(bounding_box(gland.array) or ()).corners()]
        places += [finding.position[None] for finding in request.marked or ()]
        box = gland.grid.box_within(np.vstack(places), settings.margin_mm + 2)
        region = gland.grid.region(box)
        fine = resample(Volume(odds.astype(np.float32), grid.affine), region, fill=-_SUREST)
        fine = blurred(fine, settings.pixel_mm / 2, region.spacing[1:])
        searched = ndimage.distance_transform_edt(~gland.array[box], region.spacing) <= settings.margin_mm + 0.01
        probability = expit(_SUREST * np.tanh(fine / _SUREST)) * searched
        return Prediction(gland.grid, box, {"tumor": probability.astype(np.float32)})

    def decide(self, prediction: Prediction, request: Request) -> Prediction:
        """Each lesion's mask is on the prediction's region, and its score is its highest probability."""
        if request.marked is not None:
            return with_chances(prediction, at_marks(prediction, request.marked))
        settings = self.settings
        limits = replace(settings, most_ml=None) if request.whole_outlines else settings
        found, is_tightened = outlined(logit(prediction.foreground), prediction.region, limits)
        if is_tightened:
            prediction = prediction.noting(
                f"The lesser lesions are outlined tightly, to mark no more than about {settings.most_ml:g} ml. "
                "Measuring a study outlines them whole. Or pass --whole-outlines."
            )
        return with_chances(prediction, as_candidates(found))
