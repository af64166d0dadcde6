"""What the scheduler asks of the EHR over a synthetic ten-day stay, on a simulated clock."""

import math
import re
import time
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.inputs import MEASURES, note_text, record
from cds_service.auth.backend_services import own_client
from cds_service.schedule.scheduler import Scheduler
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.settings.schedule import ScheduleSettings
from fhir_mapping.live import census
from tests import resources as fhir
from tests.cds_service.schedule.hospital import COMFORT_CARE, UNITS, admitted, lactate, order
from tests.fhir_server import running_server
from tests.resources import START
from tests.vendors import Epic, Oracle, Plain

DAYS, BEDS, PATIENT = 10, 20, "bench-0"
MOST_REQUESTS, MOST_MEGABYTES = 160, 4.5
HOUR = timedelta(hours=1)
VITAL_SIGNS = [m for m in MEASURES if m.category == "vital-signs" and m.code != "8478-0"]
LATE_RESULT_HOUR = 26.5
SERVERS = {
    "a plain server": (Plain, {}, "encounters"),
    "a plain server without _lastUpdated": (Plain, {"last_updated": False}, "encounters"),
    "the Epic stand-in": (Epic, {}, "List/icu"),
    "the Oracle Health stand-in": (Oracle, {}, "census.csv"),
}
_CENSUS = re.compile(r"/List/|/Encounter\?status=in-progress")


class Traffic(NamedTuple):
    """Requests and megabytes are for one bed and one day, with its share of the ward's."""

    server: str
    requests: float
    ward_requests: float
    megabytes: float
    scored_after: timedelta
    comfort_care_after: timedelta
    revisions: int

    def __str__(self):
        met = self.requests <= MOST_REQUESTS and self.megabytes <= MOST_MEGABYTES
        return (
            f"The scheduler on {self.server}, for each of {BEDS} beds and each day\n"
            f"    {self.requests:.0f} requests ({self.ward_requests:.0f} of them its share of the"
            f" ward's) and {self.megabytes:.2f} MB: target {MOST_REQUESTS} and {MOST_MEGABYTES},"
            f" {'met' if met else 'MISSED'}\n"
            f"    scored {self.scored_after} after hour 24, {self.revisions} revisions;"
            f" comfort care listed after {self.comfort_care_after}"
        )


def figures(folder, peer=None):
    for number, name in enumerate(SERVERS):
        (own := folder / str(number)).mkdir()
        yield measure(name, own)


def measure(name, folder, days=DAYS):
    """Follow one bed from admission. The census is counted apart, on a full ward."""
    stand_in, options, source = SERVERS[name]
    source = str(folder / source) if source.endswith(".csv") else source
    clock = SimpleNamespace(now=START)
    # The client's caches of Locations and of the CapabilityStatement must age by that clock too.
    simulated = SimpleNamespace(monotonic=lambda: clock.now.timestamp(), sleep=time.sleep)
    with (
        running_server() as real,
        stand_in(real, clock=lambda: clock.now, **options) as ehr,
        patch("fhir_mapping.client.memory.time", simulated),
    ):
        settings = Settings(
            mode="live",
            database_url=f"sqlite:///{folder}/store.db",
            note_model="none",
            fhir_servers=[ehr.settings(folder, census=source, write_back=ehr.write_back)],
            schedule={"write_back_codes": ehr.write_back_codes},
        )
        _admit(real, [PATIENT], folder)
        with closing(Service(settings)) as service:
            found = _follow(service, real, clock, days)
        sent = [each for each in ehr.log if ehr.base_path in each.path]
        statements = [each for each in sent if each.path.endswith("/metadata")]
        own = [each for each in sent if each not in statements and not _CENSUS.search(each.path)]
        _admit(real, [PATIENT, *(f"bed-{bed}" for bed in range(1, BEDS))], folder)
        one_census = _one_census(ehr, settings)
    censuses = 24 * 60 / ScheduleSettings().census_minutes

    def daily(amount):
        ward = amount(one_census) * censuses + amount(statements) / days
        return amount(own) / days + ward / BEDS, ward / BEDS

    megabytes, _ = daily(lambda log: sum(each.size for each in log) / 1e6)
    return Traffic(name, *daily(len), megabytes, *found)


def _admit(real, patients, folder):
    entries = [{"item": fhir.ref(f"Patient/{patient}")} for patient in patients]
    (folder / "census.csv").write_text("\n".join(["patient_id", *patients]))
    # Oracle Health does not time an Encounter's places, so it must itself be the ICU stay.
    icu_stay = [fhir.coded(fhir.SNOMED, "305351004")]
    stays = (each for patient in patients for each in admitted(patient, type=icu_stay))
    real.load_as_dated(
        _filed([*UNITS, *stays, fhir.resource("List", id="icu", entry=entries)], START)
    )


def _one_census(ehr, settings):
    [server] = settings.fhir_servers
    for _ in ("to fill the caches", "to be counted"):
        ehr.log.clear()
        listings, _ = census.read(server.census, own_client(server), settings.site)
    assert len(listings) == BEDS
    return ehr.log.copy()


def _follow(service, real, clock, days):
    """Run each job at the first poll after it falls due, with the chart as it then stands."""
    poll = timedelta(seconds=service.settings.schedule.poll_seconds)
    [server] = service.settings.watched_servers()
    chart = _chart(days)
    scored_after = ordered_at = listed_after = None
    scheduler = Scheduler(service, lambda: clock.now)
    service.on_close(scheduler.shutdown)
    while clock.now < START + days * 24 * HOUR:
        while chart and chart[-1][0] <= clock.now:
            filed_at, resources = chart.pop()
            real.load_as_dated(_filed(resources, filed_at))
        scheduler.run_due()
        with service.store.read(clock.now) as tx:
            assert not tx.jobs.failing(), tx.jobs.failing()
            [bed], [job] = tx.ward.beds(server), tx.jobs.of_patients(server)
            revisions = len(tx.assessments.of_patient(PATIENT))
        if bed.saved and scored_after is None:
            assert bed.saved.assessment.grace_icu.risk
            scored_after = clock.now - bed.stay.due
        if bed.comfort_care and listed_after is None:
            listed_after = clock.now - ordered_at
        if clock.now >= START + (days * 24 - 3) * HOUR and ordered_at is None:
            ordered_at = clock.now  # the worst moment: just after a look
            real.load([order(PATIENT, COMFORT_CARE, (ordered_at - START) / HOUR)])
        clock.now = START + poll * (math.floor((job.due_at - START) / poll) + 1)
    return scored_after, listed_after, revisions


def _chart(days):
    """Return what is filed and when, latest first."""
    _, _, condition, note = record(0, 0, note_text(0))
    about = {"subject": fhir.ref(f"Patient/{PATIENT}")}
    filed = [
        (1, [condition, note | about | {"date": fhir.at(1)}]),
        (LATE_RESULT_HOUR, [lactate(PATIENT, 6, hour=23)]),
    ]
    for step in range(1, days * 24 * 6):
        hour = step / 6
        signs = [
            fhir.observation(
                fhir.coded(fhir.LOINC, sign.code, sign.display) | {"text": sign.display},
                round(sign.low + (sign.high - sign.low) * (step % 7) / 7),
                sign.unit,
                hour,
                category=[fhir.coded(fhir.CATEGORY, sign.category)],
                issued=fhir.at(hour),
                encounter=fhir.ref(f"Encounter/{PATIENT}-icu"),
                **about,
            )
            for sign in VITAL_SIGNS
        ]
        filed.append((hour, signs))
    return sorted(((START + hour * HOUR, each) for hour, each in filed), key=lambda f: START - f[0])


def _filed(resources, when):
    return [each | {"meta": {"lastUpdated": when.isoformat()}} for each in resources]
