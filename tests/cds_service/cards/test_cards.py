import json
import re

import msgspec
import pytest
from fhir.resources.R4B.servicerequest import ServiceRequest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from pydantic import ValidationError

from cds_service.cards import CardLink, build_cards, notice, wording
from cds_service.settings.cards import CardSettings
from cds_service.shown import what_to_show
from scoring.assessment import NoteModelKind, NoteScore
from scoring.assessor import NoNoteModel
from scoring.chart import AdmissionType, CodeStatus, CodeStatusEntry
from scoring.models import load_assessor
from scoring.risks import PROLONGED_STAY
from tests.cds_service.pages.hospital import SICK, chart_of
from tests.charts import at

ID = "0b9c8f1e-5d0a-4c53-9a57-3f1f6f0c2a11"
LINK = CardLink("Why?", "https://icu-risk.example/open/x", "absolute")
ASSESSOR = load_assessor(None, NoNoteModel("the note model is turned off"))


def cards_of(assessment, hour=27, **changes):
    arguments = {"viewing": ID, "link": LINK, "now": at(hour), "settings": CardSettings()} | changes
    known = {name: arguments.pop(name) for name in ("comfort_care", "risks") if name in changes}
    shown = what_to_show([assessment], arguments["settings"], arguments["now"], **known)
    return build_cards(shown, **arguments)


def cards(chart, hour=27, **changes):
    chart.read_at = at(hour)
    return cards_of(ASSESSOR.assess(chart.build()), hour, **changes)


def topics(shown):
    return [card.source.topic.code for card in shown]


def test_a_card_gives_the_risk_twice_and_says_when_it_was_made():
    assessment = ASSESSOR.assess(chart_of(**SICK).build())
    mortality, long_stay = cards_of(assessment)
    n, m = round(100 * assessment.grace_icu.risk), round(100 * assessment.plos.risk)
    assert mortality.summary == (
        f"Risk of death in hospital {n}% (about {n} of 100 similar patients), "
        "estimated at ICU hour 24, 3 h ago"
    )
    assert long_stay.summary.startswith(f"Risk of ICU stay over 3 days {m}% (about {m} of 100")
    assert "survives ICU" in long_stay.detail
    for card in (mortality, long_stay):
        assert "2 Mar 08:00 UTC" in card.detail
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
    assert wording.percent(risk) == said
    assert not re.search(r"\b(0|100) of 100", wording.frequency(risk))


def test_with_normal_vitals_a_lactate_of_6_is_the_first_driver():
    mortality, _ = cards(chart_of(lactate=6))
    assert re.findall(r"^- (.*)", mortality.detail, re.M) == ["Highest lactate 6 mmol/L"]


def test_only_the_three_largest_drivers_are_named():
    mortality, _ = cards(chart_of(**SICK))
    named = re.findall(r"^- (.*)", mortality.detail, re.M)
    assert named == ["Shock index 1.53", "Lowest GCS 6", "Mean respiratory rate 30/min"]


def test_what_was_assumed_is_named_with_how_far_it_could_move_the_risk():
    assessment = ASSESSOR.assess(chart_of().build())
    low, high = map(wording.percent, assessment.grace_icu.risk_range)
    detail = cards_of(assessment)[0].detail
    assert "code status (taken as full code)" in detail
    assert "Braden score (14 used)" in detail
    assert f"would be {low} to {high}" in detail
    assert wording.NO_DRIVERS in detail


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
    assert card.summary == "Too early for day-1 ICU risk: due 2 Mar 08:00 UTC (in 7 h)"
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
    assert "may be too low" in mortality.summary
    assert wording.NO_DRIVERS not in mortality.detail
    assert "Not counted" not in cards(chart_of(**SICK))[0].detail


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
    assert f"**Averaged out:** {named}." in mortality.detail
    assert wording.NO_DRIVERS not in mortality.detail
    assert "Averaged out" not in cards(chart_of(**{variable: once}))[0].detail


def test_an_unread_vital_sign_among_readable_ones_is_not_called_harmless():
    chart = chart_of(heart_rate={1: 80, 5: 82, 9: 78})
    chart.add_unread("heart_rate", at(7), "asystole", "Observation/9")
    detail = cards(chart)[0].detail
    assert '"asystole". The estimate rests on the other entries.' in detail
    assert wording.NO_DRIVERS not in detail


def test_a_bare_address_in_chart_text_is_not_one_that_markdown_would_link():
    detail = notice("Set-up", "https://example.org WWW.example.org a@example.org").detail
    assert detail == r"https\://example.org WWW\.example.org a\@example.org"


def test_the_long_stay_card_names_every_input_that_was_not_found():
    _, long_stay = cards(chart_of())
    (gaps,) = re.findall(r"\*\*Not found:\*\* (.*)", long_stay.detail)
    for name in ("PaCO2", "lactate", "albumin", "platelets", "INR", "urine output"):
        assert name in gaps
    assert "sodium" not in gaps


@pytest.mark.parametrize("score", [0.4, 1.6, 3])
def test_the_card_says_once_what_was_read_from_the_note(score):
    note = NoteScore(NoteModelKind.STARTER, score, reason_label="cardiac arrest")
    mortality, _ = cards_of(ASSESSOR.assess(chart_of(**SICK).build(), note=note))
    assert mortality.detail.replace("*", "").count("Admission note: cardiac arrest") == 1


def test_only_the_risks_that_are_asked_for_get_a_card():
    assert topics(cards(chart_of(gcs=None), risks=[PROLONGED_STAY])) == ["prolongedStay"]
    assert "mortality" not in cards(chart_of({"age": 50}), risks=[PROLONGED_STAY])[0].detail
    assert cards(chart_of(), risks=[]) == []
