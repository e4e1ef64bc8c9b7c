"""The volumes of the case's mask as it now is, beside the AI's where they differ."""

from prostate_pancreas_ai.anatomy.structures import structure_of
from prostate_pancreas_ai.anatomy.targets import Target
from prostate_pancreas_ai.imaging.segments import Mask, Segmentation

from ..scene.segmentations import keptFromNode
from ..scene.snapshots import originalOf
from .form import Form, fillTable
from .settings import Settings


def _volumes(mask: Segmentation, target: Target) -> dict[str, str]:
    parts = [segment.mask for segment in mask.filled if target.covers(segment.key)]
    masks = {structure_of(target.whole).title: Mask.union(parts)} if len(parts) > 1 else {}
    masks |= {segment.label: segment.mask for segment in mask.filled}
    return {name: f"{one.count * mask.grid.voxel_ml:.1f}" for name, one in masks.items()}


class VolumeTable:
    def __init__(self, form: Form, settings: Settings) -> None:
        self._case = settings.case
        self.table = form.table([], "It follows your edits.")
        settings.onCaseChanged.append(self.show)

    def show(self) -> None:
        node = self._case.segmentation
        if node is None:
            fillTable(self.table, [])
            return
        target, original = self._case.target, originalOf(node)
        now = _volumes(keptFromNode(node, self._case.frame), target)
        before = _volumes(original, target) if original else {}
        columns = 3 if any(before.get(name, ml) != ml for name, ml in now.items()) else 2
        rows = [(name, ml, before.get(name))[:columns] for name, ml in now.items()]
        fillTable(self.table, rows, ["Structure", "Volume (ml)", "The AI's (ml)"][:columns])
