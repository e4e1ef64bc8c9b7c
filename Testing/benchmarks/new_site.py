"""Fine-tune on 8 cases of a simulated new site, and see how much of the lost Dice returns.

With the word `train`, other training patients are scored instead of the test patients. Settings are chosen that way.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.core.statistics import bootstrap, format_estimate, interval
from prostate_pancreas_ai.core.table import write_table
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.resample import resample
from Testing.benchmarks.common import measure, with_interval
from Testing.helpers import BIN, DATA


def at_new_site(labelled):
    """Pixels of 1.1 mm, a blur of 1.5 mm, a harsher contrast, and ghosts 12 mm to each side."""
    scan, labels = labelled.scan, labelled.label_map()
    scaled = scan.array / np.percentile(scan.array, 99)
    shift = round(12 / scan.grid.spacing[2])
    harsh = scaled.clip(0) ** 2
    ghosted = harsh / 2 + (np.roll(harsh, shift, 2) + np.roll(harsh, -shift, 2)) / 4
    blurred = ndimage.gaussian_filter(1000 * ghosted, (0, *(1.5 / scan.grid.spacing[1:]))).astype(np.float32)
    grid = scan.grid.with_pixels(1.1)
    moved = resample(scan.with_array(blurred), grid), resample(scan.with_array(labels), grid, nearest=True)
    return [api.Volume(array, grid.affine) for array in moved]


def main(folder, scored_split):
    os.environ["PPAI_HOME"] = str(folder)
    cohort = read_cohort(DATA / "prostate_t2")
    training = cohort.rows("train")[:8]
    scored = cohort.rows("test") if scored_split == "test" else cohort.rows("train")[8:15]
    rows = []
    for case in (*training, *scored):
        names = f"{case.id}.nii.gz", f"{case.id}_mask.nii.gz"
        for name, volume in zip(names, at_new_site(read_case(case, cohort, "prostate")), strict=True):
            write_image_file(volume, folder / name)
        rows.append(
            {"case": case.id, "image": names[0], "mask": names[1], "split": "test" if case in scored else "train"}
        )
    write_table(folder / "site.csv", rows)
    write_table(folder / "home.csv", [{"case": case.id, "image": case.image, "mask": case.mask} for case in scored])
    words = "train", "--from", "prostate-zones", "--data", folder / "site.csv", "-o", folder / "tuned"
    print("Fine-tuning, with both scorings: {:.0f} s, {:.0f} MB".format(*measure(BIN / "ppai", *words, *sys.argv[2:])))
    runs = (("prostate-zones", "home"), ("prostate-zones", "site"), (folder / "tuned", "site"))
    results = [api.evaluate(model, folder / f"{table}.csv") for model, table in runs]
    print("Declined:", [len(result["declined"]) for result in results])
    for structure in results[0]["dice"]:
        dice = np.array([[result["per_patient"][structure][case.id] for case in scored] for result in results])

        def recovered(patients, dice=dice):
            home, lost, tuned = dice[:, patients].mean(1)
            return (tuned - lost) / (home - lost)

        share = interval(recovered(slice(None)), bootstrap(recovered, range(len(scored))))
        print(structure, *map(with_interval, dice), f"recovered {format_estimate(share, 2)}", sep="; ")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch), sys.argv[1] if sys.argv[1:] else "test")
