"""Slicer's layout manager without its widgets: the real layout, slice and link logics."""

from collections import defaultdict
from types import SimpleNamespace

import slicer
import vtk

_ORIENTATIONS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


class LayoutManager:
    threeDViewCount = 1

    def __init__(self, application):
        self._application, self._views, self._unsized = application, {}, []
        self._layouts, self._links = slicer.vtkMRMLLayoutLogic(), slicer.vtkMRMLSliceLinkLogic()
        for logic in (self._layouts, self._links):
            logic.SetMRMLApplicationLogic(application)
            logic.SetMRMLScene(slicer.mrmlScene)
        self._interactors = defaultdict(vtk.vtkGenericRenderWindowInteractor)
        self.reset()

    def reset(self):
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        self.deliver_events()
        self.times_centred = 0
        for name, view in self._views.items():
            view.GetSliceNode().SetOrientation(_ORIENTATIONS.get(name, "Axial"))

    def layoutLogic(self):
        return self._layouts

    @property
    def layout(self):
        return self._layouts.GetLayoutNode().GetViewArrangement()

    def forget_views(self, names):
        """As in a Slicer that has not shown them yet."""
        for name in set(names) & set(self._views):
            del self._views[name]

    def setLayout(self, layout):
        self._layouts.GetLayoutNode().SetViewArrangement(layout)
        description = self._layouts.GetLayoutNode().GetCurrentLayoutDescription()
        for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            node.SetMappedInLayout(f'"{node.GetLayoutName()}"' in description)
            if node.GetLayoutName() not in self._views:
                view = self._views[node.GetLayoutName()] = slicer.vtkMRMLSliceLogic()
                view.SetMRMLApplicationLogic(self._application)
                view.SetMRMLScene(slicer.mrmlScene)
                view.SetSliceNode(node)
                self._unsized.append(view)

    def deliver_events(self):
        """A new view gets its size from the event loop, and its slider then sends it back to the origin."""
        while self._unsized:
            view = self._unsized.pop()
            view.ResizeSliceNode(400, 400)
            view.SetSliceOffset(0)

    def sliceViewNames(self):
        return tuple(self._views)

    def sliceWidget(self, name):
        view = self._views[name]
        return SimpleNamespace(
            sliceView=lambda: SimpleNamespace(interactor=lambda: self._interactors[name]),
            sliceLogic=lambda: view,
            mrmlSliceNode=view.GetSliceNode,
            mrmlSliceCompositeNode=view.GetSliceCompositeNode,
        )

    def mrmlSliceLogics(self):
        views = list(self._views.values())
        return SimpleNamespace(GetNumberOfItems=lambda: len(views), GetItemAsObject=views.__getitem__)

    def threeDWidget(self, index):
        return SimpleNamespace(threeDView=lambda: SimpleNamespace(resetFocalPoint=self._centre))

    def _centre(self):
        self.times_centred += 1
