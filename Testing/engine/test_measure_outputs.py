"""What measuring writes: a batch's tables and contact sheet, figures, the report and radiomics."""

import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

import prostate_pancreas_ai as api
from prostate_pancreas_ai.batch.contact_sheet import doubts_of
from prostate_pancreas_ai.batch.records import Record
from prostate_pancreas_ai.core.wording import MEASURED_AS_PART
from prostate_pancreas_ai.figures import case_report
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import write_segmentation
from prostate_pancreas_ai.imaging.segments import Mask
from prostate_pancreas_ai.imaging.volume import Volume
from prostate_pancreas_ai.measure.radiomics import Settings, features
from Testing.helpers import rows_of
from Testing.phantoms import LESIONS, adc_map, grid_of, prostate

GRID = grid_of((70, 56, 66), (1, 1, 3))


@pytest.fixture
def cohort(tmp_path):
    write_segmentation(prostate(GRID), tmp_path / "three.seg.nrrd")
    write_segmentation(prostate(GRID, {}), tmp_path / "none.seg.nrrd")
    write_image_file(adc_map(GRID), tmp_path / "adc.nrrd")
    write_image_file(adc_map(GRID).cropped((slice(0, 11), *GRID.box[1:])), tmp_path / "half.nrrd")
    (tmp_path / "cases.csv").write_text(
        "case,mask,adc,PSA,Age,side\n"
        "lost,missing.nrrd,,3,70,\n"
        "<b>a,three.seg.nrrd,adc.nrrd,8,61,=left\n"
        "b,none.seg.nrrd,half.nrrd,<0.1,55,\n"
    )
    return tmp_path / "cases.csv"


def test_a_batch_writes_patients_lesions_a_dictionary_and_a_contact_sheet(cohort, ppai):
    out = cohort.parent / "out"
    ppai("batch", "measure", cohort, "-o", out, "--no-report", code=2)
    lost, a, b = rows_of(out / "patients.csv")
    assert (lost["status"], lost["Age"], lost["gland_volume_ml"]) == ("failed", "70", "")
    assert (a["PSA"], a["lesion_count"], b["PSA"], b["psa_density"], b["lesion_count"]) == ("8", "3", "<0.1", "", "")
    assert float(a["psa_density"]) == approx(8 / float(a["gland_volume_ml"]))
    lesions = rows_of(out / "lesions.csv")
    assert [(row["case"], row["Age"], row["side"], row["cohort_side"]) for row in lesions] == [
        ("<b>a", "61", side, "'=left") for side in ("left", "right", "both")
    ]
    described = {(row["table"], row["column"]): row for row in rows_of(out / "dictionary.csv")}
    for table in ("patients.csv", "structures.csv", "lesions.csv"):
        assert not [name for name in rows_of(out / table)[0] if "IBSI" in described[table, name]["meaning"]]
    assert described["patients.csv", "peripheral_zone_adc_mean"]["unit"] == "1e-6 mm²/s"
    page = (out / "contact_sheet.html").read_text()
    assert re.findall("<b>(.*?)</b>", page) == ["lost", "b", "&lt;b&gt;a"]
    assert re.findall('src="(.{15})', page) == ["data:image/jpeg"] * 2 and str(cohort.parent) not in page
    again = api.batch_measure(cohort, out, report=False).summary()
    assert again["reused"] == 2 and rows_of(out / "lesions.csv") == lesions


def test_a_folder_of_masks_alone_is_a_cohort(tmp_path):
    write_segmentation(prostate(GRID), tmp_path / "masks/a.seg.nrrd")
    write_segmentation(prostate(GRID, {}), tmp_path / "masks/b.nii.gz")
    api.batch_measure(tmp_path / "masks", tmp_path / "out", organ="prostate", report=False)
    a, b = rows_of(tmp_path / "out/patients.csv")
    assert (a["lesion_count"], b["lesion_count"]) == ("3", "") and a["gland_volume_ml"] == b["gland_volume_ml"]


def test_a_case_that_stands_out_from_its_cohort_is_doubted():
    usual = [(40 + at, 0.9 + at / 1000) for at in range(9)]
    results = [{"volumes_ml": {"gland": ml}, "confidence": sure} for ml, sure in (*usual, (9, 0.9), (44, 0.7))]
    doubts = doubts_of([Record("", "ok", result=one) for one in results])
    assert doubts == [[]] * 9 + [["unusually small"], ["low confidence"]]


def test_one_command_takes_dicom_studies_to_lesions_measurements_and_a_report(data, ppai, tmp_path):
    study = data / "prostate_dicom/ProstateX-0002"
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies/p1").symlink_to(study)
    ppai("batch", "measure", tmp_path / "studies", "-o", tmp_path / "out")
    (patient,), lesions = rows_of(tmp_path / "out/patients.csv"), rows_of(tmp_path / "out/lesions.csv")
    assert patient["mask_source"] == "ai" and int(patient["lesion_count"]) == len(lesions) > 0
    assert all(300 < float(row["adc_mean"]) < 2000 and row["sector"] for row in lesions)
    case = tmp_path / "out/cases/p1"
    assert len(re.findall(rb"/Type /Page\b", (case / "report.pdf").read_bytes())) == 1
    again = api.measure(case / "segmentation.seg.nrrd", image=study).summary()["lesions"]
    assert [one["adc_mean"] for one in again] == approx([float(row["adc_mean"]) for row in lesions])


def test_the_figure_marks_sides_scale_and_lesions_and_the_sector_map_has_them_in_place(tmp_path):
    mask = prostate(GRID, dict(list(LESIONS.items())[:1]))
    api.measure(mask, tmp_path / "out", adc=adc_map(GRID), figure=tmp_path / "a.svg")

    def places(path):
        """From left to right on the page."""
        texts = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
        return [(one.text, float(one.get("x") or re.findall(r"[\d.]+", one.get("transform"))[0])) for one in texts]

    assert {"Peripheral zone", "Lesion"} <= dict(places(tmp_path / "a.svg")).keys()
    drawn = places(tmp_path / "out/sector_map.svg")
    assert sum(text[:2] in ("PZ", "TZ", "CZ", "AS") for text, _ in drawn) == 38
    # The patient's left is on the page's right.
    assert dict(drawn)["Middle"] < dict(drawn)["#1"] < dict(drawn)["Apex"] - 60
    with pytest.raises(api.InputError, match="already exists"):
        api.measure(mask, figure=tmp_path / "a.svg")
    with pytest.raises(api.InputError, match="end the name in"):
        api.measure(mask, figure=tmp_path / "a.jpg")


# IBSI's digital phantom, by Alex Zwanenburg (CC BY 4.0), with x outside its mask, where the value is 1 but for one 9.
IBSI_PHANTOM = "14411 14611 41641 44641  14411 11611 x1311 44611  144xx 11111 11x11 11611  144xx 11111 11111 11611"
# From the tables in chapter 3 of IBSI's reference manual, which gives three digits.
IBSI_VALUES = {
    "morph_volume": 556,
    "morph_area_mesh": 388,
    "morph_sphericity": 0.843,
    "morph_diam": 13.1,
    "morph_pca_maj_axis": 11.4,
    "loc_peak_loc": 2.6,
    "loc_peak_glob": 3.1,
    "stat_mean": 2.15,
    "stat_var": 3.05,
    "stat_skew": 1.08,
    "stat_kurt": -0.355,
    "ih_entropy": 1.27,
    "cm_joint_entr_3D_avg": 2.4,
    "cm_contrast_3D_avg": 5.32,
    "cm_corr_3D_avg": 0.157,
    "rlm_sre_3D_avg": 0.705,
    "rlm_rl_entr_3D_avg": 2.43,
    "szm_sze_3D": 0.255,
    "szm_zs_entr_3D": 2.32,
    "dzm_sde_3D": 1,
    "ngt_coarseness_3D": 0.0296,
    "ngt_contrast_3D": 0.584,
    "ngt_busyness_3D": 6.54,
    "ngl_dc_entr_3D": 4.4,
}


def test_radiomics_gives_ibsis_values_on_its_digital_phantom():
    pytest.importorskip("zrad")
    letters = np.array(list(IBSI_PHANTOM.replace(" ", ""))).reshape(4, 4, 5)
    image = Volume(np.where(letters == "x", "1", letters).astype(int), np.diag([2.0, 2, 2, 1]))
    image.array[2, 2, 2] = 9
    found = features(image, Mask.of(letters != "x"), image.grid, Settings(voxel_mm=2, bin_count=6))
    assert {name: found[name] for name in IBSI_VALUES} == approx(IBSI_VALUES, rel=0.005)


def test_radiomics_goes_out_with_its_settings_and_skips_what_is_too_small(tmp_path):
    pytest.importorskip("zrad")
    mask = prostate(GRID, {"Lesion 1": ((16, 9, 0), 5), "Lesion 2": ((0.6, 0.6, 1.6), 0.5)})
    mask = type(mask)(GRID, mask.segments[2:])
    result = api.measure(mask, tmp_path, adc=adc_map(GRID), radiomics=True, report=False)
    large, small = rows_of(tmp_path / "radiomics.csv")
    assert float(large["stat_median"]) == approx(700, abs=30) and small["stat_median"] == ""
    assert "Lesion 2 has too few voxels" in " ".join(result.notes)
    assert json.loads((tmp_path / "radiomics_settings.json").read_text())["images"]["adc"]["bin_width"] == 50


def test_the_report_names_its_case_and_only_models_that_were_measured(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(case_report._Page, "text", lambda page, x, text, *_, **style: said.append(text))
    result = api.measure(prostate(GRID, {}), tmp_path / "out", name="p001", save_mask=True)
    assert said[0] == "Prostate measurements: p001" and (tmp_path / "out/segmentation.seg.nrrd").exists()
    models = [{"name": "whole", "performance": "Dice 0.8."}, {"name": "fold-1", "performance": MEASURED_AS_PART}]
    case_report.case_report(result.view, result.measurements, result.summary() | {"models": models}, "")
    assert "whole: Dice 0.8." in said[-1] and "fold-1" not in said[-1]
