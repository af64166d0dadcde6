"""However a history of beds is written down, the stay neither moves nor grows."""

import json
import random
from itertools import pairwise

import pytest

from fhir_mapping.site import Site
from fhir_mapping.stays.find import StayIssueCause, current_stay
from tests.fhir_mapping.stays.test_icu_stays import (
    BED,
    HERE,
    HOUR,
    LEFT,
    causes,
    hours,
    place,
    stays,
)
from tests.resources import (
    ACT,
    START,
    at,
    bundle,
    encounter,
    icu_encounter,
    location,
    observation,
    patient,
    period,
    read_records,
    ref,
)

BEDS = [location(f"b{n}", physicalType=BED, partOf=ref("Location/icu")) for n in range(4)]
BEDS += [location("w1", physicalType=BED, partOf=ref("Location/ward"))]


def date(hour):
    return at(hour)[:10]


@pytest.mark.parametrize(
    "beds",
    [
        [place("b0", **LEFT), place("b1", 27, **HERE)],
        [place("b0", period={"end": at(27)}), place("b1", 27)],
        [place("b1", 27)],
        [place("b0", 0, 27), place("b1", **HERE)],
        [place("b0", 0, 27), place("b1", period={"start": date(27)})],
        [place("b0", 0, 27), {"location": {"display": "12"}, "physicalType": BED}],
        [place("b0", 0, 10), place("b1", **LEFT), place("b2", 27)],
    ],
)
def test_a_bed_move_leaves_the_same_stay_in_the_new_bed(beds):
    [stay] = stays(*BEDS, icu_encounter(location=beds))
    assert (stay.start, stay.end) == (START, None)
    assert stay.bed == beds[-1]["location"].get("reference", "12").removeprefix("Location/")


def test_a_hospital_encounter_that_lost_the_first_beds_times_is_reported():
    admission = encounter("h", -30, location=[place("b0", **LEFT), place("b1", 27)])
    assert (hours(*BEDS, admission), causes(*BEDS, admission)) == ([], [StayIssueCause.UNTIMED])


@pytest.mark.parametrize("hour", [-4, -20])
@pytest.mark.parametrize("length", [0, 0.05])
def test_a_cancelled_transfer_is_neither_the_start_nor_a_first_stay(hour, length):
    entries = [place("ward", -30, 0), place("icu", hour, hour + length), place("icu", 0)]
    own = [icu_encounter("x", hour, hour + length), icu_encounter()]
    for written in ([encounter("h", -30, location=entries)], [encounter("h", -30), *own]):
        [stay] = stays(*written)
        assert (stay.start, stay.first_in_admission) == (START, True)


@pytest.mark.parametrize(
    "written",
    [
        [icu_encounter(end=50, period={"start": at(0), "end": date(50)})],
        [
            encounter("h", -5, 50, period={"start": at(-5), "end": date(50)}),
            icu_encounter(partOf=ref("Encounter/h")),
        ],
        [
            encounter(
                "h", 0, location=[place("icu", period={"start": at(0), "end": date(50)}, **LEFT)]
            )
        ],
    ],
)
def test_a_stay_that_is_over_and_ended_today_is_not_current(written):
    assert current_stay(stays(*written), Site(), START + 51 * HOUR) is None


def test_a_stay_that_ended_on_a_date_lasts_to_the_icus_last_row():
    over = icu_encounter(end=30, period={"start": at(0), "end": date(30)})
    row = observation("8867-4", 80, hour=26, encounter=ref("Encounter/e1"))
    assert (hours(over), hours(over, row)) == ([(0, 16)], [(0, 26)])


def test_a_bed_on_a_ward_ends_an_entry_that_was_left_open():
    assert hours(*BEDS, encounter("h", 0, location=[place("b0", 0), place("w1", 30)])) == [(0, 30)]


def test_an_encounter_that_changed_its_class_to_the_icus_starts_then(tmp_path):
    (tmp_path / "map.csv").write_text(f"system,code,concept\n{ACT},ACUTE,icu")
    before = [{"class": {"system": ACT, "code": "IMP"}, "period": period(-30, 0)}]
    acute = encounter("h", -30, classHistory=before, **{"class": {"system": ACT, "code": "ACUTE"}})
    assert hours(acute, site=Site(code_map=tmp_path / "map.csv")) == [(0, None)]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_bundles_timestamps_are_compared_as_instants(tmp_path, names):
    for name, stamp in zip(
        names, ("2024-03-02T07:00:00Z", "2024-03-02T04:00:00-05:00"), strict=True
    ):
        sent = bundle(patient(), icu_encounter(), timestamp=stamp)
        (tmp_path / f"{name}.json").write_text(json.dumps(sent))
    [record] = read_records([tmp_path], Site())
    assert record.timestamp == "2024-03-02T04:00:00-05:00"


def _history(chance):
    """Return the Encounters of a stay from hour 0, its true end, and whether it can be timed."""
    end = chance.choice([None, chance.randint(45, 120)])
    moves = sorted(chance.sample(range(1, 44), chance.randint(0, 3)))
    spans = list(pairwise([0, *moves, end]))
    cancelled = [
        (hour, hour + chance.choice([0, 0, 0.1]))
        for hour in chance.sample([-20, -4, 12.5, *([end + 3, end + 30] if end else [])], 2)
        if chance.random() < 0.5
    ]
    wards = [place(chance.choice(["ward", "w1"]), -30, 0, **LEFT)]
    wards += [place(chance.choice(["ward", "w1"]), end, **HERE)] if end else []
    style = chance.choice(["own", "hospital", "one per bed"])
    if style == "one per bed":
        link = chance.choice([None, ref("Encounter/h")])
        own = [
            icu_encounter(f"e{n}", *span, partOf=link) for n, span in enumerate(spans + cancelled)
        ]
        for each, (_, left) in zip(own, spans, strict=False):
            if left and chance.random() < 0.3:
                each["period"]["end"] = date(left)
        return [encounter("h", -30), *own], end, True
    beds = [place(f"b{n}", *span, **(LEFT if span[1] else HERE)) for n, span in enumerate(spans)]
    damaged, times = (bed := chance.choice(beds)), bed["period"]
    fault = chance.choice(["none", "no period", "no start", "no end", "start date", "end date"])
    if fault == "no period":
        del damaged["period"]
    elif fault.startswith("no "):
        times.pop(fault.removeprefix("no "), None)
    elif (side := fault.removesuffix(" date")) in times:
        times[side] = times[side][:10]
    entries = beds + [place("icu", *span, **LEFT) for span in cancelled]
    if style == "own":
        own = icu_encounter("e", 0, end, location=entries, partOf=ref("Encounter/h"))
        chance.shuffle(entries)
        return [encounter("h", -30), own], end, True
    entries += wards
    chance.shuffle(entries)
    lost_start = damaged is beds[0] and fault in ("no period", "no start", "start date")
    return [encounter("h", -30, location=entries)], end, not lost_start


@pytest.mark.parametrize("seed", range(3))
def test_generated_histories(seed):
    chance = random.Random(seed)
    for _ in range(300):
        written, end, can_be_timed = _history(chance)
        found = hours(*BEDS, *written)
        if not can_be_timed:
            assert (found, causes(*BEDS, *written)) == ([], [StayIssueCause.UNTIMED]), written
        elif end is None:
            assert found == [(0, None)], written
        else:
            [(start, left)] = found
            assert start == 0, written
            assert left is not None, written
            assert end - 24 < left <= end, written
