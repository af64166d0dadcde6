import random
from itertools import permutations
from statistics import fmean

import msgspec
import pytest

from scoring.chart import Note, Section
from scoring.notes import load_note_model
from scoring.notes.attributions import WordAttributions, attribute_words, owen_values
from scoring.notes.link import PublishedLink
from scoring.notes.model import ClassifierModel
from tests.note_models import save_classifier
from training.notes.strongest import strongest_words

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    """Its log-odds are a sum over the few words that it knows."""
    weights = {"sepsis": 2, "metastases": 1, "comfortable": -2}

    def network(texts):
        return [sum(weight for word, weight in weights.items() if word in text) for text in texts]

    return ClassifierModel("site", "site-test", PublishedLink(), lambda: network)


def words_of(shading):
    return [word for section in shading.sections for word in section.words]


def test_owen_values_equal_the_mean_over_every_order_that_keeps_phrases_together():
    def outcome(present):
        return random.Random(str(sorted(present))).random()

    def together(order, *words):
        places = [order.index(word) for word in words]
        return max(places) - min(places) == len(words) - 1

    orders = [o for o in permutations(range(4)) if together(o, 0, 1) and together(o, 2, 3)]
    expected = [
        fmean(outcome(o[: o.index(word) + 1]) - outcome(o[: o.index(word)]) for o in orders)
        for word in range(4)
    ]
    empty, shares = owen_values(lambda sets: list(map(outcome, sets)), [0] * 4, splits=100)
    assert (empty, shares) == (outcome([]), pytest.approx(expected))


def test_shading_keeps_the_note_as_written_and_adds_up_across_chunks(tmp_path):
    tiny = load_note_model(save_classifier(tmp_path, num_hidden_layers=1))
    written = "Seen by [**Dr Name**]\n\n<b>today</b> " + "a " * 240
    note = Note({Section.PHYSICAL_EXAM: written, Section.CHIEF_COMPLAINT: "None"})
    shading = attribute_words(tiny, note)
    complaint, exam = shading.sections
    assert "".join(word.text + word.space for word in exam.words) == written
    assert [word.value for word in (*complaint.words, *exam.words[2:4])] == [0, 0, 0]
    total = shading.baseline + sum(word.value for word in words_of(shading))
    assert total == pytest.approx(tiny.score(note).probability, abs=1e-5)
    assert msgspec.json.decode(msgspec.json.encode(shading), type=WordAttributions) == shading


def test_the_words_that_the_model_reads_are_shaded_and_no_others(model):
    note = Note({Section.PRESENT_ILLNESS: "She has sepsis today, but is comfortable in bed."})
    value = {word.text: word.value for word in words_of(attribute_words(model, note))}
    assert value.pop("sepsis") > 0.3 and value.pop("comfortable") < -0.3
    assert list(value.values()) == pytest.approx([0] * 7)


def test_the_strongest_words_leave_out_numbers_filler_and_rarities(model):
    texts = ["Sepsis and 2, comfortable.", "Comfortable, and 2 sepsis", "Metastases"]
    notes = [Note({Section.PRESENT_ILLNESS: text}) for text in texts]
    toward_death, toward_survival = strongest_words(model, notes)
    assert [(word.text, word.notes) for word in toward_death] == [("sepsis", 2)]
    assert [word.text for word in toward_survival] == ["comfortable"]
