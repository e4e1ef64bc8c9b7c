"""Small versions of the CTK and Slicer widgets, with the behaviour that the panels rely on."""

import vtk
from PySide6 import QtCore, QtWidgets


class ctkCollapsibleButton(QtWidgets.QAbstractButton):
    own_properties = ("collapsed",)

    def __init__(self):
        super().__init__()
        self.setContentsMargins(0, 22, 0, 0)
        self._collapsed = False

    @property
    def collapsed(self):
        return self._collapsed

    @collapsed.setter
    def collapsed(self, value):
        self._collapsed = value
        self.setMaximumHeight(22 if value else 10_000)

    def sizeHint(self):
        return self.layout().sizeHint() + QtCore.QSize(0, 22)

    def paintEvent(self, event):
        painter, option = QtWidgets.QStylePainter(self), QtWidgets.QStyleOptionButton()
        option.initFrom(self)
        option.rect.setHeight(22)
        option.text = f"{'▸' if self._collapsed else '▾'} {self.text()}"
        painter.drawControl(QtWidgets.QStyle.CE_PushButton, option)


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs, Files, AdjustToMinimumContentsLength = 1, 2, 2
    own_properties = ("currentPath", "filters", "showHistoryButton", "sizeAdjustPolicy")
    currentPathChanged = QtCore.Signal(str)
    validInputChanged = QtCore.Signal(bool)

    def __init__(self):
        super().__init__()
        self.filters, self.showHistoryButton, self.sizeAdjustPolicy = 0, True, 0
        self._line, row = QtWidgets.QLineEdit(), QtWidgets.QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._line)
        row.addWidget(QtWidgets.QToolButton(text="..."))
        self._valid = False
        self._line.textChanged.connect(self._edited)

    def _edited(self, path):
        """An empty path counts as invalid, and is not announced as a path."""
        was_valid, self._valid = self._valid, bool(path)
        if path:
            self.currentPathChanged.emit(path)
        if self._valid != was_valid:
            self.validInputChanged.emit(self._valid)

    def setCurrentPath(self, path):
        self._line.setText(path)

    currentPath = property(lambda self: self._line.text(), setCurrentPath)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    own_properties = ("nodeTypes", "showChildNodeTypes", "addEnabled", "removeEnabled", "noneEnabled", "noneDisplay")
    own_properties += ("sizeAdjustPolicy",)
    own_signals = ("currentNodeChanged(vtkMRMLNode*)", "nodeAboutToBeRemoved(vtkMRMLNode*)")
    currentNodeChanged, nodeAboutToBeRemoved = QtCore.Signal(object), QtCore.Signal(object)

    def __init__(self):
        super().__init__()
        self.nodeTypes, self.noneEnabled, self.noneDisplay = [], False, "None"
        self.showChildNodeTypes = self.addEnabled = self.removeEnabled = True
        self._scene, self._current, self._listed, self._observers = None, None, [], []
        self._box, row = QtWidgets.QComboBox(), QtWidgets.QHBoxLayout(self)
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToContents)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._box)
        self.setEnabled(False)

    sizeAdjustPolicy = property(
        lambda self: self._box.sizeAdjustPolicy(),
        lambda self, value: self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.SizeAdjustPolicy(value)),
    )

    def minimumSizeHint(self):
        """By default it grows to fit its longest name."""
        return self._box.sizeHint()

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene, self._observers = scene, []
        self.setEnabled(scene is not None)
        if scene:
            # After an import it refills later than the observers of the usual priority.
            for event, handler, priority in (
                (scene.NodeAddedEvent, self._nodeAdded, 0),
                (scene.NodeAboutToBeRemovedEvent, self._nodeLeaving, 0),
                (scene.EndImportEvent, self._refill, -0.5),
            ):
                self._observers.append(scene.AddObserver(event, handler, priority))
            self._refill()

    def _suits(self, node):
        inherits = self.showChildNodeTypes and any(map(node.IsA, self.nodeTypes))
        return not node.GetHideFromEditors() and (node.GetClassName() in self.nodeTypes or inherits)

    def _refill(self, *_):
        self._listed = list(filter(self._suits, self._scene.GetNodes()))
        picks = self._listed and self._current not in self._listed and not self.noneEnabled
        self.setCurrentNode(self._listed[0] if picks else self._current)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _nodeAdded(self, scene, _, node):
        if self._suits(node) and not scene.IsImporting():
            self._refill()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _nodeLeaving(self, scene, _, node):
        """Like any QComboBox, it moves to the next row when its own goes."""
        if node in self._listed:
            self.nodeAboutToBeRemoved.emit(node)
            row = self._listed.index(node)
            self._listed.remove(node)
            neighbour = self._listed[min(row, len(self._listed) - 1)] if self._listed else None
            self.setCurrentNode(neighbour if self._current is node else self._current)

    def setCurrentNode(self, node):
        node = node if node in self._listed else None
        changed, self._current = node is not self._current, node
        self._box.clear()
        self._box.addItems([self.noneDisplay or "Select a node", *(one.GetName() or "" for one in self._listed)])
        self._box.setCurrentIndex(self._listed.index(node) + 1 if node else 0)
        if changed:
            self.currentNodeChanged.emit(node)

    def currentNode(self):
        return self._current
