"""Makes a review, a batch, measurements and an unfinished run with release 0.3.0's own code, on synthetic phantoms.

PYTHONPATH=THAT_RELEASE/ProstatePancreasAI python Testing/released/make_0_3_0.py
"""

import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from prostate_pancreas_ai.imaging.image_files import write_image_file
from prostate_pancreas_ai.review.store import Review, Verdict

import prostate_pancreas_ai as api
from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.networks import tissue_autoencoder


def moved(mask, voxels):
    shifted = [replace(part, mask=Mask.of(np.roll(part.mask.on(mask.grid), voxels, 2))) for part in mask.segments]
    return replace(mask, segments=tuple(shifted))


def make_review():
    """Two simulated readers differ on both cases. The first is adjudicated, and the second has a consensus."""
    ann = Review("review", "Ann", "scans")
    bo = Review("review", "Bo Müller", "scans")
    api.review_masks("review")
    for case in ann.cohort.cases:
        ann.save(case, moved(ann.ai_mask(case), 1), Verdict("accepted", 4, "apex", 40.0))
        bo.save(case, moved(bo.ai_mask(case), -3), Verdict("accepted", 3, "", 210.0))
    ann.write_table()
    bo.write_table()
    api.adjudicate("review", by="Cy", take="Bo Müller", only=["a"])
    api.adjudicate("review", by="Cy", take="consensus", only=["b"])


def interrupt(fraction, message):
    if message.startswith("Step 2 of"):
        raise KeyboardInterrupt


assert api.__version__ == "0.3.0"
target = Path(__file__).resolve().parent / api.__version__
with TemporaryDirectory() as folder:
    os.chdir(folder)
    for name in "ab":
        write_image_file(prostate_phantom()[0], Path(f"scans/{name}.nrrd"))
    make_review()
    api.batch_segment("scans", "batch")
    api.measure("batch/a.seg.nrrd", "measured", image="scans/a.nrrd", radiomics=True, report=False)
    tissue_autoencoder._WIDTH = 4  # so that the checkpoint is small
    with suppress(KeyboardInterrupt):
        api.train("tissue-autoencoder", None, "unfinished", steps=4, progress=interrupt)
    shutil.rmtree("scans")
    shutil.rmtree("batch/previews")
    Path("batch/contact_sheet.html").unlink()
    shutil.copytree(folder, target)
