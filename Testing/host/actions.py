"""What a user does in Slicer, through Slicer's own functions rather than ours."""

import numpy as np
import SimpleITK as sitk
import slicer
import vtk


def load_dicom(folder, name="T2"):
    files = vtk.vtkStringArray()
    paths = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    for path in paths:
        files.InsertNextValue(path)
    return slicer.modules.volumes.logic().AddArchetypeScalarVolume(paths[0], name, 0, files)


def load_file(path):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.name.partition(".")[0])


def slices_off_centre(volume):
    """How far the worst slice view lies from the middle of a slice, in voxels."""
    to_ijk, distances = vtk.vtkMatrix4x4(), []
    volume.GetRASToIJKMatrix(to_ijk)
    for view in nodes("Slice"):
        own = [0.0] * 3
        volume.TransformPointFromWorld([view.GetSliceToRAS().GetElement(row, 3) for row in range(3)], own)
        ijk = np.array(to_ijk.MultiplyPoint([*own, 1]))
        distances.append(np.abs(ijk - ijk.round()).max())
    return max(distances)


def segment_array(node, segment_id, volume):
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, volume).astype(bool)


def draw(volume, name, **masks):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for segment, mask in masks.items():
        node.GetSegmentation().AddEmptySegment(segment, segment)
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), node, segment, volume)
    return node


def paint(editor, node, segment_id, volume, where):
    """One stroke in the Segment Editor, as one undo step."""
    editor.setSegmentationNode(node)
    editor.setSourceVolumeNode(volume)
    editor.saveStateForUndo()
    stroke = slicer.util.addVolumeFromArray(np.zeros(slicer.util.arrayFromVolume(volume).shape, np.uint8))
    stroke.CopyOrientation(volume)
    slicer.util.arrayFromVolume(stroke)[where] = 1
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    image = logic.CreateOrientedImageDataFromVolumeNode(stroke)
    editor.logic.SetCurrentSegmentID(segment_id)
    editor.logic.ModifySegmentByLabelmap(node, segment_id, image, editor.logic.ModificationModeAdd, False, False)
    slicer.mrmlScene.RemoveNode(stroke)


def move(node, matrix):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, np.array(matrix, float))
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def shift(x=0.0, y=0.0, z=0.0):
    matrix = np.eye(4)
    matrix[:3, 3] = x, y, z
    return matrix


def warp(node):
    """Put the node under a thin-plate transform that moves its middle by a few millimetres."""
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    for corner in np.ndindex(2, 2, 2):
        for points in (source, target):
            points.InsertNextPoint(*(400 * np.array(corner) - 200))
    source.InsertNextPoint(-70, -70, 30)
    target.InsertNextPoint(-63, -75, 34)
    spline = vtk.vtkThinPlateSplineTransform()
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    spline.SetBasisToR()
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(spline)
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def nodes(class_name):
    return slicer.util.getNodesByClass(f"vtkMRML{class_name}Node")
