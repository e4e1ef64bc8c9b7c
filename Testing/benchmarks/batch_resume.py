"""What a batch spends on knowing its cases: a first run, a rerun, and a rerun in a copy, on synthetic phantoms.

python -m Testing.benchmarks.batch_resume [CASES]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.demo.phantom import prostate_phantom
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file


def timed(title: str, project: Path) -> None:
    start = time.perf_counter()
    summary = ppai.batch_segment(project / "scans", project / "masks", organ="prostate").summary()
    each = 1000 * (time.perf_counter() - start) / summary["ok"]
    print(f"{title}: {each:.1f} ms a case; {summary['reused']} of {summary['ok']} reused")


def main(cases: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        project, copy = Path(scratch, "project"), Path(scratch, "copy")
        for seed in range(cases):
            write_image_file(prostate_phantom(seed)[0], project / f"scans/{seed}.nii.gz")
        timed("First run", project)
        timed("Rerun", project)
        shutil.copytree(project, copy, copy_function=shutil.copy)
        timed("Rerun in a copy", copy)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
