import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.notes.assertions import CLAUSE_WORDS, asserted_clauses
from scoring.notes.sentences import sentences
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


WORDS = ("no", "if", "was", "ruled out", "father", "in 2015", "and", "but", "admitted", "shock")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*WORDS, "this", *",;().:\n-"]), max_size=60).map(" ".join))
def test_any_text_gives_short_clauses_of_sentences_as_written(text):
    for clause in asserted_clauses(sentences(text)):
        assert clause.sentence in text
        assert len(clause.text.split()) <= 1.5 * CLAUSE_WORDS
