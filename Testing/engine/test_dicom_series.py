from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

import prostate_pancreas_ai as api
from prostate_pancreas_ai.cli import main
from Testing.dicom_files import copy_series
from Testing.helpers import box, save


def test_rle_compressed_slices_read_as_the_plain_ones(t2_series, tmp_path):
    folder = copy_series(
        t2_series,
        tmp_path / "rle",
        lambda dataset: (
            dataset.decompress() if dataset.file_meta.TransferSyntaxUID.is_compressed else None,
            dataset.compress(uid.RLELossless),
        ),
    )
    assert np.array_equal(api.read_volume(folder).array, api.read_volume(t2_series).array)


@pytest.mark.parametrize(("compressor", "name"), [("JPEG", "JPEG Lossless"), ("JPEG2000", "JPEG 2000")])
def test_jpeg_compressed_slices_read_as_the_plain_ones(t2_series, tmp_path, compressor, name):
    for path in t2_series.iterdir():
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetFileName(str(tmp_path / path.name)), writer.UseCompressionOn(), writer.SetCompressor(compressor)
        writer.Execute(sitk.ReadImage(path))
    assert name in pydicom.dcmread(tmp_path / path.name).file_meta.TransferSyntaxUID.name
    assert np.array_equal(api.read_volume(tmp_path).array, api.read_volume(t2_series).array)


def test_an_encoding_that_cannot_be_decoded_is_named(t2_series, tmp_path):
    def as_video(dataset):
        dataset.PixelData = pydicom.encaps.encapsulate([b"\0" * 64])
        dataset["PixelData"].is_undefined_length, dataset.file_meta.TransferSyntaxUID = True, uid.MPEG2MPML
        dataset["PixelData"].VR = "OB"

    with pytest.raises(api.InputError, match="stored as MPEG2"):
        api.read_volume(copy_series(t2_series, tmp_path / "video", as_video))


def test_no_patient_name_or_date_reaches_a_log_a_record_or_a_report(t2_series, tmp_path, capsys):
    def identify(dataset):
        dataset.PatientName, dataset.PatientBirthDate, dataset.StudyDate = "Zebulon^Quincy", "19470312", "20190523"
        dataset.SeriesDescription = "t2 tra ZEBULON 23.05.2019 K4711"

    rows = ["case,image,mask"]
    for case in ("whole", "gap", "cut", "maskless"):
        folder = copy_series(t2_series, tmp_path / f"Quincy Zebulon {case}/20190523", identify)
        ordered = map(Path, sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
        paths = [path.rename(folder / f"Zebulon_19470312_{path.name}") for path in ordered]
        if case == "gap":
            paths[7].unlink()
        if case == "cut":
            paths[7].write_bytes(paths[7].read_bytes()[:9000])
        if case != "maskless":
            save(box((5, 9), (5, 9), (5, 9)), tmp_path / f"Zebulon_{case}.nrrd")
        rows.append(f"{case},{folder.parent.name},Zebulon_{case}.nrrd")
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert main(["batch", "compare", str(tmp_path / "a.csv"), "-o", str(tmp_path / "out"), "--organ", "prostate"]) == 2
    assert main(["batch", "segment", str(tmp_path / "a.csv"), "-o", str(tmp_path / "out/AI"), "--json"]) == 2
    assert main(["evaluate", "prostate-zones", "--data", str(tmp_path / "a.csv")]) == 2
    # cases.csv is a cohort, whose job is to hold the paths.
    written = [path for path in (tmp_path / "out").rglob("*.*") if path.is_file() and path.name != "cases.csv"]
    text = "".join([*capsys.readouterr(), *(path.read_text(errors="replace") for path in written)]).lower()
    assert "has a gap" in text and tmp_path / "out/report.html" in written
    assert [word for word in ("zebulon", "quincy", "19470312", "20190523", "23.05.2019", "k4711") if word in text] == []
