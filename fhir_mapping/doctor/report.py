"""What a survey of a site finds. `doctor --json` prints it as it is."""

from msgspec import Struct

from fhir_mapping.doctor.map_rows import MapRow
from scoring.chart import Source
from scoring.feeds.check import Comparison


class Coverage(Struct, frozen=True):
    input: str
    stays: int
    if_missing: str
    key: str
    comparison: Comparison
    """With the open ICU data."""
    is_checked: bool
    """It is not, if the settings or the server say that it is not to be expected."""


class Loss(Struct, frozen=True):
    concept: str
    why: str
    unit: str
    count: int
    example: str


class InDoubt(Struct, frozen=True):
    """The stays whose risk is withheld, or has a range, for one cause."""

    concept: str
    why: str
    stays: int


class Unmatched(Struct, frozen=True):
    setting: str
    entry: str
    remark: str


class Disposition(Struct, frozen=True):
    wording: str
    read_as: str
    admissions: int


class SiteReport(Struct, frozen=True, kw_only=True):
    """Coverage is of the `stays` that are adults' and have reached hour 24."""

    patients: int
    stays: int
    unavailable: int
    """The stays whose record or note could not be read in full."""
    outcomes: dict[str, dict[str, int]]
    """For each score, the count of `scored` and of each reason for no score."""
    coverage: list[Coverage]
    in_doubt: list[InDoubt]
    dropped: list[Loss]
    problems: dict[str, int]
    unsupplied: list[Source]
    """The sources that no stay has, and that the site's settings do not yet name."""
    unrecognised_units: dict[str, int]
    icu_units: list[str]
    """Of those, the ones that are named like an ICU."""
    unmapped: list[MapRow]
    """Unknown codes, and unread wordings."""
    would_gain: int
    """The stays whose risk those rows withhold or leave in doubt."""
    unsearchable_code_status: list[str]
    """The names of rows that may hold a code status, and that no search by code would find."""
    unmatched_settings: list[Unmatched]
    dispositions: list[Disposition]
    unmapped_conditions: dict[str, int]
    """By code system."""
