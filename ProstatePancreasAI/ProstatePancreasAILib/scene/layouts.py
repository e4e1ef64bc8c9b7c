"""Our layouts, for one exam's sequences and for two exams, and the way back from a plot. Light enough for startup."""

from typing import Any

import slicer

SIDE_BY_SIDE = 7301
VIEW_NAMES = ("ProstateT2", "ProstateAdc", "ProstateHighB")
TWO_EXAMS = 7302
TWO_EXAMS_VIEWS = ("EarlierExam", "LaterExam")
# A view group of their own keeps the link from reaching Slicer's usual views.
_VIEW = """<item><view class="vtkMRMLSliceNode" singletontag="{}">
<property name="orientation" action="default">Axial</property>
<property name="viewlabel" action="default">{}</property>
<property name="viewcolor" action="default">#9FB4C7</property>
<property name="viewgroup" action="default">{}</property>
</view></item>"""
_NARROWEST_VIEW = 150
_BEFORE_PLOT = "ProstatePancreasAI.LayoutBeforePlot"


def registerLayouts() -> None:
    if manager := slicer.app.layoutManager():
        node = manager.layoutLogic().GetLayoutNode()
        layouts = {
            SIDE_BY_SIDE: "".join(map(_VIEW.format, VIEW_NAMES, ("T2", "ADC", "b"), (73, 73, 73))),
            TWO_EXAMS: "".join(map(_VIEW.format, TWO_EXAMS_VIEWS, ("1", "2"), (74, 75))),
        }
        for layout, views in layouts.items():
            if not node.IsLayoutDescription(layout):
                node.AddLayoutDescription(layout, f'<layout type="horizontal">{views}</layout>')


def enterSideBySide() -> list[Any]:
    """The three views' composite nodes; none without a main window."""
    manager = slicer.app.layoutManager()
    if manager is None:
        return []
    registerLayouts()
    isNew = manager.layout != SIDE_BY_SIDE
    manager.setLayout(SIDE_BY_SIDE)
    # Left to their toolbars, three views would push the window past a laptop's screen.
    for name in VIEW_NAMES:
        manager.sliceWidget(name).minimumWidth = _NARROWEST_VIEW
    if isNew:
        # New views take their size only now, and would lose any position and zoom that they had been given before.
        slicer.app.sendPostedEvents()
    views = [manager.sliceWidget(name).mrmlSliceCompositeNode() for name in VIEW_NAMES]
    for view in views:
        view.SetLinkedControl(True)
        view.SetHotLinkedControl(True)
    return views


def leaveSideBySide() -> None:
    manager = slicer.app.layoutManager()
    if manager and manager.layout == SIDE_BY_SIDE:
        manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def _hasPlot(node: Any) -> bool:
    return "vtkMRMLPlotViewNode" in (node.GetCurrentLayoutDescription() or "")


def rememberLayout() -> None:
    node = slicer.app.layoutManager().layoutLogic().GetLayoutNode()
    if not _hasPlot(node):
        node.SetAttribute(_BEFORE_PLOT, str(node.GetViewArrangement()))


def leavePlot() -> None:
    """Back to the layout that our plot replaced, unless the user has chosen another since."""
    if manager := slicer.app.layoutManager():
        node = manager.layoutLogic().GetLayoutNode()
        if before := node.GetAttribute(_BEFORE_PLOT):
            node.RemoveAttribute(_BEFORE_PLOT)
            if _hasPlot(node):
                manager.setLayout(int(before))
