import re

import lxml.html
import pytest
from msgspec.structs import replace

from cds_service.pages import nomogram, trends, what_if
from cds_service.pages.links import card_link
from cds_service.store import Scope
from scoring.assessment import NoteModelKind, NoteScore
from scoring.assessor import Assessor
from scoring.builder import ChartBuilder
from scoring.chart import Note, Section
from scoring.grace.model import PUBLISHED, Term
from scoring.logistic import expit
from scoring.model_folder import BUNDLED, read_model
from scoring.risks import RISKS
from scoring.variables import Variable
from scoring.wording.figures import percent
from tests.cds_service.cards.test_cards import cards_of
from tests.cds_service.pages.hospital import (
    SICK,
    WITHOUT_SMART,
    chart_of,
    text_of,
)
from tests.charts import at, stay

MORTALITY = "//*[@id='mortality']"
TRIAL = "//*[@class='what-if']"


def column(page, table, place):
    cells = lxml.html.fromstring(page.text).xpath(f"//table[@class='{table}']/tbody/tr/td[{place}]")
    return [cell.text_content().strip() for cell in cells]


def figures(text):
    return [float(each.replace("−", "-")) for each in re.findall(r"−?[\d.]+", text)]


def swap(hospital, **models):
    hospital.service.assessor = hospital.service.assessor.with_models(**models)


@pytest.mark.parametrize(
    "readings", [SICK, {}, {"temperature": 41.3, "lactate": 2.35, "braden": 11}]
)
def test_the_arithmetic_on_the_page_can_be_checked_by_hand_and_adds_up(hospital, readings):
    saved, page = hospital.open(chart_of(**readings))
    points = [figures(cell)[0] for cell in column(page, "nomogram", 4)]
    for worked, shown in zip(column(page, "nomogram", 3), points, strict=True):
        weight, first, *second = figures(worked)
        assert weight * (first - sum(second)) == pytest.approx(shown, abs=0.006)
    intercept, slope, total, log_odds, *_ = figures(text_of(page, "//*[@id='points']/p[span]"))
    assert (
        sum(points)
        == pytest.approx(total)
        == pytest.approx(figures(text_of(page, "//*[@id='points']//tfoot//td"))[0])
    )
    assert intercept + slope * total == pytest.approx(log_odds, abs=0.0006)
    assert expit(log_odds) == pytest.approx(saved.assessment.grace_icu.risk, abs=0.001)

    shares = [figures(cell)[0] for cell in column(page, "steps", 2)]
    total = figures(text_of(page, "//table[@class='steps']/tfoot//td[2]"))[0]
    assert sum(shares) == pytest.approx(total)
    assert expit(total) == pytest.approx(saved.assessment.plos.risk, abs=0.002)
    weighted = [figures(cell)[0] for cell in column(hospital.view(saved, "/sources"), "weights", 3)]
    assert sum(weighted) == pytest.approx(sum(shares[1:]), abs=0.01)


def test_with_normal_vitals_a_lactate_of_6_is_the_first_driver(hospital):
    _, page = hospital.open(chart_of(lactate=6))
    assert text_of(page, f"{MORTALITY}//li") == "Highest lactate 6 mmol/L"
    assert text_of(page, "//table[@class='nomogram']/tbody/tr[1]/th") == "Highest lactate"


def test_every_axis_is_on_one_scale_and_holds_a_value_past_its_end(hospital):
    score = hospital.assess(chart_of(lactate=40, temperature=42)).assessment.grace_icu
    rows = sorted(nomogram.rows(score, PUBLISHED.nomogram), key=lambda row: row.used.points)
    first, last = rows[0], rows[-1]
    per_point = (last.line.patient - first.line.patient) / (last.used.points - first.used.points)
    assert first.used.points < 0
    for row in rows:
        expected = first.line.patient + per_point * (row.used.points - first.used.points)
        assert row.line.patient == pytest.approx(expected, abs=0.02)


def test_an_input_that_a_refit_gave_no_weight_has_an_axis_of_no_length(hospital):
    terms = PUBLISHED.nomogram.terms | {"note_score": Term(0)}
    swap(hospital, grace_icu=replace(PUBLISHED, nomogram=replace(PUBLISHED.nomogram, terms=terms)))
    _, page = hospital.open(chart_of())
    assert text_of(page, "//tr[th='Admission note']/td[position() > 1]") == "0 × 1.5 0.00"
    assert "admission note" not in text_of(page, MORTALITY)


def test_trends_mark_the_values_that_were_used_and_the_sources_name_them(hospital):
    chart = chart_of(lactate={-12: 9, -2: 3, 5: 6, 20: 2}, heart_rate={1: 80, 9: 100})
    drawn = {trend.variable: trend for trend in trends.trends(chart.build())}
    (highest,), (mean,) = drawn[Variable.LACTATE].used, drawn[Variable.HEART_RATE].used
    assert [point.reading.value for point in drawn[Variable.LACTATE].points] == [3, 6, 2]
    assert (highest.point.reading.source, mean.feature.value) == ("Observation/lactate-5", 90)
    saved, _ = hospital.open(chart)
    sources = hospital.browser.get(f"/assessments/{saved.id}/sources")
    assert (
        text_of(sources, "//*[@id='lactate']//td[span]")
        == "Observation/lactate-5 used Observation/lactate-20 used"
    )


def test_an_entered_gcs_gives_what_a_charted_one_would_and_is_not_kept(hospital):
    charted = hospital.assess(chart_of({"patient": "p2"}, gcs=6)).assessment.grace_icu
    saved, _ = hospital.open(chart_of(gcs=None))
    page = hospital.what_if(saved, gcs_min="6", bedbound="")
    assert text_of(page, TRIAL).startswith(f"{percent(charted.risk)} What if")
    assert "No estimate" in text_of(page, MORTALITY)
    with hospital.service.store.read() as tx:
        assert tx.assessments.of_patient("p1") == [saved]
    assert hospital.trail()[-1] == ("Practitioner/1", "what-if", "p1")


def test_each_field_moves_the_what_if_risk_and_leaves_the_charted_result(hospital):
    saved, before = hospital.open(chart_of(**SICK))
    charted = percent(saved.assessment.grace_icu.risk)
    for field in what_if.FIELDS:
        typed = field.low if field.name == "bedbound" else field.high
        after = hospital.what_if(saved, **{field.name: typed})
        assert text_of(after, MORTALITY) == text_of(before, MORTALITY)
        assert text_of(after, f"{TRIAL}/p[@class='figure']") not in ("", charted), field.name


def test_an_impossible_entry_names_its_rule_and_gives_no_number(hospital):
    saved, _ = hospital.open(chart_of())
    for typed in (
        "2",
        "16",
        "7.5",
        "nan",
        "inf",
        "seven",
        "8T",
        "1_0",
        "1e1",
        "٨",
        "9" * 5000,
        '"><script>',
    ):
        page = hospital.what_if(saved, gcs_min=typed)
        assert "Lowest GCS must be a whole number from 3 to 15, not" in text_of(page)
        assert not text_of(page, TRIAL)
        assert "<script>" not in page.text


def test_a_patient_outside_the_cohort_cannot_be_scored_through_the_form(hospital):
    saved, _ = hospital.open(chart_of({"age": 50}))
    page = hospital.what_if(saved, gcs_min="6")
    assert "under 65" in text_of(page, MORTALITY)
    assert not text_of(page, "//*[@id='try']")


def test_an_unreadable_record_shows_no_number_and_no_part_of_the_chart(hospital):
    chart = chart_of(**SICK)
    chart.unreadable = "the Observation search was refused"
    _, page = hospital.open(chart)
    assert "%" not in text_of(page, "//main/*[@id != 'models']")
    assert "search was refused" in text_of(page, MORTALITY)
    assert not text_of(page, "//*[@id='trends']")


def test_a_chart_that_is_not_yet_due_is_not_shown_as_missing_its_values(hospital):
    chart = ChartBuilder(stay(), at(17)).build()
    with hospital.service.store.write() as tx:
        early = hospital.service.assessor.assess(chart)
        saved = tx.assessments.save(Scope("an EHR", WITHOUT_SMART), chart, early)
    page = hospital.browser.get(hospital.link(saved))
    assert "is due 2 Mar" in text_of(page, MORTALITY)
    assert "not found" not in text_of(page).lower()


def test_a_superseded_assessment_says_so(hospital):
    saved, page = hospital.open(chart_of())
    assert "Superseded" not in text_of(page)
    hospital.assess(chart_of(lactate=8))
    assert "Superseded" in text_of(hospital.view(saved))


def test_a_cards_page_yields_to_the_schedulers_later_read_if_it_differs(hospital):
    swap(hospital, grace_icu=replace(PUBLISHED, calibrated=True))
    carded = hospital.assess(chart_of(**SICK), server=hospital.server)
    hospital.admit(chart_of(**SICK))
    hospital.launch(patient="p1", appContext=carded.id)
    assert "For the family" in text_of(hospital.browser.get(f"/assessments/{carded.id}"))
    hospital.admit(chart_of(**SICK | {"lactate": 2}))
    shown = text_of(hospital.browser.get(f"/assessments/{carded.id}"))
    assert "Superseded" in shown
    assert not [words for words in ("High:", "Try a change", "For the family") if words in shown]


def test_a_score_that_the_scheduler_took_back_is_superseded(hospital):
    saved = hospital.admit(chart_of())
    hospital.launch()
    assert "Superseded" not in text_of(hospital.view(saved))
    hospital.admit(chart_of(), scored=False)
    assert "Superseded" in text_of(hospital.view(saved))


@pytest.mark.parametrize("since", [{"deceased": True}, {"end": at(30)}])
def test_a_stay_that_is_over_says_so_and_is_not_put_before_a_family(hospital, since):
    swap(hospital, grace_icu=replace(PUBLISHED, calibrated=True))
    saved = hospital.admit(chart_of())
    hospital.launch()
    assert hospital.admit(chart_of(since)).id == saved.id
    assert "stay is over" in text_of(hospital.view(saved))
    assert "this ICU stay is over" in text_of(hospital.view(saved, "/family"))
    assert hospital.launch(patient="p1").status_code == 404


def test_nothing_is_worked_out_again_with_other_models(hospital):
    saved, before = hospital.open(chart_of())
    swap(hospital, grace_icu=replace(PUBLISHED, version="site-1"))
    after = hospital.what_if(saved, gcs_min="6")
    assert "Made with earlier models" in text_of(after)
    assert text_of(after, MORTALITY) == text_of(before, MORTALITY)
    assert not text_of(after, TRIAL)


def test_the_family_view_waits_for_calibration_and_marks_one_person_for_each_percent(hospital):
    saved, page = hospital.open(chart_of(**SICK))
    assert "For the family" not in text_of(page)
    assert "not calibrated for this hospital" in text_of(hospital.view(saved, "/family"))
    swap(hospital, grace_icu=replace(PUBLISHED, version="site-1", calibrated=True))
    saved, _ = hospital.open(chart_of(**SICK))
    family = lxml.html.fromstring(hospital.browser.get(f"/assessments/{saved.id}/family").text)
    people = family.xpath("//svg[@role='img']/use/@class")
    assert len(people) == 100
    assert people.count("marked") == round(100 * saved.assessment.grace_icu.risk)


class FixedNoteScore:
    version = "fixed"

    def __init__(self, kind):
        self.kind = kind

    def score(self, note):
        return NoteScore(self.kind, 2, probability=0.21)


def test_a_classifier_has_a_note_only_view_and_an_unfolded_note(hospital):
    notes = FixedNoteScore(NoteModelKind.GRACE_ICU)
    hospital.service.assessor = Assessor(hospital.service.assessor.models, notes)
    chart = chart_of()
    chart.note = Note({Section.CHIEF_COMPLAINT: "Fever."})
    _, page = hospital.open(chart)
    assert "The note alone21%" in text_of(page)
    assert "Fever." in text_of(page, "//*[@id='note']/div")


def test_the_sources_quote_the_words_that_gave_the_reason_for_admission(hospital):
    chart = chart_of().build()
    note = NoteScore(NoteModelKind.STARTER, 2, reason_label="stroke", sentence="Left MCA <clot>.")
    made = hospital.service.assessor.assess(chart, note=note)
    with hospital.service.store.write() as tx:
        saved = tx.assessments.save(Scope("an EHR", WITHOUT_SMART), chart, made)
    hospital.browser.get(hospital.link(saved))
    assert '"Left MCA <clot>".' in text_of(hospital.view(saved, "/sources"), "//*[@id='grace_icu']")


def test_tags_and_markdown_in_names_and_notes_stay_text(hospital):
    odd = "<script>alert(1)</script> [x](https://example.org) {{ 7 * 7 }}"
    chart = chart_of({"name": odd})
    chart.note = Note({Section.CHIEF_COMPLAINT: odd}, (odd,))
    _, page = hospital.open(chart)
    assert text_of(page).count(odd) == 3
    assert "<script>" not in page.text


@pytest.mark.parametrize("typed", ["2,5", "2.5", " 2,50 "])
def test_a_decimal_comma_is_a_decimal_point(hospital, typed):
    saved, _ = hospital.open(chart_of())
    assert "(mmol/L): 2.5." in text_of(hospital.what_if(saved, lactate_max=typed), TRIAL)


def test_an_empty_form_and_an_ambiguous_comma_are_refused_in_words(hospital):
    saved, _ = hospital.open(chart_of())
    assert "Nothing was entered" in text_of(hospital.what_if(saved, gcs_min=" "))
    assert 'not "1,000"' in text_of(hospital.what_if(saved, lactate_max="1,000"))


def test_a_result_has_an_address_that_shows_no_value_and_ends_with_the_session(hospital):
    saved, _ = hospital.open(chart_of())
    address = hospital.what_if(saved, temperature_mean="38.25").request.full_path
    assert "38.25" not in address
    assert "38.25" in text_of(hospital.browser.get(address), TRIAL)
    hospital.browser.get(hospital.link(saved, "Practitioner/2"))
    assert not text_of(hospital.browser.get(address), TRIAL)


def test_a_revision_that_says_the_same_supersedes_nothing(hospital):
    carded, _ = hospital.open(chart_of())
    assert hospital.assess(chart_of(alt=20)).id != carded.id
    assert "Superseded" not in text_of(hospital.view(carded))
    scheduled = hospital.admit(chart_of())
    hospital.admit(chart_of(alt=20))
    hospital.launch()
    assert "Superseded" not in text_of(hospital.view(scheduled))
    current = hospital.admit(chart_of(lactate=8))
    assert f'{current.id}">See the current estimate' in hospital.view(scheduled).text


def test_a_corrected_name_number_or_unit_is_shown_as_it_now_is(hospital):
    before = {"name": "Old Name", "record_number": "111", "unit": "East"}
    after = {"name": "New Name", "record_number": "222", "unit": "West", "bed": "Bed 4"}
    carded = hospital.assess(chart_of(before), server=hospital.server)
    scheduled = hospital.admit(chart_of(before))
    hospital.launch(patient="p1", appContext=carded.id)
    hospital.admit(chart_of(after))
    for saved in (carded, scheduled):
        shown = text_of(hospital.view(saved), "//header | //*[@id='patient']")
        assert all(value in shown for value in after.values())
        assert not any(value in shown for value in before.values())
    hospital.assess(chart_of(after | {"name": "Newer Name"}), server=hospital.server)
    assert text_of(hospital.view(carded), "//h1") == "Newer Name"


def test_a_death_that_only_a_hook_has_seen_closes_the_family_view(hospital):
    swap(hospital, grace_icu=replace(PUBLISHED, calibrated=True))
    scheduled = hospital.admit(chart_of())
    carded = hospital.assess(chart_of(), server=hospital.server)
    hospital.launch(patient="p1", appContext=carded.id)
    assert hospital.view(scheduled, "/family").status_code == 200
    with hospital.service.store.write() as tx:
        tx.assessments.update_stays(carded.scope, [replace(carded.stay, deceased=True)])
    hospital.launch()
    for saved in (carded, scheduled):
        assert "For the family" not in text_of(hospital.view(saved))
        assert hospital.view(saved, "/family").status_code == 404


def test_the_family_view_counts_whole_people_at_the_highest_risk(hospital):
    swap(hospital, grace_icu=replace(PUBLISHED, calibrated=True))
    saved, _ = hospital.open(chart_of(**SICK | {"lactate": 45, "gcs": 3, "braden": 6}))
    assert percent(saved.assessment.grace_icu.risk) == "over 99%"
    shown = text_of(hospital.view(saved, "/family"), "//p[@class='outcome']")
    assert shown == "About 1 leaves hospital alive. About 99 die in hospital."


def test_the_family_is_given_the_range_that_the_explanation_gives(hospital):
    swap(hospital, grace_icu=replace(PUBLISHED, calibrated=True))
    chart = chart_of().build()
    made = hospital.service.assessor.assess(chart)
    made.risks["grace_icu"] = replace(made.grace_icu, risk_range=(0.025, 0.255))
    with hospital.service.store.write() as tx:
        saved = tx.assessments.save(Scope("an EHR", WITHOUT_SMART), chart, made)
    assert "It could be 3% to 26%" in text_of(hospital.browser.get(hospital.link(saved)))
    assert "from 3 to 26." in text_of(hospital.view(saved, "/family"))


def test_a_code_status_that_was_not_understood_since_takes_every_number_away(hospital):
    saved = hospital.admit(
        chart_of(**SICK), unread_code_status='the code status "Level 3" is unread'
    )
    hospital.launch()
    page = hospital.view(saved)
    assert "Level 3" in text_of(page, MORTALITY)
    assert not text_of(page, "//*[@class='figure'] | //*[@id='try'] | //*[@id='points']")


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        ({"gcs": None}, "day 1 has no GCS"),
        ({"heart_rate": 38}, "misses a dangerous vital sign"),
        ({"braden": 12, "gcs": 7, "respiratory_rate": 26}, "missing or unclear"),
    ],
)
def test_a_closed_family_view_gives_its_true_cause(hospital, readings, cause):
    swap(hospital, grace_icu=replace(PUBLISHED, calibrated=True))
    saved, page = hospital.open(chart_of(**readings))
    closed = hospital.view(saved, "/family")
    assert (closed.status_code, "For the family" in text_of(page)) == (404, False)
    assert cause in text_of(closed)
    assert "calibrated" not in text_of(closed)


def test_a_note_that_is_not_used_is_not_called_missing(hospital):
    chart = chart_of()
    chart.note = Note({Section.CHIEF_COMPLAINT: "Fever."})
    _, page = hospital.open(chart)
    row = text_of(page, "//tr[th='Admission note']/td[1]")
    assert row.endswith("not used")
    assert "admission note" not in text_of(page, MORTALITY)
    assert "The note is not used in the estimate" in text_of(page, "//*[@id='note']")


def test_the_page_opens_at_the_risk_whose_card_was_chosen(hospital):
    def first_panel(page):
        return lxml.html.fromstring(page.text).xpath("//*[@id='estimates']/section/@id")[0]

    for server in (WITHOUT_SMART, hospital.server):
        saved = hospital.assess(chart_of(), server=server)
        hospital.ehr.may_read.add("p1")
        cards = cards_of(
            saved.assessment, link=card_link(hospital.service, saved, "Practitioner/1")
        )
        pages = [
            hospital.launch(patient="p1", appContext=link.app_context)
            if link.app_context
            else hospital.browser.get(link.url)
            for link in (card.links[0] for card in cards)
        ]
        assert list(map(first_panel, pages)) == ["mortality", "prolonged-stay"]


def test_the_models_figures_are_those_of_the_served_file(hospital):
    _, page = hospital.open(chart_of())
    said = text_of(page, "//*[@id='models']")
    for risk in RISKS:
        accuracy = read_model(BUNDLED / risk.file, object).accuracy
        accuracy = accuracy.without_note or accuracy  # the note model is off
        caught = accuracy.warnings_near(risk.warning_level).caught
        assert f"caught {caught} of the {accuracy.cohort.events}" in said
        assert f"AUROC {accuracy.cohort.auroc.value:.2f}" in said
        assert f'/source-attributes#{risk.key}"' in page.text
    assert "figures are" not in said  # no remark that they are another note model's
