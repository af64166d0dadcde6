import re
import time

import pytest

from cds_service.demo.cases import cases
from cds_service.pages.note_view import phrases
from scoring.chart import Note, Section
from scoring.notes.attributions import AttributedSection, AttributedWord, WordAttributions
from tests.cds_service.pages.hospital import chart_of, hospital_in, text_of
from tests.note_models import save_classifier, starter

pytestmark = pytest.mark.slow

ODD = "<b>[x](y)</b>"
NOTE = Note(
    {
        Section.CHIEF_COMPLAINT: f"Fever, confusion and low blood pressure. {ODD}",
        Section.PHYSICAL_EXAM: cases()["synthetic-01"].note.partition("Physical exam: ")[2].strip(),
    }
)


@pytest.fixture(scope="module")
def shaded(tmp_path_factory):
    """A tiny classifier, and the page's note once it has been shaded."""
    model = save_classifier(tmp_path_factory.mktemp("classifier"), num_hidden_layers=1)
    with hospital_in(tmp_path_factory.mktemp("shading"), note_model=str(model)) as hospital:
        chart = chart_of()
        chart.note = NOTE
        saved, page = hospital.open(chart)
        assert "being worked out" in text_of(page)
        for _ in range(1200):
            if (note := hospital.browser.get(f"/assessments/{saved.id}/note")).status_code == 200:
                break
            time.sleep(0.1)
        yield hospital, saved, note


def test_the_shading_is_kept_and_leaves_the_words_as_they_were_written(shaded):
    hospital, saved, note = shaded
    assert text_of(note, "//p[@class='written']") == " ".join(NOTE.sections.values())
    again = hospital.view(saved)
    assert text_of(again, "//p[@class='written']/mark") == text_of(
        note, "//p[@class='written']/mark"
    )
    assert "being worked out" not in text_of(again)


def test_the_form_does_not_run_the_note_model_again(shaded, monkeypatch):
    hospital, saved, _ = shaded
    monkeypatch.setattr(hospital.service.note_scores.queue, "score", pytest.fail)
    page = hospital.what_if(saved, gcs_min="6")
    assert "of 100 similar patients" in text_of(page, "//*[@class='what-if']")


def test_neighbours_of_one_shade_are_one_phrase_and_faint_words_have_none():
    values = {"in": 0.001, "septic": 0.09, "shock": 0.08, "awake": -0.04}
    words = tuple(AttributedWord(text, value, " ") for text, value in values.items())
    (found,) = phrases(
        WordAttributions((AttributedSection(Section.PHYSICAL_EXAM, words),), 0.1, 0.231)
    ).values()
    assert [(p.text, p.level) for p in found] == [("in", 0), ("septic shock", 3), ("awake", -2)]


def test_the_starter_shows_its_sentence_at_once_and_another_reason_can_be_tried(tmp_path):
    starter()
    sentence = "Admitted after an out-of-hospital cardiac arrest"
    chart = chart_of()
    chart.note = Note({Section.PRESENT_ILLNESS: f"Lives alone. {sentence} {ODD}."})
    with hospital_in(tmp_path, note_model="starter") as hospital:
        saved, page = hospital.open(chart)
        assert "Admitted with cardiac arrest" in text_of(page, "//*[@id='mortality']")
        assert sentence in text_of(page, "//blockquote")
        assert ("<b>" in page.text, "data-awaiting" in page.text) == (False, False)
        mildest = min(hospital.service.note_model.reasons.values(), key=lambda each: each.score)
        changed = hospital.what_if(saved, reason=mildest.reason)
        tried = text_of(changed, "//*[@class='what-if']")
        assert "one of those listed" in text_of(hospital.what_if(saved, reason="x"))
    assert f"Reason for admission: {mildest.reason_label}" in tried
    worked = text_of(changed, "//table[@class='tried']/tbody/tr[1]")
    assert f"{mildest.reason_label} entered 10 × {round(mildest.score, 4):g}" in worked
    assert worked.endswith(f"{10 * mildest.score:.2f}")
    assert int(re.search(r"\d+", tried)[0]) < 100 * saved.assessment.grace_icu.risk / 2
