"""What can be told only from all of an export: merges, shared names, and sources that it lacks."""

import base64
import json

import pytest

from fhir_mapping import read_charts
from fhir_mapping.export.records import group_bundle
from fhir_mapping.site import Site
from scoring.chart import Source
from scoring.errors import InputError
from scoring.variables import Variable
from tests import resources as r

LATER = r.START.replace(year=2025)


def charts(folder, resources, site=None):
    (folder / "all.ndjson").write_text("\n".join(map(json.dumps, resources)))
    return {p.record.patient_id: list(p) for p in read_charts(folder, site or Site(), LATER)}


def link(kind, other):
    return [{"type": kind, "other": r.ref(f"Patient/{other}")}]


def stay_of(patient):
    subject = r.ref(f"Patient/{patient}")
    return [r.patient(id=patient), r.icu_encounter(f"{patient}-icu", end=50, subject=subject)]


MERGES = {
    "replaces": [r.patient(link=link("replaces", "old"))],
    "replaced-by": [r.patient(), r.patient(id="old", link=link("replaced-by", "p1"))],
    "replaced by two": [
        r.patient(link=link("replaces", "old")),
        r.patient(id="old", link=link("replaced-by", "unsent")),
    ],
    "twice": [
        r.patient(link=link("replaces", "between")),
        r.patient(id="between", link=link("replaces", "old")),
    ],
}


@pytest.mark.parametrize("case", MERGES)
def test_what_was_filed_under_a_former_id_counts(tmp_path, case):
    lactate = r.observation("2524-7", 9, "mmol/L", subject=r.ref("Patient/old"))
    found = charts(tmp_path, [lactate, r.icu_encounter(end=50), *r.vitals(), *MERGES[case]])
    assert found.keys() == {"p1"}
    assert [reading.value for reading in found["p1"][0].readings[Variable.LACTATE]] == [9]


@pytest.mark.parametrize("successor", [[], [r.patient(id="new", link=link("replaced-by", "p1"))]])
def test_a_replaced_record_whose_survivor_is_missing_gives_no_number(tmp_path, successor):
    replaced = r.patient(link=link("replaced-by", "new"))
    [chart] = charts(tmp_path, [replaced, *successor, r.icu_encounter(end=50), *r.vitals()])["p1"]
    assert "merged" in chart.unreadable


def test_a_binary_named_by_the_last_part_of_every_url_is_nobodys_note(tmp_path):
    """As release 0.1 saved them."""
    content = [{"attachment": {"contentType": "text/plain", "url": "documents/1/content"}}]
    note = r.resource("DocumentReference", type=r.coded(r.LOINC, "34117-2"), date=r.at(2))
    data = base64.b64encode(b"HPI: someone else").decode()
    binary = {"resourceType": "Binary", "id": "content", "data": data}
    [chart] = charts(tmp_path, [*stay_of("p1"), note | {"content": content}, binary])["p1"]
    assert chart.note is None and chart.note_unreadable


def test_a_lone_surrogate_in_a_line_spoils_nothing(tmp_path):
    pulse = r.observation("8867-4", 90, "/min", note=[{"text": "cut \ud83d"}])
    [chart] = charts(tmp_path, [*stay_of("p1"), pulse])["p1"]
    assert Variable.HEART_RATE in chart.readings and not chart.unreadable


def test_a_patient_of_a_large_bundle_carries_only_their_own_aliases():
    entries = []
    for n in range(200):
        visit = r.icu_encounter(f"e{n}", subject=r.ref(f"urn:uuid:patient-{n}"))
        entries += [{"fullUrl": f"urn:uuid:patient-{n}", "resource": r.patient(id=f"p{n}")}]
        entries += [{"fullUrl": f"urn:uuid:visit-{n}", "resource": visit}]
    patients = list(group_bundle(r.bundle(entry=entries), Site(), print))
    assert {len(patient.aliases) for patient in patients} == {1}
    assert all(len(next(read_charts(each, Site(), LATER)).stays()) == 1 for each in patients)


@pytest.mark.parametrize(
    ("manifest", "too_early"),
    [
        ({"transactionTime": r.at(25)}, False),
        ({"transactionTime": r.at(23)}, True),
        ({"transactionTime": "soon"}, True),
        (["another program's"], True),
    ],
)
def test_a_manifest_says_whether_an_open_stay_had_reached_hour_24(tmp_path, manifest, too_early):
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    [chart] = charts(tmp_path, [r.patient(), r.icu_encounter(), *r.vitals()])["p1"]
    assert chart.too_early == too_early


def test_a_saved_search_page_says_when_it_was_made():
    page = r.bundle(
        r.patient(), r.icu_encounter(), type="searchset", meta={"lastUpdated": r.at(25)}
    )
    [chart] = next(read_charts(page, Site(), LATER))
    assert not chart.too_early


def test_a_typed_list_of_what_is_not_offered_is_read_or_refused(tmp_path):
    (tmp_path / "not-offered.txt").write_bytes(b"\xef\xbb\xbf procedure \r\n\r\n# none\r\n")
    assert charts(tmp_path, stay_of("p1"))["p1"][0].unsupplied == (Source.VENTILATION,)
    (tmp_path / "not-offered.txt").write_text("Flag\nProcedures")
    with pytest.raises(InputError, match="line 2"):
        charts(tmp_path, stay_of("p1"))
