"""A user's hands, by means that desktop Slicer and the tests' stand-in both have."""

import time
import traceback

import numpy as np
import slicer
import vtk

LONGEST_STEP_SECONDS = 1800


class Driver:
    def __init__(self, tabs, scratch, spin, screenshot):
        """`spin` runs the event loop once, and `screenshot` saves the window under a name."""
        self.tabs, self.scratch, self.spin, self.screenshot = tabs, scratch, spin, screenshot
        self.case = tabs.settings.case
        self.complaints = []
        self.longest_seconds = LONGEST_STEP_SECONDS

    @property
    def editor(self):
        return slicer.util.getModuleWidget("SegmentEditor").editor

    def wait_until(self, condition):
        deadline = time.monotonic() + self.longest_seconds
        while not condition():
            assert time.monotonic() < deadline, "It never finished."
            assert not self.complaints, self.complaints[-1]
            self.spin()
            time.sleep(0.01)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > end)

    def settle(self):
        self.wait_until(lambda: not (self.tabs.follower.timer.active or self.tabs.watcher.timer.active))

    def show(self, panel):
        slicer.util.selectModule("ProstatePancreasAI")
        self.tabs.pages.setCurrentWidget(panel.widget)
        return panel

    def press(self, panel, button):
        self.settle()
        assert button.enabled, f"{button.text} is disabled. {panel.hint.text}"
        button.click()
        self.wait_until(lambda: panel.job is None)

    def choose(self, box, value):
        box.currentIndex = box.findData(value)
        box.activated(box.currentIndex)

    def click_row(self, table, row):
        table.selectRow(row)
        table.cellClicked(row, 1)

    def type_keys(self, keys):
        """Qt ignores a key that has two owners."""
        shortcuts = slicer.util.mainWindow().findChildren("QShortcut")
        owners = [shortcut for shortcut in shortcuts if shortcut.enabled and shortcut.key.toString() == keys]
        assert len(owners) == 1, f"{keys} has {len(owners)} owners."
        owners[0].activated()

    def voxels(self, node, segment_id):
        return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, self.case.scan) > 0

    def paint(self, node, segment_id, voxels):
        """As a tool of the Segment Editor does it: one step of undo."""
        self.editor.saveStateForUndo()
        slicer.util.updateSegmentBinaryLabelmapFromArray(voxels.astype(np.uint8), node, segment_id, self.case.scan)

    def world(self, voxel):
        """From (k, j, i) to RAS."""
        matrix = vtk.vtkMatrix4x4()
        self.case.scan.GetIJKToRASMatrix(matrix)
        return matrix.MultiplyPoint([*map(float, voxel[::-1]), 1])[:3]

    def point_at(self, view, voxel):
        """Scroll the view to a voxel, and put the mouse on it. Returns its pixel."""
        node = slicer.app.layoutManager().sliceWidget(view).mrmlSliceNode()
        node.JumpSliceByOffsetting(*self.world(voxel))
        xyz = np.linalg.solve(slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()), [*self.world(voxel), 1])[:3]
        slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionXYZ(xyz.tolist(), node)
        return round(xyz[0]), round(xyz[1])

    def click(self, kind, voxel, view="Red"):
        self.point_at(view, voxel)
        self.tabs.assist.prompts.nodes[kind].AddControlPoint(*self.world(voxel))

    def drag(self, voxels, view="Red"):
        pixels = [self.point_at(view, voxel) for voxel in voxels]
        interactor = slicer.app.layoutManager().sliceWidget(view).sliceView().interactor()
        moves = [(pixel, "MouseMoveEvent") for pixel in pixels[1:]]
        for pixel, event in [(pixels[0], "LeftButtonPressEvent"), *moves, (pixels[-1], "LeftButtonReleaseEvent")]:
            interactor.SetEventPosition(*pixel)
            interactor.InvokeEvent(event)

    def draw_box(self, centre, size_mm, view="Red"):
        self.type_keys("Alt+B")
        self.point_at(view, centre)
        box = self.tabs.assist.prompts.nodes["box"]
        box.SetCenter(*self.world(centre))
        box.SetSize(size_mm, size_mm, 0)

    def preview(self):
        assist = self.tabs.assist
        self.wait_until(lambda: not assist.timer.active)
        assert assist.isReady(), assist.status.text
        node = assist.logic.preview.node
        return self.voxels(node, node.GetSegmentation().GetNthSegmentID(0))

    def run(self, steps):
        """Each step's name, with "passed" or what went wrong."""
        outcomes = {}
        for step in steps:
            self.complaints.clear()
            try:
                step()
                self.pause(0.3)
                outcomes[step.__name__] = "passed"
            except Exception:
                outcomes[step.__name__] = traceback.format_exc()
            self.screenshot(step.__name__)
        return outcomes
