import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prostate_pancreas_ai import InputError
from prostate_pancreas_ai.cohort.cases import read_cohort
from prostate_pancreas_ai.core.table import read_table

CLEAN = "case,patient,image,prediction,series,split\n007,p1,a b.nii,m/a.nii,10,train\nMüller,p2,c.nii,m/c.nii,4,val\n"


@pytest.fixture
def cases(tmp_path):
    def read(content):
        (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_cohort(tmp_path / "a.csv").cases

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("cp1252", "utf-16", "utf-16-le", "utf-8-sig")),
        *(CLEAN.replace("patient", name) for name in ("PatientID", "Patient No.", "subject_id", "PatID")),
        *(CLEAN.replace("prediction", name) for name in ("predictions", "Pred", "AI mask", "prediction_path")),
        CLEAN.replace("split", "Subset").replace("train", "Training").replace("val", "validation"),
        CLEAN.replace(",10,", ",10.0,"),
        CLEAN.replace("\n", "\r"),
        pytest.param(CLEAN + ",,,,,\n" * 250_000, id="empty rows past the limit"),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_tables_cases(cases, content):
    first, second = cases(content)
    assert [first, second] == cases(CLEAN)
    assert (first.id, first.patient, first.prediction.name, first.series) == ("007", "p1", "a.nii", "10")
    assert (second.id, second.split) == ("Müller", "val")


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(["Müller", "Ødegård", "José", "Çelik_01", "Weiß", "À", "5 µm", "l\u2019été"]), min_size=1),
    st.sampled_from(["utf-8", "cp1252", "utf-16"]),
)
def test_western_names_survive_each_encoding(tmp_path_factory, names, encoding):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_bytes(("case;image\r\n" + "".join(f"{name};a.nii\r\n" for name in names)).encode(encoding))
    assert [row.text("case") for row in read_table(path, ("image",))] == names


def test_a_workbook_gives_the_clean_tables_cases(cases, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in (["Our study"], [], *(line.split(",") for line in CLEAN.splitlines())):
        sheet.append(row)
    sheet["A4"], sheet["A4"].number_format, sheet["E4"] = 7, "000", 10.0
    book.save(tmp_path / "a.xlsx")
    assert read_cohort(tmp_path / "a.xlsx").cases == cases(CLEAN)
    book.copy_worksheet(sheet)
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="several sheets: Cases, Cases Copy"):
        read_cohort(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("prediction", "predicton"), "'predicton' and none named prediction"),
        (CLEAN.replace("prediction", "nnunet_prediction"), "none named prediction"),
        (CLEAN.replace("patient", "paitent"), "none named patient"),
        (CLEAN.replace("patient", "MRN").replace("p2", "p1"), "none named patient"),
        (CLEAN.replace("patient", "PatientID").replace("p2", "P1"), "in both train and val"),
        (CLEAN.replace("a b", '"a b'), "line 2: a quote"),
        (CLEAN.replace("m/", '"m/'), "line 2: a quote"),
        (CLEAN.replace("val", '"val'), "line 3: a quote"),
        (CLEAN.replace("a b", '"a b').replace("c.nii,m", 'c.nii",m'), "line 2: image runs over several lines"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_cause(cases, content, cause):
    with pytest.raises(InputError, match=cause):
        cases(content)


def test_psa_and_the_tables_own_columns_stay_with_the_case(cases, tmp_path):
    header = "image;PSA (ng/mL);Patient age;label;ADC;Note;nnunet\n"
    table = header + 'a.nii;6,5;70;1;812;"two\nlines";n.nii\nb.nii;NA\nc.nii;<0,1'
    first, second, third = cases(table)
    assert (first.psa, second.psa, first.mask, first.others) == (6.5, None, None, {})
    assert list(first.columns.values()) == ["6,5", "70", "1", "812", "two\nlines", "n.nii"]
    assert list(first.columns)[:2] == ["PSA (ng/mL)", "Patient age"]
    assert "'nnunet' are not read" in read_cohort(tmp_path / "a.csv").notes[0]
    with pytest.raises(InputError, match=r"PSA of case c is '<0\.1'"):
        _ = third.psa


def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path):
    (tmp_path / "a.csv").write_text('b,x\n"1,400","1,234.5"\n')
    (row,) = read_table(tmp_path / "a.csv", ("b",))
    assert row.number("x", 0) == 1234.5
    with pytest.raises(InputError, match=r"line 2: b is '1,400', which may mean 1400 or 1\.400"):
        row.number("b", 0)
