"""The part of a note model's version that names its code and its tables.

Comments, docstrings and layout are left out, so that a change to them keeps a site's calibration.
"""

import ast
import tomllib
from functools import cache
from pathlib import Path

from scoring.grace.model import NEUTRAL_NOTE_SCORE
from scoring.model_folder import fingerprint

PACKAGE = Path(__file__).parent
SHARED_CODE = {"model.py", "text.py", "tokens.py"}
CLASSIFIER_CODE = {"classifier.py", "encoder.py", "link.py", "longformer.py"}
NO_PART_OF_A_SCORE = {"__init__.py", "attributions.py", "folder.py", "treatments.py", "version.py"}
"""Any file that is in none of these sets is the starter's."""

EQUAL_TO_RELEASE_0_2 = "03874a52"
"""The classifiers' code that gives that release's results, and so keeps its versions."""


def starter_version(parameters: object) -> str:
    return f"starter-{fingerprint(parameters)}.{starter_code()}"


def classifier_version(kind: str, parameters: object) -> str:
    version, code = f"{kind}-{fingerprint(parameters)}", classifier_code()
    return version if code == EQUAL_TO_RELEASE_0_2 else f"{version}.{code}"


def is_same_model(version: str, other: str) -> bool:
    """Return whether both are the starter, or one classifier under two releases' code."""
    if version.startswith("starter-") and other.startswith("starter-"):
        return True
    return version.partition(".")[0] == other.partition(".")[0]


@cache
def starter_code(package: Path = PACKAGE) -> str:
    others = CLASSIFIER_CODE | NO_PART_OF_A_SCORE
    code = [path for path in package.glob("*.py") if path.name not in others]
    return _fingerprint([*code, *package.glob("data/[!.]*")])


@cache
def classifier_code(package: Path = PACKAGE) -> str:
    return _fingerprint([package / name for name in SHARED_CODE | CLASSIFIER_CODE])


def _fingerprint(paths: list[Path]) -> str:
    return fingerprint([NEUTRAL_NOTE_SCORE, *map(_content, sorted(paths))])


def _content(path: Path) -> object:
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".toml":
        return ascii(tomllib.loads(text))
    return _syntax(ast.parse(text)) if path.suffix == ".py" else text


def _syntax(node: object) -> object:
    """Unlike `ast.dump`, this omits empty fields, of which each version of Python has more."""
    if isinstance(node, list):
        return [_syntax(each) for each in node if not _is_docstring(each)]
    if isinstance(node, ast.AST):
        fields = {
            name: _syntax(value) for name, value in vars(node).items() if name in node._fields
        }
        return type(node).__name__, {name: value for name, value in fields.items() if value}
    return None if node is None else ascii(node)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
