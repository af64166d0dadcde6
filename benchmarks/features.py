"""The parts of the product that have no peer, each timed small and large."""

import logging
import os
import random
import time
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from statistics import median
from typing import NamedTuple

from click.testing import CliRunner
from msgspec.structs import replace

from benchmarks import inputs
from benchmarks.datasets import enlarge
from cds_service.cli import main
from cds_service.store import SITE, Scope, StoredOutcome, TrackedStay, stay_key
from fhir_mapping import Site, read_charts
from fhir_mapping.terminology.answers import answer
from scoring.assessor import NoNoteModel
from scoring.chart import DAY
from scoring.feeds.inputs import INPUTS, Seen, inputs_in
from scoring.feeds.watch import HISTORY, ReadDay, find_breaks
from scoring.models import load_assessor
from tests import resources as fhir
from tests.cds_service.pages.hospital import hospital_in
from tests.cds_service.pages.ward_rows import stay_for
from tests.fhir_mapping.terminology.test_answers import CASES
from training.datasets import read_cases
from training.tables.stays import feature_table

DISTINCT_CHARTS = 40


class Timing(NamedTuple):
    work: str
    count: int
    seconds: float

    def __str__(self):
        each = 1000 * self.seconds / self.count
        return f"{self.work}: {self.count:,} in {self.seconds:.2f} s of CPU, {each:.3g} ms each"


def figures(folder, peer=None):
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    yield from _phrases()
    yield from map(_rows_by_name, (2000, 20_000))
    yield from map(_daily, (3, 30))
    charts = list(map(_chart, range(DISTINCT_CHARTS)))
    for beds in (20, 500):
        yield _feed_check(charts, beds)
        yield _ward(folder / f"ward-{beds}", beds)
    for stays in (200, 2000):
        yield _store_as_cohort(folder / f"cohort-{stays}", charts, stays)
    if (demo := Path(os.environ.get("ICU_RISK_DATA", ""), "clif-demo")).is_dir():
        yield from (_clif(folder / f"clif-{copies}", demo, copies) for copies in (1, 5))


def _cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def _phrases():
    """Known wordings are joined at random, so that none has been read before."""
    chance, words = random.Random(0), " ".join(wording for _, wording, _ in CASES).split()
    for question, wording, _ in CASES:
        answer(question, wording)
    for length in (4, 30):
        texts = {
            (chance.choice(CASES)[0], " ".join(chance.sample(words, length))) for _ in range(5000)
        }
        took = _cpu_seconds(lambda texts=texts: [answer(*each) for each in texts])
        yield Timing(f"New phrases of {length} words", len(texts), took)


def _patient(resources):
    entries, now = [{"resource": each} for each in resources], datetime.now(UTC)
    [patient] = read_charts(fhir.bundle(entry=entries, timestamp=now.isoformat()), Site(), now)
    return patient


def _chart(number):
    [chart] = _patient(inputs.record(number, 1000))
    return chart


def _rows_by_name(rows):
    patient = _patient(inputs.with_local_codes(inputs.record(0, rows)))
    [chart] = patient
    assert len(chart.read_by_name) == len([*inputs.MEASURES, inputs.PEEP])
    return Timing("Rows known only by name, into a chart", rows, _cpu_seconds(lambda: [*patient]))


def _daily(days):
    patient = _patient(inputs.record(0, 1000 * days, days=days))
    assessor, assessed = load_assessor(None, NoNoteModel("off")), []
    took = _cpu_seconds(lambda: assessed.extend(map(assessor.assess, patient.charts(daily=True))))
    assert len(assessed) == days
    return Timing("Days of one stay, each of 1,000 Observations, scored as --daily", days, took)


def _feed_check(charts, beds):
    """Each bed has a day for every day that the check looks back on, and they end at all hours."""
    now, chance, read = datetime.now(UTC), random.Random(0), []
    seen = [(chart.window.end, inputs_in(chart)) for chart in charts]
    for bed, day in product(range(beds), range(HISTORY.days)):
        charted, found = chance.choice(seen)
        end = now - (day + bed / beds) * DAY
        moved = {key: Seen(value, last + (end - charted)) for key, (value, last) in found.items()}
        read.append(ReadDay((bed, day // 4), end, end, moved))
    took = _cpu_seconds(lambda: find_breaks(read, list(INPUTS), [], now))
    return Timing("Beds in the hourly check of feeds, with a month of days each", beds, took)


def _admit(hospital, charts, count):
    """Fill the store as the scheduler would, and return the revisions."""
    scope, saved = Scope(SITE, hospital.server), []
    assessed = [(chart, hospital.service.assessor.assess(chart)) for chart in charts]
    with hospital.service.store.write() as tx:
        for number in range(count):
            chart, assessment = assessed[number % len(assessed)]
            stay = replace(chart.stay, patient=f"p{number}")
            one = tx.assessments.save(
                scope, replace(chart, stay=stay), replace(assessment, stay=stay)
            )
            tracked = TrackedStay(
                stay=stay, on_ward=True, assessment_id=one.id, stay_read_at=tx.now
            )
            tx.ward.put(hospital.server, tracked)
            saved.append(one)
    return saved


def _ward(folder, beds):
    folder.mkdir()
    with hospital_in(folder) as hospital:
        for bed in range(beds):
            week = [{"gcs": 15 - (bed + day) % 9, "map": 60 + 3 * day} for day in range(7)]
            stay_for(hospital, 7 * 24 + 2, *week, name=f"P{bed}")
        hospital.take_census(*hospital.ehr.may_read)
        assert hospital.launch().text.count("<polyline") == 2 * beds
        took = median(_cpu_seconds(lambda: hospital.browser.get("/ward")) for _ in range(5))
    return Timing("Beds on the ward page, each with 7 days, and the EHR's answers", beds, took)


def _store_as_cohort(folder, charts, stays):
    folder.mkdir()
    chance = random.Random(0)
    with hospital_in(folder) as hospital:
        saved = _admit(hospital, charts, stays)
        with hospital.service.store.write() as tx:
            for stay in (each.stay for each in saved):
                died, days = chance.random() < 0.15, chance.uniform(1, 6)
                key = hospital.server, stay.patient, stay_key(stay)
                tx.outcomes.put(StoredOutcome(*key, died, died, days))
    variables = {"ICU_RISK_DATABASE_URL": f"sqlite:///{folder}/store.db"}

    def evaluate():
        ran = CliRunner().invoke(main, ["evaluate", "--out", str(folder / "report")], env=variables)
        assert ran.exit_code == 0, ran.output

    return Timing("Stored stays, from `evaluate` to its report", stays, _cpu_seconds(evaluate))


def _clif(folder, demo, copies):
    folder.mkdir()
    enlarge(demo, copies, folder)
    began = time.process_time()
    stays = len(feature_table(read_cases(folder)))
    return Timing("CLIF stays, from CSV to features", stays, time.process_time() - began)
