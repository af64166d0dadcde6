"""Whom a census names, and what that costs."""

import pytest

from tests import resources as fhir
from tests.cds_service.schedule.hospital import admitted, visit, watching
from tests.vendors import Plain

pytestmark = pytest.mark.integration

MRN, OTHER = "urn:example:mrn", "urn:example:insurance"
MR = fhir.coded("http://terminology.hl7.org/CodeSystem/v2-0203", "MR")


@pytest.fixture
def file(ehr, tmp_path):
    numbers = {
        "one": {"system": MRN, "value": "00123", "type": MR},
        "two": {"system": MRN, "value": "456", "type": MR},
        "namesake": {"system": OTHER, "value": "00123"},
    }
    for patient, identifier in numbers.items():
        ehr.load([*admitted(patient), fhir.patient(id=patient, identifier=[identifier])])
    return tmp_path / "census.csv"


@pytest.mark.parametrize("system", [MRN, None])
def test_each_mrn_is_looked_up_once_and_names_only_its_own_patient(ehr, tmp_path, file, system):
    file.write_text("ICU today\n\nBed;MRN\n1;00123\n2;\n3;999\n")
    with watching(ehr, tmp_path, str(file), schedule={"mrn_system": system}) as watch:
        assert list(watch.at(1)) == ["one"]
        assert watch.census().warnings == (f"no patient has the MRN at {file}, line 6",)

        file.write_text("mrn,patient_id\n00123,\n,two\n")
        ehr.requests_seen()
        assert watch.at(1, 5).keys() == {"one", "two"}
        assert not [line for line in ehr.requests_seen() if "Patient?identifier" in line]
        assert watch.census().warnings == ()


def test_mrns_of_which_none_is_known_are_no_empty_ward(ehr, tmp_path, file):
    file.write_text("mrn\n123\n")
    with watching(ehr, tmp_path, str(file)) as watch:
        watch.at(1)
        assert (watch.census().read_at, "leading zeros" in watch.census().problem) == (None, True)


def test_the_mrn_of_a_merged_record_names_the_one_that_replaced_it(ehr, tmp_path, file):
    link = {"other": fhir.ref("Patient/two"), "type": "replaced-by"}
    number = {"system": MRN, "value": "789", "type": MR}
    ehr.load([fhir.patient(id="duplicate", identifier=[number], link=[link])])
    file.write_text("mrn\n789\n")
    with watching(ehr, tmp_path, str(file)) as watch:
        assert list(watch.at(1)) == ["two"]


def test_a_misspelt_unit_is_named_under_any_census(ehr, tmp_path, file):
    ehr.load([visit("two", place="sicu")])
    file.write_text("patient_id\none\ntwo\n")
    site = {"icu_units": ["Medical ICU", "Surgical ICU", "Nuero ICU"]}
    with watching(ehr, tmp_path, str(file), site=site) as watch:
        for hour in (1, 2):
            watch.at(hour)
            [warning] = watch.census().warnings
            assert '"Nuero ICU"' in warning


def test_the_encounters_in_a_list_are_read_once(ehr, tmp_path, file):
    entries = [{"item": fhir.ref(f"Encounter/{patient}-icu")} for patient in ("one", "two")]
    ehr.load([fhir.resource("List", id="visits", entry=entries)])
    with watching(ehr, tmp_path, "List/visits") as watch:
        watch.at(1)
        ehr.requests_seen()
        assert watch.at(1, 5).keys() == {"one", "two"}
        assert [line.split()[1] for line in ehr.requests_seen()] == ["/fhir/List/visits"]


def test_a_server_that_ignores_the_status_lists_no_past_patient(ehr, tmp_path):
    ehr.load([*admitted("present"), *admitted("past", -900, -800)])
    with Plain(ehr) as front, watching(front, tmp_path) as watch:
        front.answer = lambda request: front.forward(
            request._replace(query={k: v for k, v in request.query.items() if k != "status"})
        )
        watch.at(1)
        assert watch.census().listed == 1


@pytest.mark.parametrize("links_back", [True, False])
def test_the_record_that_survives_a_merge_is_scored_in_its_place(ehr, tmp_path, file, links_back):
    def link(kind, other):
        return [{"other": fhir.ref(f"Patient/{other}"), "type": kind}]

    file.write_text("patient_id\none\n")
    ehr.load([fhir.patient(id="kept")])  # without the other case's link
    with watching(ehr, tmp_path, str(file)) as watch:
        assert list(watch.at(24, 5)) == ["one"]
        survivor = fhir.patient(id="kept", link=link("replaces", "one") if links_back else None)
        ehr.load([survivor, fhir.patient(id="one", link=link("replaced-by", "kept"))])
        watch.at(28)
        assert (list(watch.at(28, 30)), watch.failing()) == (["kept"], {})
        assert {r["status"] for r in watch.written("one").values()} == {"entered-in-error"}
        assert {r["status"] for r in watch.written("kept").values()} == {"final"}
