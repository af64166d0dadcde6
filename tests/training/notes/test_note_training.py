"""The notes and outcomes here are synthetic: they test the machinery, not accuracy."""

import random

import polars as pl
import pytest
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, Trainer

from cds_service.cli.train_notes import _show
from scoring.chart import Section
from scoring.errors import InputError
from scoring.grace.model import AXES, PUBLISHED
from scoring.notes import load_note_model
from scoring.notes.folder import ENCODER_FILES, model_folder
from tests.note_models import explanation, save_classifier, starter
from training.models.provenance import stays_seen
from training.notes.finetune import fine_tune, split_patients
from training.notes.linking import fit_link, grace_risk
from training.notes.recipe import Recipe
from training.notes.starter import ENCODER
from training.stats.metrics import auroc
from training.tables import splits
from training.tables.columns import DIED, deaths
from training.tables.stays import DESCRIPTION, notes_of

pytestmark = pytest.mark.slow

GRAVE = ("septic shock", "cardiac arrest", "coma", "liver failure")
MILD = ("palpitations", "high sugar", "overdose", "asthma")
IN_COHORT = {"age": 80, "readmission": 0, "map_mean": 80, "spo2_min": 95} | {
    f"grace_{name}": axis.reference for name, axis in AXES.items() if name != "note_score"
}


def stays(count, complaint=lambda patient, died: (GRAVE if died else MILD)[patient // 2 % 4]):
    """Two stays for each patient, alike in all but their id."""
    rows = [
        dict.fromkeys(("readable", "note_readable", "grace_scorable"), True)
        | {"exclusions": ["none"], "digest": f"digest-{stay}"}
        | {"dataset": "synthetic", "stay": str(stay), "patient": str(stay // 2), DIED: died}
        | {"note": {Section.CHIEF_COMPLAINT: complaint(stay // 2, died), Section.PAST_HISTORY: "-"}}
        | IN_COHORT
        for stay in range(count)
        for died in [random.Random(stay // 2).random() < 0.4]
    ]
    return pl.DataFrame(rows, schema=DESCRIPTION | dict.fromkeys(IN_COHORT, pl.Float64))


def served_auroc(folder, table):
    model = load_note_model(folder)
    return auroc(deaths(table), [model.score(note).probability for note in notes_of(table)])


@pytest.fixture(scope="module")
def small_encoder(tmp_path_factory):
    """The first layer of a real one."""
    starter()
    source, folder = model_folder(ENCODER, ENCODER_FILES), tmp_path_factory.mktemp("encoder")
    AutoModel.from_pretrained(source, num_hidden_layers=1).save_pretrained(folder)
    AutoTokenizer.from_pretrained(source).save_pretrained(folder)
    return str(folder)


def test_a_real_encoder_learns_and_is_served_by_its_own_link(small_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("training.notes.finetune.CHECKPOINTS_PER_RUN", 2)
    table = stays(240)
    recipe = Recipe(small_encoder, learning_rates=(1e-3,))
    provenance = fine_tune(table, recipe, tmp_path)
    assert provenance["figures"]["note_alone"]["auroc"].value == served_auroc(tmp_path, table) == 1
    model = load_note_model(tmp_path)
    assert model.kind == "site" and model.link.weight > 0
    assert not list(tmp_path.glob("checkpoints*"))
    assert len(stays_seen(tmp_path / "note_model.json")) == 216
    assert "with this hospital's note model" in explanation(tmp_path, tmp_path)


def test_a_model_for_each_section_ranks_the_sections(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("training.notes.finetune.CHECKPOINTS_PER_RUN", 2)
    base = str(save_classifier(tmp_path / "base", head=False, num_hidden_layers=1))
    same_exam = pl.lit("fever").alias(Section.PHYSICAL_EXAM.value)
    table = stays(240).with_columns(pl.col("note").struct.with_fields(same_exam))
    recipe = Recipe(base, learning_rates=(1e-2,), each_section=True)
    provenance = fine_tune(table, recipe, tmp_path / "out")
    ranked = {section: found["auroc"].value for section, found in provenance["sections"].items()}
    assert list(ranked) == [Section.CHIEF_COMPLAINT, Section.PHYSICAL_EXAM]
    assert ranked[Section.CHIEF_COMPLAINT] > 0.9 > ranked[Section.PHYSICAL_EXAM]
    _show(provenance, tmp_path / "out")
    assert "physical exam" in capsys.readouterr().out


def test_the_search_keeps_the_best_learning_rate(tmp_path):
    base = str(save_classifier(tmp_path / "base", head=False, num_hidden_layers=1))
    table, recipe = stays(240), Recipe(base, learning_rates=(1e-9, 1e-2, 2e-9))
    provenance = fine_tune(table, recipe, tmp_path / "out")
    assert provenance["learning_rate"] == 1e-2
    assert provenance["validation_auroc"]["2e-09"] < served_auroc(tmp_path / "out", table) == 1


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    base = str(save_classifier(tmp_path / "base", head=False, num_hidden_layers=1))
    table, recipe = stays(240), Recipe(base, learning_rates=(1e-3,))
    steps, training_step = [], Trainer.training_step

    def step(*arguments):
        steps.append(1)
        if len(steps) == 15:
            raise KeyboardInterrupt
        return training_step(*arguments)

    fine_tune(table, recipe, tmp_path / "whole")
    monkeypatch.setattr(Trainer, "training_step", step)
    with pytest.raises(KeyboardInterrupt):
        fine_tune(table, recipe, tmp_path / "resumed")
    fine_tune(table, recipe, tmp_path / "resumed")
    assert len(steps) == 15 + 12  # 24 steps in all, and the last checkpoint was at step 12
    whole, resumed = (load_file(tmp_path / f / "model.safetensors") for f in ("whole", "resumed"))
    assert all(whole[name].equal(resumed[name]) for name in whole)


def test_patients_are_split_80_10_10():
    parts = split_patients(stays(400), Recipe())
    patients = [set(part["patient"]) for part in parts]
    assert [len(group) for group in patients] == [160, 20, 20]
    assert len(set.union(*patients)) == 200


def test_no_patient_that_the_study_validates_on_is_learned_from():
    """Every fourth patient has a late stay, and some of those an earlier one at the age of 60."""
    stay = pl.col("stay").cast(int)
    table = stays(1200).with_columns(
        year=pl.when((stay % 8 == 0) | (stay % 16 == 1)).then(2018).otherwise(2012),
        age=pl.when(stay % 16 == 9).then(60.0).otherwise("age"),
    )
    development, temporal = splits.temporal_split(table.filter(age=80), 2017)
    internal = splits.random_split(development, 0.1).validation

    training, validation, _ = split_patients(table, Recipe(all_stays=True, temporal_from=2017))

    assert set(temporal["patient"]).isdisjoint([*training["patient"], *validation["patient"]])
    assert set(internal["patient"]).isdisjoint(training["patient"])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (stays(40), "validation set has . deaths"),
        (stays(40, lambda *_: "none"), "no stay has both a note and a hospital outcome"),
        (stays(40).with_columns(pl.lit(False).alias(DIED)), "has a single class"),
    ],
)
def test_data_that_cannot_teach_is_refused(table, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        fine_tune(table, Recipe(), tmp_path)


def test_the_link_gives_no_weight_to_a_model_that_is_wrong():
    table = stays(100)
    right = 0.1 + 0.2 * deaths(table)
    assert (fit_link(table, right).weight, fit_link(table, 0.4 - right).weight) == (1, 0)


def test_the_link_gives_no_weight_on_evidence_that_chance_would_give():
    table = stays(100)
    assert fit_link(table, 0.1 + 0.001 * deaths(table)).weight == 0


def test_the_risk_that_links_are_fitted_on_is_the_served_one():
    values = {name: axis.reference for name, axis in AXES.items()} | {"note_score": 3}
    assert grace_risk(stays(1), 3.0) == pytest.approx([PUBLISHED.nomogram.risk(values)])


@pytest.mark.parametrize(
    ("if_died", "if_not", "word"),
    [("Pt expired.", "", "expired"), ("", "Stable at discharge.", "discharge")],
)
def test_notes_that_give_away_the_outcome_are_refused(if_died, if_not, word):
    table = stays(
        400, lambda patient, died: f"fever. {(if_not, if_died)[died] * (patient % 3 == 0)}"
    )
    with pytest.raises(InputError, match=f'give away the outcome: "{word}"'):
        split_patients(table, Recipe())


def test_an_outcome_word_that_tells_nothing_is_allowed():
    table = stays(400, lambda patient, died: "fever. " + "Her father died." * (patient % 3 == 0))
    assert sum(map(len, split_patients(table, Recipe()))) == 400
