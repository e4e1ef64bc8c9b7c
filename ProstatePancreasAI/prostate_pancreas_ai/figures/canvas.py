"""matplotlib, loaded on first use, with no pyplot state and nothing left in the home folder."""

import importlib
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, private

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")
_DPI = 200
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    # A stated place spares the search for one.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 8,
    # A name with dollar signs in it is not a formula.
    "text.parse_math": False,
    # Journals ask for text that stays editable. The salt makes the same figure the same file.
    "svg.fonttype": "none",
    "svg.hashsalt": "ppai",
}
_UNDATED: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def load_matplotlib() -> None:
    """Its first import would list the computer's fonts in the home folder. We use only the fonts that it brings."""
    if "matplotlib" in sys.modules:
        return
    with tempfile.TemporaryDirectory() as folder:
        wanted = {"MPLCONFIGDIR": folder, "MPL_IGNORE_SYSTEM_FONTS": "1"}
        added = {name: value for name, value in wanted.items() if name not in os.environ}
        os.environ.update(added)
        try:
            for module in ("matplotlib.figure", "matplotlib.style"):
                importlib.import_module(module)
        finally:
            for name in added:
                del os.environ[name]


@contextmanager
def new_figure(
    width_inches: float, height_inches: float, laid_out: bool = True, editable: bool = True
) -> Iterator["Figure"]:
    """Draw and render inside the block, where our style holds whatever the user's own settings are.

    A PDF's text can always be searched. To be `editable` too it needs whole fonts, which take longer than the drawing.
    """
    load_matplotlib()
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE, {"pdf.fonttype": 42 if editable else 3}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width_inches, height_inches), layout="constrained" if laid_out else None)


def axes_at(figure: "Figure", left: float, top: float, width: float, height: float) -> "Axes":
    """Bare axes, placed in inches from the top left corner of a figure that is not laid out."""
    across, down = figure.get_size_inches()
    axes = figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))
    axes.set_axis_off()
    return axes


def render(figure: "Figure", kind: str = "png", dpi: int = _DPI) -> bytes:
    # Left to savefig, the layout costs a further drawing, and again for each format.
    if layout := figure.get_layout_engine():
        layout.execute(figure)
        figure.set_layout_engine(None)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=dpi, metadata=_UNDATED[kind])
    return buffer.getvalue()


def format_of(path: Path) -> str:
    kind = path.suffix.lower().removeprefix(".")
    if kind not in FORMATS:
        raise InputError(f"Cannot draw {private(path.name)}: end the name in .png, .svg or .pdf.")
    return kind


def as_label(text: str) -> str:
    """A user's name on one line, without the control characters that SVG forbids."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
