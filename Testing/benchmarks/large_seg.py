"""Write and read a DICOM SEG of 117 structures on the 79-slice CT. The aim is under 1 GB.

The structures are simulated rods, and each crosses every slice, which makes the largest file possible.
"""

import tempfile
from pathlib import Path

import numpy as np

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from Testing.benchmarks.common import measure
from Testing.helpers import BIN, DATA

STRUCTURES = 117
SERIES = DATA / "abdomen_ct/cb001_dicom"

scan = ppai.read_volume(SERIES)
labels = np.zeros(scan.grid.shape, np.uint8)
for index in range(STRUCTURES):
    row, column = 40 + 38 * np.array(divmod(index, 11))
    labels[:, row : row + 30, column : column + 30] = index + 1
with tempfile.TemporaryDirectory() as scratch:
    mask, seg, back = (Path(scratch, name) for name in ("mask.nrrd", "seg.dcm", "back.nrrd"))
    write_image_file(scan.with_array(labels), mask)
    for name, words in (("Written", (mask, "-o", seg, "--made", "manual")), ("Read", (seg, "-o", back))):
        seconds, megabytes = measure(BIN / "ppai", "convert", *words, "--image", SERIES)
        print(f"{name}: {seconds:.1f} s, {megabytes:.0f} MB")
    assert np.array_equal(ppai.read_volume(back).array, labels)
