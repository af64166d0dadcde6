import shutil

import pytest

from scoring.notes import version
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


def test_a_classifier_keeps_the_version_that_release_0_2_gave_it():
    """So a calibration made with it holds.

    If a change to its code cannot change a result, put the new fingerprint in
    `EQUAL_TO_RELEASE_0_2`. If it can, delete that and this, and tell users to recalibrate.
    """
    assert classifier_code() == version.EQUAL_TO_RELEASE_0_2
