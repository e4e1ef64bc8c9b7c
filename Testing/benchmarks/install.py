"""Install from a wheel and from a git URL into clean environments outside the checkout, and use each."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from Testing.benchmarks.common import timed
from Testing.helpers import DATA, ROOT


def run(*words):
    return timed(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)[0]


def megabytes(folder):
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 1e6


def main(folder):
    os.chdir(folder)
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--wheel-dir", "wheels", ROOT)
    for name, source in (("wheel", next(folder.glob("wheels/prostate*.whl"))), ("git", f"git+{ROOT.as_uri()}")):
        run(sys.executable, "-m", "venv", name)
        empty, ppai = megabytes(folder / name), folder / name / "bin/ppai"
        seconds, size = run(f"{name}/bin/pip", "install", "--quiet", source), megabytes(folder / name)
        print(
            f"From the {name}: {seconds:.0f} s, {size - empty:.0f} MB on top of an empty environment's {empty:.0f} MB"
        )
        print(f"  --help, median of 9: {np.median([run(ppai, '--help') for _ in range(9)]):.2f} s")
        study, ct = DATA / "prostate_dicom/ProstateX-0000", DATA / "abdomen_ct/cb001_dicom"
        for words in (
            ("demo",),
            ("segment", "prostate", study),
            ("classify", "prostate", study),
            ("classify", "pancreas", ct),
        ):
            output = f"{name}-{'-'.join(words[:2])}{'.dcm' if words[0] == 'segment' else ''}"
            print(f"  {' '.join(words[:2])}: {run(ppai, *words, '-o', output):.1f} s")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
