"""One ICU stay for research: its `Chart` at hour 24 and, kept apart from it, how it ended."""

import re

from msgspec import Struct

from scoring.chart import Chart

OVER_89 = 91
"""The age given to patients whose age was hidden for being over 89, as in MIMIC-IV."""

_ETHNICITIES = {
    "Hispanic": r"hispanic|latino|south american",
    "Black": r"black|african",
    "White": r"white|caucasian|portuguese",
    "Asian": r"asian",
    "Unknown": r"^$|unknown|unable|declined|not specified",
}


class Case(Struct, frozen=True, kw_only=True):
    """Ids are the source's own. An outcome is None where the source does not give it."""

    dataset: str
    stay: str
    patient: str
    admission: str
    hospital: str = ""
    year: int | None = None
    ethnicity: str = "Unknown"
    died_in_hospital: bool | None
    died_in_icu: bool | None
    icu_days: float | None
    outside: dict[str, float] = {}
    """Other models' predictions, such as `apache_iva_mortality` and `apache_iva_icu_days`."""
    chart: Chart


def ethnic_group(text: str | None) -> str:
    """The groups that all three databases can tell apart."""
    text = (text or "").lower()
    return next((group for group, words in _ETHNICITIES.items() if re.search(words, text)), "Other")
