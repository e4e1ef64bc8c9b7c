"""How long measuring takes: one loaded prostate with three lesions, and batches of 50 and 200 such phantoms.

python -m Testing.benchmarks.measuring [CASES ...]
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from Testing.benchmarks.common import measure, timed
from Testing.helpers import BIN
from Testing.phantoms import adc_map, grid_of, prostate


def main(counts):
    fine, coarse = grid_of((192, 192, 60), (0.5, 0.5, 3)), grid_of((168, 256, 60), (2, 2, 3))
    mask, adc = prostate(fine), adc_map(coarse)
    scans = {"image": adc_map(fine), "adc": adc, "high_b": adc.with_array(2000 - adc.array)}
    seconds = [timed(ppai.measure, mask, psa=6, **scans)[0] for _ in range(6)]
    print(f"One prostate: {median(seconds[1:]):.2f} s; {seconds[0]:.2f} s the first time, with imports")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_segmentation(mask, folder / "mask.seg.nrrd")
        for name, scan in scans.items():
            write_image_file(scan, folder / f"{name}.nii.gz")
        for count in counts:
            rows = (f"{at},mask.seg.nrrd,image.nii.gz,adc.nii.gz,high_b.nii.gz,6\n" for at in range(count))
            (folder / "cases.csv").write_text("case,mask,image,adc,high_b,psa\n" + "".join(rows))
            for flags in ((), ("--no-report",)):
                output = folder / f"out{count}{len(flags)}"
                total, peak = measure(BIN / "ppai", "batch", "measure", folder / "cases.csv", "-o", output, *flags)
                print(f"{count} cases {' '.join(flags)}: {total / count:.2f} s a case, {peak:.0f} MB at most")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [50, 200])
