"""The manual's links lead somewhere, and its reference tables are complete."""

import re
from pathlib import Path

import click
import pytest

from cds_service.cli import main
from fhir_mapping.terminology.concepts import known_concepts
from scoring.assessment import Cause, Status

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
MANUAL = sorted(DOCS.rglob("*.md"))
CODE_FOLDERS = ("cds_service", "deploy", "fhir_mapping", "icu_risk", "scoring", "training")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def names_in(page):
    return set(re.findall(r"`([^`]+)`", prose(DOCS / page)))


@pytest.mark.parametrize("page", [*MANUAL, *sorted(ROOT.glob("*.md"))], ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


def test_the_index_leads_to_every_page():
    index = DOCS / "README.md"
    assert {DOCS / link.partition("#")[0] for link in links(index)} == set(MANUAL) - {index}


def test_the_pages_that_the_source_names_exist():
    files = [ROOT / "compose.yaml", *(f for name in CODE_FOLDERS for f in (ROOT / name).rglob("*"))]
    named = {
        link
        for file in files
        if file.suffix in (".py", ".toml", ".html", ".yml", ".yaml", ".service")
        for link in re.findall(r"docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(encoding="utf-8"))
    }
    assert named
    assert [link for link in named if not resolves(link, ROOT / "README.md")] == []


def test_every_concept_of_a_code_map_is_listed():
    scores = {name for name in known_concepts() if name.startswith("score:")}
    ends = {"score:0", f"score:{len(scores) - 1}"}
    assert (set(known_concepts()) - scores | ends) - names_in("mapping.md") == set()


def test_every_status_and_cause_of_a_missing_number_is_listed():
    assert {*Cause, *Status} - {Status.SCORED} - names_in("scores.md") == set()


def unknown_words(line):
    """Return the subcommands and options of a command line that the program does not have."""
    command, context = main, click.Context(main)
    words = line.split()
    while isinstance(command, click.Group) and words:
        name = words.pop(0)
        command = command.get_command(context, name)
        if command is None:
            return [name]
    options = {name for each in command.get_params(context) for name in each.opts}
    return [word for word in words if word.startswith("--") and word not in options]


def test_every_command_and_option_exists():
    text = "\n".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *MANUAL])
    code = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"^icu-risk ([^#\n]+)", code, re.MULTILINE)
    lines += re.findall(r"(?:`|^    )icu-risk ([^`\n]+)", text, re.MULTILINE)
    assert len(lines) > 40
    assert {line: words for line in lines if (words := unknown_words(line))} == {}
