"""The six PROSTATEx studies through `classify prostate`: the findings outlined, and how far framing moves a score.

The shipped finder has seen these glands, though not their findings. Its card has the figures of glands left out.
"""

import numpy as np

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.markups import Markups, Point
from prostate_pancreas_ai.imaging.study import SEQUENCES, read_study
from prostate_pancreas_ai.measure.detection import distance_mm
from Testing.framing import FRAMINGS
from Testing.helpers import DATA, rows_of

largest = dict.fromkeys(FRAMINGS, 0.0)
for table in (DATA / "prostate_dicom/findings.csv", DATA / "prostate_bpmri/findings.csv"):
    rows = rows_of(table)
    for patient in sorted({row["patient"] for row in rows}):
        folder, own = table.parent / patient, [row for row in rows if row["patient"] == patient]
        files = sorted(folder.glob("*.nii.gz"))
        study = read_study(None, *(folder / f"{name}.nii.gz" for name in SEQUENCES)) if files else read_study(folder)
        scans = dict(zip(SEQUENCES, study, strict=True))
        points = [np.array([float(row[f"{axis}_mm"]) for axis in "lps"]) for row in own]
        found = api.classify_prostate(**scans)
        lesions = found.prediction.lesions
        print(patient, f"{sum(one.volume_ml for one in lesions):.2f} ml,", [round(one.score, 2) for one in lesions])
        for row, point in zip(own, points, strict=True):
            distances = [distance_mm(one, point) for one in lesions]
            print(
                f"  significant {row['significant']}: {min(distances):.1f} mm from candidate {np.argmin(distances) + 1}"
            )

        marked, centre = Markups(points=tuple(Point("", one) for one in points)), lesions[0].grid.corners().mean(0)
        scores = {}
        for name, framing in {"": lambda scans, centre: scans, **FRAMINGS}.items():
            answer = api.classify_prostate(**framing(scans, centre), findings=marked).details["findings"]
            scores[name] = np.array([row["probability"] for row in answer])
        moves = {name: float(np.abs(scores[name] - scores[""]).max()) for name in FRAMINGS}
        print("  scores", scores[""].round(3), {name: round(move, 3) for name, move in moves.items()}, flush=True)
        largest = {name: max(largest[name], moves[name]) for name in FRAMINGS}
print("The largest move of a score:", {name: round(move, 3) for name, move in largest.items()})
