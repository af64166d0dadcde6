import pytest
import requests

from tests.cds_service.schedule.hospital import SUPPLIED, UNITS, watching


@pytest.fixture
def ehr(fhir_server):
    """Each test has patients of its own, and leaves no Encounter for the next one's census."""
    fhir_server.load(UNITS)
    yield fhir_server
    for encounter in fhir_server.search("Encounter"):
        requests.delete(f"{fhir_server.base}/Encounter/{encounter['id']}", timeout=10)


@pytest.fixture
def watch(ehr, tmp_path):
    with watching(ehr, tmp_path) as watch:
        yield watch


@pytest.fixture
def watch_supplied(ehr, tmp_path):
    with watching(ehr, tmp_path, site=SUPPLIED) as watch:
        yield watch
