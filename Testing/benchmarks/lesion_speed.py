"""A DICOM study to its zones and scored lesions, beside TAPS on that study's T2 for the gland alone."""

import tempfile
from pathlib import Path

import numpy as np

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from Testing.benchmarks.common import measure
from Testing.helpers import BIN, DATA
from Testing.taps import taps_command

rows = []
for study in sorted(DATA.glob("prostate_dicom/Prostate*")):
    with tempfile.TemporaryDirectory() as folder:
        # TAPS reads no DICOM, and converting is not counted against it.
        write_image_file(api.read_volume(study, "MR"), Path(folder, "t2.nii.gz"))
        ours = measure(BIN / "ppai", "classify", "prostate", study, "-o", Path(folder, "scores"))
        theirs = measure(*taps_command(Path(folder, "t2.nii.gz"), Path(folder, "taps.nii.gz")))
    rows.append([*ours, *theirs])
    print(study.name, "ours {:.2f} s, {:.0f} MB; TAPS {:.1f} s, {:.0f} MB".format(*rows[-1]), flush=True)
median = np.median(rows, 0)
print(f"Median of {len(rows)}: {median[0]:.2f} s against {median[2]:.1f} s, {median[2] / median[0]:.1f} times faster")
