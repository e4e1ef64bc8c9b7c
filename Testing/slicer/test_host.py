"""The stand-ins must refuse what real PythonQt would get wrong."""

import json
import re

import ctk
import pytest
import qt
from PySide6 import QtWidgets

from Testing.host import pythonqt
from Testing.host.members import MEMBERS


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: qt.QLabel().text(),
        lambda: qt.QComboBox().count(),
        lambda: qt.QLabel(text="keyword"),
        lambda: setattr(qt.QWidget(), "mine", 1),
        lambda: setattr(qt.QLabel(), "text", None),
        lambda: ctk.ctkCollapsibleButton().setCollapsed(True),
        lambda: qt.QPushButton().connect("clicked(int)", print),
        lambda: qt.QTableWidgetItem(5),
        lambda: qt.Qt.AlignmentFlag.AlignLeft,
        lambda: qt.Qt.AlignLeft.value,
    ],
)
def test_pyside_habits_fail(mistake):
    with pytest.raises((TypeError, AttributeError, ValueError)):
        mistake()


def test_a_slot_gets_the_arguments_it_declares_and_its_errors_are_caught():
    box, seen = qt.QCheckBox(), []
    box.connect("toggled(bool)", lambda default="mine": seen.append(default))
    box.connect("toggled(bool)", lambda: 1 / 0)
    box.checked = True
    assert seen == [True] and isinstance(pythonqt.swallowed_errors.pop(), ZeroDivisionError)


def test_every_allowed_member_is_one_of_the_desktop_applications(data):
    listing = data.parent / "slicer_members.json"
    if not listing.exists():
        pytest.skip("The list of Slicer's members is not beside the data.")
    classes = json.loads(listing.read_text())["classes"]
    classes["QAbstractButton"] = classes["ctkCollapsibleButton"]
    notes = (data.parent / "slicer_api.md").read_text()
    # The desktop's list lacks this class, which the notes took from PythonQt itself.
    described = set(re.findall(r"\w+", notes.partition("### QPlainTextEdit")[2].partition("###")[0]))
    classes["QPlainTextEdit"] = dict.fromkeys(("properties", "methods", "slots", "signals"), described)
    for name, members in filter(lambda entry: any(entry[1]), MEMBERS.items()):
        for wanted, kinds in zip(members, (["properties"], ["methods", "slots"], ["signals"]), strict=True):
            live = {member.partition("(")[0] for kind in kinds for member in classes[name][kind]}
            assert set(wanted.split()) <= live, name


def test_every_control_has_a_tooltip_and_the_panel_fits_slicers_width(host, tabs):
    kinds = (QtWidgets.QPushButton, QtWidgets.QCheckBox, QtWidgets.QComboBox, QtWidgets.QLineEdit)
    controls = [one for kind in kinds for one in host.window.findChildren(kind)]
    assert len(controls) > 30
    assert [one for one in controls if not (one.toolTip() or one.parent().toolTip())] == []
    assert host.window.minimumSizeHint().width() <= 440
    assert host.window.findChild(QtWidgets.QTabBar).sizeHint().width() <= 415


def test_a_long_message_does_not_widen_the_panel(host, tabs):
    page = pythonqt.unwrap(tabs.measure.widget)
    tabs.pages.setCurrentWidget(tabs.measure.widget)
    before = page.sizeHint().width()
    tabs.measure.status.text = "A long message, with many lines. " * 60
    host.settle()
    assert page.sizeHint().width() == before
