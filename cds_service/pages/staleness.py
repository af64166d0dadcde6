"""Whether an assessment is out of date, by what has been stored since it was made."""

from typing import NamedTuple

from cds_service.store import SITE, AssessmentRevision, Transaction, stay_key
from scoring.assessment import Unscored
from scoring.chart import Stay
from scoring.code_status import unread_reason
from scoring.risks import RISKS
from scoring.wording import figures


class Staleness(NamedTuple):
    stay: Stay
    """As last read, with the present name, record number, unit and bed."""
    superseded: bool
    """A later revision says something different, or the score was taken back."""
    successor: AssessmentRevision | None
    ended: bool
    """The patient has left ICU, or has died."""
    comfort_care: bool
    unread_code_status: str | None
    """Why no number may be shown, if the present code status was not understood."""

    @property
    def stands(self) -> bool:
        return not (self.superseded or self.ended or self.comfort_care or self.unread_code_status)


def staleness(tx: Transaction, saved: AssessmentRevision) -> Staleness:
    """The scheduler's reads can supersede a card's assessment, but never the other way round.

    The one exception is the end of a stay, which is believed from anyone: it only withholds.
    """
    server, patient, key = saved.scope.server, saved.stay.patient, stay_key(saved.assessment.stay)
    tracked = tx.ward.tracked(server, patient).get(key)
    revisions = [
        other
        for other in tx.assessments.of_patient(patient)
        if other.scope.server == server and stay_key(other.assessment.stay) == key
    ]
    trusted = [each for each in revisions if each.scope.tenant in (saved.scope.tenant, SITE)]
    last_read = max([saved, *trusted], key=lambda each: each.confirmed_at)
    same_day = [each for each in trusted if each.assessment.day == saved.assessment.day]
    if saved.scope.tenant == SITE and saved.assessment.day == 1:
        latest = next((r for r in trusted if tracked and r.id == tracked.assessment_id), None)
    else:
        complete = [each for each in same_day if each.assessment.is_complete]
        latest = max([saved, *complete], key=lambda each: each.confirmed_at)
    seen = tracked and tracked.stay_read_at
    by_scheduler = last_read.scope.tenant == SITE or (seen and seen >= last_read.confirmed_at)
    if tracked and by_scheduler:
        stay, unread = tracked.stay, tracked.unread_code_status
    else:
        row = last_read.unread_code_status
        stay, unread = last_read.stay, unread_reason(row) if row else None
    last_of_each = {r.scope: r.stay for r in sorted(revisions, key=lambda r: r.confirmed_at)}
    reports = [stay, *last_of_each.values(), *([tracked.stay] if tracked else [])]
    superseded = latest is None or _says(latest) != _says(saved)
    return Staleness(
        stay=stay,
        superseded=superseded,
        successor=latest if superseded else None,
        ended=any(each.deceased or (each.end and each.end <= tx.now) for each in reports),
        comfort_care=last_read.comfort_care or bool(tracked and tracked.comfort_care),
        unread_code_status=unread,
    )


def _says(saved: AssessmentRevision) -> list[object]:
    """Return what a reader takes from the head of the page. A new ALT does not change it."""
    assessment = saved.assessment
    said: list[object] = [assessment.stay.start]
    for risk in RISKS:
        score = risk.score_in(assessment)
        if isinstance(score, Unscored):
            said.append(score)
        else:
            text = risk.describe(score, assessment.stay, assessment.unread)
            said.append((figures.percent(score.risk), text.drivers, text.caveats, score.calibrated))
            said.append(text.note)
    return said
