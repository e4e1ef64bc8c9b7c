import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import SimpleITK as sitk
import torch

import prostate_pancreas_ai as api
from prostate_pancreas_ai.networks.hadamard import HadamardUNet, hadamard_matrix, walsh_hadamard
from prostate_pancreas_ai.pipelines.hadamard import log_trend
from Testing.cohorts import small_table
from Testing.helpers import box, dice, geometry, load, save

QUICK_N4 = ("--levels", 2, "--iterations", 20)


def test_the_walsh_hadamard_transform_is_scipys_and_its_own_inverse():
    image, reference = torch.rand(3, 16, 16), scipy.linalg.hadamard(16) / 4
    transformed = walsh_hadamard(image, hadamard_matrix(16))
    assert np.allclose(transformed, reference @ image.numpy() @ reference, atol=1e-5)
    assert torch.allclose(walsh_hadamard(transformed, hadamard_matrix(16)), image, atol=1e-5)


def test_whatever_the_weights_and_the_latent_the_field_is_smooth():
    torch.manual_seed(0)
    network = HadamardUNet(256)
    fields = network.parts(torch.randn(2, 2, 256, 256))[0]
    spectrum = np.abs(scipy.fft.dctn(network.field_at(fields, 50 * torch.randn(2, 2)).detach().numpy(), axes=(1, 2)))
    assert max(spectrum[:, 12:].max(), spectrum[:, :, 12:].max()) < 1e-4 * spectrum.max()


@pytest.mark.parametrize("options", [QUICK_N4, ("--method", "hadamard")], ids=["n4", "hadamard"])
def test_the_grid_and_scale_are_kept_and_an_added_ramp_is_found(ppai, t2_path, tmp_path, options):
    image = sitk.ReadImage(str(t2_path), sitk.sitkFloat32)
    clean, ramp = sitk.GetArrayFromImage(image), np.exp(np.linspace(-0.5, 0.5, 320, dtype=np.float32))
    tissue, fields = clean > 60, []
    for name, values in (("clean", clean), ("ramped", clean * ramp)):
        out, field = tmp_path / f"{name}-out.nii.gz", tmp_path / f"{name}-field.nrrd"
        ppai("correct-bias", save(values, tmp_path / f"{name}.nrrd", like=image), "-o", out, "--field", field, *options)
        assert np.allclose(geometry(sitk.ReadImage(str(out))), geometry(image), atol=1e-4)
        assert np.allclose(load(out) * load(field), values, rtol=1e-4)
        assert load(out)[tissue].mean() == pytest.approx(values[tissue].mean(), rel=0.02)
        fields.append(np.log(load(field)))
    left = (np.log(ramp) - fields[1] + fields[0])[tissue].std() / np.log(ramp).std()
    assert left < (0.2 if "hadamard" in options else 0.95)
    assert np.abs(np.diff(fields[0], 2, axis=0)).mean() < 0.01


def test_n4_removes_a_ramp_from_two_even_tissues():
    tissues = (
        100 + 100 * (np.indices((16, 64, 64)) // 8).sum(0) % 200 + np.random.default_rng(0).normal(0, 3, (16, 64, 64))
    )
    ramp = np.exp(np.linspace(-0.2, 0.2, 64))
    field = api.correct_bias(api.Volume(tissues * ramp, np.eye(4)), shrink=2, levels=2).field.array
    assert np.log(field / ramp).std() < 0.1 * np.log(ramp).std()


def test_the_network_is_repeatable_in_any_orientation_and_gives_its_uncertainty(t2_path):
    volume = api.read_volume(t2_path)
    result = api.correct_bias(volume, method="hadamard")
    flipped = api.Volume(
        volume.array[::-1].swapaxes(1, 2),
        volume.affine @ np.array([[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 19], [0, 0, 0, 1]]),
    )
    assert np.allclose(
        api.correct_bias(flipped, method="hadamard").field.array.swapaxes(1, 2)[::-1], result.field.array, rtol=1e-5
    )
    assert 0 < np.median(result.uncertainty.array) < 0.3
    plain, corrected = (
        api.segment("prostate", volume, correct_bias=method).segmentation.label_map() for method in (None, "hadamard")
    )
    assert 0.95 < dice(plain, corrected) < 1


@pytest.mark.parametrize("options", [QUICK_N4, ("--method", "hadamard")], ids=["n4", "hadamard"])
def test_zeros_negatives_and_nans_never_give_nan_and_a_ct_is_refused(ppai, data, phantom, tmp_path, options):
    values = phantom[0].array.astype(np.float32)
    values[:3], values[5, :9], values[6, 50:60, 50:60], values[7, 0, 0] = 0, -5, np.nan, np.inf
    ppai("correct-bias", save(values, tmp_path / "a.nrrd", (0.7, 0.7, 3.3)), "-o", tmp_path / "b.nrrd", *options)
    assert np.isfinite(load(tmp_path / "b.nrrd")).all() and not load(tmp_path / "b.nrrd")[:3].any()
    assert (
        "is a CT"
        in ppai(
            "correct-bias", data / "abdomen_ct/example_3mm.nii.gz", "-o", tmp_path / "c.nrrd", *options, code=2
        ).error
    )


def test_n4_estimates_the_field_only_from_its_mask(phantom, tmp_path):
    scan, inside = phantom[0], box((0, 22), (40, 180), (40, 180), shape=phantom[0].array.shape)
    mask = save(inside, tmp_path / "mask.nrrd", (0.7, 0.7, 3.3))
    fields = [
        api.correct_bias(scan.with_array(values), mask=mask, levels=1, iterations=5).field.array
        for values in (scan.array, scan.array * (3 - 2 * inside))
    ]
    assert np.allclose(*fields)


def test_by_default_a_prostate_t2_gets_the_network_and_any_other_scan_n4(t2_path, monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.tasks.correct_bias.n4_log_field", lambda image, *_: 0 * image)
    scan = api.read_volume(t2_path)
    coronal = api.Volume(scan.array, scan.affine[[0, 2, 1, 3]])
    off_the_gland = scan.cropped(np.s_[0:20, 0:320, 0:95])
    methods = [api.correct_bias(one).provenance["method"] for one in (scan, coronal, off_the_gland)]
    assert methods == ["hadamard", "n4", "n4"] and api.correct_bias(scan, shrink=8).provenance["method"] == "n4"
    with pytest.raises(api.InputError, match="go with the method n4"):
        api.correct_bias(scan, method="hadamard", shrink=8)


def test_a_resumed_batch_keeps_to_its_method(t2_path, tmp_path, monkeypatch):
    monkeypatch.setattr("prostate_pancreas_ai.tasks.correct_bias.n4_log_field", lambda image, *_: 0 * image)
    (tmp_path / "a.csv").write_text(f"case,image\nx,{t2_path}\ny,{t2_path}\n")
    api.batch_correct_bias(tmp_path / "a.csv", tmp_path / "out", method="n4", only=["x"])
    result = api.batch_correct_bias(tmp_path / "a.csv", tmp_path / "out")
    assert [one["method"] for one in result.records] == ["n4", "n4"] and result.summary()["reused"] == 1


def test_the_network_evens_out_the_gland_beside_an_endorectal_coil(data):
    scan = api.read_volume(data / "prostate_sites/bidmc_04.nii.gz")
    gland = api.read_volume(data / "prostate_sites/bidmc_04_mask.nii.gz").array > 0
    before, after = (one.array[gland] for one in (scan, api.correct_bias(scan, method="hadamard").corrected))
    assert after.std() / after.mean() < 0.7 * before.std() / before.mean()


def test_a_batch_gives_a_cohort_of_corrected_scans(ppai, t2_path, tmp_path):
    (tmp_path / "a.csv").write_text(f"case,image\nx,{t2_path}\n")
    ppai("batch", "correct-bias", tmp_path / "a.csv", "-o", tmp_path / "out")
    assert ppai("batch", "segment", tmp_path / "out", "-o", tmp_path / "masks").ok == 1


def test_the_trend_is_the_least_squares_polynomial_of_each_slice():
    logs = np.random.default_rng(0).normal(0, 0.3, (2, 24, 24)) + np.linspace(-0.5, 0.5, 24)
    terms = np.polynomial.polynomial.polyvander2d(*np.indices((24, 24)).reshape(2, -1) / 24, (3, 3))
    fitted = terms @ np.linalg.lstsq(terms, (logs - logs.mean()).reshape(2, -1).T)[0]
    assert np.allclose(log_trend(np.exp(logs), 3), fitted.T.reshape(logs.shape), atol=1e-4)


@pytest.mark.parametrize("without", [(), ("our-changes",)])
def test_the_recipe_makes_a_model_that_corrects(data, tmp_path, monkeypatch, without):
    monkeypatch.setattr("prostate_pancreas_ai.tasks.correct_bias.n4_log_field", lambda image, *_: 0 * image)
    cases = small_table(
        data / "prostate_sites/cases.csv", tmp_path / "a.csv", lambda row: row["case"] in ("ucl_26", "ucl_34")
    )
    card = api.train("hadamard-bias", cases, tmp_path / "model", steps=1, without=without, validation_fraction=0)
    assert ("trend_degree" in card.preprocessing) == (not without)
    result = api.correct_bias(data / "prostate_sites/ucl_26.nii.gz", model=tmp_path / "model")
    assert np.isfinite(result.corrected.array).all() and result.field.array.std() > 0
