"""A synthetic hospital on a real FHIR server, and a scheduler whose clock the test moves."""

from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from unittest.mock import patch

from sqlalchemy import func, select

from cds_service.app import create_app
from cds_service.schedule.scheduler import Scheduler
from cds_service.service import Service
from cds_service.settings import Settings
from cds_service.store import SITE
from cds_service.store.jobs import JobKind
from cds_service.store.tables import jobs
from scoring.wording.figures import in_hundred
from tests import resources as fhir
from tests.ehr import HOOK, hook_call
from tests.resources import CATEGORY, START, coded, ref

LABS = {
    "2951-2": (140, "mmol/L"),
    "2823-3": (4, "mmol/L"),
    "1963-8": (24, "mmol/L"),
    "3094-0": (15, "mg/dL"),
}
COMFORT_CARE = coded(fhir.SNOMED, "133918004")
SUPPLIED = {"unsupplied": []}
"""A site whose silence means "none", so that risks are figures and not ranges."""
UNITS = [
    fhir.location("micu", "ICU", name="Medical ICU"),
    fhir.location("sicu", "ICU", name="Surgical ICU"),
    fhir.location("bed-1", partOf=ref("Location/micu")),
    fhir.location("ward", "HU", name="General ward"),
]


def visit(patient, start=0, end=None, place="bed-1", **fields):
    where = {"location": ref(f"Location/{place}"), "period": fhir.period(start, end)}
    usual = {"subject": ref(f"Patient/{patient}"), "location": [where]}
    return fhir.encounter(f"{patient}-icu", start, end, **usual | fields)


def result(patient, observation, category="laboratory"):
    return observation | {
        "id": f"{patient}-{observation['code']['coding'][0]['code']}",
        "subject": ref(f"Patient/{patient}"),
        "category": [coded(CATEGORY, category)],
    }


def lactate(patient, value, hour=2, **fields):
    return result(patient, fhir.observation("2524-7", value, "mmol/L", hour, **fields))


def admitted(patient, start=0, end=None, **fields):
    """Enough of a first day for both risks."""
    labs = [fhir.observation(code, *value, hour=start + 1) for code, value in LABS.items()]
    return [
        fhir.patient(id=patient),
        visit(patient, start, end, **fields),
        *(result(patient, vital, "vital-signs") for vital in fhir.vitals(start + 1)),
        *(result(patient, lab) for lab in labs),
    ]


def day_of(patient, day, gcs=14, lactate_mmol_l=1):
    """Enough of a day for its mortality risk, charted at its hour 12."""
    hour = 24 * day - 12
    *signs, _ = fhir.vitals(hour)
    rows = [*signs, fhir.observation("9269-2", gcs, "{score}", hour)] if gcs else signs
    rows = [
        *(result(patient, r, "vital-signs") for r in rows),
        lactate(patient, lactate_mmol_l, hour),
    ]
    return [row | {"id": f"{row['id']}-day-{day}"} for row in rows]


def order(patient, code, hour):
    """A code status order. `code` is a CodeableConcept."""
    about = {"id": f"{patient}-order-{hour}", "subject": ref(f"Patient/{patient}")}
    standing = {"status": "active", "intent": "order", "authoredOn": fhir.at(hour)}
    return fhir.resource("ServiceRequest", code=code, **about, **standing)


def stamped(resources, hour):
    """For `load_as_dated`, so that `_lastUpdated` follows the test's clock."""
    return [each | {"meta": {"lastUpdated": fhir.at(hour)}} for each in resources]


def next_due(store):
    """When the next job is due, apart from those that run every few minutes."""
    kinds = (JobKind.PATIENT, JobKind.CHANGES)
    with store.engine.connect() as db:
        return db.scalar(select(func.min(jobs.c.due_at)).where(jobs.c.kind.in_(kinds)))


def percent(written):
    """The figure or, of a range, its upper end."""
    [prediction] = written["prediction"]
    return prediction.get("probabilityDecimal") or prediction["probabilityRange"]["high"]["value"]


def says(written, risk, risk_range):
    """Whether an entry has this figure or, if it was written as a range, this range."""
    [prediction] = written["prediction"]
    if ends := prediction.get("probabilityRange"):
        return [ends["low"]["value"], ends["high"]["value"]] == list(map(in_hundred, risk_range))
    return prediction["probabilityDecimal"] == in_hundred(risk)


class Watch:
    def __init__(self, service, server):
        self.service, self.store, self.server, self.now = service, service.store, server, START
        self.scheduler = Scheduler(service, lambda: self.now)
        self._app = None

    def at(self, hours, minutes=0):
        """Run what is due then. Returns the ward, by patient."""
        self.now = START + timedelta(hours=hours, minutes=minutes)
        self.scheduler.run_due()
        with self.store.read() as tx:
            return {bed.stay.patient: bed for bed in tx.ward.beds(self.server.base)}

    def until(self, hours):
        """Run each job when it falls due, up to then. Returns the ward, by patient."""
        while (due := next_due(self.store)) < START + timedelta(hours=hours):
            self.now = max(due, self.now + timedelta(seconds=1))
            self.scheduler.run_due()
        return self.at(hours)

    def hook(self, patient, **fields):
        """Open the patient's chart at the present time. Returns the cards."""
        if self._app is None:
            self._app = create_app(self.service.settings.model_copy(update={"no_auth": True}))
            self.service.on_close(self._app.extensions["service"].close)
        clock = type("Clock", (datetime,), {"now": lambda zone: self.now})
        with (
            patch("cds_service.hooks.patient_view.datetime", clock),
            patch("cds_service.store.datetime", clock),
        ):
            call = hook_call(patient, **{"fhirServer": self.server.base} | fields)
            return self._app.test_client().post(HOOK, json=call).json["cards"]

    def revisions(self, patient):
        with self.store.read() as tx:
            return [r for r in tx.assessments.of_patient(patient) if r.scope.tenant == SITE]

    def census(self):
        with self.store.read(self.now) as tx:
            return tx.ward.census(self.server.base)

    def failing(self):
        with self.store.read() as tx:
            return {job.patient or job.kind: job for job in tx.jobs.failing()}

    def written(self, patient, kind="RiskAssessment"):
        found = self.server.search(f"{kind}?patient=Patient/{patient}")
        return {r["identifier"][0]["value"].split(".")[-1]: r for r in found if "identifier" in r}

    def writes(self):
        """The methods of the writes since this was last asked."""
        seen = (line.split() for line in self.server.requests_seen())
        return [method for method, path in seen if method != "GET" and path.count("/") > 1]


@contextmanager
def watching(
    server, folder, census="encounters", write_back="RiskAssessment", labels=None, **settings
):
    watched = {"url": server.base, "census": census, "write_back": write_back}
    if labels is not None:
        watched["security_labels"] = labels
    database = f"sqlite:///{folder}/store.db"
    settings = {"mode": "live", "note_model": "none", "fhir_servers": [watched]} | settings
    chosen = Settings(database_url=database, **settings)
    with closing(Service(chosen)) as service:
        watch = Watch(service, server)
        service.on_close(watch.scheduler.shutdown)
        yield watch
