"""The question that a DICOM SEG needs answered, where a segment does not record who made it."""

from collections.abc import Iterable
from typing import Any

import slicer

from prostate_pancreas_ai.imaging.authorship import of_unknown_origin

from ..scene.segmentations import keptFromNode


def askHowMade(nodes: Iterable[Any]) -> str | None:
    """None where every segment has its own record."""
    names = [segment.label for node in nodes for segment in of_unknown_origin(keptFromNode(node))]
    if not names:
        return None
    lead = f"A DICOM SEG states how each segment was made, and there is no record for: {', '.join(names)}.\n\n"
    if slicer.util.confirmYesNoDisplay(f"{lead}Did a person draw these, without any AI?"):
        return "manual"
    isUnedited = slicer.util.confirmYesNoDisplay(f"{lead}Are these exactly as an AI made them, on its own?")
    return "automatic" if isUnedited else "semi-automatic"
