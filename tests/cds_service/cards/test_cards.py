import json
import re
from itertools import product

import msgspec
import pytest
from fhir.resources.R4B.servicerequest import ServiceRequest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from pydantic import ValidationError

from cds_service.cards import CardLink, build_cards, notice
from cds_service.settings.cards import CardSettings
from cds_service.shown import what_to_show
from scoring.assessment import NoteModelKind, NoteScore
from scoring.assessor import NoNoteModel
from scoring.chart import (
    AdmissionType,
    Airway,
    CodeStatus,
    CodeStatusEntry,
    Diagnosis,
    Note,
    Section,
    Timing,
    Ventilation,
)
from scoring.models import load_assessor
from scoring.risks import MORTALITY, PROLONGED_STAY
from scoring.wording import figures
from scoring.wording.text import EXTENSION, JUDGEMENT, NO_DRIVERS, NOT_CALIBRATED
from tests.cds_service.pages.hospital import SICK, chart_of
from tests.cds_service.pages.later_days import day_of
from tests.charts import at

ID = "0b9c8f1e-5d0a-4c53-9a57-3f1f6f0c2a11"
LINK = CardLink("Why?", "https://icu-risk.example/open/x", "absolute")
ASSESSOR = load_assessor(None, NoNoteModel("the note model is turned off"))


def cards_of(assessment, hour=27, **changes):
    arguments = {"viewing": ID, "link": LINK, "now": at(hour), "settings": CardSettings()} | changes
    known = {name: arguments.pop(name) for name in ("comfort_care", "risks") if name in changes}
    days = assessment if isinstance(assessment, list) else [assessment]
    shown = what_to_show(days, arguments["settings"], arguments["now"], **known)
    return build_cards(shown, **arguments)


def cards(chart, hour=27, **changes):
    chart.read_at = at(hour)
    return cards_of(ASSESSOR.assess(chart.build()), hour, **changes)


def topics(shown):
    return [card.source.topic.code for card in shown]


def test_the_first_line_gives_the_risk_once_with_its_day():
    assessment = ASSESSOR.assess(chart_of(**SICK, braden=11).build())
    mortality, long_stay = cards_of(assessment)
    n, m = round(100 * assessment.grace_icu.risk), round(100 * assessment.plos.risk)
    assert mortality.summary == f"Risk of death in hospital {n}% (ICU day 1)"
    assert long_stay.summary == f"Risk of ICU stay over 3 days {m}% (ICU day 1)"
    assert "survives ICU" in long_stay.detail
    for card, figure in ((mortality, n), (long_stay, m)):
        assert f"{figure}%" not in card.detail
        assert "Not calibrated for this hospital" in card.detail
        assert "does not replace, clinical judgement" in card.detail


@pytest.mark.parametrize(
    ("risk", "said"),
    [
        (0.0, "under 1%"),
        (0.0049, "under 1%"),
        (0.006, "1%"),
        (0.63496, "64%"),
        (0.625, "63%"),
        (0.994, "99%"),
        (1.0, "over 99%"),
    ],
)
def test_no_risk_is_shown_as_0_or_100(risk, said):
    assert figures.percent(risk) == said
    assert not re.search(r"\b(0|100) of 100", figures.frequency(risk))


def test_with_normal_vitals_a_lactate_of_6_is_the_first_driver():
    mortality, _ = cards(chart_of(lactate=6))
    assert why(mortality) == ["Highest lactate 6 mmol/L"]


def test_only_the_three_largest_drivers_are_named():
    mortality, _ = cards(chart_of(**SICK))
    assert why(mortality) == ["Shock index 1.53", "Lowest GCS 6", "Mean respiratory rate 30/min"]


def why(card):
    return re.findall(r"^- (.*)", card.detail, re.M)


def test_a_driver_that_adds_little_is_kept_in_the_score_and_left_off_the_card():
    assessment = ASSESSOR.assess(chart_of(braden=18, gcs=14, lactate=6, spo2=90).build())
    assert {"braden", "gcs"} < set(assessment.grace_icu.drivers)
    assert "GCS" in [driver.label for driver in assessment.plos.drivers]
    assert [why(card) for card in cards_of(assessment)] == [
        ["Highest lactate 6 mmol/L"],
        ["Oxygenation: mean SpO2 90%"],
    ]
    assert cards(chart_of(braden=18))[0].detail.startswith(NO_DRIVERS)
    assert why(cards(chart_of(braden=17))[0]) == ["Lowest Braden score 17"]


def test_an_estimated_gcs_says_which_part_and_why():
    def said(ventilation=(), **parts):
        chart = chart_of(**{"gcs": None, "gcs_eye": 2, "gcs_motor": 5} | parts).build()
        return why(cards_of(ASSESSOR.assess(replace(chart, ventilation=ventilation)))[0])[0]

    tube = (Ventilation(airway=Airway.INVASIVE, start=at(0), source="x"),)
    intubated = said(tube, gcs_verbal=1)
    assert intubated == "Lowest GCS 9 (verbal part estimated: the patient could not speak)"
    assert said() == "Lowest GCS 9 (verbal part estimated: none was charted)"
    assert said(gcs_verbal=3, gcs_motor={2: 5, 3: 4}) == "Lowest GCS 9 (part carried forward)"


def test_gaps_are_named_only_if_they_could_change_a_decision():
    def mortality(**readings):
        assessment = ASSESSOR.assess(chart_of(**readings).build())
        return cards_of(assessment)[0], figures.span(assessment.grace_icu.risk_range)

    well, span = mortality()
    assert span == "1% to 10%"
    assert well.detail.startswith(NO_DRIVERS)
    assert "Not found" not in well.detail
    for readings, in_first_line in (({"gcs": 6, "heart_rate": 110}, True), ({"gcs": 6}, False)):
        card, span = mortality(**readings)
        assert "**Not found:** Braden score, code status, lactate and activity." in card.detail
        assert (span in card.summary, span in card.detail) == (in_first_line, not in_first_line)


@pytest.mark.parametrize(
    ("risk", "indicators"),
    [
        (0.294, "info info"),
        (0.297, "warning info"),
        (0.6, "warning warning"),
        (1, "warning warning"),
    ],
)
def test_a_card_warns_from_its_threshold_as_shown(risk, indicators):
    made = ASSESSOR.assess(chart_of().build())
    both = {name: replace(getattr(made, name), risk=risk) for name in ("grace_icu", "plos")}
    assert [card.indicator for card in cards_of(replace(made, risks=both))] == indicators.split()


def test_code_status_as_a_driver_and_an_unknown_admission_type_get_their_cautions():
    plain = cards(chart_of())[0].detail
    chart = chart_of({"admission": AdmissionType.UNKNOWN})
    chart.code_status.append(CodeStatusEntry(status=CodeStatus.LIMITED, start=at(1), source="x"))
    cautioned = cards(chart)[0].detail
    for caution in ("no reason to limit care", "not valid after planned surgery"):
        assert caution in cautioned
        assert caution not in plain


def test_the_long_stay_card_goes_after_hour_36():
    assert topics(cards(chart_of(), hour=36)) == ["hospitalMortality", "prolongedStay"]
    assert topics(cards(chart_of(), hour=36.1)) == ["hospitalMortality"]
    assert len(cards(chart_of({"end": at(50)}), hour=9000)) == 2


def test_comfort_measures_get_no_card():
    assert cards(chart_of(**SICK), comfort_care=True) == []


def test_an_ineligible_score_is_one_line_on_the_other_card():
    (card,) = cards(chart_of({"age": 50}))
    assert card.source.topic.code == "prolongedStay"
    assert "No mortality estimate: under 65" in card.detail


def test_too_early_is_one_card_with_the_time_due():
    (card,) = cards(chart_of(), hour=17)
    assert card.summary == "Too early for an ICU risk estimate: due 2 Mar 08:00 UTC (in 7 h)"
    assert not card.links


def test_too_little_data_names_the_gap_and_links_to_the_form():
    missing, long_stay = cards(chart_of(gcs=None))
    assert missing.summary == "No mortality estimate: too little data"
    assert "no GCS" in missing.detail
    assert missing.links == [replace(LINK, label="See what is missing")]
    assert long_stay.source.topic.code == "prolongedStay"


def test_a_failed_read_is_one_card_with_no_number():
    chart = chart_of(**SICK)
    chart.unreadable = "the Observation search was refused"
    (card,) = cards(chart)
    assert card.summary == "No ICU risk estimate: the record could not be read or scored"
    assert card.detail.count("search was refused") == 1
    assert "%" not in card.summary + card.detail


def test_uuids_are_stable_and_differ_by_viewing_topic_and_content():
    def uuids(hour=27, **changes):
        return [card.uuid for card in cards(chart_of(), hour, **changes)]

    assert uuids() == uuids(hour=30)
    others = [*uuids(viewing="another user"), *(card.uuid for card in cards(chart_of(**SICK)))]
    assert len({*uuids(), *others}) == 6


def test_suggestions_are_the_sites_own_and_only_on_warnings():
    order = {"system": "urn:example:orders", "code": "CON12"}
    settings = CardSettings(suggestions={"geriatrics": order})
    assert not cards(chart_of(**SICK))[0].suggestions
    assert not cards(chart_of(), settings=settings)[0].suggestions
    card = cards(chart_of(**SICK), settings=settings)[0]
    ((action,),) = [suggestion.actions for suggestion in card.suggestions]
    request = ServiceRequest.model_validate(action.resource)
    assert (request.status, request.code.coding[0].code) == ("draft", "CON12")
    assert card.selection_behavior == "any"


def test_no_other_suggestion_can_be_set():
    with pytest.raises(ValidationError, match="goals_of_care"):
        CardSettings(suggestions={"do_not_resuscitate": {"system": "s", "code": "c"}})


def values_in(element):
    yield element
    if isinstance(element, dict | list):
        for child in element.values() if isinstance(element, dict) else element:
            yield from values_in(child)


def test_every_kind_of_card_keeps_to_the_specification_and_to_epics_limits():
    every = [*cards(chart_of(**SICK)), *cards(chart_of(), hour=3), *cards(chart_of(gcs=None))]
    for card in json.loads(msgspec.json.encode([*every, notice("x" * 500)])):
        assert len(card["summary"]) < 140
        assert card["indicator"] in ("info", "warning")
        assert card["source"]["topic"]["code"].isalnum()
        assert all(reason["display"] for reason in card.get("overrideReasons", ()))
        assert not any(value in (None, "", [], {}) for value in values_in(card))


@pytest.mark.parametrize(
    "text",
    ["<script>alert(1)</script>", "[a](https://example.org) ![b](c)", "`x` *y* &amp; \\<b> | z"],
)
def test_markup_in_a_reason_stays_text(text):
    chart = chart_of()
    chart.unreadable = f"a {text}"
    for card in (notice("Set-up", text), *cards(chart)):
        _, inline, _ = MarkdownIt().enable("table").parse(card.detail)
        (token,) = inline.children
        assert token.type == "text"
        assert text in token.content


@pytest.mark.parametrize(
    ("readings", "named"),
    [
        ({"heart_rate": 38}, ["heart rate 38/min"]),
        ({"heart_rate": 38, "systolic": 60}, ["heart rate 38/min"]),
        ({"systolic": 215}, ["systolic pressure 215 mmHg"]),
        (
            {"heart_rate": 38, "respiratory_rate": 9, "temperature": 41.3},
            ["heart rate 38/min", "respiratory rate 9/min", "temperature 41.3 °C"],
        ),
    ],
)
def test_a_dangerous_value_that_the_model_rewards_is_named_and_does_not_reassure(readings, named):
    mortality, _ = cards(chart_of(**readings))
    assert all(finding in mortality.detail for finding in named)
    assert "much higher" in mortality.summary
    assert NO_DRIVERS not in mortality.detail
    assert "much higher" not in cards(chart_of(**SICK))[0].detail


@pytest.mark.parametrize(
    ("variable", "usual", "once", "named"),
    [
        ("heart_rate", 80, 32, "lowest heart rate 32/min"),
        ("respiratory_rate", 16, 6, "lowest respiratory rate 6/min"),
        ("systolic", 130, 235, "highest systolic pressure 235 mmHg"),
        ("temperature", 37, 41.3, "highest temperature 41.3 °C"),
    ],
)
def test_a_dangerous_reading_that_the_mean_hides_is_named(variable, usual, once, named):
    mortality, _ = cards(chart_of(**{variable: {1: usual, 5: once, 9: usual, 13: usual}}))
    assert f"**May be higher:** the estimate misses the danger of {named}." in mortality.detail
    assert NO_DRIVERS not in mortality.detail
    assert "May be higher" not in cards(chart_of(**{variable: once}))[0].detail


def test_an_unread_vital_sign_among_readable_ones_is_not_called_harmless():
    chart = chart_of(heart_rate={1: 80, 5: 82, 9: 78})
    chart.add_unread("heart_rate", at(7), "asystole", "Observation/9")
    detail = cards(chart)[0].detail
    assert '**Not understood:** Heart rate "asystole".\n' in detail
    assert NO_DRIVERS not in detail


def test_a_bare_address_in_chart_text_is_not_one_that_markdown_would_link():
    detail = notice("Set-up", "https://example.org WWW.example.org a@example.org").detail
    assert detail == r"https\://example.org WWW\.example.org a\@example.org"


def test_the_long_stay_card_names_only_main_inputs_and_never_a_confirmed_absence():
    _, long_stay = cards(chart_of())
    assert re.findall(r"\*\*Not found:\*\* (.*)", long_stay.detail) == [
        "urine output and diagnosis."
    ]


def test_a_range_that_starts_at_the_estimate_does_not_repeat_it():
    chart = chart_of(fio2=40)
    chart.sources_declared = False
    _, long_stay = cards(chart)
    assert re.search(r" \d+%, but could be as high as \d+% \(", long_stay.summary)


def test_an_unconfirmed_absence_is_missing_and_was_not_misunderstood():
    chart = chart_of(fio2=40)
    chart.sources_declared = False
    _, long_stay = cards(chart)
    assert "**Not found:** ventilation record, infusion record" in long_stay.detail
    assert "could be" in long_stay.summary + long_stay.detail
    assert "understood" not in long_stay.detail


def test_a_treatment_that_only_the_note_states_is_said_to_be_so():
    chart = chart_of()
    chart.note = Note({Section.PHYSICAL_EXAM: "Intubated and sedated."}, ("DocumentReference/1",))
    for card in cards(chart):
        assert re.search(r'Only in the note:\*\* "Intubated.*", so not counted', card.detail)
        assert "understood" not in card.detail


def test_a_diagnosis_with_no_weight_is_no_driver():
    chart = chart_of()
    chart.diagnoses += [
        Diagnosis((each,), Timing.DAY_ONE, "Condition/1")
        for each in ("kidney_injury", "pancreatitis")
    ]
    assert "- Diagnosis: pancreatitis\n" in cards(chart)[1].detail


def test_an_unread_code_status_was_not_understood_and_counts_once_corrected():
    chart = chart_of()
    entry = CodeStatusEntry(status=CodeStatus.UNREAD, start=at(1), source="x", text="Level 3")
    chart.code_status.append(entry)
    (card,) = cards(chart)
    assert card.summary == "No ICU risk estimate: the code status was not understood"
    assert card.detail.count("Level 3") == 1
    assert card.detail.endswith("It counts once it is corrected.")


def test_a_reason_for_admission_is_on_the_card_only_as_a_driver():
    def detail(score):
        note = NoteScore(NoteModelKind.STARTER, score, reason_label="cardiac arrest")
        return cards_of(ASSESSOR.assess(chart_of(**SICK).build(), note=note))[0].detail

    assert "- Admitted with cardiac arrest" in detail(3)
    assert "cardiac arrest" not in detail(1.6)


def test_a_body_keeps_to_60_words_and_its_safety_statements_whatever_is_wrong():
    long = "see the note that was written by the night team about this sample"
    for faults in product((False, True), repeat=5):
        slow, unread, unseen, limited, unknown = faults
        about = {"admission": AdmissionType.UNKNOWN} if unknown else {}
        readings = {"heart_rate": 38, "respiratory_rate": 9, "temperature": 41} if slow else {}
        chart = chart_of(about, **SICK | readings, fio2=60)
        chart.sources_declared = not unseen
        for n in range(3 * unread):
            chart.add_unread("lactate", at(9), f"{n} {long}", f"Observation/{n}")
        if limited:
            entry = CodeStatusEntry(status=CodeStatus.LIMITED, start=at(1), source="x")
            chart.code_status.append(entry)
        mortality, long_stay = cards(chart)
        for card in (mortality, long_stay):
            assert len(card.detail.split()) <= 60
            assert card.detail.endswith(f"{NOT_CALIBRATED} {JUDGEMENT}*")
            assert ("Not understood" in card.detail or "More cautions" in card.detail) >= unread
        assert ("much higher" in mortality.summary) == slow
        assert ("no reason to limit care" in mortality.detail) == limited
        assert ("planned surgery" in mortality.detail) == unknown


def assessed_days(**by_day):
    return [ASSESSOR.assess(day_of(int(day[1:]), **each).build()) for day, each in by_day.items()]


def test_a_later_day_leads_and_says_where_it_came_from():
    days = assessed_days(d1={"braden": 20}, d3=SICK | {"braden": 11})
    first, latest = (figures.percent(each.grace_icu.risk) for each in days)
    (card,) = cards_of(days, hour=75)
    assert card.summary == (
        f"Risk of death in hospital {latest} (ICU day 3; up from {first} on day 1)"
    )
    assert EXTENSION in card.detail


@pytest.mark.parametrize(
    ("later", "said"),
    [
        ({"d8": {}}, "**Not updated:** day 8 has ended"),
        ({"d7": {"gcs": None}}, "**No estimate for day 7:** day 7 has no GCS."),
    ],
)
def test_a_day_with_no_number_says_why_and_the_last_estimate_keeps_its_day(later, said):
    last = "d7" if "d8" in later else "d6"
    (card,) = cards_of(assessed_days(d1={}, **{last: {}}, **later), hour=200)
    assert f"(ICU day {last[1]}, not updated since; " in card.summary
    assert said in card.detail


@pytest.mark.parametrize(
    ("dismissed", "now", "returns"),
    [
        ((0.12, 0.12), (0.21, 0.21), False),
        ((0.12, 0.12), (0.22, 0.22), True),
        ((0.52, 0.52), (0.42, 0.42), True),
        ((0.29, 0.29), (0.30, 0.30), True),
        ((0.31, 0.31), (0.28, 0.28), False),
        ((0.12, 0.12), (0.12, 0.45), True),
        ((0.12, 0.45), (0.12, 0.12), False),
    ],
)
def test_a_dismissed_card_returns_only_when_the_change_matters(dismissed, now, returns):
    def mortality(day, risk, highest, **changes):
        made = ASSESSOR.assess(day_of(day).build())
        made.risks["grace_icu"] = replace(made.grace_icu, risk=risk, risk_range=(risk, highest))
        return cards_of(made, hour=24 * day + 1, risks=[MORTALITY], **changes)

    (card,) = mortality(1, *dismissed)
    assert bool(mortality(2, *now, dismissed={card.uuid})) == returns
    assert mortality(2, *now, dismissed={card.uuid}, viewing="a colleague")


def test_only_the_risks_that_are_asked_for_get_a_card():
    assert topics(cards(chart_of(gcs=None), risks=[PROLONGED_STAY])) == ["prolongedStay"]
    assert "mortality" not in cards(chart_of({"age": 50}), risks=[PROLONGED_STAY])[0].detail
    assert cards(chart_of(), risks=[]) == []
