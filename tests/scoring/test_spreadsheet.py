"""The one reader of the census, the code map and the registry."""

from itertools import combinations

import pytest

from fhir_mapping.client import FhirClient
from fhir_mapping.live import census
from fhir_mapping.site import Site
from fhir_mapping.terminology.code_maps import read_code_map
from scoring.errors import InputError
from scoring.spreadsheet import read_rows
from training.site.registry import Registry

FILES = {
    "census": (
        "patient_id,name\np1,Müller\np2,Peña\np3,O’Brien\n",
        lambda path: census.read(str(path), FhirClient("http://127.0.0.1:9"), Site()).listings,
    ),
    "code map": (
        "system,code,concept,unit\nurn:x,1,temperature,°C\nurn:x,2,creatinine,µmol/L\n"
        "wording:code_status,Pas de réanimation,code_status:limited,\n",
        read_code_map,
    ),
    "registry": (
        "mrn,name,died_in_hospital\n1,Müller,yes\n2,Peña,no\n3,Ångström,no\n",
        lambda path: Registry.read(path).rows,
    ),
}


@pytest.fixture
def saved(tmp_path):
    def saved(text, encoding="utf-8"):
        (path := tmp_path / "file.csv").write_bytes(text.encode(encoding))
        return path

    return saved


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize(
    ("encoding", "separator"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-16", "\t")]
)
def test_each_way_that_excel_saves_a_file_reads_alike(saved, kind, encoding, separator):
    text, read = FILES[kind]
    clean = read(saved(text))
    assert len(clean) == 3
    assert read(saved(text.replace(",", separator).replace("\n", "\r\n"), encoding)) == clean


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("line", [1, 2, 4])
def test_an_unclosed_quote_is_refused_with_its_line(saved, kind, line):
    text, read = FILES[kind]
    lines = [f"{each},note" for each in text.splitlines()]
    lines[line - 1] = lines[line - 1].replace(",note", ',"note')
    with pytest.raises(InputError, match=f"line {line}: a quotation mark is not closed"):
        read(saved("\n".join(lines)))


@pytest.mark.parametrize(
    "rows", ['1,"Ann\n2,Bob\n3,"Cy"\n', '1,"Ann\n2,Bob\n3,Cy"\n', '1,"' + "Ann\n2,Bob" * 20_000]
)
def test_no_row_vanishes_into_a_quoted_cell(saved, rows):
    with pytest.raises(InputError, match="line 3: a quotation mark"):
        read_rows(saved(f"Ward list\nmrn,name\n{rows}"), ["mrn"])


def test_quotes_that_lose_nothing_are_read(saved):
    text = '"ICU" list\nmrn,"Nurse\nnote"\n"1" , "two\nlines" \n2,5 ft 11"\r3,"a, ""b"""'
    rows = read_rows(saved(text), ["mrn"])
    assert [row["nurse_note"] for row in rows] == ["two\nlines", '5 ft 11"', 'a, "b"']
    assert [row.where.split()[-1] for row in rows] == ["4", "6", "7"]


def test_a_header_that_is_repeated_names_no_patient(saved):
    assert read_rows(saved("mrn\n1\n\nmrn\n2\n"), ["mrn"]) == [{"mrn": "1"}, {"mrn": "2"}]


def listed(path):
    return census.read(str(path), FhirClient("http://127.0.0.1:9"), Site())


@pytest.mark.parametrize("kind", ["census", "registry"])
@pytest.mark.parametrize("total", ["Total", "TOTAL:,3", "Grand total,1", "Total patients: 3"])
def test_a_total_names_no_patient(saved, kind, total):
    text, read = FILES[kind]
    assert read(saved(f"{text}{total}\n")) == read(saved(text))


def test_the_count_of_a_total_is_no_id_and_a_total_hip_is_no_total(saved):
    text = "reason,patient_id\nTotal hip replacement,7\nSepsis,8\nTotal,2\n"
    found = listed(saved(text))
    assert (found.listings.keys(), found.warnings) == ({"7", "8"}, ())


@pytest.mark.parametrize("title", ["SICU", "Surgical ICU", "Printed 02/01/2027,page 1"])
def test_a_title_among_the_ids_is_skipped_with_its_line(saved, title):
    path = saved(f"patient_id,name\np1,Ann\n{title}\np2,\nabc,Bob\n")
    found = listed(path)
    assert found.listings.keys() == {"p1", "p2", "abc"}
    assert found.warnings == (f"the patient_id at {path}, line 3 is not a FHIR id",)


def test_a_census_with_no_id_at_all_is_no_empty_ward(saved):
    with pytest.raises(InputError, match="line 2 is not a FHIR id"):
        listed(saved("patient_id\nAnn Smith\n"))


def test_a_title_in_a_registry_is_no_stay(saved):
    rows = Registry.read(saved("mrn,died_in_hospital\nMICU\n1,yes\nSurgical ICU,\n2,no\n")).rows
    assert [row["mrn"] for row in rows] == ["1", "2"]


def test_a_workbook_is_not_taken_for_text(saved):
    with pytest.raises(InputError, match="a workbook as CSV"):
        read_rows(saved("PK\x03\x04\x81\x8d\x90\x00", "latin-1"), ["mrn"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_files_of_odd_characters_are_never_misread(saved, encoding):
    words = ["Müller", "°C", "µmol/L", "É", "O’Brien", "±", "ß", "SpO₂", "≥", "Nguyễn", "李", "12"]
    possible = [word for word in words if word.encode(encoding, "ignore").decode(encoding) == word]
    for pair in combinations(possible, 2):
        rows = read_rows(saved("\n".join(["name", *pair]), encoding), ["name"])
        assert tuple(row["name"] for row in rows) == pair
