"""No label is read as something that its name or its shape does not bear out."""

import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest

import prostate_pancreas_ai as api
from prostate_pancreas_ai.anatomy.structures import key_for_name
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.cohort.labelled import read_case
from prostate_pancreas_ai.imaging.formats.image_files import write_image_file
from prostate_pancreas_ai.imaging.formats.segment_files import segmentation_of_labels, write_segmentation
from prostate_pancreas_ai.imaging.volume import Grid, bounding_box, to_axial
from prostate_pancreas_ai.measure.meaning import findings_in, named_if_clear, organ_in, whole_organ
from prostate_pancreas_ai.measure.placement import check_on_scan
from Testing.helpers import box, dice, load, named, reviewed, save


@pytest.fixture(scope="module")
def case(data):
    """A real scan, cut close to its gland, and its zones."""
    scan, zones = (
        to_axial(api.read_volume(data / f"prostate_t2/{kind}/Case01.nii.gz")) for kind in ("images", "masks")
    )
    near = bounding_box(zones.array, 25)
    return scan.cropped(near), zones.cropped(near)


@pytest.fixture(scope="module")
def zones(case):
    return case[1]


@pytest.fixture(scope="module")
def lesion(zones):
    """In the peripheral zone, at the capsule."""
    inside = zones.grid.positions(np.argwhere(zones.array == 1))
    places = zones.grid.positions(np.moveaxis(np.indices(zones.array.shape), 0, -1))
    return (np.linalg.norm(places - inside[(inside[:, 0] + inside[:, 1]).argmax()], axis=-1) < 9) & (zones.array > 0)


def plain(array, like):
    return segmentation_of_labels(like.with_array(array.astype(np.uint8)), "mask")


def ours(zones):
    moved = np.roll(zones.array, 1, 2)
    return named({"Peripheral zone": moved == 1, "Central gland": moved == 2}, zones.affine)


def dice_by_name(*masks, **options):
    return {one["name"]: one["dice"] for one in api.compare(*masks, **options).structures}


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("gland", "Prostata|CTV_Prostate|Próstata|PROSTATE_MRI|Prostate_1|前列腺|Предстательная железа|WholeGland"),
        ("peripheral_zone", "ZP|Zone périphérique|Prostate_PZ|Peripheral zone of the prostate|PeripheralZone"),
        ("central_gland", "ZT|TZ|Übergangszone|Zona de transición|TZ+CZ|Prostate central gland"),
        ("tumor", "Lesion 1|Läsion_2|GTV|GTVp|lesion1|Lesion 2 left PZ|Prostate cancer|Candidate 1 (exploratory)"),
        ("tumor", "PDAC lesion|csPCa lesion|prostatic_cancer|pancreatic_cyst"),
        ("superior_mesenteric_artery", "SMA|superior_mesenteric_artery"),
        (None, "PTV_Prostate|Prostate+5|Prostate+SV|GTV_Prostate|CTV|CTV_Pancreas"),
        (
            None,
            "Prostate_AS|Tumor bed|Liver lesion|Prostatic cyst|Segment_1|7||adrenal_gland",
        ),
    ],
)
def test_names_are_known_as_people_write_them(key, names):
    assert {name: key_for_name(name) for name in names.split("|")} == dict.fromkeys(names.split("|"), key)


@pytest.mark.parametrize("name", ["Prostata", "CTV_Prostate", "Segment_1", ""])
@pytest.mark.parametrize("organ", [None, "prostate"])
def test_a_lone_solid_mask_is_the_whole_gland_by_its_name_or_our_value(zones, name, organ):
    whole, expected = named({name: zones.array > 0}, zones.affine), dice(zones.array, np.roll(zones.array, 1, 2))
    assert dice_by_name(whole, ours(zones), organ=organ) == {"gland": pytest.approx(expected)}
    assert dice_by_name(ours(zones), whole, organ=organ) == {"gland": pytest.approx(expected)}


def test_a_lone_peripheral_zone_is_not_taken_for_the_gland(zones):
    lone = plain(zones.array == 1, zones)
    assert dice_by_name(lone, ours(zones))["peripheral_zone"] > 0.8
    with pytest.raises(api.InputError, match="hollow"):
        organ_in(lone, "prostate")


def test_a_lone_lesion_is_not_taken_for_the_gland_or_a_zone(zones, lesion):
    with pytest.raises(api.InputError, match="too small for a whole prostate"):
        api.compare(plain(lesion, zones), ours(zones))


def test_unknown_names_are_never_paired_by_their_place(zones):
    inner, outer = zones.array == 2, zones.array == 1
    assert min(dice_by_name(named({"ZT": inner, "ZP": outer}, zones.affine), ours(zones)).values()) > 0.8
    unknown = named({"Innen": inner, "Aussen": outer}, zones.affine)
    with pytest.raises(api.InputError, match='--pair "Innen=Central gland" --pair "Aussen=Peripheral zone"'):
        api.compare(unknown, ours(zones))
    paired = dice_by_name(unknown, ours(zones), pairs=["Innen=Central gland", "Aussen=Peripheral zone"])
    assert paired == dice_by_name(plain(zones.array, zones), ours(zones))
    bladder = named({"Blase": box((0, 3), (0, 9), (0, 9), shape=inner.shape)}, zones.affine)
    assert api.compare(bladder, ours(zones))["Blase"]["status"] == "missed"


def test_naming_the_organ_keeps_the_guard_against_swapped_values(zones):
    swapped = plain((3 - zones.array) % 3, zones)
    for other in (ours(zones), plain(zones.array, zones)):
        with pytest.raises(api.InputError, match="--labels reference:prostate158 "):
            api.compare(swapped, other, organ="prostate")
    both = api.compare(swapped, swapped, labels="prostate158")
    assert both["peripheral_zone"]["reference_ml"] == pytest.approx((zones.array == 1).sum() * zones.grid.voxel_ml)


def test_four_zones_count_towards_the_central_gland_and_the_gland(zones):
    row, central = np.indices(zones.array.shape)[1], zones.array == 2
    front, back = np.percentile(row[central], [25, 70])
    inner = {"TZ": (row > front) & (row <= back), "CZ": row > back, "AFS": row <= front}
    four = named({"PZ": zones.array == 1} | {name: central & part for name, part in inner.items()}, zones.affine)
    assert dice_by_name(four, ours(zones)) == dice_by_name(plain(zones.array, zones), ours(zones))
    assert {"transition_zone", "central_zone", "anterior_stroma", "central_gland"} < dice_by_name(four, four).keys()


def test_a_lesion_painted_over_a_zone_leaves_no_hole_in_the_gland(zones, lesion):
    drawn = {"PZ": (zones.array == 1) & ~lesion, "TZ": (zones.array == 2) & ~lesion, "Lesion 1": lesion}
    assert dice_by_name(named(drawn, zones.affine), named({"Prostate": zones.array}, zones.affine))["gland"] == 1


def test_every_real_mask_is_read_rightly_and_its_swapped_copy_is_refused(data):
    masks = [("prostate", path) for path in sorted(data.glob("prostate_t2/masks/*"))[::3]]
    for organ, path in masks + [("pancreas", path) for path in sorted(data.glob("pancreas_labels3d/*"))[:2]]:
        drawn = api.read_segmentation(path)
        swapped = replace(drawn, segments=tuple(replace(one, value=3 - one.value) for one in drawn.segments))
        parts = organ_in(drawn, organ).parts
        assert [mask.count for mask in parts.values()] == [one.mask.count for one in drawn.segments]
        with pytest.raises(api.InputError, match="--labels"):
            organ_in(swapped, organ)
    for path in data.glob("prostate_sites/*_mask.nii.gz"):
        assert organ_in(api.read_segmentation(path), "prostate").parts == {}
    assert organ_in(api.read_segmentation(data / "abdomen_ct/example_3mm_pancreas.nii.gz"), "pancreas").parts == {}


def test_values_that_the_anatomy_contradicts_are_asked_about(zones, lesion):
    gland = zones.array > 0
    for labels in (gland + 1 * lesion, 2 * (zones.array == 2), np.where(lesion, 3, zones.array), lesion):
        with pytest.raises(api.InputError, match="name the segments"):
            organ_in(plain(labels, zones), "prostate")
        assert not any(one.name for one in named_if_clear(plain(labels, zones), "prostate").segments)
    assert [one.key for one in named_if_clear(plain(gland, zones), "prostate").segments] == ["gland"]


def test_an_organ_mask_leaves_out_the_neighbours(zones):
    beside = box((0, 3), (0, 9), (0, 9), shape=zones.array.shape)
    drawn = named({"Samenblasen": beside, "ZP": zones.array == 1, "ZT": zones.array == 2}, zones.affine)
    assert whole_organ(drawn, "prostate").count == np.count_nonzero(zones.array)
    with pytest.raises(api.InputError, match="needs Prostate, or"):
        whole_organ(named({"ZP": zones.array == 1}, zones.affine), "prostate")
    assert whole_organ(plain(zones.array, zones), "prostate").count == np.count_nonzero(zones.array)
    for labels, cause in (
        (zones.array == 1, "hollow"),
        ((zones.array > 0) + 2 * beside, "do not lie as the two zones"),
    ):
        with pytest.raises(api.InputError, match=cause):
            whole_organ(plain(labels, zones), "prostate")


def test_findings_are_the_lesions_and_never_the_zones(zones, lesion):
    gland_ml = np.count_nonzero(zones.array) * zones.grid.voxel_ml
    drawn = {"PZ": zones.array == 1, "TZ": zones.array == 2}
    (found,) = findings_in(named(drawn | {"Lesion 1": lesion}, zones.affine), gland_ml)
    assert found.name == "Lesion 1" and lesion[tuple(zones.grid.indices(found.position).round().astype(int))]
    assert len(findings_in(plain(lesion | lesion[:, :, ::-1], zones), gland_ml)) == 2
    for wrong, cause in ((named(drawn, zones.affine), "only anatomy"), (plain(zones.array, zones), "like a zone")):
        with pytest.raises(api.InputError, match=cause):
            findings_in(wrong, gland_ml)


def test_a_mask_that_lost_its_origin_is_refused(zones):
    affine = zones.affine.copy()
    affine[:3, 3] = 0
    placed = plain(zones.array, zones)
    for lost in (replace(placed, grid=Grid(placed.grid.shape, one)) for one in (affine, np.eye(4))):
        for other in (placed, placed.cropped()):
            with pytest.raises(api.InputError, match="prediction seems to have lost its origin"):
                api.compare(other, lost)
            with pytest.raises(api.InputError, match="reference seems to have lost its origin"):
                api.compare(lost, other)
        with pytest.raises(api.InputError, match="lost its origin"):
            check_on_scan(lost, zones.grid)
    with pytest.raises(api.InputError, match="another spacing or direction"):
        check_on_scan(lost, Grid(placed.grid.shape, affine))


def test_masks_far_apart_or_in_other_units_are_refused_but_a_plain_miss_is_scored(ppai, tmp_path):
    cube = box((5, 15), (5, 15), (5, 15))
    here = save(cube, tmp_path / "here.nrrd", (0.5, 0.5, 1), (3, 3, 3))
    for name, mask in {"same": cube, "other": cube[2:]}.items():
        there = save(mask, tmp_path / f"{name}.nrrd", (0.5, 0.5, 1), (900, 900, 900))
        assert "mm apart" in ppai("compare", here, there, code=2).error
    in_metres = save(cube[1:], tmp_path / "metres.nrrd", (0.0005, 0.0005, 0.001), (3, 3, 3))
    assert "millimetres" in ppai("compare", in_metres, here, code=2).error
    near, far = (named({"Lesion": box(*[(at, at + 3)] * 3)}, np.diag([9, 9, 9, 1])) for at in (1, 25))
    for pair in ((near, far), (near, far.cropped()), (near.cropped(), far)):
        assert api.compare(*pair)["tumor"]["dice"] == 0


def cohort_of(folder, scan, masks):
    for name, mask in masks.items():
        write_image_file(scan, folder / f"images/{name}.nrrd", compress=False)
        if isinstance(mask, np.ndarray):
            write_image_file(scan.with_array(mask.astype(np.uint8)), folder / f"masks/{name}.nrrd")
        else:
            write_segmentation(mask, folder / f"masks/{name}.seg.nrrd")
    return folder


def test_a_case_says_what_its_mask_knows(case, lesion, tmp_path):
    scan, zones = case
    drawn = {"PZ": (zones.array == 1) & ~lesion, "TZ": (zones.array == 2) & ~lesion, "Lesion 1": lesion}
    cohort = read_cohort(cohort_of(tmp_path, scan, {"a": 255 * (zones.array > 0), "b": named(drawn, zones.affine)}))
    whole, zoned = (read_case(one, cohort, "prostate") for one in cohort.cases)
    assert (whole.parts, whole.lesions) == ({}, None) and np.array_equal(whole.whole, zones.array > 0)
    assert list(dice_by_name(whole.segmentation(), ours(zones))) == ["gland"]
    assert np.array_equal(zoned.whole, whole.whole) and np.array_equal(zoned.lesions, lesion)
    assert dice(zoned.parts["peripheral_zone"], zones.array == 1) > 0.98


def test_a_pancreas_is_tumor_free_only_where_the_data_set_has_a_tumor_label(data, tmp_path):
    files = [data / f"abdomen_ct/example_3mm{ending}.nii.gz" for ending in ("", "_pancreas")]
    (tmp_path / "cases.csv").write_text(f"image,mask\n{files[0]},{files[1]}\n")
    cohort = read_cohort(tmp_path)
    outlined = read_case(cohort.cases[0], cohort, "pancreas")
    tumor = outlined.whole & (np.cumsum(outlined.whole).reshape(outlined.whole.shape) < 100)
    predicted = named({"Pancreas": outlined.whole & ~tumor, "Tumor": tumor}, outlined.scan.affine)
    assert dice_by_name(outlined.segmentation(), predicted) == {"organ": 1}
    listed = read_case(cohort.cases[0], cohort.with_labels("1=pancreas,2=cancer"), "pancreas")
    assert api.compare(listed.segmentation(), predicted)["tumor"]["status"] == "spurious"


def exported(folder, number=1):
    dataset = folder / "Dataset001_Prostate"
    labels = load(dataset / f"labelsTr/prostate_{number:05}.nii.gz")
    return {
        name: labels == value for name, value in json.loads((dataset / "dataset.json").read_text())["labels"].items()
    }


def test_an_export_keeps_a_readers_lesion(ppai, case, lesion, tmp_path):
    scan, zones = case
    drawn = {"Peripheral zone": (zones.array == 1) & ~lesion, "Central gland": zones.array == 2, "Lesion 1": lesion}
    review = reviewed(tmp_path, {"a": (scan, named(drawn, zones.affine))})
    ppai("export-nnunet", review.folder, "-o", tmp_path / "raw")
    labels = exported(tmp_path / "raw")
    assert list(labels) == ["background", "peripheral_zone", "central_gland", "lesion"]
    assert np.array_equal(labels["lesion"], lesion) and np.array_equal(labels["background"], zones.array == 0)


def test_whole_glands_export_as_glands_and_an_edited_export_is_kept(ppai, case, tmp_path):
    scan, zones = case
    words = ["export-nnunet", cohort_of(tmp_path / "c", scan, {"a": zones.array, "b": zones.array > 0}), "-o", tmp_path]
    assert "zones were joined" in ppai(*words).notes[0]
    for number in (1, 2):
        assert list(labels := exported(tmp_path, number)) == ["background", "gland"]
        assert np.array_equal(labels["gland"], zones.array > 0)
    assert "--overwrite" in ppai(*words, code=2).error
    (note := tmp_path / "Dataset001_Prostate/notes.txt").write_text("mine")
    ppai(*words, "--overwrite")
    edited = save(zones.array, tmp_path / "Dataset001_Prostate/labelsTr/prostate_00001.nii.gz")
    assert "edited" in ppai(*words, "--overwrite", code=2).error
    assert note.read_text() == "mine" and np.array_equal(load(edited), zones.array)


BODY = {
    1: ("spleen", box((0, 4), (0, 4), (0, 4))),
    7: ("pancreas", box((10, 16), (10, 16), (2, 28))),
    52: ("aorta", box((0, 30), (22, 26), (14, 18))),
    64: ("portal_vein_and_splenic_vein", box((10, 13), (17, 19), (2, 28))),
    22: ("prostate", box((0, 0))),
}


def save_nifti(array, path, table=""):
    image = nibabel.Nifti1Image(array.T.astype(np.uint8), np.diag([-3.0, -3, 3, 1]))
    if table:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    path.parent.mkdir(exist_ok=True)
    nibabel.save(image, path)
    return path


def test_totalsegmentators_outputs_are_read_by_name(ppai, tmp_path):
    rows = "".join(f'<Label Key="{value}"><![CDATA[{name}]]></Label>\n' for value, (name, _) in BODY.items())
    table = (
        f'<?xml version="1.0" encoding="UTF-8"?> <CaretExtension><LabelTable>{rows}</LabelTable></CaretExtension>\n '
    )
    labels = sum(value * mask for value, (_, mask) in BODY.items())
    one_file = save_nifti(labels, tmp_path / "all.nii.gz", table)
    for name, mask in BODY.values():
        save_nifti(mask, tmp_path / f"organs/{name}.nii.gz")
    save_nifti(np.arange(27000).reshape(30, 30, 30) % 256, tmp_path / "organs/ct.nii.gz")
    (tmp_path / "organs/statistics.json").write_text("{}")
    manual = save_nifti(BODY[7][1], tmp_path / "manual.nii.gz")
    for output in (one_file, tmp_path / "organs"):
        drawn = api.read_segmentation(output)
        assert {one.key for one in drawn.segments} == {"spleen", "pancreas", "aorta", "portal_vein_and_splenic_vein"}
        assert whole_organ(drawn, "pancreas").count == BODY[7][1].sum()
        assert [(one["name"], one["dice"]) for one in ppai("compare", manual, output).structures] == [
            ("pancreas", 1),
            ("organ", 1),
        ]
    assert len(dice_by_name(one_file, tmp_path / "organs")) == 5
    assert api.read_segmentation(save_nifti(labels == 7, tmp_path / "cut.nii", table)).segments[0].name == ""
    assert "damaged label table" in ppai("compare", manual, save_nifti(labels, one_file, table[:-30]), code=2).error
