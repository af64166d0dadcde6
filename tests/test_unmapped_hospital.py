"""Real stays with only local flowsheet ids and no code map, against the same stays as coded."""

import json
import re
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from tests import local_names
from tests.cds_service.schedule.hospital import watching
from tests.ehr import HOOK, hook_call, service_client, stored, topics
from tests.fhir_server import running_server
from tests.resources import START

pytestmark = pytest.mark.integration

NAMES = local_names.read_names()
SAMPLE = 2
_TIME = re.compile(r"\d{4}-\d\d-\d\d(T[\d:]+[-+]\d\d:\d\d)?(?=\")")


def score(path):
    arguments = ["score", str(path), "--format", "json"]
    result = CliRunner().invoke(main, arguments, env={"ICU_RISK_NOTE_MODEL": "none"})
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    return score(local_names.write_demo(tmp_path_factory.mktemp("coded") / "demo.ndjson"))


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return score(local_names.write_demo(tmp_path_factory.mktemp("local") / "demo.ndjson", NAMES))


def test_most_risks_are_as_coded_and_none_is_silently_wrong(coded, local):
    found = Counter(verdict for _, verdict in local_names.verdicts(coded, local))
    assert found.total() > 100
    assert found["close"] >= 0.8 * found.total()
    assert found["wrong"] == 0


@pytest.mark.parametrize(
    ("style", "patients"), [("meditech", ["9c3ebb7e"]), ("uk", ["4c48ec6f", "9111ccb1"])]
)
def test_other_styles_of_name_on_the_stays_that_depend_most_on_them(
    coded, tmp_path, style, patients
):
    names = local_names.read_names(local_names.EPIC_STYLE.with_stem(f"local_names_{style}"))
    theirs = [result for result in coded if result["patient"].startswith(tuple(patients))]
    ids = {result["patient"] for result in theirs}
    local = score(local_names.write_demo(tmp_path / "demo.ndjson", names, ids))
    assert {verdict for _, verdict in local_names.verdicts(theirs, local)} <= {"close", "covered"}
    assert len(ids) == len(patients)


@pytest.fixture(scope="module")
def sample(local):
    """Ventilated patients with both risks and a single ICU stay, each with their resources."""
    stays = Counter(result["patient"] for result in local)
    chosen = [
        result
        for result in local
        if stays[result["patient"]] == 1
        and result["grace_icu"]["status"] == result["plos"]["status"] == "scored"
        and result["grace_icu"]["inputs"]["ventilation"]["value"]
    ][:SAMPLE]
    assert len(chosen) == SAMPLE
    return [
        (result, list(local_names.demo_resources(NAMES, [result["patient"]]))) for result in chosen
    ]


def in_icu_since(start, result, resources):
    """Return the record moved in time, so that its ICU stay began at `start` and goes on."""
    shift = start - datetime.fromisoformat(result["icu_start"])

    def moved(match):
        if match[1]:
            return (datetime.fromisoformat(match[0]) + shift).isoformat()
        return (datetime.fromisoformat(match[0]) + timedelta(days=shift.days)).date().isoformat()

    hour_26 = start + timedelta(hours=26)
    for resource in json.loads(_TIME.sub(moved, json.dumps(resources))):
        resource.pop("deceasedDateTime", None)
        if resource["resourceType"] == "Encounter":
            begun, ended = map(
                datetime.fromisoformat, map(resource["period"].get, ("start", "end"))
            )
            if begun > hour_26:
                continue
            if ended > hour_26:
                del resource["period"]["end"]
                resource["status"] = "in-progress"
        yield resource


def risks(assessment):
    return pytest.approx([assessment.grace_icu.risk, assessment.plos.risk], abs=1e-4)


def test_a_hook_gives_the_risks_of_the_file(sample, tmp_path):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=26)
    with (
        running_server(page_size=1000) as server,
        service_client(tmp_path, no_auth=True, fhir_servers=[{"url": server.base}]) as client,
    ):
        for result, resources in sample:
            server.load(in_icu_since(start, result, resources))
            call = hook_call(result["patient"], fhirServer=server.base)
            assert topics(client.post(HOOK, json=call))
            with stored(client) as tx:
                [saved] = tx.assessments.of_patient(result["patient"])
            assert [result["grace_icu"]["risk"], result["plos"]["risk"]] == risks(saved.assessment)


def test_the_scheduler_gives_the_risks_of_the_file(sample, tmp_path):
    with running_server(page_size=1000) as server:
        for result, resources in sample:
            server.load(in_icu_since(START, result, resources))
        with watching(server, tmp_path) as watch:
            watch.at(26)
            for result, _ in sample:
                [saved] = watch.revisions(result["patient"])
                expected = [result["grace_icu"]["risk"], result["plos"]["risk"]]
                assert expected == risks(saved.assessment)
