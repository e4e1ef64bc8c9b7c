"""A 512x512x400 CT through the 3 mm whole-body architecture. The weights are made up, so only time and memory count."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from Testing.benchmarks.common import measure
from Testing.bundles import whole_body
from Testing.helpers import BIN, DATA


def main(folder):
    bundle = whole_body(folder)
    # Every voxel is called pancreas, which is the worst case for the way back to the scan's grid. The mask is then
    # declined.
    weights = torch.load(bundle / "models/model_lowres.pt")
    weights["conv_final.2.conv.bias"][10] = 1e6
    torch.save(weights, bundle / "models/model_lowres.pt")
    scan = api.read_volume(DATA / "abdomen_ct/cb001_dicom")
    tall = api.Volume(scan.array[np.arange(400) % 79].astype(np.int16), np.diag([0.8, 0.8, 1.5, 1]))
    write_image_file(tall, folder / "ct.nii.gz")
    words = "segment", "pancreas", folder / "ct.nii.gz", "-o", folder / "mask.nii.gz", "--model", bundle
    print("{:.0f} s, {:.0f} MB".format(*measure("sh", "-c", '"$@"; test $? = 3', "sh", BIN / "ppai", *words)))


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
