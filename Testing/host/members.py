"""The only Qt, CTK and Slicer members that the panels may use: (properties, methods, signals).

Add a name only after finding it in PythonQt or in Slicer's source; a test checks this list against the API notes.
"""

MEMBERS = {
    "QObject": ("objectName", "setParent blockSignals", ""),
    "QWidget": ("enabled visible toolTip statusTip maximumHeight styleSheet", "", ""),
    "QLabel": ("text textFormat wordWrap textInteractionFlags", "", ""),
    "QPushButton": ("text", "click", "clicked"),
    "QCheckBox": ("text checked", "setChecked", "toggled"),
    "QComboBox": (
        "count currentData currentIndex currentText sizeAdjustPolicy",
        "addItem addItems clear findData itemText setCurrentIndex",
        "activated currentIndexChanged",
    ),
    "QLineEdit": ("text placeholderText", "setText", "textChanged"),
    "QDoubleSpinBox": ("value decimals singleStep specialValueText", "setRange setValue", "valueChanged"),
    "QProgressBar": ("value", "setRange", ""),
    "QTabWidget": ("currentIndex", "addTab setCurrentWidget", "currentChanged"),
    "QTableWidget": (
        "rowCount columnCount editTriggers selectionBehavior selectionMode",
        "setItem item setHorizontalHeaderLabels resizeColumnsToContents verticalHeader horizontalHeader selectRow "
        "currentRow",
        "itemSelectionChanged",
    ),
    "QTableWidgetItem": ("", "text", ""),
    "QListWidget": ("count selectionMode", "addItem item clear", "itemSelectionChanged"),
    "QListWidgetItem": ("", "text isSelected setSelected", ""),
    "QHeaderView": ("stretchLastSection", "", ""),
    "QVBoxLayout": ("", "addWidget addStretch setContentsMargins", ""),
    "QHBoxLayout": ("", "addWidget", ""),
    "QFormLayout": ("fieldGrowthPolicy", "addRow setContentsMargins", ""),
    "QTimer": ("interval active", "start stop", "timeout"),
    "QSettings": ("", "value setValue", ""),
    "ctkCollapsibleButton": ("collapsed", "", ""),
    "ctkPathLineEdit": (
        "currentPath filters showHistoryButton sizeAdjustPolicy",
        "setCurrentPath",
        "currentPathChanged",
    ),
    "qMRMLNodeComboBox": (
        "nodeTypes showChildNodeTypes addEnabled removeEnabled noneEnabled noneDisplay",
        "setMRMLScene setCurrentNode currentNode",
        "currentNodeChanged",
    ),
}

# Not in the API notes. Slicer's script repository uses the first three, and QAbstractButton gives the last.
FROM_SLICER_SOURCE = {
    "QShortcut": ("", "setKey", "activated"),
    "QKeySequence": ("", "", ""),
    "QUrl": ("", "", ""),
    "QAbstractButton": ("text", "", ""),
}
