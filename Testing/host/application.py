"""Supplies what `slicer-core` lacks: the application, `qt`, `ctk`, the scripted module bases and the Segment Editor."""

import os
import sys
import time
import types
import unittest
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")

import numpy as np
import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets

from . import editor, pythonqt, widgets
from .layouts import LayoutManager
from .members import MEMBERS
from .pythonqt import ProxyClass, unwrap, wrap

MODULE_FOLDER = Path(__file__).resolve().parents[2] / "ProstatePancreasAI"


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent

    def resourcePath(self, filename):
        return str(Path(sys.modules[type(self).__module__].__file__).parent / "Resources" / filename)


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, wrap(QtWidgets.QVBoxLayout(unwrap(parent)))

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node.SetAttribute("ModuleName", self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        pass


class ModuleDescription:
    __slots__ = ("acknowledgementText", "categories", "contributors", "dependencies", "helpText", "title")


class ModuleSelector:
    def __init__(self, host):
        self.slots, self._host = [], host

    @property
    def selectedModule(self):
        return self._host.module

    def connect(self, signal, slot):
        assert signal == "moduleSelected(QString)"
        self.slots.append(slot)

    def disconnect(self, signal, slot):
        self.slots.remove(slot)


class Host:
    """One for each process. `reset` starts a test; `dialogs` and `answer` stand for the user."""

    def __init__(self, folder):
        self.application = QtWidgets.QApplication([])
        self._start_scene(folder)
        self._provide_modules()
        self.window, self._selector = None, ModuleSelector(self)
        self.reset(folder)

    def _start_scene(self, folder):
        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        cache, data = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(folder))
        data.SetCacheManager(cache)
        scene.SetDataIOManager(data)
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(scene)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        slicer.modules = types.SimpleNamespace()
        classes = {"Colors": "Color", "Segmentations": "SegmentationsModule", "Terminologies": "TerminologiesModule"}
        for name in ("Colors", "Volumes", "Markups", "Segmentations", "Terminologies", "Plots"):
            logic = getattr(slicer, f"vtkSlicer{classes.get(name, name)}Logic")()
            logic.SetMRMLApplicationLogic(self.logic)
            self.logic.SetModuleLogic(name, logic)
            logic.SetMRMLScene(scene)
            setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
        self.layouts = LayoutManager(self.logic)
        self.view = self.layouts.sliceWidget("Red").sliceLogic()

    def _provide_modules(self):
        qt, ctk = types.ModuleType("qt"), types.ModuleType("ctk")
        for name in MEMBERS:
            source = next(module for module in (widgets, QtWidgets, QtGui, QtCore) if hasattr(module, name))
            setattr({"ct": ctk, "qM": slicer}.get(name[:2], qt), name, ProxyClass(getattr(source, name)))
        qt.Qt = pythonqt.Qt
        qt.QSettings = lambda: wrap(QtCore.QSettings(slicer.app.slicerUserSettingsFilePath, QtCore.QSettings.IniFormat))
        qt.QDesktopServices = types.SimpleNamespace(openUrl=lambda url: self.opened.append(unwrap(url).toLocalFile()))
        bases = types.ModuleType("slicer.ScriptedLoadableModule")
        vars(bases).update({name: value for name, value in globals().items() if name.startswith("ScriptedLoadable")})
        sys.modules.update({"qt": qt, "ctk": ctk, bases.__name__: bases})
        editor.provide_modules()

        def dialog(kind):
            return lambda text: (self.dialogs.append((kind, text)), self.answer)[1]

        for kind in ("error", "warning", "confirmOkCancel", "confirmYesNo"):
            setattr(slicer.util, f"{kind}Display", dialog(kind))
        slicer.util.startupEnvironment = lambda: dict(os.environ)
        slicer.util.mainWindow = lambda: wrap(self.window)
        slicer.util.showStatusMessage = lambda message: None
        slicer.util.selectModule = self.select_module
        slicer.util.selectedModule = lambda: self.module
        slicer.util.getModuleWidget = lambda name: (
            self.widget
            if name == "ProstatePancreasAI"
            else {"SegmentEditor": types.SimpleNamespace(editor=self.editor)}[name]
        )
        slicer.util.moduleSelector = lambda: self._selector

    def select_module(self, name):
        before, self.module = self.module, name
        if before == name:
            return
        if before == "SegmentEditor":
            self.editor.setActiveEffectByName("")
            while self._editor_keys:
                self._editor_keys.pop().setParent(None)
        if name == "SegmentEditor" and self.window:
            actions = {"Ctrl+Z": self.editor.undo, "Z": self.editor.undo}
            for keys, action in (actions | {"Esc": lambda: self.editor.setActiveEffectByName("")}).items():
                self._editor_keys.append(QtGui.QShortcut(QtGui.QKeySequence(keys), self.window))
                self._editor_keys[-1].activated.connect(lambda action=action: action())
        if name == "ProstatePancreasAI":
            self.widget.enter()
        for slot in self._selector.slots:
            slot()

    def reset(self, folder):
        slicer.mrmlScene.Clear(0)
        self.layouts.reset()
        self.logic.GetInteractionNode().SwitchToViewTransformMode()
        (folder / "temporary").mkdir(exist_ok=True)
        self.dialogs, self.opened, self.answer, self.module = [], [], True, "ProstatePancreasAI"
        self.editor = editor.SegmentEditor()
        self._selector.slots, self._editor_keys = [], []
        slicer.mrmlScene.AddNode(slicer.vtkMRMLCrosshairNode()).SetCursorPositionInvalid()
        slicer.app = types.SimpleNamespace(
            temporaryPath=str(folder / "temporary"),
            slicerUserSettingsFilePath=str(folder / "Slicer.ini"),
            layoutManager=lambda: self.layouts,
            sendPostedEvents=self.layouts.deliver_events,
            pauseRender=lambda: None,
            resumeRender=lambda: None,
            applicationLogic=lambda: self.logic,
            connect=lambda signal, slot: {"startupCompleted()": slot}[signal](),
        )

    def open_module(self):
        import ProstatePancreasAI as entry

        slicer.modules.ProstatePancreasAIInstance = entry.ProstatePancreasAI(ModuleDescription())
        self.window = QtWidgets.QWidget()
        self.widget = entry.ProstatePancreasAIWidget(wrap(self.window))
        self.widget.setup()
        self.tabs = self.widget.tabs
        for keys in ("Alt+Left", "Alt+Right"):
            # Slicer's own Back and Forward. Qt ignores a key that has two owners.
            QtGui.QShortcut(QtGui.QKeySequence(keys), self.window)
        self.window.resize(440, 700)
        self.window.show()
        self.window.activateWindow()
        self.application.processEvents()
        return self.widget

    def close_module(self):
        self.editor.close()
        self.widget.cleanup()
        for selector in self.window.findChildren(widgets.qMRMLNodeComboBox):
            selector.setMRMLScene(None)
        self.window.close()

    def wait_until(self, condition, seconds=180):
        """Run the event loop, as Slicer does while the user waits."""
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "the panel never finished"
            self.application.processEvents()
            self.layouts.deliver_events()
            time.sleep(0.01)

    def settle(self):
        """The moment between loading a scan and reaching for the panel."""
        self.wait_until(lambda: not (self.tabs.follower.timer.active or self.tabs.watcher.timer.active))

    def press(self, panel, button):
        self.settle()
        assert button.enabled, button.toolTip
        button.click()
        self.wait_until(lambda: panel.job is None)

    def type_keys(self, keys):
        from PySide6.QtTest import QTest

        QTest.keySequence(self.window, QtGui.QKeySequence(keys))

    def hold_keys(self, keys, seconds):
        """A shortcut that takes no repeats still gets one about every second."""
        (shortcut,) = (one for one in self.window.findChildren(QtGui.QShortcut) if one.key().toString() == keys)
        start = time.monotonic()
        for due in np.arange(0, seconds, 0.03 if shortcut.autoRepeat() else 1):
            self.wait_until(lambda due=due: time.monotonic() > start + due)
            self.type_keys(keys)

    def render_slice(self, view, path, size):
        node = view.GetSliceNode()
        renderer, window, interactor = vtk.vtkRenderer(), vtk.vtkRenderWindow(), vtk.vtkRenderWindowInteractor()
        window.SetOffScreenRendering(1)
        window.SetSize(size, size)
        window.AddRenderer(renderer)
        interactor.SetRenderWindow(window)
        field = node.GetFieldOfView()
        view.ResizeSliceNode(size, size)
        node.SetFieldOfView(min(field[:2]), min(field[:2]), field[2])
        mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        mapper.SetInputConnection(view.GetImageDataConnection())
        actor.SetMapper(mapper)
        actor.GetProperty().SetDisplayLocationToBackground()
        renderer.AddViewProp(actor)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(self.logic)
        factory.RegisterDisplayableManager("vtkMRMLSegmentationsDisplayableManager2D")
        managers = factory.InstantiateDisplayableManagers(renderer)
        managers.SetMRMLDisplayableNode(node)
        window.Render()
        grab, writer = vtk.vtkWindowToImageFilter(), vtk.vtkPNGWriter()
        grab.SetInput(window)
        grab.ReadFrontBufferOff()
        writer.SetInputConnection(grab.GetOutputPort())
        writer.SetFileName(str(path))
        writer.Write()
        managers.SetMRMLDisplayableNode(None)
        window.Finalize()

    def screenshot(self, path, views=("Red",)):
        """The panel, with slice views beside it."""
        from PIL import Image

        # A change of layout takes one pass of the event loop for each level of nesting.
        for _ in range(8):
            self.application.processEvents()
        self.window.grab().save(str(path))
        panel = Image.open(path).convert("RGB")
        both = Image.new("RGB", (panel.width + len(views) * panel.height, panel.height))
        both.paste(panel)
        for index, name in enumerate(views):
            self.render_slice(self.layouts.sliceWidget(name).sliceLogic(), path, panel.height)
            both.paste(Image.open(path), (panel.width + index * panel.height, 0))
        both.save(path)
