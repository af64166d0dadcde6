"""When an Observation was made, and whether that bears on the day."""

from datetime import datetime

from fhir_mapping.chart import values
from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import Mapper
from fhir_mapping.chart.values import Valued
from fhir_mapping.r4.resources import Observation, Specimen
from fhir_mapping.r4.retractions import RETRACTED
from fhir_mapping.r4.times import DATE_LENGTH, has_time_of_day
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS, VARIABLES, Concept
from scoring.variables import Variable

AIRWAY_STATES = {"airway", "oxygen_device", "ventilator_mode"}
"""With a period, these describe all of it."""
OUTLAST_THE_DAY = CODE_STATUS_QUESTIONS | {"dosing_weight", "weight"}
_IN_DOUBT_IF_UNPLACED = {
    **{name: name for name in (*AIRWAY_STATES, "ventilator_setting", "activity", "crrt")},
    **{name: variable for name, variable in VARIABLES.items() if name not in ("height", "weight")},
    "blood_pressure": Variable.SYSTOLIC,
    "intubation": "airway",
}


def effective_time(observation: Observation) -> str:
    """A period counts at its end, when all of it is known."""
    timing = observation.effective_timing
    period = observation.effective_period or (timing and timing.period)
    return (
        observation.effective_date_time
        or observation.effective_instant
        or (period.end or period.start if period else "")
    )


def written_time(observation: Observation) -> str:
    """Return the time by which a server finds it. `issued` is the last resort."""
    return effective_time(observation) or observation.issued


def placed(
    mapper: Mapper, concept: Concept, part: Valued, observation: Observation
) -> datetime | None:
    """None unless it can bear on the day. A later code status can still withhold a card."""
    text, period, window = (
        _best_time(mapper, observation),
        observation.effective_period,
        mapper.window,
    )
    lasting = concept.name in CODE_STATUS_QUESTIONS or concept.name in AIRWAY_STATES
    if period and period.start and lasting:
        return mapper.clock.latest(period.start)
    if not text:
        return _untimed(mapper, concept, part, observation)
    time = mapper.clock.latest(text)
    if concept.name in CODE_STATUS_QUESTIONS:
        return time
    if concept.name == "urine" and period and has_time_of_day(period.start):
        runs_on = mapper.clock.latest(period.start) < window.end < time
        if runs_on and has_time_of_day(text):  # its share of the day counts
            return window.end
    first = mapper.clock.earliest(text)
    if first > window.end or (time < window.read_since and concept.name not in OUTLAST_THE_DAY):
        return None
    # A date with no time counts only if it is the day of admission, and only for day 1: any other
    # date may lie outside the window.
    admission_day = window.day == 1 and first <= mapper.stay.start <= time <= mapper.stay.due
    if first == time or (admission_day and len(text) == DATE_LENGTH and concept.name != "urine"):
        return time
    if time >= window.read_since:
        mapper.drop(concept.name, DropReason.DATE_ONLY, observation.source)
        doubt(mapper, concept, min(time, window.end), part, observation, DropReason.DATE_ONLY)
    return None


def doubt(
    mapper: Mapper,
    concept: Concept,
    time: datetime | None,
    part: Valued,
    observation: Observation,
    why: DropReason,
) -> None:
    """Put an input in doubt because of a row that may, or may not, be one of its values."""
    name, text = _IN_DOUBT_IF_UNPLACED.get(concept.name), values.text(part)
    if name and text and observation.status not in RETRACTED:
        mapper.builder.add_unread(name, time, text, observation.source, why)


def _best_time(mapper: Mapper, observation: Observation) -> str:
    """A result with no time of its own is for when its sample was taken."""
    own = effective_time(observation)
    if has_time_of_day(own) or observation.specimen is None:
        return own or observation.issued
    specimen = mapper.record.resolve(Specimen, observation.specimen, observation) or Specimen()
    collected = specimen.collection.collected_period
    times = [specimen.collection.collected_date_time, collected.end, collected.start]
    times = [*filter(has_time_of_day, times), own, specimen.received_time, *times]
    return next(filter(None, times), observation.issued)


def _untimed(
    mapper: Mapper, concept: Concept, part: Valued, observation: Observation
) -> datetime | None:
    """A code status counts as of admission, so any later one replaces it. The rest leave doubt."""
    if mapper.may_be_of_this_admission(observation):
        if concept.name in CODE_STATUS_QUESTIONS:
            return mapper.stay.start
        doubt(mapper, concept, None, part, observation, DropReason.NO_TIME)
    mapper.drop(concept.name, DropReason.NO_TIME, observation.source)
    return None
