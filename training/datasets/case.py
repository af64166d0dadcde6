"""One ICU day for research: its `Chart` and, kept apart from it, how the stay ended."""

import re
from datetime import datetime

from msgspec import Struct

from scoring.assessment import Assessment
from scoring.chart import Chart

OVER_89 = 91
"""The age given to patients whose age was hidden for being over 89, as in MIMIC-IV."""

_ETHNICITIES = {
    "Hispanic": r"hispanic|latino|south american",
    "Black": r"black|(?<!north.)african",
    "White": r"white|caucasian|portuguese",
    "Asian": r"asian",
    "American Indian or Alaska Native": r"american indian|alaska|native american",
    "Native Hawaiian or Pacific Islander": r"hawaiian|pacific island",
    "Other": r"other|multi",
    "Unknown": r"^$|unknown|unable|declined|refused|not specified|no information",
}
_DENIED = re.compile(r"\b(no, )?no[nt]( of)?([\W_]*(hispanic|latin\w*(/a)?|spanish|or\b|origin))+")


class Case(Struct, frozen=True, kw_only=True):
    """Ids are the source's own. An outcome is None where the source does not give it."""

    dataset: str
    stay: str
    patient: str
    admission: str
    record_number: str = ""
    """The MRN, by which a registry may name the patient."""
    hospital: str = ""
    unit: str = ""
    """The ICU's name, or its kind where the source hides names."""
    admitted: datetime | None = None
    """The ICU admission, where the source gives calendar dates. Otherwise there is only `year`."""
    year: int | None = None
    ethnicity: str = "Unknown"
    """Race and ethnicity as one group, from `ethnic_group`."""
    in_hospital: bool = False
    """The admission was still open when the data was taken, so its outcome is yet to come."""
    died_in_hospital: bool | None
    died_in_icu: bool | None
    icu_days: float | None
    outside: dict[str, float] = {}
    """Other models' predictions, such as `apache_iva_mortality` and `apache_iva_icu_days`."""
    chart: Chart
    served: Assessment | None = None
    """What the service said at the time, for a case from its store."""


def ethnic_group(*stated: str | None) -> str:
    """Return the one group that a patient's stated race and ethnicity put them in."""
    text = _DENIED.sub("", " ".join(filter(None, stated)).lower()).strip()
    return next((group for group, words in _ETHNICITIES.items() if re.search(words, text)), "Other")
