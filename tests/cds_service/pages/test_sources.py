"""A clinician can trace each input of each score, and see what was not understood."""

import csv
from datetime import UTC, datetime

import lxml.html
import pytest

from cds_service.demo import ward
from cds_service.store import Scope
from fhir_mapping import Site, read_charts
from scoring.chart import NamedRow
from scoring.risks import MORTALITY
from scoring.wording import figures
from scoring.wording.text import NO_DRIVERS
from tests.cds_service.cards.test_cards import cards_of
from tests.cds_service.pages.hospital import SICK, WITHOUT_SMART, chart_of, text_of
from tests.charts import at

ODD = "<b>clotted</b> *see* [note](x)"


def with_unread(concept, text=ODD, **readings):
    chart = chart_of(**readings)
    chart.add_unread(concept, at(9), text, "Observation/odd")
    return chart


def demo_sources(hospital, folder, bed):
    now = datetime.now(UTC)
    [patient] = read_charts([ward.export(folder / "ward", now)[bed - 1]], Site(), now)
    chart = patient.chart(*patient.stays())
    with hospital.service.store.write() as tx:
        made = hospital.service.assessor.assess(chart)
        saved = tx.assessments.save(Scope("an EHR", WITHOUT_SMART), chart, made)
    hospital.browser.get(hospital.link(saved))
    return saved, hospital.view(saved, "/sources")


def test_each_part_of_a_severity_score_shows_the_band_that_earned_its_points(hospital, tmp_path):
    saved, page = demo_sources(hospital, tmp_path, 1)
    tree = lxml.html.fromstring(page.text)
    for key in ("saps_ii", "sofa"):
        rows = tree.xpath(f"//*[@id='{key}']//tbody/tr")
        earned = [row.xpath(".//*[@class='band earned']/b/text()") for row in rows]
        points = [max(map(int, each), default=None) for each in earned]
        assert points == list(saved.assessment.scores[key].parts.values())
    urea = text_of(page, "//*[@id='saps_ii']//tr[th='Urea nitrogen']//*[@class='bands']")
    assert urea == "<28 0 28 to <84 6 ≥84 10"
    assert "only on invasive ventilation" in text_of(page, "//*[@id='sofa']")


def test_the_patient_after_bypass_surgery_is_surgical(hospital, tmp_path):
    _, page = demo_sources(hospital, tmp_path, 8)
    assert "0 points: scheduled surgery" in text_of(page, "//*[@id='saps_ii']//tr[th='Admission']")


def test_every_input_of_a_full_chart_has_its_value_time_resource_and_method(hospital, tmp_path):
    saved, page = demo_sources(hospital, tmp_path, 1)
    made = saved.assessment
    for score, label, expected in [
        (
            "grace_icu",
            "Lowest GCS",
            ["9 (estimated)", "Eye 2 + motor 5", "GCS verbal 1", "Observation/"],
        ),
        ("grace_icu", "Charlson index", ["4 for age 81", "Type 2 diabetes", "Condition/"]),
        ("grace_icu", "Shock index", ["24 readings of heart rate", "24 readings of systolic"]),
        ("plos", "Vasoactive drugs", ["Norepinephrine 0.28", "MedicationAdministration/"]),
        ("plos", "Oxygenation", ["PaO2 88 mmHg", "FiO2 70 %", "Observation/"]),
        ("plos", "Diagnosis", ["Septic shock", "Condition/"]),
        ("saps_ii", "Urea nitrogen", ["6 points", "71 mg/dL", "Observation/"]),
        ("saps_ii", "Admission", ["6 points", "Hospital admission: type unplanned", "Encounter/"]),
        ("plos", "Time in hospital before ICU", ["3 h", "ICU admission", "Encounter/"]),
        ("sofa", "Circulation", ["4 points", "Norepinephrine 0.28"]),
    ]:
        row = text_of(page, f"//*[@id='{score}']/table[1]//tr[th='{label}']")
        assert [words for words in [*expected, "UTC"] if words not in row] == [], row
    tree = lxml.html.fromstring(page.text)
    counts = [len(tree.xpath(f"//*[@id='{key}']/table[1]/tbody/tr")) for key in made.scores]
    parts = (made.grace_icu.inputs, made.plos.contributions, made.saps_ii.parts, made.sofa.parts)
    assert counts == [len(each) for each in parts]
    explanation = lxml.html.fromstring(hospital.view(saved).text)
    links = tree.xpath("//a[starts-with(@href, '#')]/@href")
    links += explanation.xpath("//a[contains(@href, '/sources#')]/@href")
    assert {link.partition("#")[2] for link in links} <= set(tree.xpath("//@id"))


def test_an_unread_row_is_named_as_text_with_its_range_wherever_the_risk_is(hospital):
    saved = hospital.admit(with_unread("lactate", lactate=1.5))
    score = saved.assessment.grace_icu
    reach = figures.span(score.risk_range)
    assert reach
    listed, page = hospital.launch(), hospital.view(saved)
    (row,) = csv.DictReader(hospital.browser.get("/ward.csv").text.splitlines())
    for said in (
        text_of(page, "//*[@id='mortality']"),
        " ".join(row.values()),
        " ".join(MORTALITY.describe(score, saved.stay).caveats),
    ):
        assert f'Lactate "{ODD}"' in said
        assert reach in said
    assert reach in text_of(listed, "//tbody")
    assert "lactate" not in row["gaps"]
    assert "Observation/odd" in text_of(hospital.view(saved, "/sources"), "//*[@id='unread']")
    assert "<b>" not in listed.text + page.text
    mortality, long_stay = cards_of(saved.assessment)
    assert reach in mortality.summary
    for card in (mortality, long_stay):
        assert r'**Not understood:** Lactate "\<b\>clotted' in card.detail
        assert NO_DRIVERS not in card.detail


def test_a_row_that_was_read_by_name_is_listed(hospital):
    chart = chart_of()
    chart.read_by_name.add(NamedRow("heart_rate", ODD))
    saved = hospital.assess(chart)
    hospital.browser.get(hospital.link(saved))
    assert f"Heart rate: {ODD}" in text_of(hospital.view(saved, "/sources"))


def test_hundreds_of_unread_rows_leave_a_short_card(hospital):
    chart = chart_of()
    for n in range(300):
        chart.add_unread("lactate", at(9), f"see note {n}", f"Observation/{n}")
    for card in cards_of(hospital.assess(chart).assessment):
        assert "and 298 more" in card.detail
        assert len(card.detail.split()) <= 60


def test_an_unread_gcs_gives_no_number_until_it_is_entered(hospital):
    charted = hospital.assess(chart_of({"patient": "p2"}, gcs=4)).assessment.grace_icu
    saved, page = hospital.open(with_unread("gcs_motor"))
    assert ODD in text_of(page, "//*[@id='mortality']")
    assert "%" not in text_of(page, "//*[@id='mortality']")
    assert text_of(page, "//*[@id='gcs_min-charted']").endswith("not understood")
    assert (
        cards_of(saved.assessment)[0].summary
        == "No mortality estimate: an entry was not understood"
    )
    tried = hospital.what_if(saved, gcs_min="4")
    assert text_of(tried, "//*[@class='what-if']/p") == figures.percent(charted.risk)


@pytest.mark.parametrize(
    ("concept", "field", "readable", "typed", "used"),
    [
        ("gcs", "gcs_min", 12, 14, 12),
        ("gcs", "gcs_min", 12, 7, 7),
        ("lactate", "lactate_max", 6, 2, 6),
    ],
)
def test_an_entry_stands_for_the_unread_row_alone(hospital, concept, field, readable, typed, used):
    charted = hospital.assess(chart_of({"patient": "p2"}, **SICK | {concept: used}))
    saved, _ = hospital.open(with_unread(concept, **SICK | {concept: readable}))
    tried = hospital.what_if(saved, **{field: typed})
    score = charted.assessment.grace_icu
    assert text_of(tried, "//*[@class='what-if']/p") == figures.percent(score.risk)
    total = float(text_of(tried, "//table[@class='tried']/tfoot//td"))
    assert total == pytest.approx(score.points, abs=0.06)


def test_the_explanation_says_that_a_row_was_read_by_name(hospital):
    chart = chart_of(lactate=6)
    chart.read_by_name.add(NamedRow("lactate", "LACTIC ACID"))
    saved, page = hospital.open(chart)
    assert "read by name" in text_of(page, "//*[@id='mortality']")
    assert "LACTIC ACID" in text_of(hospital.view(saved, "/sources"), "//*[@id='named']")
