import os
import pickle

import pytest
import torch
from click.testing import CliRunner
from transformers.dynamic_module_utils import create_dynamic_module

from cds_service.cli import main
from scoring.notes import load_note_model
from scoring.notes.text import chunks
from scoring.risks import MORTALITY
from tests.note_models import (
    CHECKPOINT,
    SICK,
    explanation,
    save_classifier,
    save_tokenizer,
    starter,
)

UNDER_TRANSFORMERS_4 = 0.6690467
"""The fixture's probability for `SICK`, from the process that saved it."""


def run(*arguments, **environment):
    return CliRunner(env=environment).invoke(main, ["models", *map(str, arguments)])


def run_import(checkpoint, folder):
    tokenizer = save_tokenizer(folder / "tokenizer")
    return run("import", checkpoint, "--tokenizer", tokenizer, "--out", folder / "out")


def test_an_imported_checkpoint_scores_as_it_did_when_it_was_saved(tmp_path):
    assert b"cuda:0" in CHECKPOINT.read_bytes()
    assert "grace-icu-" in run_import(CHECKPOINT, tmp_path).output
    model = load_note_model(tmp_path / "out")
    assert model.probabilities(chunks(SICK)) == pytest.approx([UNDER_TRANSFORMERS_4], abs=1e-6)
    assert (model.score(SICK).model, model.score(SICK).score) == ("grace-icu", 7)
    assert "with its authors' note model" in explanation(tmp_path / "out", tmp_path)
    assert "already holds a model.safetensors" in run_import(CHECKPOINT, tmp_path).output


class Payload:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize(
    ("function", "argument"),
    [(os.mkdir, "{}"), (exec, "import os; os.mkdir({!r})")],
)
def test_code_in_a_pickle_is_not_run(tmp_path, function, argument):
    trace, checkpoint = tmp_path / "trace", tmp_path / "model.pt"
    torch.save(Payload(function, argument.format(str(trace))), checkpoint)
    result = run_import(checkpoint, tmp_path)
    assert result.exit_code == 1 and "no part of a model" in result.output
    assert not trace.exists() and not (tmp_path / "out").exists()
    torch.load(checkpoint, weights_only=False)  # the usual way to read it
    assert trace.exists()


def test_a_function_of_transformers_itself_is_not_run(tmp_path):
    trace, checkpoint = tmp_path / "trace", tmp_path / "model.pt"
    torch.save(Payload(create_dynamic_module, str(trace)), checkpoint)
    assert run_import(checkpoint, tmp_path).exit_code == 1
    assert not trace.exists()


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Too many downloads</html>", pickle.dumps({}), CHECKPOINT.read_bytes()[:50_000]],
    ids=["empty", "web page", "plain pickle", "cut short"],
)
def test_a_file_that_is_no_checkpoint_is_named(tmp_path, content):
    (tmp_path / "model.pt").write_bytes(content)
    result = run_import(tmp_path / "model.pt", tmp_path)
    assert "model.pt is not a whole model" in result.output


def test_weights_without_their_model_are_refused(tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "model.pt")
    assert "not a whole Longformer" in run_import(tmp_path / "model.pt", tmp_path).output


def test_a_fetched_starter_is_the_same_model_in_one_folder(tmp_path):
    bundled = starter()
    assert run("fetch", "--out", tmp_path).output.startswith(f"{bundled.version} is ready")
    assert (tmp_path / "model.safetensors").is_file()
    assert load_note_model(tmp_path).score(SICK) == bundled.score(SICK)


def test_the_list_names_each_model_and_where_it_is_from(tmp_path):
    folder = save_classifier(tmp_path)
    rows = [row.split() for row in run("list", ICU_RISK_NOTE_MODEL=str(folder)).output.splitlines()]
    assert ["grace_icu", MORTALITY.load(None).version, "bundled"] in rows
    assert ["note", load_note_model(folder, lazy=True).version, str(folder)] in rows
