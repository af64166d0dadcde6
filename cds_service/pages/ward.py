"""The ward list: the service's own scheduled results for every current ICU stay."""

from datetime import datetime
from io import StringIO
from typing import NamedTuple

from flask import Response, redirect, render_template, request
from werkzeug import Response as Redirect
from werkzeug.exceptions import Forbidden

from cds_service.batch.output import write_csv
from cds_service.pages import access
from cds_service.pages.layout import address, local_now, page_blueprint
from cds_service.pages.sessions import Login
from cds_service.pages.ward_order import SORTS, Order
from cds_service.reports.ward import WardRow, ward_row
from cds_service.reports.ward_status import ListStatus, list_status
from cds_service.reports.ward_table import WARD_COLUMNS, as_record
from cds_service.service import current_service
from cds_service.store import SITE, Scope
from scoring.risks import RISKS, Risk

TREND_DAYS = 7

blueprint = page_blueprint("ward")


class WardList(NamedTuple):
    rows: list[WardRow]
    status: ListStatus
    unit: str | None
    units: list[str]
    order: Order
    columns: tuple[Risk, ...]
    now: datetime


@blueprint.get("/")
def home() -> Redirect:
    return redirect(address("ward.page"))


@blueprint.get("/ward")
def page() -> tuple[str, int]:
    if (login := access.ward_login()) is None:
        return render_template("pages/sign_in.html", heading="Sign in to see the ward"), 403
    ward = _ward_list(login, "ward")
    shown = render_template(
        ["demo/ward.html", "pages/ward.html"],  # only the demo has the first
        **ward._asdict(),
        sorts=SORTS,
        trend_points=_trend_points,
    )
    return shown, 200


@blueprint.get("/ward.csv")
def export() -> Response:
    """Every row has the list's status, so that it survives sorting. An empty list has one row."""
    if (login := access.ward_login()) is None:
        raise Forbidden("Sign in to export the ward list.")
    ward, file = _ward_list(login, "ward-export"), StringIO()
    records = [as_record(row) for row in ward.rows] or [{}]
    file.write("\ufeff")  # the byte order mark tells Excel that the names are in UTF-8
    write_csv(file, WARD_COLUMNS, (each | {"list_status": str(ward.status)} for each in records))
    saved_as = {"Content-Disposition": "attachment; filename=icu-ward.csv"}
    return Response(file.getvalue(), mimetype="text/csv", headers=saved_as)


def _ward_list(login: Login, action: str) -> WardList:
    """Return what the user may see, filtered and sorted as the address asks, and audit it."""
    service, user = current_service(), access.session().user
    settings, unit = service.settings, request.args.get("unit")
    with service.store.read() as tx:
        every_bed, census = tx.ward.beds(login.server), tx.ward.census(login.server)
    beds = [bed for bed in every_bed if settings.shown_risks(bed.stay, user)]
    outside_pilot = len(every_bed) - len(beds)
    risks = settings.shown_risks(beds[0].stay, user) if beds else RISKS
    order = Order.asked(request.args)
    may_read, outage = access.permissions(login, [bed.stay.patient for bed in beds])
    units = sorted({bed.stay.unit for bed in beds if may_read.get(bed.stay.patient)} - {""})
    # A unit that has emptied, or that the user may not see, gives way to the whole list.
    unit = unit if unit in units else None
    beds = [bed for bed in beds if unit in (None, bed.stay.unit)]
    answers = [may_read.get(bed.stay.patient) for bed in beds]
    beds = [bed for bed, allowed in zip(beds, answers, strict=True) if allowed]
    shown = [(bed.stay.patient, bed.assessment_id) for bed in beds]
    access.audit(action, Scope(SITE, login.server), shown)
    now = local_now(beds[0].stay if beds else None)
    rows = [ward_row(bed, service.assessor, settings.cards, now, risks) for bed in beds]
    status = list_status(
        census,
        rows,
        now,
        outside_pilot=0 if unit else outside_pilot,
        refused=answers.count(False),
        unchecked=answers.count(None),
        outage=str(outage or ""),
    )
    return WardList(order.sorted(rows), status, unit, units, order, risks, now)


def _trend_points(course: dict[int, float], scale: float) -> str:
    """Return the last week as a line in a box of 60 by 20, whose top is at least `scale`."""
    week = {day: value for day, value in course.items() if day > max(course) - TREND_DAYS}
    first, top = min(week), max(scale, *week.values())
    step = 60 / max(max(week) - first, 1)
    return " ".join(
        f"{step * (day - first):.0f},{20 - 20 * value / top:.1f}" for day, value in week.items()
    )
