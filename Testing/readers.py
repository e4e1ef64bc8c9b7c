"""Simulated readers: ellipsoids for a gland, its zones and a lesion, each drawn with a random error."""

from dataclasses import replace

import numpy as np

import prostate_pancreas_ai as api
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import Mask, Segmentation
from prostate_pancreas_ai.imaging.volume import Grid, Volume
from prostate_pancreas_ai.measure.reader_lesions import lesion_segment, with_lesions
from prostate_pancreas_ai.review.stored.verdicts import Verdict
from prostate_pancreas_ai.review.workflow.store import Review

GRID = Grid((14, 36, 36), np.diag([1.5, 1.5, 3.0, 1]))
_POSITIONS = GRID.positions(np.moveaxis(np.indices(GRID.shape), 0, -1))
_MIDDLE = _POSITIONS.mean((0, 1, 2))
FIELDS = ["Image quality=poor,fair,good", "Protrusion (mm)=number", "Remarks=text"]


def ball(offset_mm, radii_mm):
    return np.square((_POSITIONS - _MIDDLE - offset_mm) / radii_mm).sum(-1) < 1


def outline(radius_mm=16, shift_mm=(0, 0, 0), lesions=()):
    """`lesions` holds the (offset, radius, PI-RADS) of each."""
    shift = np.array(shift_mm, float)
    gland = ball(shift, radius_mm * np.array([1.1, 1, 0.9]))
    central = gland & ball(shift - [0, 4, 0], 0.75 * radius_mm)
    zones = Segmentation.from_label_map(gland.astype(np.uint8) + central, GRID, ("peripheral_zone", "central_gland"))
    drawn = (
        lesion_segment(at, Mask.of(ball(offset, size)), score) for at, (offset, size, score) in enumerate(lesions, 1)
    )
    return with_lesions(zones, tuple(drawn))


def empty_study(folder, cases, **protocol):
    """Two scans of each patient."""
    rows = ["case,patient,image"]
    for index in range(cases):
        noise = np.random.default_rng(index).integers(100, 140, GRID.shape) + 100 * ball(0, 16)
        write_image_file(Volume(noise.astype(np.int16), GRID.affine), folder / f"scans/{index}.nrrd", compress=False)
        rows.append(f"c{index},p{index // 2},scans/{index}.nrrd")
    (folder / "cases.csv").write_text("\n".join(rows))
    api.start_review(folder / "cases.csv", folder / "review", organ="prostate", **protocol)
    return folder / "review"


def simulated_study(folder, cases=12, readers=("Ann", "Bo"), ai_error_mm=3.0):
    """Half are read blind, in about 300 s. The others take about 100 s, and keep most of the AI's error."""
    place, random = empty_study(folder, cases, fields=FIELDS, blind_share=0.5), np.random.default_rng(0)
    reviews = [Review(place, name) for name in readers]
    for index, case in enumerate(reviews[0].cohort.cases):
        radius, score, quality = random.uniform(13, 19), int(random.integers(2, 6)), int(random.integers(3))
        lesions = [(np.array([7, 6, 0]), random.uniform(4, 6), score)] if index % 3 else []
        direction = random.normal(size=3)
        ai_error = ai_error_mm * direction / np.linalg.norm(direction)
        ai = outline(radius, ai_error, [(at + ai_error / 2, size, None) for at, size, _ in lesions])
        write_segmentation(ai.made_by({"models": [{"name": "simulated-ai"}]}), reviews[0].ai_path(case))
        for review in reviews:
            blind = review.starts_blind(case)
            error = random.normal(0, 0.7, 3) if blind else 0.8 * ai_error + random.normal(0, 0.3, 3)
            seen = [
                (at + error / 2, size + random.normal(0, 0.4), min(score + int(random.random() < 0.3), 5))
                for at, size, score in lesions
                if random.random() < 0.9
            ]
            answers = {
                "Image quality": ("poor", "fair", "good")[quality if random.random() < 0.8 else 1],
                "Protrusion (mm)": round(radius / 2 + random.normal(0, 0.3), 1),
                "Remarks": "Mr Private",
            }
            seconds = random.normal(300 if blind else 100, 15)
            verdict = Verdict("accepted", int(random.integers(3, 6)), "Mr Private", 0.8 * seconds, blind=blind)
            mask = outline(radius + random.normal(0, 0.4), error, seen)
            review.save(case, mask, replace(verdict, reading_seconds=seconds, answers=answers))
    return place
