"""What a mapping left out, for the people who set a site up."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from fhir_mapping.r4.datatypes import CodeableConcept
from scoring import builder, chart
from scoring.features import bedside


class DropReason(StrEnum):
    RETRACTED = "entered in error or cancelled"
    REPLACED = "replaced by a correction"
    IMPLAUSIBLE = builder.IMPLAUSIBLE
    CONTRADICTED = builder.CONTRADICTED
    NO_VALUE = "no value"
    NOT_ASSESSED = builder.NOT_ASSESSED
    NOT_CHARTED = bedside.NOT_CHARTED
    BOUND = "a bound that leaves open whether the value is normal"
    UNKNOWN_UNIT = "unknown unit"
    NO_UNIT = "no unit"
    NOT_UNDERSTOOD = chart.NOT_UNDERSTOOD
    ONLY_ORDERED = "ordered, with no airway or oxygen device charted"
    NOT_MAPPED = "named like this, under a code that is not mapped"
    NO_NAME = "a drug with an unknown code and no name"
    NOT_WHOLE = "an element that was not understood"
    SOMEONE_ELSE = "about someone else"
    OTHER_SITE = "measured at a site that the scores do not mean"
    PART_OF_THE_DAY = "volumes that cover only a part of the day"
    NO_TIME = "no time"
    DATE_ONLY = "a date that may lie outside day 1"
    NOT_ARTERIAL = "not known to be arterial"
    NOT_BLOOD = "of a specimen that is not blood"
    UNKNOWN_SPECIMEN = "of a specimen that was not understood"
    LABORATORY_SATURATION = "a blood gas saturation, not pulse oximetry"
    COUNTED_ALREADY = "a total, or part of one, that would count twice"
    CONFLICTING_CODES = "codings that disagree"
    DISCHARGE_CODE = "undated and not on the problem list, so taken for a discharge code"
    NO_SECTIONS = "a scan, a blank draft, or under no known heading"
    NO_RATE = "no rate in µg/kg/min"


class Dropped(NamedTuple):
    concept: str
    why: DropReason
    source: str
    unit: str = ""


class Unmapped(NamedTuple):
    """A diagnosis in no terminology that is read."""

    resource_type: str
    code: CodeableConcept


@dataclass
class MappingReport:
    dropped: list[Dropped] = field(default_factory=list)
    unmapped: list[Unmapped] = field(default_factory=list)
