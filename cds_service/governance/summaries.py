"""One screen for each served model: its purpose, its performance, its failings and its warnings."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from scoring.accuracy import GroupAccuracy
from scoring.evidence import Evidence, group_of_figures
from scoring.grace.model import GraceModel, Link, group_name
from scoring.model_folder import ModelFile
from scoring.risk import RiskModel
from scoring.wording.figures import listing

NOT_CALIBRATED = "It has not been calibrated for this hospital."


class WarningYield(Struct, frozen=True, kw_only=True):
    """What day 1's warnings would have done, at the measured level nearest to the hospital's."""

    level: float
    cohort: GroupAccuracy
    caught: int
    missed: int
    false_alarms: int


class Summary(Struct, frozen=True, kw_only=True):
    purpose: str
    patients: str
    limits: str
    standing: str
    """Whether it has been measured at this hospital, as a sentence."""
    performance: list[GroupAccuracy] = []
    remarks: list[str] = []
    """On how the performance was measured."""
    weakest: tuple[GroupAccuracy, ...] = ()
    later_days: str
    extensions: tuple[GroupAccuracy, ...] = ()
    warning_level: float | None = None
    warnings: WarningYield | None = None


def risk_summary(
    model: RiskModel, evidence: Evidence, answers: Mapping[str, str], level: float
) -> Summary:
    """`answers` are the model's source attributes, by number."""
    served, links = evidence.served, links_of(model)
    local = "Here" if model.calibrated else "Its own file"
    open_data = "Open data" if served is evidence.open_data else "Open data, before recalibration"
    rows = {local: evidence.local, open_data: evidence.open_data}
    return Summary(
        purpose=answers["2.i"],
        patients=answers["2.ii"],
        limits=answers["3.ii"],
        standing="It is calibrated for this hospital." if model.calibrated else NOT_CALIBRATED,
        performance=[
            replace(found.cohort, name=f"{where}: {found.cohort.name}")
            for where, found in rows.items()
            if found
        ],
        remarks=[*([served.method] if served else []), *evidence.remarks],
        weakest=served.weakest if served else (),
        later_days=later_days(links),
        extensions=served.extensions if served and links else (),
        warning_level=level,
        warnings=_warning_yield(evidence, level),
    )


def note_summary(
    words: Mapping[str, str], file: ModelFile[object] | None, mortality: Evidence
) -> Summary:
    """A note model is judged by GRACE-ICU with and without it, on the same stays."""
    made, found = file.provenance if file else {}, mortality.open_data
    rows, remarks = [], []
    if "figures" in made:
        size = made["measured_on"]["stays"], made["measured_on"]["deaths"]
        for key in ("with_note", "without_note"):
            name = f"GRACE-ICU {key.replace('_note', ' it')}: held-out stays"
            rows.append(group_of_figures(name, *size, made["figures"][key]))
    elif found and found.without_note:
        for name, each in (("with it", found), ("without it", found.without_note)):
            rows.append(replace(each.cohort, name=f"GRACE-ICU {name}"))
        remarks = [f"On {found.cohort.name}.", words["method"], *mortality.remarks]
    return Summary(
        purpose=words["purpose"],
        patients=words["patients"],
        limits=words["limits"],
        later_days=words["later_days"],
        standing=words["standing"],
        performance=rows,
        remarks=remarks,
    )


def links_of(model: RiskModel) -> tuple[Link, ...]:
    return model.links if isinstance(model, GraceModel) else ()


def later_days(links: tuple[Link, ...]) -> str:
    later = [link for link in links if max(link.intercepts) > 1]
    if not later:
        return "It is estimated once, at hour 24."
    last = max(day for link in later for day in link.intercepts)
    calibrated = "" if all(link.calibrated for link in later) else "not "
    return (
        f"It is renewed daily up to day {last}, from that day's chart. This is our extension of "
        f"the published model, and is {calibrated}calibrated here."
    )


def further_patients(links: tuple[Link, ...]) -> str:
    groups = [group_name(link.group) for link in links if link.group]
    who = listing([f"those who are {group}" for group in dict.fromkeys(groups)])
    return f" This hospital has extended it to {who}." if groups else ""


def _warning_yield(evidence: Evidence, level: float) -> WarningYield | None:
    served = evidence.served
    if not (served and served.warnings):
        return None
    near = served.warnings_near(level)
    return WarningYield(
        level=near.level,
        cohort=served.cohort,
        caught=near.caught,
        missed=served.cohort.events - near.caught,
        false_alarms=near.warned - near.caught,
    )
