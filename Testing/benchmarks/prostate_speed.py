"""File in to file out, beside TAPS (pip install --no-deps lavlab-taps). An argument limits the number of cases."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from prostate_pancreas_ai.cohort.cases import read_cohort
from Testing.benchmarks.common import measure
from Testing.helpers import BIN, DATA, dice, load

rows = []
for case in read_cohort(DATA / "prostate_t2").rows("test")[: int(sys.argv[1]) if sys.argv[1:] else None]:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.nii.gz"), Path(folder, "taps.nii.gz")
        figures = [
            *measure(BIN / "ppai", "segment", "prostate", case.image, "-o", ours),
            dice(load(ours), load(case.mask)),
        ]
        figures += [
            *measure(BIN / "taps", "segment", case.image, theirs, "--device", "cpu", "--exact"),
            dice(load(theirs), load(case.mask)),
        ]
    rows.append(figures)
    print(
        case.id,
        "ours {:.2f} s, {:.0f} MB, Dice {:.3f}; TAPS {:.1f} s, {:.0f} MB, Dice {:.3f}".format(*figures),
        flush=True,
    )
median = np.median(rows, 0)
print(f"Median of {len(rows)}: {median[0]:.2f} s against {median[3]:.1f} s, {median[3] / median[0]:.0f} times faster")
