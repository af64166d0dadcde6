import json
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from huggingface_hub import constants

from fhir_mapping.documents.sections import find_sections
from scoring.chart import Note, Section
from scoring.errors import InputError, NoteModelError
from scoring.model_folder import BUNDLED
from scoring.notes import load_note_model
from scoring.notes.folder import ENCODER_FILES, READER_FILE, model_folder, read_manifest
from scoring.notes.reader import ENCODED_WORDS, Reader
from scoring.notes.reasons import REASONS
from scoring.notes.sentence_encoder import SentenceEncoder
from tests.note_models import SICK, starter
from tests.scoring.notes.frames import NO_CUE, PLAINLY_SAID, SET_ASIDE
from training.notes.starter import ENCODER

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return starter()


@pytest.fixture
def no_hub(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def story(text):
    return Note({Section.PRESENT_ILLNESS: text}, ("DocumentReference/1",))


def test_it_says_what_it_read_and_where(model):
    score = model.score(story("Seen by Dr. A. 80M  p/w OHCA,\nROSC at 10 min. Family updated."))
    assert (score.reason, score.reason_label) == ("cardiac-arrest", "cardiac arrest")
    assert score.sentence == "80M  p/w OHCA,\nROSC at 10 min."
    assert (score.probability, score.evidence) == (None, ("DocumentReference/1",))
    assert score.score == model.reasons["cardiac-arrest"].score > 2.5


def test_every_reason_can_be_chosen_and_stays_within_0_to_3(model):
    assert [score.reason for score in model.reasons.values()] == list(REASONS)
    assert all(0 <= score.score <= 3 for score in model.reasons.values())
    assert model.reasons["overdose"].score < 0.5


@pytest.mark.parametrize(
    ("complaint", "illness", "reason"),
    [
        ("Right-sided weakness", "CT shows a thalamic haemorrhage.", "intracranial-haemorrhage"),
        ("Syncope", "Found to be in complete heart block.", "arrhythmia"),
        ("Breathlessness", "Now in respiratory failure.", "respiratory-failure"),
    ],
)
def test_a_diagnosis_outranks_the_symptom_that_was_the_complaint(model, complaint, illness, reason):
    note = Note({Section.CHIEF_COMPLAINT: complaint, Section.PRESENT_ILLNESS: illness})
    assert model.score(note).reason == reason


@pytest.mark.parametrize("frame", PLAINLY_SAID)
def test_a_reason_that_is_plainly_said_counts_nearly_in_full(model, frame):
    assert model.score(story(frame.format("DKA"))).score < 0.4


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("HPI: Insulin for DKA.", None),
        ("HPI: DKA on an insulin drip.", "ketoacidosis"),
        ("CC: Insulin for DKA", "ketoacidosis"),
    ],
)
def test_one_passing_mention_is_not_believed(model, text, reason):
    assert model.score(Note(find_sections(text))).reason == reason


LONG_STORY = (
    "HPI: Seen last week with a cold. She was incontinent of urine this morning, and her daughter "
    "thought that the urine was dark. She takes her tablets.\nPMH: gout\n"
)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        *(
            (f"{LONG_STORY}{heading}: Left thalamic haemorrhage.", "intracranial-haemorrhage")
            for heading in (
                "DIAGNOSTIC IMPRESSION",
                "ASSESSMENT / PLAN",
                "IMPRESSION / DIAGNOSIS",
                "COURSE",
            )
        ),
        (f"CC: Confusion\n{LONG_STORY}", "consciousness"),
        (LONG_STORY, None),
        ("CC: Chest pain\nHPI: He had a stroke 4/96.", "chest-pain"),
        ("CC: Fall\nHPI: She fell at home and has a broken hip.", "trauma"),
        ("CC: Fall\nA/P: Mechanical fall with traumatic left hip fracture.", "trauma"),
        ("A/P:\n1. Chronic kidney disease stage 4.\n2. Acute heart failure.", "heart-failure"),
        ("A/P:\n1. Chronic renal failure.\n2. Acute heart failure.", "heart-failure"),
        (
            "Reason for consultation: Atrial fibrillation\nHPI: Admitted with an acute stroke. "
            "The monitor shows atrial fibrillation.\nImpression: Atrial fibrillation.",
            "stroke",
        ),
        ("HPI: Admitted last night with DKA.\nA/P: Respiratory failure", "respiratory-failure"),
        ("A/P: OHCA 2/2 anterior STEMI", "cardiac-arrest"),
        ("CC: Cardiac arrest\nA/P: STEMI, s/p PCI.", "cardiac-arrest"),
        ("CC: Code stroke\nHPI: A stroke was feared.\nA/P: Hypoglycaemia.", "metabolic"),
        ("CC: Seizure\nHPI: CT shows a subdural haematoma.", "intracranial-haemorrhage"),
        ("A/P:\n# Chronic systolic heart failure\n# Acute stroke", "stroke"),
        ("A/P: 80M with stroke and COPD admitted for monitoring.\n1. DKA", "ketoacidosis"),
        ("Assessment and Plan:\nActive Problems:\n  DKA\n  HTN", "ketoacidosis"),
        ("A/P: Sepsis 2/2 UTI", "urinary-sepsis"),
        ("A/P: 70M with a history of gout with:\n1. DKA\n2. AKI", "ketoacidosis"),
        ("A/P:\n1. Hypotension\n2. Gout\n3. Diabetes\n4. Stroke", "hypotension"),
        ("CC: Chest pain\nHPI: He underwent CABG and did well for years.", "chest-pain"),
        ("CC:\n[ ] Cardiac arrest\n[ ] Stroke\n[x] Diabetic ketoacidosis", "ketoacidosis"),
        ("CC:\n___ Cardiac arrest\n_X_ DKA", "ketoacidosis"),
        ("HPI: n/a\nHPI: Admitted with DKA.", "ketoacidosis"),
        ("CC: Chest pain\nHPI: He had a stroke 4/12/96.", "chest-pain"),
        ("A/P: Respiratory arrest.", "respiratory-failure"),
        ("A/P: Resp arrest due to opioid overdose.", "overdose"),
        ("A/P: Respiratory arrest followed by PEA arrest", "cardiac-arrest"),
        ("A/P: Cardio-respiratory arrest", "cardiac-arrest"),
        ("A/P: Cardiac and respiratory arrest", "cardiac-arrest"),
        ("A/P: Sinus arrest with syncope", "arrhythmia"),
        ("A/P: Peri-arrest from septic shock", "sepsis"),
        ("CC: Rigors, jaundice\nHPI: Admitted with septic shock from cholangitis.", "sepsis"),
        ("A/P: Rigors, jaundice. Septic shock from cholangitis.", "sepsis"),
        ("A/P: Fall, right hip fx", "trauma"),
        ("CC: Pneumonia\nHPI: Admitted to ICU after a cardiac arrest.", "cardiac-arrest"),
        ("CC: DKA\nHPI: Found to have pneumonia.", "ketoacidosis"),
        ("HPI: See below\nPMH: gout\nHPI: Admitted with DKA.", "ketoacidosis"),
    ],
)
def test_which_reason_is_read(model, text, reason):
    score = model.score(Note(find_sections(text)))
    assert score.reason == reason
    assert score.score == pytest.approx(model.reasons[reason].score if reason else 1.5, abs=0.1)


def test_it_reads_the_icus_note_and_cites_it(model):
    ward = Note({Section.CHIEF_COMPLAINT: "DKA"}, ("DocumentReference/2",), story("OHCA."))
    assert model.score(ward) == model.score(story("OHCA."))


def test_stated_septic_shock_outranks_its_urinary_source(model):
    score = model.score(story("CT shows pyelonephritis. Admitted with septic shock."))
    assert score.reason == "sepsis" and score.score > 1.5


def test_the_lesser_problems_of_an_assessment_do_not_outweigh_the_first(model):
    text = "CC: Stroke\nA/P:\n# Acute ischemic stroke\n# Hyperglycemia: sliding scale\n# UTI"
    assert model.score(Note(find_sections(text))).score > 2.3


@pytest.mark.parametrize(
    ("assessment", "reason"), [("DKA", "ketoacidosis"), ("Hypotension", "cardiac-arrest")]
)
def test_the_present_illness_cannot_overrule_the_diagnosis_of_the_assessment(
    model, assessment, reason
):
    text = f"HPI: EMS reported a cardiac arrest.\nA/P: {assessment}"
    score = model.score(Note(find_sections(text)))
    assert score.reason == reason
    assert score.score == pytest.approx(model.reasons[reason].score, abs=0.05)


def test_it_reads_the_notes_that_it_was_developed_on(model):
    notes = tomllib.loads((Path(__file__).parent / "development_notes.toml").read_text())
    right = [
        (model.score(Note(find_sections(text))).reason or "none") == reason
        for reason, texts in notes.items()
        for text in texts
    ]
    assert sum(right) >= 0.9 * len(right)


@pytest.mark.parametrize(
    "note",
    [
        story("Admitted for monitoring."),
        story("Septic shock and cardiac arrest were ruled out."),
        story("CAD s/p CABG. Hypertension. Diabetes."),
        Note({Section.PAST_HISTORY: "Cardiac arrest", Section.PHYSICAL_EXAM: "Septic shock"}),
    ],
)
def test_an_unclear_note_is_neutral_and_says_so(model, note):
    score = model.score(note)
    assert (score.model, score.score, score.reason) == ("starter", 1.5, None)
    assert "no clear reason" in score.remark


@pytest.mark.parametrize(
    ("base", "distractor"),
    [("Admitted for monitoring.", "cardiac arrest"), ("Has a stroke.", "an overdose")],
)
def test_a_denial_a_relative_an_old_event_or_a_contingency_moves_little(model, base, distractor):
    before = model.score(story(base)).score
    moved = {
        frame: abs(model.score(story(f"{base} {frame.format(distractor)}")).score - before)
        for frame in SET_ASIDE + NO_CUE
    }
    assert not {frame: by for frame, by in moved.items() if by >= 0.2}


def test_a_long_note_costs_the_encoder_no_more_and_keeps_its_reason(model):
    encoder, encoded = SentenceEncoder(model_folder(ENCODER, ENCODER_FILES)), []
    clauses = [f"she walked to the shop at {n} o'clock" for n in range(500)] + ["septic shock"]
    read = Reader.load(BUNDLED / READER_FILE).read(
        lambda texts: encoded.extend(texts) or encoder(texts), clauses
    )
    assert len(" ".join(encoded).split()) <= ENCODED_WORDS
    assert read[-1]["sepsis"] > 0.9


def test_a_note_past_the_limit_gets_no_number(model):
    with pytest.raises(NoteModelError, match="limit of 50,000 characters"):
        model.score(Note({Section.ASSESSMENT: "a " * 30_000}))


def test_once_cached_it_loads_with_no_network(model, monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address))
    assert load_note_model("starter").score(SICK) == model.score(SICK)
    assert not attempts


def test_the_encoder_is_not_imported_until_there_is_something_to_read():
    script = (
        "import sys; from scoring.notes import load_note_model; from scoring.chart import Note; "
        "model = load_note_model('starter', lazy=True); "
        "score = model.score(Note({'past medical history': 'COPD'})); "
        "print(model.version, score.score, 'numpy' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.startswith("starter-") and printed.endswith(" 1.5 False\n")


def test_without_its_encoder_no_note_is_scored_and_the_remedy_is_named(no_hub):
    with pytest.raises(InputError, match=r"all-MiniLM-L6-v2 .* `icu-risk models fetch`"):
        load_note_model("starter")
    lazy = load_note_model("starter", lazy=True)
    for _ in range(2):
        with pytest.raises(NoteModelError, match="models fetch"):
            lazy.score(story("Cardiac arrest."))
    assert lazy.version.startswith("starter-")


def test_a_model_that_the_site_named_is_never_done_without(no_hub):
    with pytest.raises(InputError, match="models/notes is not a folder here"):
        load_note_model("models/notes")


def test_it_is_refused_on_an_encoder_that_has_changed(model, tmp_path):
    shutil.copy(BUNDLED / READER_FILE, tmp_path)
    digest = read_manifest(BUNDLED).starter.encoder_digest
    manifest = (BUNDLED / "note_model.json").read_text().replace(digest, "another")
    (tmp_path / "note_model.json").write_text(manifest)
    with pytest.raises(InputError, match="differs from the one"):
        load_note_model(tmp_path)


@pytest.fixture
def folder_of_release_0_1(tmp_path):
    """As its `train starter` wrote it, but for the number of weights."""
    link = {"type": "fitted", "mean": 0.107435, "weight": 0.1, "span": [1.0, 2.0]}
    head = {"encoder": ENCODER, "encoder_digest": "e9", "layers": 4, "intercept": -3.9}
    old = {"kind": "starter", "link": link, "head": head | {"weights": [-0.2764, 1.8257]}}
    file = {"format": 1, "features": [], "provenance": {"data": ["eICU"]}, "model": old}
    (tmp_path / "note_model.json").write_text(json.dumps(file))
    return tmp_path


def test_a_starter_that_release_0_1_trained_opens_as_this_one(model, folder_of_release_0_1):
    opened = load_note_model(folder_of_release_0_1)
    assert (opened.version, opened.score(SICK)) == (model.version, model.score(SICK))


def test_a_starter_that_release_0_1_fetched_serves_this_one_offline(
    model, folder_of_release_0_1, request
):
    for name in ENCODER_FILES:
        (folder_of_release_0_1 / name).symlink_to(model_folder(ENCODER, ENCODER_FILES) / name)
    request.getfixturevalue("no_hub")
    fetched = load_note_model(folder_of_release_0_1)
    assert (fetched.version, fetched.score(SICK)) == (model.version, model.score(SICK))
