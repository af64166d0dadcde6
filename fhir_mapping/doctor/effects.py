"""How far some rows that were not read leave a stay's risks in doubt."""

from collections.abc import Sequence

from msgspec.structs import replace

from scoring.assessment import Cause, Unscored
from scoring.assessor import Assessor, neutral_note
from scoring.chart import Chart, Unread


def effect_of(rows: Sequence[Unread], chart: Chart, assessor: Assessor) -> float:
    """Return the widest range that these rows alone leave, or 1 if they withhold a risk."""
    if chart.unread_code_status in rows:
        return 1
    alone = replace(chart, unread=tuple(rows))
    if all(row.concept != "code_status" for row in rows):
        alone = replace(alone, code_status=())  # an unread one would withhold every risk
    widths = [0.0]
    for score in assessor.assess(alone, note=neutral_note("")).risks.values():
        if isinstance(score, Unscored):
            widths.append(score.cause in (Cause.UNREAD_INPUT, Cause.UNREAD_CODE_STATUS))
        elif score.doubt:
            widths.append(score.doubt.high - score.doubt.low)
    return max(widths)
