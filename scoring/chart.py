"""What is known of one ICU stay at the end of one of its days, wherever it was read from.

Times are timezone-aware. Charts are stored as JSON, so renaming a field needs a migration.
"""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

import msgspec
from msgspec import Struct

from scoring.variables import Variable

DAY = timedelta(hours=24)
LOOK_BACK = timedelta(hours=6)
"""Day 1 includes what was measured this long before ICU admission."""
EMERGENCY_VISIT = timedelta(hours=12)
SAME_STAY_GAP = timedelta(hours=6)
"""ICU periods of one admission that are less than this apart are one stay."""

NOT_UNDERSTOOD = "value not understood"
NOT_SEEN = "nothing charted"
ONLY_IN_NOTE = "stated in the admission note, and in no row"


class AdmissionType(StrEnum):
    ELECTIVE = "elective"
    UNPLANNED = "unplanned"
    UNKNOWN = "unknown"


class Sex(StrEnum):
    FEMALE = "female"
    MALE = "male"
    UNKNOWN = "unknown"


class Window(NamedTuple):
    """The hours that a chart covers: one ICU day, counted from admission. Both ends are in it."""

    day: int
    start: datetime
    end: datetime
    measured_since: datetime
    """Measurements count from here. Only day 1 reaches back before its start."""
    read_since: datetime
    """Rows are read from here, to know what was running and last charted when the day began."""


class Stay(Struct, frozen=True, kw_only=True):
    """An ICU stay, named by its first Encounter. `age` is in completed years at `start`."""

    patient: str
    encounter: str
    start: datetime
    end: datetime | None = None
    age: int | None
    sex: Sex = Sex.UNKNOWN
    admission: AdmissionType = AdmissionType.UNKNOWN
    surgical: bool = False
    first_in_admission: bool = True
    hospital_start: datetime | None = None

    # For finding and showing the stay. No score reads these.
    encounters: tuple[str, ...] = ()
    """Every Encounter that belongs to the stay or to its hospital admission."""
    former_ids: tuple[str, ...] = ()
    """The Patients that were merged into this one, under which entries may still be made."""
    deceased: bool = False
    name: str = ""
    record_number: str = ""
    unit: str = ""
    bed: str = ""
    family_name: str = ""

    def without_display(self) -> "Stay":
        """Return the stay with only what a score may read."""
        return msgspec.structs.replace(
            self,
            end=self.end if self.ended_on_day_one else None,
            encounters=(),
            former_ids=(),
            deceased=False,
            name="",
            record_number="",
            unit="",
            bed="",
            family_name="",
        )

    def window(self, day: int = 1) -> Window:
        """Return an ICU day in UTC, where each has 24 hours and times compare quickly."""
        start = self.start.astimezone(UTC) + (day - 1) * DAY
        if day == 1:
            return Window(day, start, start + DAY, start - LOOK_BACK, start - DAY)
        return Window(day, start, start + DAY, start, start - LOOK_BACK)

    def finished_days(self, now: datetime) -> int:
        """Return how many whole days the patient has spent in ICU."""
        return max((min(self.end or now, now) - self.start) // DAY, 0)

    @property
    def due(self) -> datetime:
        """The end of day 1."""
        return self.start + DAY

    @property
    def arrival(self) -> datetime:
        """The earliest that this admission can have begun, with its emergency visit."""
        admitted = min(self.hospital_start or self.start, self.start)
        return min(admitted - EMERGENCY_VISIT, self.start - DAY)

    @property
    def ended_on_day_one(self) -> bool:
        return self.end is not None and self.end < self.due


class Reading(Struct, frozen=True, order=True, array_like=True, gc=False):
    """A value in its variable's unit. `source` names where it stands, as in `Observation/7`."""

    time: datetime
    value: float
    source: str


class Unread(Struct, frozen=True):
    """A row about a scored input whose value was not used. `text` is the value as charted.

    `concept` is a `Variable`, a `Drug`, one of `AIRWAY_CONCEPTS`, "code_status", "activity",
    "vasopressor", "crrt" or "diagnosis". A row that nothing in the chart stands for is `NOT_SEEN`.
    """

    concept: str
    resource: str
    text: str
    time: datetime | None = None
    why: str = NOT_UNDERSTOOD
    may_be: tuple[str, ...] = ()
    """The only categories that a diagnosis can have, if that much is known."""

    @property
    def quote(self) -> str:
        if self.why == NOT_SEEN:
            return f"{self.label}: {NOT_SEEN}"
        where = " in the note alone:" if self.why == ONLY_IN_NOTE else ""
        return f'{self.label}{where} "{self.text}"'

    @property
    def label(self) -> str:
        return _label(self.concept)


class NamedRow(Struct, frozen=True):
    """The name of some rows that were read as `concept` by that name alone, with no known code."""

    concept: str
    name: str
    codes: tuple[str, ...] = ()
    """Its local codes, by which a server can be asked for later ones."""

    @property
    def label(self) -> str:
        return _label(self.concept)


AIRWAY_CONCEPTS = ("airway", "oxygen_device", "ventilator_mode", "ventilator_setting")
_LABELS = {variable.value: variable.label for variable in Variable} | {"crrt": "Renal replacement"}


def _label(concept: str) -> str:
    return _LABELS.get(concept) or concept.replace("_", " ").capitalize()


def quoted(rows: Iterable[Unread]) -> str:
    """Return the distinct wordings, as in `Lactate "clotted"; GCS motor "see note"`."""
    return "; ".join(dict.fromkeys(row.quote for row in rows))


class Episode(Struct, frozen=True, kw_only=True):
    """A treatment over time. No `end` means that it was still running when the day ended."""

    start: datetime
    end: datetime | None = None
    source: str

    def overlaps(self, start: datetime, end: datetime) -> bool:
        return self.start <= end and (self.end is None or self.end >= start)


class Airway(StrEnum):
    INVASIVE = "invasive"
    NON_INVASIVE = "non-invasive"
    TRACHEOSTOMY = "tracheostomy"
    UNSPECIFIED = "unspecified"
    """On a ventilator, by a route that the record does not state."""


INVASIVE = frozenset({Airway.INVASIVE, Airway.UNSPECIFIED})
VENTILATOR = INVASIVE | {Airway.NON_INVASIVE}


class Ventilation(Episode, frozen=True, kw_only=True):
    airway: Airway


class Drug(StrEnum):
    NOREPINEPHRINE = "norepinephrine"
    EPINEPHRINE = "epinephrine"
    DOPAMINE = "dopamine"
    DOBUTAMINE = "dobutamine"
    PHENYLEPHRINE = "phenylephrine"
    VASOPRESSIN = "vasopressin"
    OTHER_VASOACTIVE = "other_vasoactive"


class Infusion(Episode, frozen=True, kw_only=True):
    drug: Drug
    rate_ug_kg_min: float | None = None


class CodeStatus(StrEnum):
    """From the least limited to the most."""

    FULL = "full"
    LIMITED = "limited"
    UNREAD = "unread"
    """Its words were not understood, so it may be any of the others."""
    COMFORT = "comfort"


class CodeStatusEntry(Struct, frozen=True, kw_only=True):
    """An order stands until its `end`; a flowsheet row (not `standing`) must be recent."""

    status: CodeStatus
    start: datetime | None
    end: datetime | None = None
    standing: bool = True
    source: str
    text: str = ""
    """Its words, if they were not understood."""


class Activity(StrEnum):
    BED = "bed"
    SIT = "sit"
    STAND = "stand"


class ActivityEntry(Struct, frozen=True):
    time: datetime
    level: Activity
    source: str


class Timing(StrEnum):
    HISTORY = "history"
    """From before this admission, or an undated entry on the problem list."""
    DAY_ONE = "day-one"
    """Made in this admission, and known by the end of the day."""
    PROVISIONAL = "provisional"
    """Suspected by then. It may be a presenting problem, but is no comorbidity."""
    DISCHARGE = "discharge"
    """This admission's undated codes. They count only when reproducing the paper."""


class Diagnosis(Struct, frozen=True):
    """`categories` are those of `scoring.diagnoses`, in order; most diagnoses have none."""

    categories: tuple[str, ...]
    timing: Timing
    source: str
    text: str = ""
    time: datetime | None = None


class Section(StrEnum):
    """The sections of a note. The paper's model reads the first five, under these names."""

    CHIEF_COMPLAINT = "chief complaint"
    PRESENT_ILLNESS = "history of present illness"
    MEDICATIONS = "medications on admission"
    PAST_HISTORY = "past medical history"
    PHYSICAL_EXAM = "physical exam"
    ASSESSMENT = "assessment"
    COURSE = "course"
    """What was found and done in the emergency department."""
    PLAN = "plan"
    """With the code status."""


class Note(Struct, frozen=True, omit_defaults=True):
    """The admission's notes by section, as written. The note model does its own cleaning."""

    sections: dict[Section, str]
    sources: tuple[str, ...] = ()
    icu_note: "Note | None" = None
    """The note that says why the patient is in ICU, where `sections` tell of something else."""

    @property
    def about_icu(self) -> "Note":
        return self.icu_note or self


class Source(StrEnum):
    """A kind of data that a site may not supply. Its silence then means unknown, not absent."""

    VENTILATION = "ventilation"
    URINE = "urine"
    CONDITIONS = "conditions"
    VASOPRESSORS = "vasopressors"


class Chart(Struct, frozen=True, kw_only=True):
    """Made by `ChartBuilder`, which orders it and leaves out whatever came after its day."""

    stay: Stay
    day: int = 1
    readings: dict[Variable, tuple[Reading, ...]] = {}
    ventilation: tuple[Ventilation, ...] = ()
    last_ventilated: datetime | None = None
    """When a row or a Procedure last showed a ventilator or an artificial airway."""
    last_route_shown: datetime | None = None
    """The same, leaving out PEEP and pressure support, which do not tell a tube from a mask."""
    infusions: tuple[Infusion, ...] = ()
    crrt: tuple[Episode, ...] = ()
    code_status: tuple[CodeStatusEntry, ...] = ()
    activity: tuple[ActivityEntry, ...] = ()
    diagnoses: tuple[Diagnosis, ...] = ()
    note: Note | None = None
    unsupplied: tuple[Source, ...] = ()
    unread: tuple[Unread, ...] = ()
    """Rows that could not be read. Each may stand for any value."""
    dropped: tuple[Unread, ...] = ()
    """Rows that were understood and ruled out, such as an artefact or another specimen's result."""
    read_by_name: tuple[NamedRow, ...] = ()
    confirmed: dict[Source, str] = {}
    """The sources whose silence means "none", each with a row that shows the source to be arriving.

    That is empty where only the site's settings say so.
    """
    too_early: bool = False
    """The record was read, or exported, before the day ended."""
    exported_early: bool = False
    """It is `too_early` although the day is over, so waiting will not help."""
    unreadable: str | None = None
    """Why the structured record is incomplete. Nothing is scored from a partial read."""
    note_unreadable: str | None = None
    """Why a note that exists could not be had. That is not the same as having no note."""
    comfort_care: bool = False
    """Comfort measures were in force when the day ended, or are now. It withholds only cards."""
    unread_code_status: Unread | None = None
    """The code status in force now, if it was not understood. No card may then show a number."""

    @property
    def window(self) -> Window:
        return self.stay.window(self.day)

    def digest(self) -> str:
        """Equal for two charts that must score alike, whatever has happened since their day."""
        scored = msgspec.structs.replace(
            self,
            stay=self.stay.without_display(),
            confirmed=dict.fromkeys(self.confirmed, ""),
            comfort_care=False,
            unread_code_status=None,
        )
        return hashlib.sha256(msgspec.msgpack.encode(scored)).hexdigest()
