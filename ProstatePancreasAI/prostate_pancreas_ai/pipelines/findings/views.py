"""How a patch is shown to a pretrained backbone."""

from functools import partial

import numpy as np

from .patches import Patch, Settings, enhanced
from .scales import CURVES

# Black and white, on the tissue scale. As ranks, a gland's high b would fill only the brightest sixth of the range.
_WINDOWS = {"t2": (-2.0, 2.0), "adc": (0.4, 2.0), "high_b": (0.5, 3.0)}


def _windowed(patch: Patch) -> Patch:
    pairs = zip(CURVES.items(), patch.pictures, strict=True)
    return Patch(tuple(np.interp(curve.value(ranks), _WINDOWS[name], (0, 1)) for (name, curve), ranks in pairs))


def shown(patch: Patch, settings: Settings) -> Patch:
    def central(picture: np.ndarray) -> np.ndarray:
        rim = round(len(picture) * (1 - settings.field) / 2)
        return picture[rim : len(picture) - rim, rim : len(picture) - rim]

    return enhanced((_windowed(patch) if settings.windowed else patch).changed(central), settings.enhance)


def views(patch: Patch, settings: Settings) -> list[Patch]:
    """Those whose features are averaged."""
    seen = shown(patch, settings)
    flips = [partial(np.flip, axis=axes) for axes in (1, 0, (0, 1))] if settings.flipped else []
    return [seen, *map(seen.changed, flips)]
