"""Our own drawing of PI-RADS v2.1's 38 sectors of the prostate, as seen from the feet, with the lesions on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .canvas import axes_at, new_figure, render
from .case_view import LESION_COLOR

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ASPECT = 0.31
_SIZES = {"base": 1.0, "middle": 1.0, "apex": 0.86}
_FILLS = {"PZ": "#dcecf7", "TZ": "#fbefd3", "CZ": "#d9efe4", "AS": "#e6e6e6"}
_APART = 2.35
_INK = "#44505c"


@dataclass(frozen=True)
class _Sector:
    code: str
    degrees: tuple[float, float]
    """From the front, around the side."""
    is_outer: bool


def _sectors(level: str) -> list[_Sector]:
    inner = [("TZa", (0, 90)), ("TZp", (90, 180))]
    if level == "base":
        inner[1:] = [("TZp", (90, 132)), ("CZ", (132, 180))]
    outer = [("AS", (0, 38)), ("PZa", (38, 90)), ("PZpl", (90, 140)), ("PZpm", (140, 180))]
    return [_Sector(code, degrees, (code, degrees) in outer) for code, degrees in inner + outer]


def _at(level: str, side: str, degrees: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """Points at a share of the way from the urethra to the capsule."""
    angle = np.radians(degrees)
    # Narrower in front, and with the median groove behind.
    x = np.sin(angle) * (1 - 0.13 * np.cos(angle))
    y = 0.8 * np.cos(angle) * (1 + 0.1 * np.sin(angle) ** 2 * (degrees > 90)) + 0.07 * np.exp(
        -(((180 - degrees) / 14) ** 2)
    )
    centre = _APART * list(_SIZES).index(level)
    reach = share * _SIZES[level]
    return np.stack([centre + reach * x * (1 if side == "left" else -1), reach * y], -1)


def _inner_share(level: str, degrees: np.ndarray) -> np.ndarray:
    behind = {"base": 0.68, "middle": 0.56, "apex": 0.5}[level]
    return behind + (0.7 - behind) * ((1 + np.cos(np.radians(degrees))) / 2) ** 2


def _corners(level: str, side: str, sector: _Sector) -> np.ndarray:
    degrees = np.linspace(*sector.degrees, 30)
    border = _at(level, side, degrees, _inner_share(level, degrees))
    return np.concatenate([border, _at(level, side, degrees[::-1], 1.0 if sector.is_outer else 0.0)])


def _label_place(level: str, side: str, sector: _Sector) -> np.ndarray:
    degrees = np.array(np.mean(sector.degrees))
    border = _inner_share(level, degrees)
    return _at(level, side, degrees, (1 + border) / 2 if sector.is_outer else 0.64 * border)


def draw_sectors(axes: "Axes", lesions: Sequence[Mapping[str, float]], points: float = 6.5) -> None:
    """Each lesion is its sectors with their shares, the main one first. `points` is the labels' size."""
    from matplotlib.patches import Polygon

    involved = {name for sectors in lesions for name in sectors}
    numbers: dict[str, list[str]] = {}
    for number, sectors in enumerate(lesions, 1):
        if sectors:
            numbers.setdefault(next(iter(sectors)), []).append(f"#{number}")
    for level in _SIZES:
        for side, sector in ((side, sector) for side in ("right", "left") for sector in _sectors(level)):
            name = f"{level} {sector.code}"
            place = _label_place(level, side, sector)
            own = numbers.get(f"{side} {name}", [])
            fill = LESION_COLOR if own else "#f0b3cb" if f"{side} {name}" in involved else _FILLS[sector.code[:2]]
            axes.add_patch(Polygon(_corners(level, side, sector), facecolor=fill, edgecolor=_INK, linewidth=0.5))
            text = "\n".join([sector.code, *([",".join(own[:3]) + "…" * (len(own) > 3)] if own else [])])
            style = {"color": "white", "weight": "bold"} if own else {"color": _INK}
            axes.text(place[0], place[1], text, ha="center", va="center", size=points, linespacing=0.95, fontdict=style)
        centre = _APART * list(_SIZES).index(level)
        axes.plot(centre, 0, "o", color="white", markeredgecolor=_INK, markersize=points * 0.7, markeredgewidth=0.5)
        axes.text(centre, 0.93, level.capitalize(), ha="center", size=points + 2, weight="bold")
        for letter, towards in (("R", -1), ("L", 1)):
            axes.text(centre + towards * 0.9, 0.62, letter, ha="center", size=points + 1.5)
    key = "Dark: a lesion's main sector. Light: others that hold a tenth of it. Borders are approximated by geometry."
    axes.text(_APART, -1.0, key, ha="center", size=points + 0.5, color=_INK)
    axes.set(xlim=(-1.15, 2 * _APART + 1.15), ylim=(-1.05, 1.12), aspect="equal")


def place_sector_map(
    figure: "Figure", lesions: Sequence[Mapping[str, float]], left: float, top: float, inches: float
) -> None:
    draw_sectors(axes_at(figure, left, top, inches, inches * ASPECT), lesions, points=inches * 0.88)


def sector_map(lesions: Sequence[Mapping[str, float]], kind: str = "png") -> bytes:
    with new_figure(7.05, 7.05 * ASPECT, laid_out=False) as figure:
        place_sector_map(figure, lesions, 0, 0, 7.05)
        return render(figure, kind, dpi=300)
