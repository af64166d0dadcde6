"""What the `train` commands share, and the two that make a starter, on a part of the eICU demo."""

import sys

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from scoring.assessment import GraceScore
from scoring.chart import Note, Section
from scoring.errors import InputError
from scoring.grace.model import PUBLISHED
from scoring.models import load_assessor
from scoring.notes import load_note_model
from tests.note_models import save_classifier, starter
from tests.parts import open_data
from training import datasets
from training.notes import reason_reader
from training.studies.plos import nested, selection

pytestmark = pytest.mark.slow


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_the_bundled_models_are_rebuilt_as_a_folder_that_serves(monkeypatch, tmp_path):
    starter()
    every_day = datasets.read_cases(open_data("eicu-demo"), last_day=2)
    cases = [case for case in every_day if case.died_in_hospital or int(case.stay) % 7 == 0]
    monkeypatch.setattr(datasets, "read_cases", lambda *_: cases)
    monkeypatch.setattr(nested, "OUTER_FOLDS", 2)
    monkeypatch.setattr(selection, "INNER_FOLDS", 2)
    monkeypatch.setattr(reason_reader, "VARIANTS", 0)

    result = run("train", "bundled", open_data("eicu-demo"), "--out", tmp_path)

    assert result.exit_code == 0, result.output
    rebuilt, shipped = (
        load_assessor(tmp_path, load_note_model(tmp_path)),
        load_assessor(None, starter()),
    )
    assert all(rebuilt.versions[name] != shipped.versions[name] for name in rebuilt.versions)
    assessments = (rebuilt.assess(case.chart) for case in cases if case.chart.note)
    scored = next(each for each in assessments if isinstance(each.grace_icu, GraceScore))
    assert scored.grace_icu.note.model == "starter"
    assert rebuilt.notes.reasons == shipped.notes.reasons
    assert rebuilt.notes.score(Note({Section.CHIEF_COMPLAINT: "DKA"})).reason == "ketoacidosis"
    assert [list(link.intercepts) for link in rebuilt.grace_icu.links] == [[2]]
    assert rebuilt.grace_icu.nomogram == PUBLISHED.nomogram


@pytest.mark.parametrize(
    ("command", "file"),
    [("bundled", "plos.json"), ("bundled", "note_model.json"), ("starter", "note_model.json")],
)
def test_a_site_s_own_model_is_not_written_over(command, file, tmp_path):
    (tmp_path / file).write_text("a site's own")
    result = run("train", command, tmp_path, "--out", tmp_path)

    assert f"already holds a {file}" in result.output
    assert (tmp_path / file).read_text() == "a site's own"


@pytest.mark.parametrize("command", ["notes", "plos", "grace-icu"])
def test_an_export_is_read_with_the_site_s_settings(command, monkeypatch, tmp_path):
    def read_cases(path, site=None):
        raise InputError(f"read with {site and list(site.icu_units)}")

    monkeypatch.setattr(datasets, "read_cases", read_cases)
    (config := tmp_path / "site.toml").write_text('note_model = "none"\n[site]\nicu_units = ["4W"]')
    base = ["--base", save_classifier(tmp_path / "base", head=False)] if command == "notes" else []

    result = run("train", command, tmp_path, "--out", tmp_path / "out", "--config", config, *base)

    assert "read with ['4W']" in result.output


def test_a_folder_that_cannot_be_written_is_refused_before_the_data_is_read(tmp_path):
    (tmp_path / "file").touch()
    result = run("train", "plos", tmp_path, "--out", tmp_path / "file" / "out")

    assert result.output.startswith("Error: cannot write")


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "joblib", None)
    result = run("train", "plos", tmp_path, "--out", tmp_path)

    assert result.output == "Error: joblib is missing: install icu-risk with its `train` extra\n"
