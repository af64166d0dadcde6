import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.chart import Note, Section
from scoring.notes import mentions
from scoring.notes.assertions import CLAUSE_WORDS, asserted_clauses
from scoring.notes.sentences import sentences
from scoring.notes.treatments import stated_treatments
from tests.scoring.notes.frames import ASSERTED, SET_ASIDE


def asserted(text):
    return " | ".join(clause.text for clause in asserted_clauses(sentences(text))).lower()


@pytest.mark.parametrize("frame", SET_ASIDE)
def test_what_is_set_aside_takes_nothing_of_its_neighbours(frame):
    sentence = frame.format("septic shock")
    for written in (sentence, sentence.upper()):
        left = asserted(f"Has ketoacidosis. {written}\n\nAlso a stroke.")
        assert "septic" not in left and "shock" not in left
        assert "ketoacidosis" in left and "stroke" in left


@pytest.mark.parametrize("frame", ASSERTED)
def test_what_is_asserted_is_kept(frame):
    assert "septic shock" in asserted(frame.format("septic shock"))


def test_what_introduces_the_patient_is_background_only_if_something_else_brings_them_in():
    clauses = asserted_clauses(
        ["80M with COPD and CHF presents with a stroke.", "80M with sepsis."]
    )
    assert [clause.background for clause in clauses] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Seen by Dr. Lee. E. coli grew.", ["Seen by Dr. Lee.", "E. coli grew."]),
        ("No hep C. A 70 y.o. Asian man.", ["No hep C.", "A 70 y.o. Asian man."]),
        ("1. Sepsis\n2. AKI\n- fluids", ["1. Sepsis", "2. AKI", "- fluids"]),
        ("No fever\nSeptic shock", ["No fever", "Septic shock"]),
        ("He has a history of\nCOPD\n\nand more", ["He has a history of\nCOPD", "and more"]),
        ("Temp 38.5 and\nfalling", ["Temp 38.5 and\nfalling"]),
    ],
)
def test_sentences(text, expected):
    assert sentences(text) == expected


@pytest.mark.parametrize("unit", ["sepsis; ", "no sepsis but s/p CABG, ", "DNR ", "in 2015, "])
def test_the_work_on_one_long_line_grows_only_with_its_length(unit, monkeypatch):
    """Work is counted as calls, each with the length of any long text that it is made on."""

    def work(characters):
        text, total = unit * (characters // len(unit)), 0

        def count(frame, event, function):
            nonlocal total
            owner = getattr(function, "__self__", None)
            total += 1 + (len(owner) // 100 if isinstance(owner, str) else 0)

        def search(sentence):
            nonlocal total
            total += len(sentence)

        monkeypatch.setattr(mentions, "_JUST_OPERATED", SimpleNamespace(search=search))
        note = Note({Section.PRESENT_ILLNESS: text})
        sys.setprofile(count)
        try:
            mentions.main_reason(note, lambda texts: [{"heart-surgery": 1}] * len(texts), {})
            stated_treatments(note)
        finally:
            sys.setprofile(None)
        return total

    assert work(49_000) < 11 * work(4_900)


WORDS = ("no", "if", "was", "ruled out", "father", "in 2015", "and", "but", "admitted", "shock")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*WORDS, "this", *",;().:\n-"]), max_size=60).map(" ".join))
def test_any_text_gives_short_clauses_of_sentences_as_written(text):
    for clause in asserted_clauses(sentences(text)):
        assert clause.sentence in text
        assert len(clause.text.split()) <= 1.5 * CLAUSE_WORDS
