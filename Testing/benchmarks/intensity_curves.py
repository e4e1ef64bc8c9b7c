"""Learns the curves of `pipelines/findings/scales.py` from the images of the six PROSTATEx studies.

It also prints how far each study's own equalisation lies from the curve of the others, within the gland.
"""

import numpy as np

from prostate_pancreas_ai.imaging.resample import resample
from prostate_pancreas_ai.pipelines.findings.scales import CURVES, on_tissue_scale
from prostate_pancreas_ai.tasks.classify.exam import read_exam
from Testing.helpers import DATA

exams = [read_exam(folder) for folder in sorted(DATA.glob("prostate_dicom/Prostate*"))]
uncropped = len(exams)
for folder in sorted(DATA.glob("prostate_bpmri/Prostate*")):
    exams.append(read_exam(None, *(folder / f"{name}.nii.gz" for name in CURVES)))

for index, (name, curve) in enumerate(CURVES.items()):
    ranks, glands = [], []
    # The other two T2 were cropped, so their ranks are not those of the stored patches.
    for exam in exams[:uncropped] if name == "t2" else exams:
        scan = on_tissue_scale(exam.scans, exam.gland)[index]
        levels, counts = np.unique(scan.array, return_counts=True)
        ranks.append(np.interp(curve.values, levels, counts.cumsum() / counts.sum()))
        glands.append(scan.array[resample(exam.gland, scan.grid)])
    errors = [
        np.abs(np.interp(gland, curve.values, own - np.delete(ranks, at, 0).mean(0))).mean()
        for at, (gland, own) in enumerate(zip(glands, ranks, strict=True))
    ]
    print(f"{name}: {np.mean(ranks, 0).round(4).tolist()}\n  mean error of a rank, by study: {np.round(errors, 3)}")
