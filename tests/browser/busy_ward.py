"""Sixty synthetic patients with long names, served to a browser beside an EHR to sign in to."""

from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import cycle

from msgspec.structs import replace

from cds_service.demo import ward
from cds_service.store import SITE, Scope, TrackedStay
from fhir_mapping import Site, read_charts
from scoring.chart import Unread
from scoring.grace.model import PUBLISHED
from tests.cds_service.pages.hospital import hospital_in
from tests.serving import hosting

GIVEN = ["Maria de los Ángeles", "Oluwadamilare", "Jo", "Venkatanarasimharajuvaripeta", "Zoë"]
FAMILY = ["Synthétique-Featherstonehaugh", "Testwolfeschlegelsteinhausenbergerdorff", "Øxample"]
UNITS = ["Medical ICU", "Cardiothoracic and Transplant Intensive Care"]
UNREAD = Unread("lactate", "Observation/9", "specimen_clotted_please_recollect_and_resend_urgently")


@contextmanager
def served(folder, **settings):
    """Yields the hospital. To a browser, its localhost and the EHR's 127.0.0.1 are two sites."""

    def app(environ, start_response):
        return hospital.app(environ, start_response)

    with hosting(app) as address:
        url = address.replace("127.0.0.1", "localhost")
        with hospital_in(folder, public_url=url, **settings) as hospital:
            hospital.url = url
            yield hospital


def sign_in(page, hospital):
    page.goto(f"{hospital.url}/smart/launch?iss={hospital.server}")


def fill(hospital, folder, patients=60):
    """Admit the demo's patients again and again. Returns their revisions."""
    now, service, revisions = datetime.now(UTC), hospital.service, []
    calibrated = replace(PUBLISHED, calibrated=True)
    service.assessor = service.assessor.with_models(grace_icu=calibrated)
    files = ward.export(folder / "ward", now)
    charts = [each.chart(stay) for each in read_charts(files, Site(), now) for stay in each.stays()]
    charts.sort(key=lambda chart: chart.stay.patient)
    for number, chart in zip(range(patients), cycle(charts)):
        family = FAMILY[number % len(FAMILY)]
        stay = replace(
            chart.stay,
            patient=f"p{number}",
            name=f"{GIVEN[number % len(GIVEN)]} {family}",
            family_name=family,
            record_number=f"E00{7_654_300 + number}",
            unit=UNITS[number % len(UNITS)],
            bed=f"Bed {number + 1}",
        )
        own = replace(chart, stay=stay, unread=(UNREAD,) if number % 7 == 3 else ())
        assessment = service.assessor.assess(own)
        with service.store.write() as tx:
            saved = tx.assessments.save(Scope(SITE, hospital.server), own, assessment)
            scored = stay.due < now
            tracked = TrackedStay(stay=stay, on_ward=True, comfort_care=own.comfort_care)
            tx.ward.put(
                hospital.server, replace(tracked, assessment_id=saved.id if scored else None)
            )
        hospital.ehr.may_read.add(stay.patient)
        revisions.append(saved)
    hospital.take_census(*hospital.ehr.may_read, "still-to-be-read")
    return revisions
