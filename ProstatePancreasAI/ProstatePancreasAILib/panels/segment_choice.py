"""A list of the case's segments, which shows and sets the selected one."""

from ..scene.case import Selection
from .form import Form, setChoices
from .lesion_list import Guard
from .settings import Settings

_NEW = "new"


class SegmentChoice:
    def __init__(self, form: Form, settings: Settings, guard: Guard) -> None:
        self._settings = settings
        self._segments: list[Selection] = []
        self.box = form.choice("Segment", "", {}, "The one that Assist, Spread and their keys change.")
        self.box.connect("activated(int)", guard(self._chosen))
        settings.onCaseChanged.append(self.show)
        self.show()

    def show(self) -> None:
        case = self._settings.case
        self._segments = case.segments()
        names = {str(at): one.segment.GetName() for at, one in enumerate(self._segments)}
        setChoices(self.box, names | {_NEW: "A new segment"})
        self.box.currentIndex = self._segments.index(case.selected) if self._segments else 0
        self.box.enabled = case.scan is not None

    def _chosen(self) -> None:
        case = self._settings.case
        if self.box.currentData == _NEW:
            node = case.ensureSegmentation()
            case.select(Selection(node, node.GetSegmentation().AddEmptySegment()))
        else:
            case.select(self._segments[int(self.box.currentData)])
        self._settings.caseChanged()
