import json
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from fhir_mapping.chart.build import build_chart
from fhir_mapping.r4.decoding import decode
from fhir_mapping.r4.record import Record
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from scoring.assessor import NoNoteModel
from scoring.features import day_features
from scoring.models import load_assessor
from tests.fhir_mapping.dialects import DIALECTS, UNIT_NAME, days, us_core
from tests.resources import (
    ICD10,
    SNOMED,
    at,
    bundle,
    chart_of,
    coded,
    icu_encounter,
    observation,
    period,
    ref,
    resource,
)

SITE = Site(icu_units=[UNIT_NAME])
ASSESSOR = load_assessor(None, NoNoteModel("none is set"))
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def scores(resources):
    chart = chart_of(*resources, site=SITE)
    found = ASSESSOR.assess(chart)
    features = {name: feature.value for name, feature in day_features(chart).items()}
    return found.grace_icu.risk, found.plos.risk, found.saps_ii.points, found.sofa.points, features


@seeded
@given(days())
def test_every_dialect_gives_the_same_features_and_scores(day):
    expected = scores(us_core(day))
    for dialect in DIALECTS:
        assert scores(dialect(day)) == expected, dialect.__name__


@seeded
@given(days(), st.sampled_from(DIALECTS), st.integers(), st.integers(1, 50))
def test_order_paging_and_repeats_change_nothing(day, dialect, seed, page_size):
    resources, chance = dialect(day), random.Random(seed)
    again = chance.sample(resources, 10)
    under_new_ids = [r | {"id": "z" + r["id"]} for r in again if r["resourceType"] == "Observation"]
    sent = resources + again + under_new_ids
    chance.shuffle(sent)
    record = Record("p1")
    for first in range(0, len(sent), page_size):
        record.add(decode(json.dumps(bundle(*sent[first : first + page_size])).encode()))
    [stay] = find_stays(record, SITE)
    assert build_chart(record, stay, SITE) == chart_of(*resources, site=SITE)


@seeded
@given(days(), days(), st.sampled_from(DIALECTS), st.floats(24.01, 500))
def test_later_data_and_other_patients_change_nothing(day, other_day, dialect, hour):
    resources = dialect(day)
    theirs = [
        entry
        | {"id": "other" + entry["id"], "subject": ref("Patient/p2"), "patient": ref("Patient/p2")}
        for entry in dialect(other_day)
    ]
    later = [
        observation("2524-7", 20, hour=hour),
        observation("9187-6", 900, hour=hour),
        observation("9269-2", 3, hour=hour, status="corrected"),
        observation("20077-4", 10, hour=hour),
        observation(coded(SNOMED, "304251008"), coded(SNOMED, "304252001"), hour=hour),
        resource("Condition", code=coded(ICD10, "B20"), recordedDate=at(hour)),
        resource("Flag", status="active", code=coded(SNOMED, "133918004"), period=period(hour)),
        *(
            resource("Procedure", status="completed", code=code, performedPeriod=period(hour))
            for code in (coded(SNOMED, "1258985005"), coded(SNOMED, "271280005"))
        ),
        icu_encounter("next-year", 9000, 9100),
    ]
    record = Record("p1")
    record.add(decode(json.dumps(bundle(*resources, *theirs, *later)).encode()))
    chart = build_chart(record, find_stays(record, SITE)[0], SITE)
    assert chart.digest() == chart_of(*resources, site=SITE).digest()
