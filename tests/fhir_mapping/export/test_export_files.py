import base64
import bz2
import gzip
import json
import pickle

import pytest

from fhir_mapping.chart.build import build_chart
from fhir_mapping.export.records import group_files
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from scoring.chart import Section
from scoring.errors import InputError
from tests.resources import (
    LOINC,
    at,
    bundle,
    chart_of,
    coded,
    encounter,
    icu_encounter,
    location,
    observation,
    patient,
    period,
    read_records,
    ref,
    resource,
    vitals,
)

SITE = Site(unsupplied=())
NESTED_BUNDLES = b'{"resourceType":"Bundle","entry":[{"resource":' * 200 + b"null" + b"}]}" * 200
NESTED_PROVISIONS = json.loads('{"provision":[' * 20 + "]}" * 20)
PLACES = [location("icu", "ICU"), location("bed", partOf=ref("Location/icu"))]


def person(name):
    admission = encounter(
        name, -2, location=[{"location": ref("Location/bed"), "period": period(0)}]
    )
    subject = {"subject": ref(f"Patient/{name}")}
    return [patient(id=name), *(entry | subject for entry in (admission, *vitals()))]


WARD = [*person("p1"), *person("p2"), *PLACES, {"resourceType": "Practitioner", "id": "x"}]


def lines(resources):
    return "".join(json.dumps(entry) + "\n" for entry in resources).encode()


def charts(folder, files, problems=None):
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else lines([content]))
    return {
        record.patient_id: build_chart(record, stay, SITE)
        for record in read_records([folder], SITE, problems)
        for stay in find_stays(record, SITE)
    }


@pytest.mark.parametrize(
    "files",
    [
        {"all.json": bundle(*WARD)},
        {"ALL.JSON": b"\xef\xbb\xbf" + json.dumps(bundle(*WARD), indent=2).encode()},
        {"all.json.bz2": bz2.compress(lines([bundle(bundle(*WARD[:5]), bundle(*WARD[5:]))]))},
        {"all.ndjson.gz": gzip.compress(lines(WARD[::-1]))},
        {"all.ndjson": lines(WARD).replace(b"\n", b"\r\n\r\n"), "notes.txt": b"not data"},
        {"all.ndjson": lines(WARD).replace(b"\n", b"\r")},
        {"all.json": lines(WARD)},
        {"all.json": WARD},
        {"bundles.ndjson": lines([bundle(*WARD), bundle(*WARD)])},
        {f"{number}.json": entry for number, entry in enumerate(WARD)},
    ],
    ids=lambda files: next(iter(files)),
)
def test_any_layout_gives_the_same_charts(tmp_path, monkeypatch, files):
    monkeypatch.setattr("fhir_mapping.export.files._CHUNK_BYTES", 200)
    found = charts(tmp_path, files)
    assert list(found) == ["p1", "p2"]
    assert found["p1"] == chart_of(*WARD)


def test_packed_record_crosses_to_another_process_with_its_timestamp(tmp_path):
    path = tmp_path / "all.json"
    path.write_bytes(lines([bundle(*WARD, timestamp=at(5))]))
    record = pickle.loads(pickle.dumps(list(group_files([path], SITE, print))))[0].unpack()
    assert (len(find_stays(record, SITE)), record.timestamp) == (1, at(5))


def test_uuid_references_with_no_ids_or_other_ids(tmp_path):
    own = {"subject": ref("urn:uuid:a")}
    sent = bundle(patient(), icu_encounter(id=None, **own), observation("2524-7", 3, **own))
    for entry, name in zip(sent["entry"], "abc", strict=True):
        entry["fullUrl"] = f"urn:uuid:{name}"
    chart = charts(tmp_path, {"one.json": sent})["p1"]
    assert (chart.stay.encounter, list(chart.readings)) == ("b", ["lactate"])


def test_two_bundles_may_each_have_their_own_binary_1(tmp_path):
    def with_note(name):
        text = base64.b64encode(f"Chief complaint: fever of {name}".encode()).decode()
        document = resource(
            "DocumentReference",
            subject=ref(f"Patient/{name}"),
            status="current",
            type=coded(LOINC, "34117-2"),
            date=at(1),
            content=[{"attachment": {"contentType": "text/plain", "url": "Binary/1"}}],
        )
        binary = resource("Binary", id="1", subject=None, contentType="text/plain", data=text)
        return bundle(*person(name), *PLACES, document, binary)

    found = charts(tmp_path, {f"{name}.json": with_note(name) for name in ("p1", "p2")})
    complaints = [chart.note.sections[Section.CHIEF_COMPLAINT] for chart in found.values()]
    assert complaints == ["fever of p1", "fever of p2"]


def test_two_people_under_one_id_are_not_scored(tmp_path):
    files = {"a.json": bundle(*WARD), "b.json": patient(birthDate="1980-01-01")}
    assert "different dates of birth" in charts(tmp_path, files)["p1"].unreadable


@pytest.mark.parametrize(
    ("bad", "withheld"),
    [
        (observation("2524-7", valueQuantity=[9]), True),
        (observation("2524-7", 9, subject="Patient/p1"), True),
        (observation("2524-7", 9) | {"code": "lactate"}, True),
        (resource("Condition", code="I50"), True),
        (patient(birthDate="01/02/1944"), True),
        (resource("Consent", patient=ref("Patient/p1"), provision=NESTED_PROVISIONS), True),
        (observation("2524-7", hour=90, valueQuantity=[9]), False),
        (observation("72166-2", valueQuantity=[9]), False),
        (resource("Procedure", code=coded(LOINC, "x"), performedPeriod="then"), False),
    ],
)
@pytest.mark.parametrize("name", ["all.json", "all.ndjson"])
def test_bad_resource_is_reported_and_withholds_only_what_it_could_change(
    tmp_path, name, bad, withheld
):
    content, problems = bundle(bad, *WARD) if name == "all.json" else lines([bad, *WARD]), []
    found = charts(tmp_path, {name: content}, problems)
    assert [bool(chart.unreadable) for chart in found.values()] == [withheld, False]
    [problem] = problems
    assert name in problem
    assert f"{bad['resourceType']}/{bad['id']} cannot be read" in problem


def test_cut_line_withholds_the_patient_that_it_names(tmp_path):
    problems, cut = [], lines([observation("2524-7", 9)])[:-20] + b"\n"
    found = charts(tmp_path, {"all.ndjson": cut + lines(WARD)}, problems)
    assert [bool(chart.unreadable) for chart in found.values()] == [True, False]
    assert "line 1" in problems[0]


def test_bad_resource_that_names_nobody_is_a_lone_patients(tmp_path):
    bad = observation("2524-7", subject=None, valueQuantity=[9])
    assert not any(c.unreadable for c in charts(tmp_path, {"a.json": bundle(bad, *WARD)}).values())
    assert charts(tmp_path, {"a.json": bundle(bad, *person("p1"), *PLACES)})["p1"].unreadable


def test_first_page_of_a_search_is_not_taken_for_the_whole(tmp_path):
    more = [{"relation": "next", "url": "https://ehr.example/fhir?page=2"}]
    first = bundle(*person("p1"), *PLACES, type="searchset", link=more)
    assert "next page is not among" in charts(tmp_path, {"1.json": first})["p1"].unreadable
    last = bundle(observation("2524-7", 9), type="searchset")
    assert charts(tmp_path, {"2.json": last})["p1"].unreadable is None


def test_nulls_are_read_as_absent(tmp_path):
    padded = [entry | {"meta": None, "contained": None, "status": None} for entry in WARD]
    assert charts(tmp_path, {"all.json": bundle(*padded)})["p1"] == chart_of(*WARD)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b'{"resourceType": "Bundle", "entry": [', "not valid JSON"),
        ("a.json", b"", "not valid JSON"),
        ("a.json", b'{"name": "x"}', "not a FHIR resource"),
        ("a.json", b"[1, 2]", "not a FHIR resource"),
        ("a.json", b'{"resourceType": "patient"}', "not a FHIR resource"),
        ("a.json", b"[]", "not a FHIR resource"),
        ("a.json", json.dumps(patient()).encode("utf-16")[:-1], "truncated data"),
        ("a.ndjson", lines(WARD[:1]) + b'{"resourceType": "Obs', "line 2: not valid JSON"),
        ("a.json.gz", b"plain", "Not a gzipped file"),
        ("a.json.gz", gzip.compress(lines(WARD))[:-30], "ended before"),
        ("a.json.bz2", b"plain", "Invalid data"),
        ("a.json", b'{"x":' + b"[" * 10**6, "nested too deeply"),
        ("a.json", NESTED_BUNDLES, "nested too deeply"),
        ("a.ndjson.gz", gzip.compress(b" " * 2**21) * 1000, "expands more than"),
        ("a.json.bz2", bz2.compress(b" " * 2**21) * 1000, "expands more than"),
    ],
    ids=range(15),
)
def test_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=f"{name}.*{cause}") as raised:
        charts(tmp_path, {name: content})
    assert "\n" not in str(raised.value)


def test_missing_file_empty_folder_and_oversized_document(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"nowhere\.json: No such file"):
        list(read_records([tmp_path / "nowhere.json"], SITE))
    with pytest.raises(InputError, match="folder has no"):
        list(read_records([tmp_path], SITE))
    monkeypatch.setattr("fhir_mapping.export.files.MAX_DOCUMENT_BYTES", 100)
    with pytest.raises(InputError, match="export it as NDJSON"):
        charts(tmp_path, {"all.json": bundle(*WARD)})


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig"])
def test_files_that_windows_saved_give_the_same_chart(tmp_path, encoding):
    whole = json.dumps({"resourceType": "Bundle", "entry": [{"resource": r} for r in WARD]})
    for name, text in {"all.json": whole, "all.ndjson": lines(WARD).decode()}.items():
        (folder := tmp_path / name.replace(".", "-")).mkdir()
        saved = text.replace("\n", "\r\n").encode(encoding)
        assert charts(folder, {name: saved})["p1"] == chart_of(*WARD)
