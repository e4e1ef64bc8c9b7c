"""The Review tab in the test host: opening a review of 1,000 cases (aim: 3 s), and the next case (aim: 1 s).

Every case is one real exam, with three sequences. Half have been accepted by a simulated reader.
python -m Testing.benchmarks.review [CASES]
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import prostate_pancreas_ai as ppai
from prostate_pancreas_ai.review.workflow.store import Review, Verdict
from Testing.benchmarks.common import timed
from Testing.helpers import DATA, ROOT
from Testing.host.application import Host

NIFTI = DATA / "prostate_bpmri/ProstateX-0003"
EXAMS = {
    "NIfTI": f"{NIFTI}/t2.nii.gz,{NIFTI}/adc.nii.gz,{NIFTI}/high_b.nii.gz",
    "DICOM": f"{DATA}/prostate_dicom/ProstateX-0002,,",
}


def half_done(folder, exam, cases):
    folder.mkdir()
    (folder / "cases.csv").write_text("case,image,adc,high_b\n" + "".join(f"{at},{exam}\n" for at in range(cases)))
    review = Review(folder / "review", "Ann", folder / "cases.csv")
    first, *others = review.cohort.cases
    ppai.review_masks(review.folder, only=[first.id])
    review.save(first, review.ai_mask(first), Verdict("accepted", 4))
    for case in others:
        places = ["ai/{}.seg.nrrd", "ai/records/{}.json"]
        places += ["readers/ann/{}.seg.nrrd", "readers/ann/{}.json"] if int(case.id) < cases // 2 else []
        for place in places:
            shutil.copy(review.folder / place.format(first.id), review.folder / place.format(case.id))
    return review.folder


def main(home, cases):
    sys.path.insert(0, str(ROOT / "ProstatePancreasAI"))
    os.environ["PPAI_HOME"] = str(home)
    host = Host(home)
    tabs = host.open_module().tabs
    panel, tabs.computer.python.currentPath = tabs.review, sys.executable
    for name, exam in EXAMS.items():
        panel.folder.currentPath, panel.reader.text = str(half_done(home / name, exam, cases)), "Ann"
        opening, _ = timed(panel.openButton.click)
        steps = []
        for _ in range(min(10, cases // 2 - 1)):
            panel._quietSince = 0
            steps.append(timed(panel.acceptButton.click)[0])
            assert len(panel.logic.current.beside) == 2 and not host.dialogs
        print(f"{name}: {cases} cases open in {opening:.2f} s, the first case included")
        print(f"{name}: Accept saves and shows the next in {statistics.median(steps):.2f} s (worst {max(steps):.2f} s)")
        panel.logic.close()
    host.close_module()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 1000)
