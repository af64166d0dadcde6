import shutil

import pytest
from msgspec.structs import replace

from scoring.assessor import NoNoteModel
from scoring.errors import InputError
from scoring.grace.model import PUBLISHED, Link
from scoring.model_folder import ModelFile, write_model
from scoring.models import load_assessor
from scoring.notes import find_note_model, version
from scoring.notes.version import PACKAGE, classifier_code, starter_code


def changed(tmp_path, name, addition):
    """Return whether the starter's version, and a classifier's, change with that file."""
    copy = shutil.copytree(PACKAGE, tmp_path / "notes", ignore=shutil.ignore_patterns("*.pyc"))
    with (copy / name).open("a") as file:
        file.write(addition)
    return starter_code(copy) != starter_code(), classifier_code(copy) != classifier_code()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("starter.py", (True, False)),
        ("a_new_rule.py", (True, False)),
        ("data/reasons.csv", (True, False)),
        ("data/a_new_table.toml", (True, False)),
        ("longformer.py", (False, True)),
        ("text.py", (True, True)),
        ("attributions.py", (False, False)),
    ],
)
def test_a_version_changes_with_the_code_and_tables_that_its_model_uses(tmp_path, name, expected):
    assert changed(tmp_path, name, "\nUNSURE = 0.9\n") == expected


def test_a_comment_or_a_docstring_changes_no_version(tmp_path):
    assert changed(tmp_path, "text.py", '\n\n# Why.\n"""What."""\n') == (False, False)


def test_a_classifier_keeps_the_version_that_release_0_2_gave_it(tmp_path):
    """So a calibration made with it holds.

    If a change to its code cannot change a result, put the new fingerprint in
    `EQUAL_TO_RELEASE_0_2`. If it can, delete that and this, and tell users to recalibrate.
    """
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    assert classifier_code() == version.EQUAL_TO_RELEASE_0_2
    assert find_note_model(tmp_path).version == "site-200c4fc0"


def served(folder, fitted_with, notes):
    later_days = Link(intercepts={2: -7.0}, slope=0.06, calibrated=True)
    model = replace(PUBLISHED, calibrated=True, note_version=fitted_with, links=(later_days,))
    write_model(folder / "grace_icu.json", ModelFile(features=[], provenance={}, model=model))
    assessor = load_assessor(folder, notes)
    assert (assessor.notes, assessor.grace_icu.nomogram) == (notes, model.nomogram)
    return {part.calibrated for part in (assessor.grace_icu, *assessor.grace_icu.links)}


@pytest.mark.parametrize("earlier", ["starter-c48e2231", "starter-2-0a1b2c3d", "starter-0a.1b"])
def test_a_calibration_with_an_earlier_starter_opens_as_not_calibrated(tmp_path, earlier, caplog):
    starter = find_note_model("starter")
    assert (served(tmp_path, starter.version, starter), caplog.text) == ({True}, "")
    assert served(tmp_path, earlier, starter) == {False}
    assert "icu-risk calibrate" in caplog.text


def test_a_calibration_opens_with_new_code_for_its_classifier_but_no_other_model(tmp_path):
    assert served(tmp_path, "site-1234", NoNoteModel("", "site-1234.ab")) == {False}
    assert served(tmp_path, "starter-c48e2231", NoNoteModel("off")) == {True}
    for fitted_with, other in ("site-1234", "site-5678"), ("starter-2-0a1b2c3d", "none"):
        with pytest.raises(InputError, match="was fitted with the note model"):
            served(tmp_path, fitted_with, NoNoteModel("", other))
