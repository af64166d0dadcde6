"""The store at a large hospital's size, on SQLite: `python -m benchmarks.store`."""

import statistics
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory
from uuid import uuid4

from msgspec.structs import replace
from sqlalchemy import literal, select

from benchmarks import inputs
from cds_service.cards import build_cards
from cds_service.settings.cards import CardSettings
from cds_service.shown import what_to_show
from cds_service.store import SITE, Scope, Store, TrackedStay, tables
from fhir_mapping.chart.build import build_chart
from fhir_mapping.site import Site
from fhir_mapping.stays.find import find_stays
from scoring.assessor import NoNoteModel
from scoring.models import load_assessor
from tests.resources import record_of

BEDS, COPIES, READINGS = 500, 199, 2000
SCOPE, USER = Scope(SITE, "https://ehr.example/fhir"), "Practitioner/1"
YEAR = timedelta(days=365)


def main(url):
    record, site = record_of(*inputs.record(0, READINGS), patient_id="bench-0"), Site()
    chart = build_chart(record, find_stays(record, site)[0], site)
    assessment = load_assessor(None, NoNoteModel("off")).assess(chart)
    options = {"settings": CardSettings(), "now": datetime.now(UTC)}
    cards = build_cards(what_to_show([assessment], **options), viewing=USER, link=None, **options)

    def hook(tx):
        stay = replace(chart.stay, patient=str(uuid4()))
        saved = tx.assessments.save(
            SCOPE, replace(chart, stay=stay), replace(assessment, stay=stay)
        )
        tx.cards.dismissed(SCOPE, stay, USER)
        tx.cards.show(saved, USER, cards)
        tx.audit.record(SCOPE, USER, "cards", stay.patient, saved.id)
        return saved

    with closing(Store(url)) as store:
        with store.write() as tx:
            for _ in range(BEDS):
                stay = (saved := hook(tx)).assessment.stay
                tx.ward.put(
                    SCOPE.server, TrackedStay(stay=stay, on_ward=True, assessment_id=saved.id)
                )
        multiply(store)
        print(f"{BEDS * (COPIES + 1):,} assessments of {READINGS:,} readings")
        report("A hook's transaction", store.write, hook)
        report("A stay's latest", store.read, lambda tx: tx.assessments.latest(SCOPE, stay, None))
        report("A chart by id", store.read, lambda tx: tx.assessments.chart(saved.id))
        report(f"The ward of {BEDS}", store.read, lambda tx: tx.ward.beds(SCOPE.server))
        report(
            "Retention, with nothing due", store.write, lambda tx: tx.removal.prune_some(YEAR, YEAR)
        )


def multiply(store):
    """Copies the rows under new ids, which is far quicker than scoring so many."""
    first = select(tables.stays.c.assessment_id)
    for copy in range(COPIES):
        with store.engine.begin() as db:
            for table, renamed in (
                (tables.assessments, ("id", "patient")),
                (tables.charts, ("assessment_id",)),
            ):
                columns = [
                    c.concat(literal(f"-{copy}")) if c.name in renamed else c for c in table.c
                ]
                originals = select(*columns).where(table.c[renamed[0]].in_(first))
                db.execute(table.insert().from_select(table.c.keys(), originals))


def report(what, transaction, work):
    wall, cpu = [], []
    for _ in range(21):
        began = time.perf_counter(), time.process_time()
        with transaction() as tx:
            work(tx)
        wall.append(1000 * (time.perf_counter() - began[0]))
        cpu.append(1000 * (time.process_time() - began[1]))
    print(f"{what}: {statistics.median(wall):.1f} ms, {statistics.median(cpu):.1f} ms of it CPU")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(f"sqlite:///{folder}/store.db")
