"""From an image's stored values to those that can be measured, and compared between series."""

from dataclasses import dataclass

_NO_UNIT = {"", "1", "US", "UNSPECIFIED", "NORMALIZED", "NO UNITS", "[ARB'U]"}
# Philips writes the largest float where it has no slope.
_NO_SLOPE = 1e38


@dataclass(frozen=True)
class Scale:
    slope: float = 1
    intercept: float = 0
    unit: str = ""

    @property
    def has_unit(self) -> bool:
        return self.unit.strip().upper() not in _NO_UNIT

    @property
    def is_usable(self) -> bool:
        return 0 < abs(self.slope) < _NO_SLOPE


def mr_scale(rescale: Scale, real_world: Scale, philips_slope: float) -> Scale:
    """Each maps the stored value, so they are never applied one after the other. An absent one has the slope 0."""
    for scale in (real_world, rescale):
        if scale.is_usable and scale.has_unit:
            return scale
    displayed = rescale if rescale.is_usable else Scale(1, rescale.intercept)
    if real_world.is_usable and displayed.slope == 1:
        displayed = real_world
    if not 0 < philips_slope < _NO_SLOPE:
        return displayed
    # Philips stretches each series to its display range. This undoes that (Chenevert et al. 2014), as dcm2niix does.
    return Scale(1 / philips_slope, displayed.intercept / (displayed.slope * philips_slope))
