"""File in to file out, beside TAPS, and TAPS's network run by us beside TAPS's own mask. An argument limits
the number of cases.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from Testing.benchmarks.common import measure, with_interval
from Testing.helpers import BIN, DATA, dice, load
from Testing.taps import taps_command, taps_folder

rows = []
for case in read_cohort(DATA / "prostate_t2").rows("test")[: int(sys.argv[1]) if sys.argv[1:] else None]:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.nii.gz"), Path(folder, "taps.nii.gz")
        figures = [
            *measure(BIN / "ppai", "segment", "prostate", case.image, "-o", ours),
            dice(load(ours), load(case.mask)),
        ]
        figures += [
            *measure(*taps_command(case.image, theirs)),
            dice(load(theirs), load(case.mask)),
        ]
        through_us = api.segment("prostate", case.image, model=taps_folder(Path(folder, "taps")))
        figures.append(dice(through_us.segmentation.label_map(), load(theirs)))
    rows.append(figures)
    print(
        case.id,
        "ours {:.2f} s, {:.0f} MB, Dice {:.3f}; TAPS {:.1f} s, {:.0f} MB, Dice {:.3f}; same {:.3f}".format(*figures),
        flush=True,
    )
median = np.median(rows, 0)
print(f"Median of {len(rows)}: {median[0]:.2f} s against {median[3]:.1f} s, {median[3] / median[0]:.0f} times faster")
print("Dice of its ONNX file, run by us, against TAPS:", with_interval(np.array(rows)[:, -1], 4))
