"""What a card says: one first line, and a body that is read in five seconds."""

import re
from collections.abc import Sequence
from datetime import datetime

from cds_service.shown import Estimate
from scoring.assessment import Assessment, Cause, Status, Unscored
from scoring.risks import Risk
from scoring.wording import figures
from scoring.wording.text import (
    EXTENSION,
    JUDGEMENT,
    NO_DRIVERS,
    NOT_CALIBRATED,
    Remark,
    unread_remarks,
)

SUMMARY_LIMIT = 139
MOST_WORDS = 60
MOST_QUOTED, MOST_GAPS = 2, 4

# GitHub's Markdown, which CDS Hooks prescribes, also makes a link of a bare address.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#@]|:(?=//)|(?<=www)\.", re.IGNORECASE)
_CORRECT_IT = "It counts once it is corrected."
_NO_NUMBER = {
    Cause.MISSING_DATA: ("too little data", "Late entries count once they are charted."),
    Cause.UNREAD_INPUT: ("an entry was not understood", _CORRECT_IT),
    Cause.UNREAD_CODE_STATUS: ("the code status was not understood", _CORRECT_IT),
}
_FAILED = "the record could not be read or scored", "Open the chart again to retry."


def summary(estimate: Estimate) -> str:
    """Many users read only this line, so it has the day and any doubt that matters."""
    risk, earlier = figures.percent(estimate.score.risk), estimate.since_day_one
    day = f"ICU day {estimate.day}{', not updated since' if estimate.not_updated else ''}"
    doubt = f", but {estimate.qualifier}" if estimate.qualifier else ""
    when = "; ".join(filter(None, [day, earlier]))
    return one_line(f"{estimate.risk.title} {risk}{doubt} ({when})")


def detail(estimate: Estimate, outside: Sequence[str]) -> str:
    """Return the fullest body that fits. Lesser drivers give way first, then lesser remarks.

    `outside` says which other risks do not apply to the patient.
    """
    drivers, remarks = estimate.text.drivers, _remarks(estimate)
    safety = [
        EXTENSION if estimate.day > 1 else "",
        "" if estimate.score.calibrated else NOT_CALIBRATED,
        JUDGEMENT,
    ]
    ending = [
        escaped(" ".join([*estimate.text.cautions, *outside])),
        f"*{' '.join(filter(None, safety))}*",
    ]
    bodies = (
        _paragraphs(
            _drivers(drivers[:named]) or ("" if drivers or remarks else NO_DRIVERS),
            *map(_headed, remarks[:kept]),
            "**More cautions** in the explanation." if remarks[kept:] else "",
            *ending,
        )
        for kept in range(len(remarks), -1, -1)
        for named in ((3, 2, 1) if kept else (3, 2, 1, 0))
    )
    return next((body for body in bodies if word_count(body) <= MOST_WORDS), _paragraphs(*ending))


def no_number(
    failed: dict[Risk, Unscored], day: Assessment, now: datetime, outside: Sequence[str]
) -> tuple[str, str]:
    """Return the first line and the body of the one card for all the risks that have no number."""
    (risk, first), due = next(iter(failed.items())), day.stay.due
    if first.status is Status.TOO_EARLY:
        when = f"{figures.clock(due, now)} ({figures.relative(due, now)})"
        said = escaped(" ".join(["It needs the first 24 h in ICU.", *outside]))
        return f"Too early for an ICU risk estimate: due {when}", said
    cause, advice = _NO_NUMBER.get(first.cause, _FAILED)
    ending = " ".join(["This does not mean that the risk is low.", advice, *outside])
    reasons = " ".join(dict.fromkeys(figures.sentence(why.reason) for why in failed.values()))
    others = [row for row in day.unread if f'"{row.text}"' not in reasons]
    words = " ".join([reasons, *map(str, unread_remarks(others, MOST_QUOTED))]).split()
    room = MOST_WORDS - word_count(ending)
    said = " ".join(words[:room]) + ("…" if words[room:] else "")
    subject = "ICU risk" if len(failed) > 1 else risk.subject
    return f"No {subject} estimate: {cause}", escaped(f"{said} {ending}")


def word_count(body: str) -> int:
    return len(body.split())


def escaped(plain: str) -> str:
    """Clients render Markdown and some render HTML, so neither may get through."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain.split()))


def one_line(summary: str) -> str:
    line = " ".join(summary.split())
    return line if len(line) <= SUMMARY_LIMIT else f"{line[: SUMMARY_LIMIT - 1]}…"


def _remarks(estimate: Estimate) -> list[Remark]:
    """Return what could change a decision for this patient, with the gravest first."""
    text = estimate.text
    doubts = unread_remarks(text.unread, MOST_QUOTED)
    # A gap for which the model gives no range may hide a high risk, unless the card warns anyway.
    gaps_matter = estimate.is_wide or not (text.range_covers_gaps or estimate.is_high)
    doubts += text.not_found(MOST_GAPS) if gaps_matter else []
    has_range = estimate.span and (estimate.is_wide or estimate.score.doubt)
    if doubts and has_range and not estimate.crosses_warning:
        said = f"{doubts[-1].said} The risk could be {estimate.span}."
        doubts[-1] = doubts[-1]._replace(said=said)
    return [*estimate.not_updated, *text.underrated(readings=not estimate.is_high), *doubts]


def _drivers(findings: Sequence[str]) -> str:
    listed = "".join(f"\n- {escaped(finding)}" for finding in findings)
    return listed and f"**Why**\n{listed}"


def _headed(remark: Remark) -> str:
    return f"**{remark.heading}:** {escaped(remark.said)}"


def _paragraphs(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
