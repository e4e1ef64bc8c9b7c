"""The current case: its scans, the working mask with the AI's original, its lesions and the selected segment.

It holds nothing itself. All is in the scene, so every tab, the Segment Editor and a reopened scene see the same.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from prostate_pancreas_ai.anatomy.targets import PRESETS, Target, preset_for
from prostate_pancreas_ai.imaging.segments import Segmentation

from .diffusion import asRegistered
from .editor import editorNode, selectInEditor
from .exams import examOf
from .frames import WORLD, Frame
from .grey_levels import isCt
from .lesions import ListedLesion, addEmptyLesion, ensureLesionsOf, joinLesions, lesionsOf, listLesions
from .segmentations import addEmptySegmentationNode, keyOf
from .views import showCase, showOnlyMasks

SCAN, ADC, HIGH_B, MASK = "Volume", "Classify.Adc", "Classify.HighB", "Mask"
"""The parameter node's references. A selector with one of these keys shows and sets that part of the case."""


class Selection(NamedTuple):
    node: Any = None
    segmentId: str = ""

    @property
    def segment(self) -> Any:
        return self.node.GetSegmentation().GetSegment(self.segmentId) if self.node and self.segmentId else None


class CurrentCase:
    def __init__(self, nodeOf: Callable[[str], Any], setNodes: Callable[[dict[str, Any]], None]) -> None:
        self._nodeOf = nodeOf
        self._setNodes = setNodes

    @property
    def scan(self) -> Any:
        return self._nodeOf(SCAN)

    @property
    def diffusion(self) -> list[Any]:
        """The ADC and the high b, if it has both."""
        both = [self._nodeOf(ADC), self._nodeOf(HIGH_B)]
        return both if all(both) else []

    @property
    def mask(self) -> Any:
        """A segmentation or a label map."""
        return self._nodeOf(MASK)

    @property
    def segmentation(self) -> Any:
        """The mask, if it can be edited."""
        return self.mask if self.mask and self.mask.IsA("vtkMRMLSegmentationNode") else None

    @property
    def lesions(self) -> Any:
        """Never beside a mask that was drawn on another exam."""
        return lesionsOf(self.scan) if examOf(self.mask) in (None, examOf(self.scan)) else None

    @property
    def editable(self) -> list[Any]:
        return [node for node in dict.fromkeys((self.segmentation, self.lesions)) if node is not None]

    @property
    def frame(self) -> Frame:
        return Frame.of(self.scan) if self.scan and self.scan.GetImageData() else WORLD

    @property
    def target(self) -> Target:
        """The organ that the mask names, or else the one that the scan suggests."""
        keys = [keyOf(one.segment) for one in self.segments()]
        named = (preset for preset in PRESETS.values() if {preset.whole, *preset.healthy_parts} & set(keys))
        return next(named, None) or preset_for("CT" if self.scan and isCt(self.scan) else "MR")

    def setMask(self, mask: Any, scan: Any = None) -> None:
        self._setNodes(({SCAN: scan} if scan else {}) | {MASK: mask})

    def ensureSegmentation(self) -> Any:
        if self.segmentation is None:
            self.setMask(addEmptySegmentationNode(f"{self.scan.GetName()} mask", self.scan))
        return self.segmentation

    def segments(self) -> list[Selection]:
        return [Selection(node, one) for node in self.editable for one in node.GetSegmentation().GetSegmentIDs()]

    @property
    def selected(self) -> Selection:
        """The Segment Editor's, as long as that holds a part of this case. Otherwise the first segment."""
        editor, segments = editorNode(), self.segments()
        inEditor = Selection(editor.GetSegmentationNode(), editor.GetSelectedSegmentID() or "")
        return inEditor if inEditor in segments else next(iter(segments), Selection(self.segmentation))

    def select(self, selection: Selection) -> None:
        selectInEditor(selection.node, selection.segmentId, self.scan)

    def listLesions(self) -> list[ListedLesion]:
        return listLesions(self.segmentation, self.lesions, self.frame)

    def addLesion(self) -> Selection:
        """An empty one, selected for drawing. A tumor that is a part of its organ goes into the organ's mask."""
        listed = self.listLesions()
        node = ensureLesionsOf(self.scan) if self.target.has_zones else self.ensureSegmentation()
        added = Selection(node, addEmptyLesion(node, listed))
        self.select(added)
        return added

    def takeCandidates(self, found: Segmentation, replacing: bool = True) -> None:
        """With `replacing`, they take the place of the AI's earlier ones. What a reader has worked on stays."""
        for entry in self.listLesions() if replacing else ():
            if entry.isUntouched:
                entry.node.GetSegmentation().RemoveSegment(entry.segmentId)
        joinLesions(self.scan, self.listLesions(), found)
        if self.segmentation and self.segmentation.GetSegmentation().ContainsRepresentation("Closed surface"):
            self.lesions.CreateClosedSurfaceRepresentation()

    def showMasks(self) -> None:
        """Those of this case, where the views are."""
        showOnlyMasks(self.scan, self.editable)

    def show(self, overlay: Any = None, sideBySide: bool = False) -> None:
        masks = [self.mask, self.lesions]
        showCase(self.scan, masks, overlay, asRegistered(self.scan, self.diffusion, masks) if sideBySide else ())
