"""How long agreement takes as a command, among simulated readers: real zone masks, each bent by about a millimetre.

python -m Testing.benchmarks.agreement
"""

import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.resample import resize
from prostate_pancreas_ai.imaging.segments import Segmentation
from Testing.benchmarks.common import measure
from Testing.helpers import BIN, DATA

BATCHES = ((2, 3), (8, 3), (3, 30))
"""Readers and cases."""


def write_readings(folder, readers, cases):
    random = np.random.default_rng(0)
    for path in sorted((DATA / "prostate_t2/masks").iterdir())[:cases]:
        zones = ppai.read_volume(path)
        box = ndimage.find_objects(ndimage.maximum_filter(zones.array > 0, (1, 13, 13)).astype(np.uint8))[0]
        inner = zones.array[box]
        for reader in range(readers):
            bends = [resize(random.normal(0, 1.2 / mm, (4, 5, 5)), inner.shape) for mm in zones.grid.spacing]
            drawn = np.zeros_like(zones.array)
            drawn[box] = ndimage.map_coordinates(inner, np.indices(inner.shape) + bends, order=0)
            mask = Segmentation.from_label_map(drawn, zones.grid, ["peripheral_zone", "central_gland"])
            write_segmentation(mask, folder / f"reader{reader}" / path.name.replace(".nii.gz", ".seg.nrrd"))
    return sorted(folder.iterdir())


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for readers, cases in BATCHES:
            folder = Path(scratch, f"{readers}-{cases}")
            sources = write_readings(folder, readers, cases)
            seconds, peak = measure(BIN / "ppai", "batch", "agree", *sources, "-o", folder / "out")
            print(f"batch agree, {readers} readers of {cases} cases: {seconds:.1f} s, {peak:.0f} MB")
        masks = [next(reader.iterdir()) for reader in write_readings(Path(scratch, "one"), 20, 1)]
        seconds, peak = measure(BIN / "ppai", "agree", *masks)
        print(f"agree, 20 readers: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    main()
