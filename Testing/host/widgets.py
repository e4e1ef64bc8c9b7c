"""Small versions of the CTK and Slicer widgets, with the behaviour that the panels rely on."""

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

    def __init__(self):
        super().__init__()
        self.filters, self.showHistoryButton, self.sizeAdjustPolicy = 0, True, 0
        self._line, row = QtWidgets.QLineEdit(), QtWidgets.QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._line)
        row.addWidget(QtWidgets.QToolButton(text="..."))
        self._line.textChanged.connect(self.currentPathChanged)

    def setCurrentPath(self, path):
        self._line.setText(path)

    currentPath = property(lambda self: self._line.text(), setCurrentPath)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    own_properties = ("nodeTypes", "showChildNodeTypes", "addEnabled", "removeEnabled", "noneEnabled", "noneDisplay")
    own_signals = ("currentNodeChanged(vtkMRMLNode*)",)
    currentNodeChanged = QtCore.Signal(object)

    def __init__(self):
        super().__init__()
        self.nodeTypes, self.noneEnabled, self.noneDisplay = [], False, "None"
        self.showChildNodeTypes = self.addEnabled = self.removeEnabled = True
        self._scene, self._current, self._observers = None, None, []
        self._box, row = QtWidgets.QComboBox(), QtWidgets.QHBoxLayout(self)
        self._box.setSizeAdjustPolicy(QtWidgets.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self._box)
        self.setEnabled(False)

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndCloseEvent) if scene else ()
        self._observers = [
            scene.AddObserver(event, lambda *_: self.setCurrentNode(self._current, True)) for event in events
        ]
        self.setEnabled(scene is not None)
        if scene:
            self.setCurrentNode(None, True)

    def _listed(self):
        def suits(node):
            exact = node.GetClassName() in self.nodeTypes
            return not node.GetHideFromEditors() and (
                exact or (self.showChildNodeTypes and any(map(node.IsA, self.nodeTypes)))
            )

        return list(filter(suits, self._scene.GetNodes()))

    def setCurrentNode(self, node, by_itself=False):
        listed = self._listed()
        if node not in listed:
            node = listed[0] if listed and by_itself and not self.noneEnabled else None
        changed, self._current = node is not self._current, node
        self._box.clear()
        self._box.addItem(node.GetName() if node else self.noneDisplay or "Select a node")
        if changed:
            self.currentNodeChanged.emit(node)

    def currentNode(self):
        return self._current
