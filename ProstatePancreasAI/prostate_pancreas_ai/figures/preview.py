"""A case as a strip of three small slices, for a contact sheet. Pillow draws it far faster than matplotlib."""

import io

import numpy as np

from .case_view import LESION_COLOR, SLICES, CaseView

_PIXELS = 220
_GAP = 2
_QUALITY = 85


def preview(view: CaseView) -> bytes:
    """As JPEG, from the head down. The mask must not be empty."""
    from PIL import Image, ImageDraw
    from scipy import ndimage

    planes = [view.plane(level, _PIXELS) for level in view.levels()]
    drawn = [
        *((outline.mask, outline.color) for outline in view.outlines),
        *((lesion.mask, LESION_COLOR) for lesion in view.lesions),
    ]
    strip = Image.new("RGB", (SLICES * (_PIXELS + _GAP) - _GAP, _PIXELS))
    for index, grey in enumerate(view.pictures(next(iter(view.scans), None), planes)):
        colors = np.repeat(grey[..., None], 3, -1)
        for mask, color in drawn:
            inside = view.shares(mask, planes[index]) > 0.5
            colors[inside & ~ndimage.binary_erosion(inside, np.ones((3, 3)))] = color
        strip.paste(Image.fromarray((255 * colors).astype(np.uint8)), (index * (_PIXELS + _GAP), 0))
    pen = ImageDraw.Draw(strip)
    bar = 20 / planes[0].spacing[2]
    pen.line([(8, _PIXELS - 8), (8 + bar, _PIXELS - 8)], "white", 2)
    for text, place in {
        "R": (4, _PIXELS / 2),
        "L": (strip.width - 11, _PIXELS / 2),
        "20 mm": (8, _PIXELS - 24),
    }.items():
        pen.text(place, text, "white", font_size=11, stroke_width=1, stroke_fill="black")
    buffer = io.BytesIO()
    strip.save(buffer, "JPEG", quality=_QUALITY, subsampling=0)
    return buffer.getvalue()
