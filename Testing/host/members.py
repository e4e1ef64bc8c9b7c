"""The only Qt, CTK and Slicer members that the panels may use: (properties, methods, signals).

Add a name only after finding it in PythonQt or in Slicer's source; a test checks this list against the live classes.
"""

MEMBERS = {
    "QObject": ("objectName", "setParent blockSignals findChildren inherits", ""),
    "QWidget": (
        "enabled visible toolTip statusTip minimumHeight maximumHeight styleSheet",
        "parentWidget clearFocus setSizePolicy",
        "",
    ),
    "QSizePolicy": ("", "", ""),
    "QLabel": ("text textFormat wordWrap textInteractionFlags", "", ""),
    "QPushButton": ("text", "click", "clicked"),
    "QCheckBox": ("text checked", "setChecked click", "toggled clicked"),
    "QComboBox": (
        "count currentData currentIndex currentText sizeAdjustPolicy",
        "addItem addItems clear findData itemText setCurrentIndex",
        "activated currentIndexChanged",
    ),
    "QLineEdit": ("text placeholderText", "setText", "textChanged"),
    "QPlainTextEdit": ("plainText readOnly", "", ""),
    "QDoubleSpinBox": ("value decimals singleStep specialValueText", "setRange setValue", "valueChanged"),
    "QProgressBar": ("value", "setRange", ""),
    "QTabWidget": ("currentIndex usesScrollButtons", "addTab setCurrentWidget", "currentChanged"),
    "QTableWidget": (
        "rowCount columnCount editTriggers selectionBehavior selectionMode wordWrap",
        "setItem item setHorizontalHeaderLabels resizeColumnsToContents verticalHeader horizontalHeader selectRow "
        "currentRow horizontalHeaderItem setCellWidget setColumnHidden clearSelection",
        "itemSelectionChanged cellClicked",
    ),
    "QTableWidgetItem": ("", "text", ""),
    "QListWidget": ("count selectionMode", "addItem item clear", "itemSelectionChanged"),
    "QListWidgetItem": ("", "text isSelected setSelected", ""),
    "QHeaderView": ("stretchLastSection defaultAlignment defaultSectionSize", "", ""),
    "QVBoxLayout": ("", "addWidget addStretch setContentsMargins", ""),
    "QHBoxLayout": ("", "addWidget", ""),
    "QFormLayout": ("fieldGrowthPolicy", "addRow setContentsMargins", ""),
    "QTimer": ("interval active", "start stop", "timeout"),
    "QSettings": ("", "value setValue", ""),
    "ctkCollapsibleButton": ("collapsed", "", ""),
    "ctkPathLineEdit": (
        "currentPath filters showHistoryButton sizeAdjustPolicy",
        "setCurrentPath",
        "currentPathChanged validInputChanged",
    ),
    "qMRMLNodeComboBox": (
        "nodeTypes showChildNodeTypes addEnabled removeEnabled noneEnabled noneDisplay sizeAdjustPolicy",
        "setMRMLScene setCurrentNode currentNode",
        "currentNodeChanged nodeAboutToBeRemoved",
    ),
    "QShortcut": ("autoRepeat enabled key", "setKey", "activated"),
    "QKeySequence": ("", "toString", ""),
    "QIcon": ("", "", ""),
    "QUrl": ("", "", ""),
    "QAbstractButton": ("text", "", ""),
}
