"""Makes a review with an earlier release's own code, on synthetic phantoms, with two simulated readers.

PYTHONPATH=THAT_RELEASE/ProstatePancreasAI python Testing/released/make_review.py
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from prostate_pancreas_ai.cohort.review import Review, Verdict
from prostate_pancreas_ai.imaging.image_files import write_image_file

import prostate_pancreas_ai as api
from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.segments import Mask


def moved(mask, voxels):
    shifted = (replace(one, mask=Mask.of(np.roll(one.mask.on(mask.grid), voxels, 2))) for one in mask.segments)
    return replace(mask, segments=tuple(shifted))


folder = Path(__file__).parent / api.__version__
for name in "abc":
    write_image_file(prostate_phantom()[0], folder / f"scans/{name}.nrrd")
ann, bo = (Review(folder / "review", name, folder / "scans") for name in ("Ann", "Bo Müller"))
api.batch_segment(folder / "scans", ann.ai_folder)
a, b, c = ann.cohort.cases
ann.save(a, moved(ann.ai_mask(a), 1), Verdict("accepted", 4, "apex", 40.0))
ann.save(b, ann.ai_mask(b), Verdict("accepted", 5))
ann.save(c, ann.ai_mask(c), Verdict("started"))
bo.save(a, prostate_phantom()[1], Verdict("accepted", editing_seconds=200.0, blind=True))
bo.save(a, bo.ai_mask(a), Verdict("accepted", 3, "", 210.0, blind=True))
bo.save(b, bo.ai_mask(b), Verdict("rejected", 1, "motion"))
for review in (ann, bo):
    review.write_table()
shutil.rmtree(folder / "scans")
