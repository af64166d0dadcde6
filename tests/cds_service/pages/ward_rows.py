"""Stays that are under way on a hospital's ward, and what its list says of them."""

import csv
from datetime import UTC, datetime, timedelta

import lxml.html

from cds_service.store import SITE, Scope, TrackedStay
from scoring.builder import ChartBuilder
from scoring.chart import AdmissionType
from scoring.variables import Variable
from tests.cds_service.pages.hospital import LABS
from tests.charts import NORMAL, stay

STATUS, SHEET = "//*[@id='status']", "//header/*[@class='sheet']"


def day_of(icu_stay, day, readings):
    """A builder with enough for every score. A reading of None is left out."""
    chart = ChartBuilder(icu_stay, day=day)
    chart.sources_declared = True
    for name, value in (NORMAL | LABS | readings).items():
        if value is not None:
            time = icu_stay.window(day).start + timedelta(hours=2)
            chart.add_reading(Variable(name), time, value, f"Observation/{name}-{day}")
    return chart


def hours_in(hours, **about):
    start = datetime.now(UTC) - timedelta(hours=hours)
    about = {"patient": about.get("name", "p1").lower(), "start": start} | about
    return stay(admission=AdmissionType.UNPLANNED, **about)


def stay_for(hospital, hours, *days, read_late=True, unread_code_status=None, **about):
    """Admit a patient with these readings on each day, and return each day's revision.

    A day is read as it ends. With `read_late`, the last is read again every six hours.
    """
    icu_stay, service, saved = hours_in(hours, **about), hospital.service, []
    for day, readings in enumerate(days, 1):
        chart, read_at = day_of(icu_stay, day, readings).build(), icu_stay.window(day).end
        if read_late and day == len(days):
            read_at += timedelta(hours=(hours - 24 * day) // 6 * 6)
        assessment = service.assessor.assess(chart)
        with service.store.write(read_at) as tx:
            saved.append(tx.assessments.save(Scope(SITE, hospital.server), chart, assessment))
    tracked = {"assessment_id": saved[0].id} if saved else {}
    with service.store.write() as tx:
        tracked |= {"stay_read_at": tx.now, "unread_code_status": unread_code_status}
        tx.ward.put(hospital.server, TrackedStay(stay=icu_stay, on_ward=True, **tracked))
    hospital.ehr.may_read.add(icu_stay.patient)
    return saved


def names(hospital, query=""):
    return listed(hospital.browser.get(f"/ward{query}"))


def listed(page):
    headings = lxml.html.fromstring(page.text).xpath("//tbody//th")
    return [heading.text_content().strip().partition("  ")[0] for heading in headings]


def exported(hospital, query=""):
    text = hospital.browser.get(f"/ward.csv{query}").data.decode("utf-8-sig")
    return {row["patient"]: row for row in csv.DictReader(text.splitlines())}
