"""The hourly check of the feeds, on a synthetic ward of 20 beds that are always full."""

from datetime import timedelta

import pytest

from scoring.chart import DAY, Window
from scoring.feeds.check import Finding, InputSummary, compare
from scoring.feeds.inputs import Seen, inputs_in
from scoring.feeds.watch import ReadDay, find_breaks
from tests import resources as fhir
from tests.resources import START

HOUR = timedelta(hours=1)
BREAK = START + 30 * DAY
KEYS = ["gcs", "ventilation", "sodium"]


def ward(change=lambda key, seen, bed: seen, length=80):
    """Two beds in five are ventilated, and blood is drawn once a day, at the same hour for all."""
    for number in range(length):
        for bed in range(20):
            end = START + number * DAY + bed * 1.2 * HOUR
            inputs = {"gcs": Seen(14, end - HOUR), "sodium": Seen(130 + bed, START + number * DAY)}
            if bed % 5 < 2:
                inputs["ventilation"] = Seen(1, end - HOUR)
            changed = {key: change(key, seen, bed) for key, seen in inputs.items()}
            yield ReadDay(bed, end, end, {key: seen for key, seen in changed.items() if seen})


def stops(name, until=START + 100 * DAY, beds=range(20)):
    def change(key, seen, bed):
        if key != name or bed not in beds or not BREAK < seen.last < until:
            return seen
        return seen._replace(last=BREAK) if seen.last - BREAK < 23 * HOUR else None

    return change


def follow(days, hours, known=(), keys=KEYS):
    days = list(days)
    for hour in hours:
        known = find_breaks(days, keys, known, BREAK + hour * HOUR)
    return known


def test_a_steady_ward_has_no_break_at_any_hour_of_the_day():
    days = list(ward())
    assert not any(follow(days, [hour]) for hour in range(24))


@pytest.mark.parametrize("key", ["gcs", "ventilation"])
def test_an_input_that_stops_is_named_within_a_day(key):
    [found] = follow(ward(stops(key)), range(24))
    assert (found.key, found.since, found.until) == (key, BREAK, None)


def test_a_stray_row_does_not_hide_a_break():
    def but_for_one_row(key, seen, bed):
        spared = key == "ventilation" and bed == 15 and BREAK < seen.last < BREAK + DAY
        return seen if spared else stops("ventilation")(key, seen, bed)

    [found] = follow(ward(but_for_one_row), [22])
    assert (found.key, found.since) == ("ventilation", BREAK)


def test_peep_that_outlasts_the_other_rows_does_not_keep_the_feed_alive():
    peep = [fhir.observation("20077-4", 5, "cm[H2O]", hour) for hour in range(2, 24, 4)]
    assert inputs_in(fhir.chart_of(fhir.mode("SIMV", 2), *peep))["ventilation"].last == (
        START + 2 * HOUR
    )
    alone = fhir.chart_of(*peep)
    assert alone.ventilation and "ventilation" not in inputs_in(alone)


def test_an_input_that_stops_in_most_beds_is_named():
    [found] = follow(ward(stops("gcs", beds=range(14))), [25])
    assert found.evidence.startswith("Glasgow Coma Scale was found for 6 of 20 stays")


def test_a_change_of_unit_is_named_and_stays_so():
    def halved(key, seen, bed):
        return (
            seen._replace(value=seen.value / 2) if key == "sodium" and seen.last > BREAK else seen
        )

    [found] = follow(ward(halved), [47, 24 * 40])
    assert (found.key, found.is_shifted, found.until) == ("sodium", True, None)


def test_a_break_is_never_taken_for_the_norm_but_the_site_can_accept_it():
    days = list(ward(stops("gcs")))
    known = follow(days, range(23, 24 * 45, 24))
    assert [(each.key, each.until) for each in known] == [("gcs", None)]
    assert not follow(days, [24 * 45], known, keys=["sodium"])


def test_the_days_of_a_break_stay_affected_after_it_unless_their_rows_return():
    days = list(ward(stops("gcs", until=BREAK + 3 * DAY)))
    [ended] = follow(days, range(0, 24 * 6, 2))
    assert BREAK + 3 * DAY < ended.until <= BREAK + 4 * DAY
    windows = (Window(2, BREAK + n * DAY, BREAK + (n + 1) * DAY, BREAK, BREAK) for n in (-1, 1, 5))
    assert list(map(ended.affects, windows)) == [False, True, False]
    assert not follow(
        (day._replace(changed_at=BREAK + 5 * DAY) for day in ward()), [24 * 6], [ended]
    )
    assert not follow((day._replace(is_followed=False) for day in days), [24 * 6], [ended])


@pytest.mark.parametrize(("corrected", "named"), [(1, []), (3, ["sodium"])])
def test_an_input_that_vanishes_from_several_patients_past_days_is_named(corrected, named):
    days = list(ward())
    for place in range(500, 500 + corrected):
        days[place] = days[place]._replace(inputs={}, before={"sodium": Seen(140, START)})
    assert [each.key for each in follow(days, [0])] == named


def test_a_small_sample_is_too_few_to_tell():
    usual = InputSummary(1000, 400, (0.8, 1.6, 3.8))
    findings = [compare([None] * stays, usual, 1 / 3).finding for stays in (5, 20)]
    assert findings == [Finding.TOO_FEW, Finding.RARE]
    findings = [compare([15.0] * stays, usual, 1 / 3).finding for stays in (2, 8)]
    assert findings == [Finding.TOO_FEW, Finding.SHIFTED]
