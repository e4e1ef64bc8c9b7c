import json

import nibabel
import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.targets import PROSTATE
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.segments import Segmentation
from prostate_pancreas_ai.models.catalogue import find_model
from prostate_pancreas_ai.pipelines.hybrid.patches import Settings, prepare, stage_one_of
from prostate_pancreas_ai.pipelines.hybrid.signal import MAPS
from prostate_pancreas_ai.training.recipes.hybrid.simulated import simulate_case
from Testing.helpers import dice, load, save

PUBLISHED = [(b, echo) for echo in (57, 70, 150, 200) for b in (1500, 0, 150, 1000)]
CANCER, NORMAL = (0.49, 0.37, 0.14), (0.23, 0.51, 0.26)


def series(folder, protocol, separator=","):
    """Cancer on the left and normal tissue on the right, from the equation as published."""
    shortest = min(echo for _, echo in protocol)
    signals = [
        [
            900
            * sum(
                v * np.exp(-b * d / 1000 - (echo - shortest) / t2)
                for v, d, t2 in zip(mix, (0.5, 1.2, 2.85), (45, 70, 750), strict=True)
            )
            for b, echo in protocol
        ]
        for mix in (CANCER, NORMAL)
    ]
    values = np.tile(np.reshape(signals, (2, 1, 1, -1)), (1, 3, 3, 1)).astype(np.float32)
    values[:, 0, 0], values[:, 1, 0] = np.nan, -1
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), folder / "series.nii.gz")
    (folder / "table.csv").write_text(
        "\n".join(separator.join(map(str, row)) for row in [("B value", "TE (ms)"), *protocol])
    )
    return folder / "series.nii.gz", "--table", folder / "table.csv", "-o", folder / "maps"


@pytest.mark.parametrize(
    ("protocol", "method"),
    [
        (PUBLISHED, "autoencoder"),
        ([(b, echo) for b in (0, 400, 800, 1600) for echo in (47, 75, 100, 180)], "least-squares"),
    ],
)
def test_the_fractions_are_recovered_on_the_published_protocol_and_on_another(ppai, tmp_path, protocol, method):
    assert ppai("tissue-maps", *series(tmp_path, protocol, ";")).method == method
    maps = {name: load(tmp_path / f"maps/{name}.nii.gz") for name in MAPS}
    assert maps["epithelium_fraction"][2, 2] == pytest.approx([0.49, 0.23], abs=0.08)
    assert maps["lumen_fraction"][2, 2] == pytest.approx([0.14, 0.26], abs=0.03)
    assert all(np.isfinite(one).all() and not one[0, :2].any() for one in maps.values())


def test_a_routine_exam_and_a_table_in_the_wrong_order_are_refused(ppai, study, tmp_path):
    assert (
        "routine exam has one echo time"
        in ppai("tissue-maps", *series(tmp_path, [(b, 63) for b in (50, 400, 800)]), code=2).error
    )
    assert (
        "routine exam"
        in ppai("classify", "prostate", study, "--model", "prostate-hbr", "-o", tmp_path / "a", code=2).error
    )
    words = series(tmp_path, PUBLISHED)
    (tmp_path / "table.csv").write_text("b,te\n" + "\n".join(f"{b},{echo}" for b, echo in PUBLISHED[::-1]))
    assert "series' order" in ppai("tissue-maps", *words, code=2).error


def write_case(folder, phantom, seed, cancer):
    made = simulate_case(phantom[0], phantom[1].label_map(), np.random.default_rng(seed), cancer)
    for name, volume in {
        **dict(zip(MAPS, made.maps, strict=True)),
        "gland": made.gland,
        "lesions": made.lesions,
    }.items():
        write_image_file(
            volume if name in MAPS else made.maps[0].with_array(volume.astype(np.uint8)), folder / f"{name}.nrrd"
        )
    return made


def test_hbr_finds_a_planted_lesion_and_says_that_it_was_trained_on_simulated_data(ppai, phantom, tmp_path):
    made = write_case(tmp_path, phantom, 0, cancer=False)
    lesion = np.zeros_like(made.gland)
    lesion[8:13, 48:58, 42:52] = True
    for name, volume, typical in zip(MAPS, made.maps, (0.55, 0.1, 0.45, 1.2, 44, 70), strict=True):
        write_image_file(volume.with_array(np.where(lesion, typical, volume.array)), tmp_path / f"{name}.nrrd")
    answer = ppai("classify", "prostate", "--maps", tmp_path, "--mask", tmp_path / "gland.nrrd", "-o", tmp_path / "out")
    assert answer.patient["positive"] and answer.simple_rule["positive"]
    assert "trained on simulated data" in answer.models[0]["performance"]
    first = api.read_segmentation(tmp_path / "out/candidates.seg.nrrd").segments[0]
    assert "trained on simulated data" in first.name and dice(first.mask.on(made.maps[0].grid), lesion) > 0.5
    assert not load(tmp_path / "out/probability.nii.gz")[~made.gland].any()
    save(100 * made.maps[0].array, tmp_path / "epithelium_fraction.nrrd", (1.5, 1.5, 3.3))
    assert (
        "fractions from 0 to 1"
        in ppai(
            "classify", "prostate", "--maps", tmp_path, "--mask", tmp_path / "gland.nrrd", "-o", tmp_path / "b", code=2
        ).error
    )


def test_stage_one_leaves_maps_without_a_field_alone_and_removes_half_of_one(phantom):
    made, model = (
        simulate_case(phantom[0], phantom[1].label_map(), np.random.default_rng(3), True),
        find_model("prostate-hbr"),
    )
    settings, gland = model.card.settings(Settings), made.maps[0].with_array(made.gland)

    def inside(maps, stage_one):
        prepared = prepare(maps, gland, settings, stage_one)
        return np.log(prepared.channels[:, prepared.mask])

    true = inside(made.without_fields, None)
    assert np.abs(inside(made.without_fields, stage_one_of(model)) - true).max() < 0.02
    added, left = (np.linalg.norm(inside(made.maps, one) - true) for one in (None, stage_one_of(model)))
    assert left < added / 2


def test_the_recipe_cross_validates_a_users_cohort_in_five_folds(ppai, phantom, tmp_path):
    scan = phantom[0].cropped(np.s_[9:12, 0:224, 0:224])
    slab = scan, Segmentation.from_label_map(phantom[1].label_map()[9:12], scan.grid, PROSTATE.parts)
    lines = ["patient,maps,mask,lesions"]
    for case in range(5):
        write_case(tmp_path / str(case), slab, case, cancer=case > 0)
        lines.append(f"p{case},{case},{case}/gland.nrrd,{f'{case}/lesions.nrrd' if case else ''}")
    (tmp_path / "a.csv").write_text("\n".join(lines))
    ppai(
        "train",
        "prostate-hbr",
        "--data",
        tmp_path / "a.csv",
        "-o",
        tmp_path / "model",
        "--steps",
        1,
    )
    card = json.loads((tmp_path / "model/model.json").read_text())
    assert card["results"]["patients"] == 5 and "five-fold" in card["results"]["summary"] and not card["simulated"]
    assert json.loads((tmp_path / "model/stage-one/model.json").read_text())["inputs"] == ["one tissue map"]
    answer = ppai(
        "classify",
        "prostate",
        "--maps",
        tmp_path / "0",
        "--mask",
        tmp_path / "0/gland.nrrd",
        "--model",
        tmp_path / "model",
        "-o",
        tmp_path / "out",
    )
    assert "simulated" not in answer.models[0]["performance"]
