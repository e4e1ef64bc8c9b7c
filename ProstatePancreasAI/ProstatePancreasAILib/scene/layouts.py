"""Three linked views for T2, ADC and high b, and the way back from a plot. Light enough to import at startup."""

from typing import Any

import slicer

SIDE_BY_SIDE = 7301
VIEW_NAMES = ("ProstateT2", "ProstateAdc", "ProstateHighB")
# A view group of their own keeps the link from reaching Slicer's usual views.
_VIEW = """<item><view class="vtkMRMLSliceNode" singletontag="{}">
<property name="orientation" action="default">Axial</property>
<property name="viewlabel" action="default">{}</property>
<property name="viewcolor" action="default">#9FB4C7</property>
<property name="viewgroup" action="default">73</property>
</view></item>"""
_BEFORE_PLOT = "ProstatePancreasAI.LayoutBeforePlot"


def registerSideBySide() -> None:
    if manager := slicer.app.layoutManager():
        node = manager.layoutLogic().GetLayoutNode()
        if not node.IsLayoutDescription(SIDE_BY_SIDE):
            views = "".join(map(_VIEW.format, VIEW_NAMES, ("T2", "ADC", "b")))
            node.AddLayoutDescription(SIDE_BY_SIDE, f'<layout type="horizontal">{views}</layout>')


def enterSideBySide() -> list[Any]:
    """The three views' composite nodes; none without a main window."""
    manager = slicer.app.layoutManager()
    if manager is None:
        return []
    registerSideBySide()
    manager.setLayout(SIDE_BY_SIDE)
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
