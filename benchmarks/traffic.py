"""What the scheduler asks of the EHR over a synthetic week in ICU, on a simulated clock."""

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
from cds_service.schedule.changes_job import SEARCH_EVERY
from cds_service.schedule.scheduler import Scheduler
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.settings.schedule import ScheduleSettings
from fhir_mapping.live import census
from fhir_mapping.live.changes import WardChanges
from tests import resources as fhir
from tests.cds_service.schedule.hospital import (
    COMFORT_CARE,
    UNITS,
    admitted,
    lactate,
    next_due,
    order,
    visit,
)
from tests.fhir_server import running_server
from tests.resources import START
from tests.vendors import Epic, Oracle, Plain

DAYS, BEDS, PATIENT = 7, 20, "bench-0"
MOST_REQUESTS, MOST_MEGABYTES = 200, 2
HOUR = timedelta(hours=1)
VITAL_SIGNS = [m for m in MEASURES if m.category == "vital-signs" and m.code != "8478-0"]
[GCS] = (m for m in MEASURES if m.code == "9269-2")
LATE_RESULT_HOUR = 26.5
ICU_STAY = [fhir.coded(fhir.SNOMED, "305351004")]
"""Oracle Health does not time an Encounter's places, so it must itself be the ICU stay."""
SERVERS = {
    "a plain server": (Plain, {}, "encounters"),
    "a plain server without _lastUpdated": (Plain, {"last_updated": False}, "encounters"),
    "the Epic stand-in": (Epic, {}, "List/icu"),
    "the Oracle Health stand-in": (Oracle, {}, "census.csv"),
}
_FOR_THE_WARD = re.compile(r"/List/|/Encounter\?status=in-progress|_lastUpdated=ge")


class Traffic(NamedTuple):
    """Requests and megabytes are for one bed and one day, with its share of the ward's."""

    server: str
    requests: float
    ward_requests: float
    megabytes: float
    compressed: float
    scored_after: timedelta
    comfort_care_after: timedelta
    days_scored: int

    def __str__(self):
        def verdict(amount, target):
            return f"target {target}, {'met' if amount <= target else 'MISSED'}"

        return (
            f"The scheduler on {self.server}, for each of {BEDS} beds and each day\n"
            f"    {self.requests:.0f} requests ({self.ward_requests:.0f} of them its share of the"
            f" ward's): {verdict(self.requests, MOST_REQUESTS)}\n"
            f"    {self.megabytes:.2f} MB: {verdict(self.megabytes, MOST_MEGABYTES)};"
            f" {self.compressed:.2f} MB if the server compresses its answers\n"
            f"    scored {self.scored_after} after hour 24, and on {self.days_scored} days;"
            f" comfort care listed after {self.comfort_care_after}"
        )


def figures(folder, peer=None):
    for number, name in enumerate(SERVERS):
        (own := folder / str(number)).mkdir()
        yield measure(name, own)


def measure(name, folder, days=DAYS):
    """Follow one bed from admission to its last read. The ward's searches are counted apart."""
    stand_in, options, source = SERVERS[name]
    source = str(folder / source) if source.endswith(".csv") else source
    clock = SimpleNamespace(now=START)
    # The client's caches of Locations and of the CapabilityStatement must age by that clock too.
    simulated = SimpleNamespace(monotonic=lambda: clock.now.timestamp(), sleep=time.sleep)
    with (
        running_server(50 if stand_in is Plain else 1000) as real,  # a vendor makes its own pages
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
            found = _follow(service, real, clock, days, folder)
        sent = [each for each in ehr.log if ehr.base_path in each.path]
        statements = [each for each in sent if each.path.endswith("/metadata")]
        own = [x for x in sent if x not in statements and not _FOR_THE_WARD.search(x.path)]
        ward = [f"bed-{bed}" for bed in range(BEDS)]
        _admit(real, ward, folder)
        one_census = _one_census(ehr, settings)
        one_search = _one_search_for_changes(ehr, real, settings, ward)
    censuses = 24 * 60 / ScheduleSettings().census_minutes
    searches = 24 * HOUR / SEARCH_EVERY

    def daily(amount):
        ward = amount(one_census) * censuses + amount(one_search) * searches
        ward += amount(statements) / days
        return amount(own) / days + ward / BEDS, ward / BEDS

    megabytes, _ = daily(lambda log: sum(each.size for each in log) / 1e6)
    compressed, _ = daily(lambda log: sum(each.gzip_size for each in log) / 1e6)
    return Traffic(name, *daily(len), megabytes, compressed, *found)


def _admit(real, patients, folder):
    entries = [{"item": fhir.ref(f"Patient/{patient}")} for patient in patients]
    (folder / "census.csv").write_text("\n".join(["patient_id", *patients]))
    stays = (each for patient in patients for each in admitted(patient, type=ICU_STAY))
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


def _one_search_for_changes(ehr, real, settings, ward):
    """It finds an hour of every bed's vital signs."""
    for patient in ward:
        for step in range(1, 7):
            real.load_as_dated(_filed(_signs(patient, step), START + HOUR * step / 6))
    ehr.log.clear()
    WardChanges(own_client(settings.fhir_servers[0]), ward, settings.site, START + HOUR / 60)
    return ehr.log.copy()


def _follow(service, real, clock, days, folder):
    """Run each job at the first poll after it falls due, with the chart as it then stands."""
    poll = timedelta(seconds=service.settings.schedule.poll_seconds)
    [server] = service.settings.watched_servers()
    chart, discharge = _chart(days), START + (days * 24 + 0.5) * HOUR
    scored_after = ordered_at = listed_after = None
    scheduler = Scheduler(service, lambda: clock.now)
    service.on_close(scheduler.shutdown)
    while clock.now < discharge + 25 * HOUR:
        while chart and chart[-1][0] <= clock.now:
            filed_at, resources = chart.pop()
            real.load_as_dated(_filed(resources, filed_at))
        if clock.now >= discharge:
            _admit(real, [], folder)
        scheduler.run_due()
        with service.store.read(clock.now) as tx:
            assert not tx.jobs.failing(), tx.jobs.failing()
            beds = tx.ward.beds(server)
        for bed in beds:
            days_scored = sum(hasattr(each.assessment.grace_icu, "risk") for each in bed.days)
            if bed.saved and scored_after is None:
                scored_after = clock.now - bed.stay.due
            if bed.comfort_care and listed_after is None:
                listed_after = clock.now - ordered_at
        if clock.now >= discharge - 4 * HOUR and ordered_at is None:
            ordered_at = clock.now + timedelta(seconds=1)  # the worst moment: just after a check
            comfort_care = order(PATIENT, COMFORT_CARE, (ordered_at - START) / HOUR)
            real.load_as_dated(_filed([comfort_care], ordered_at))
        clock.now = START + poll * (math.floor((next_due(service.store) - START) / poll) + 1)
    return scored_after, listed_after, days_scored


def _chart(days):
    """Return what is filed and when, latest first."""
    _, _, condition, note = record(0, 0, note_text(0))
    about, end = {"subject": fhir.ref(f"Patient/{PATIENT}")}, days * 24 + 0.5
    filed = [
        (1, [condition, note | about | {"date": fhir.at(1)}]),
        (LATE_RESULT_HOUR, [lactate(PATIENT, 6, hour=23)]),
        *((step / 6, _signs(PATIENT, step)) for step in range(1, int(end * 6))),
        (end, [visit(PATIENT, end=end, type=ICU_STAY)]),
    ]
    return sorted(((START + hour * HOUR, each) for hour, each in filed), key=lambda f: START - f[0])


def _signs(patient, step):
    """Six vital signs every ten minutes, and a GCS every four hours."""
    return [
        fhir.observation(
            fhir.coded(fhir.LOINC, sign.code, sign.display) | {"text": sign.display},
            round(sign.low + (sign.high - sign.low) * (step % 7) / 7),
            sign.unit,
            step / 6,
            category=[fhir.coded(fhir.CATEGORY, sign.category)],
            issued=fhir.at(step / 6),
            encounter=fhir.ref(f"Encounter/{patient}-icu"),
            subject=fhir.ref(f"Patient/{patient}"),
        )
        for sign in [*VITAL_SIGNS, *([GCS] if step % 24 == 0 else [])]
    ]


def _filed(resources, when):
    return [each | {"meta": {"lastUpdated": when.isoformat()}} for each in resources]
