"""Open a study of 2,000 files with a real scanner's headers: its T2, ADC and high b. The aim is under 3 s."""

import shutil
import sys
import tempfile
from pathlib import Path

import pydicom
from pydicom.uid import generate_uid

from Testing.benchmarks.common import measure
from Testing.helpers import DATA

FILES = 2000
OPEN = """
import sys
from prostate_pancreas_ai.imaging.diffusion import read_adc, read_high_b
from prostate_pancreas_ai.imaging.reading import read_volume
t2 = read_volume(sys.argv[1], "MR")
read_adc(sys.argv[1], t2), read_high_b(sys.argv[1], t2)
"""


def build(folder):
    """ProstateX-0000, filled up with time points as a contrast run fills a real study."""
    study = DATA / "prostate_dicom/ProstateX-0000"
    folder.mkdir()
    originals = sorted(study.glob("*/*"))
    for at, path in enumerate(originals):
        shutil.copyfile(path, folder / f"{at}.dcm")
    stack = [pydicom.dcmread(path) for path in sorted(study.glob("09-*/*"))]
    for at in range(len(originals), FILES):
        time_point, index = divmod(at, len(stack))
        dataset = stack[index]
        dataset.SeriesNumber, dataset.SeriesInstanceUID = 100 + time_point, f"1.2.3.{time_point}"
        dataset.SOPInstanceUID, dataset.InstanceNumber = generate_uid(), at
        dataset.save_as(folder / f"{at}.dcm")
    return folder


with tempfile.TemporaryDirectory() as scratch:
    folder = build(Path(scratch, "study"))
    for name, source in (("Folder", folder), ("Zip", shutil.make_archive(folder, "zip", folder))):
        seconds, megabytes = min(measure(sys.executable, "-c", OPEN, source) for _ in range(3))
        print(f"{name}: {seconds:.1f} s for the whole process, {megabytes:.0f} MB")
