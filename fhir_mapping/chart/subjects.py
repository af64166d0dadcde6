"""Whether a row is about the patient, and about the part of their body that a score means."""

from fhir_mapping.chart.issues import DropReason
from fhir_mapping.chart.mapper import FlowsheetRow, Mapper
from fhir_mapping.r4.datatypes import Reference
from fhir_mapping.r4.resources import Specimen
from fhir_mapping.terminology import body_sites
from fhir_mapping.terminology.concepts import VARIABLES
from scoring.variables import Variable

_PEOPLE = ("Patient/", "RelatedPerson/", "Practitioner/", "Group/")
_NEVER_OF_THE_BODY = {Variable.URINE, Variable.URINE_24H, Variable.URINE_IRRIGANT, Variable.FIO2}
"""Like a ventilator's rows, these may rightly have a device as their focus."""


def about_the_patient(mapper: Mapper, rows: list[FlowsheetRow]) -> list[FlowsheetRow]:
    """Return the rows without those of someone else or of another site, which are reported."""
    return [
        row
        for row in rows
        if not ((o := row.observation).focus or o.body_site or o.method or o.specimen)
        or (_is_of_the_patient(mapper, row) and _is_of_the_right_site(mapper, row))
    ]


def _is_of_the_patient(mapper: Mapper, row: FlowsheetRow) -> bool:
    others = [focus for focus in row.observation.focus if not mapper.record.is_patient(focus)]
    variable = VARIABLES.get(row.concept.name)
    if any(map(_is_a_person, others)):
        mapper.drop(variable or row.concept.name, DropReason.SOMEONE_ELSE, row.source)
        return False
    of_the_body = row.concept.name == "blood_pressure" or variable not in {
        None,
        *_NEVER_OF_THE_BODY,
    }
    if others and (of_the_body or not all("/" in focus.reference for focus in others)):
        mapper.doubts[row.source] = "Observation.focus"
    return True


def _is_a_person(focus: Reference) -> bool:
    return any(f"/{kind}" in f"/{focus.reference}" for kind in _PEOPLE)


def _is_of_the_right_site(mapper: Mapper, row: FlowsheetRow) -> bool:
    """A method can rule a row out, as a pulmonary artery catheter does, but leaves no doubt."""
    name, observation = row.concept.name, row.observation
    sites, methods = [observation.body_site], [observation.method]
    if observation.specimen:
        specimen = mapper.record.resolve(Specimen, observation.specimen, observation)
        methods += [specimen.collection.body_site, specimen.collection.method] if specimen else []
    found, by_method = (
        [body_sites.fits(name, each, mapper.codes) for each in described if each]
        for described in (sites, methods)
    )
    if False in found + by_method:
        if variable := VARIABLES.get(name):
            mapper.rule_out(variable, row, DropReason.OTHER_SITE)
        return False
    if None in found:
        mapper.doubts[row.source] = "Observation.bodySite"
    return True
