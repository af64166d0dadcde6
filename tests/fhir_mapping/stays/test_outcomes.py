import json

import pytest

from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from fhir_mapping.stays.outcomes import outcome
from scoring.errors import InputError
from tests.resources import (
    at,
    bundle,
    coded,
    encounter,
    icu_encounter,
    patient,
    record_of,
    ref,
    vitals,
)
from training.datasets import read_cases
from training.tables.stays import feature_table

DISPOSITION = "http://terminology.hl7.org/CodeSystem/discharge-disposition"
NUBC = "https://www.nubc.org/CodeSystem/PatDischargeStatus"


def admission(*, icu_end=48, end=240, to=None, **person):
    went = to and {"dischargeDisposition": coded(DISPOSITION, to) if isinstance(to, str) else to}
    return [
        patient(**person),
        encounter("h1", -5, end, hospitalization=went, serviceProvider=ref("Organization/north")),
        icu_encounter(end=icu_end, partOf=ref("Encounter/h1")),
    ]


def left_on_the_day_of(hour):
    return icu_encounter(end=hour, period={"start": at(0), "end": at(hour)[:10]})


@pytest.mark.parametrize(
    ("resources", "expected"),
    [
        (admission(), (None, False, 2)),
        (admission(to="snf"), (False, False, 2)),
        (admission(deceasedBoolean=False), (False, False, 2)),
        (admission(end=48), (None, None, 2)),
        (admission(to="home", deceasedDateTime=at(240)[:10]), (False, False, 2)),
        (admission(deceasedDateTime=at(900)), (False, False, 2)),
        (admission(to="exp"), (True, False, 2)),
        (admission(to="exp", end=48), (True, True, 2)),
        (admission(deceasedDateTime=at(240)[:10]), (True, False, 2)),
        (admission(end=55, deceasedDateTime=at(48)), (True, True, 2)),
        (admission(end=None, deceasedDateTime=at(48)[:10]), (True, True, 2)),
        (admission(end=None), (None, False, 2)),
        (admission(end=None, icu_end=None), (None, None, None)),
        (admission(deceasedBoolean=True), (None, False, 2)),
        (admission(deceasedBoolean=True, end=48), (None, None, 2)),
        (admission(to="oth", deceasedDateTime=at(240)[:4]), (None, False, 2)),
        (admission(to="home", deceasedDateTime=at(-24 * 3650)), (None, None, 2)),
        (admission(to="home", deceasedDateTime=at(-24 * 3650)[:10]), (None, None, 2)),
        ([patient(), left_on_the_day_of(72)], (None, None, None)),
        ([patient(), left_on_the_day_of(100)], (None, None, 88 / 24)),
        ([patient(), icu_encounter(end=48)], (None, None, 2)),
        ([patient(deceasedDateTime=at(48)), icu_encounter(end=48)], (True, True, 2)),
    ],
)
def test_an_outcome_is_given_only_once_it_is_known(resources, expected):
    assert outcome_in(resources, Site()) == expected


def went(to):
    return {"dischargeDisposition": coded(DISPOSITION, to)}


FORMER = {"link": [{"type": "replaces", "other": ref("Patient/p0")}], "deceasedBoolean": False}


@pytest.mark.parametrize(
    ("resources", "died"),
    [
        (admission(to="exp", deceasedDateTime=at(900)), None),
        (admission(to="exp", deceasedDateTime=at(270)), True),
        ([*admission(to="exp"), encounter("h2", 2000, 2100)], None),
        ([*admission(to="exp"), encounter("donation", 260, 280)], True),
        (admission(to="home", end=20, deceasedDateTime=at(48)), True),
        ([*admission(**FORMER), patient(id="p0", deceasedDateTime=at(240))], None),
        ([*admission(**FORMER), patient(id="p0", deceasedDateTime=at(900))], False),
        ([*admission(to="home"), encounter("h2", -5, 240, hospitalization=went("exp"))], None),
        ([*admission(to="home"), encounter("h2", 300, 400, hospitalization=went("exp"))], False),
        (
            [
                *admission(to="home", end=48)[:2],
                icu_encounter(end=48, partOf=ref("Encounter/h1"), hospitalization=went("exp")),
            ],
            None,
        ),
    ],
)
def test_an_outcome_is_weighed_against_the_rest_of_the_record(resources, died):
    assert outcome_in(resources, Site()).died_in_hospital is died


def outcome_in(resources, site):
    record = record_of(*resources)
    [stay] = find_stays(record, site)
    return outcome(record, stay, site)


def german(reason):
    system = "http://fhir.de/CodeSystem/dkgev/Entlassungsgrund"
    parts = [
        {"url": part, "valueCoding": {"system": system + part, "code": code}}
        for part, code in (("ErsteUndZweiteStelle", reason), ("DritteStelle", "9"))
    ]
    url = "http://fhir.de/StructureDefinition/Entlassungsgrund"
    return {"extension": [{"url": url, "extension": parts}]}


@pytest.mark.parametrize(
    ("to", "person", "died"),
    [
        (german("07"), {}, True),
        (german("01"), {}, False),
        (german("20"), {}, False),
        (german("12"), {}, None),
        ({"text": "Expired in Medical Facility"}, {"deceasedBoolean": True}, True),
        ({"text": "20 Expired"}, {"deceasedDateTime": at(240)[:10]}, True),
        (coded(NUBC, "20"), {}, True),
        (coded(NUBC, "06"), {"deceasedBoolean": True}, False),
        (coded(NUBC, "30"), {}, None),
        (coded("urn:local", "20", "Home Health Care"), {}, False),
        (coded("urn:local", "20"), {}, None),
        (coded("urn:local", "DIED"), {}, True),
        (coded(DISPOSITION, "home") | {"text": "Expired"}, {}, None),
        ({"text": "Celestial discharge"}, {}, None),
        ({"text": "Celestial discharge"}, {"deceasedBoolean": False}, None),
        ({"text": "Celestial discharge"}, {"deceasedDateTime": at(240)[:10]}, True),
        ({"text": "Other"}, {"deceasedBoolean": False}, False),
    ],
)
def test_survival_is_only_what_the_record_says_in_a_known_way(to, person, died):
    assert outcome_in(admission(to=to, **person), Site()).died_in_hospital is died


def test_a_site_maps_its_dispositions(tmp_path):
    rows = [
        "system,code,concept",
        "urn:local,20,disposition:alive",
        "wording:disposition,celestial  DISCHARGE,disposition:died",
        "wording:disposition,(none),disposition:alive",
    ]
    (tmp_path / "map.csv").write_text("\n".join(rows))
    site = Site(code_map=tmp_path / "map.csv")
    went = (coded("urn:local", "20"), {"text": "Celestial discharge"}, None)
    assert [outcome_in(admission(to=to), site)[0] for to in went] == [False, True, False]


def export(folder, *resources):
    (folder / "export.json").write_text(json.dumps(bundle(*resources)))
    return folder


def test_a_case_keeps_the_outcome_and_the_name_out_of_its_chart(tmp_path):
    origin = [
        {
            "url": f"http://hl7.org/fhir/us/core/StructureDefinition/us-core-{kind}",
            "extension": [{"url": "text", "valueString": text}],
        }
        for kind, text in (("race", "Asian"), ("ethnicity", "Not Hispanic or Latino"))
    ]
    person = {"name": [{"family": "Synthetic"}], "extension": origin}
    [survivor] = read_cases(export(tmp_path, *admission(to="home", **person), *vitals()))
    died = admission(icu_end=30, end=30, deceasedDateTime=at(30))
    [case] = read_cases(export(tmp_path, *died, *vitals()))
    assert (survivor.ethnicity, survivor.hospital, survivor.admission) == ("Asian", "north", "h1")
    assert (case.died_in_hospital, case.icu_days) == (True, 1.25)
    assert case.chart.stay == survivor.chart.stay

    row = feature_table([case]).row(0, named=True)
    assert (row["grace_shock_index"], row["grace_braden"], row["assumed_braden"]) == (0.75, 14, 1)
    assert (row["prolonged"], row["readable"], row["saps_ii_measured"]) == (False, True, 4)


def test_an_export_with_no_recognisable_icu_says_what_to_set(tmp_path):
    with pytest.raises(InputError, match=r"holds no ICU stay.*site\.icu_units"):
        list(read_cases(export(tmp_path, patient(), encounter("h1", 0, 90))))


def test_a_stay_that_cannot_be_placed_in_time_is_not_dropped_in_silence(tmp_path, caplog):
    untimed = icu_encounter("e2", subject=ref("Patient/p2")) | {"period": {"start": "2027-01-01"}}
    cases = list(read_cases(export(tmp_path, *admission(), patient(id="p2"), untimed)))
    assert [case.patient for case in cases] == ["p1"]
    assert "ICU stays of 1 patients may be left out" in caplog.text
