"""Risks, times and lists in a clinician's words."""

from collections.abc import Sequence
from datetime import datetime, timedelta


def in_hundred(risk: float) -> int:
    """No model is ever certain, so this is never 0 or 100."""
    return min(max(_whole_percent(risk), 1), 99)


def percent(risk: float) -> str:
    return f"{_bound(risk, 'under ', '', 'over ')}{in_hundred(risk)}%"


def frequency(risk: float) -> str:
    about = _bound(risk, "fewer than", "about", "more than")
    return f"{about} {in_hundred(risk)} of 100 similar patients"


def _bound(risk: float, below: str, within: str, above: str) -> str:
    return {0: below, 100: above}.get(_whole_percent(risk), within)


def _whole_percent(risk: float) -> int:
    """Round from the four decimals that files hold, so that their 0.635 is the screen's 64%."""
    return (round(10_000 * round(risk, 4)) + 50) // 100


def span(risks: tuple[float, float]) -> str:
    """Empty if both ends read the same."""
    low, high = map(percent, risks)
    return "" if low == high else f"{low} to {high}"


def reaches(risk: float, threshold: float) -> bool:
    """Judged on the figure shown, so that two patients at "30%" are flagged alike."""
    return _whole_percent(risk) / 100 >= threshold


def clock(time: datetime, now: datetime) -> str:
    """In the time zone of `now`, which is the hospital's."""
    local = time.astimezone(now.tzinfo)
    year = "" if abs(now - time) < timedelta(days=180) else f" {local.year}"
    return f"{local.day} {local:%b}{year} {local:%H:%M %Z}"


def relative(time: datetime, now: datetime) -> str:
    minutes = round(abs(now - time) / timedelta(minutes=1))
    if minutes < 60:
        span = f"{max(minutes, 1)} min"
    elif minutes < 48 * 60:
        span = f"{round(minutes / 60)} h"
    else:
        span = f"{round(minutes / (24 * 60))} days"
    return f"in {span}" if time > now else f"{span} ago"


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].rstrip('.')}."


def number(amount: float) -> str:
    return f"{round(amount, 0 if abs(amount) >= 50 else 1):g}"


def listing(items: Sequence[str]) -> str:
    """Join as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(how_many: int, noun: str) -> str:
    return f"{how_many} {noun}{'' if how_many == 1 else 's'}"


def in_sentence(label: str) -> str:
    """Return a label as it is written inside a sentence: "lactate", but "GCS" and "PaCO2"."""
    first = label.partition(" ")[0]
    keeps_capital = not first[1:].islower() or first in ("Braden", "Glasgow", "Charlson")
    return label if keeps_capital else label[0].lower() + label[1:]
