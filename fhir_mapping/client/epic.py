"""Epic's warnings, and its sub-APIs: it splits a resource type into parts that are granted apart.

The codes and the names are those of Epic's sandbox in December 2025 and of its API catalogue;
docs/vendors.md gives the sources.
"""

import re

from fhir_mapping.r4.resources import Issue

NO_RESULTS = "4101"
POSSIBLY_INCOMPLETE = "4119"
NOT_AUTHORISED = {"59204", "59205"}
NO_AUTHORISED_API = "59022"

_SUB_API = re.compile(r"authorized for ([A-Z][A-Za-z]{2,30} - [A-Za-z0-9 ,()&/-]{1,60})\.")
_OUTSIDE_RECORD = " - outside record"
"""Copies from other hospitals. Since November 2025 Epic warns of these, and cannot grant them."""
_WITHOUT_INPUTS = {
    "Condition": (
        "Dental Finding; Genomics; Infection; Reason For Visit; Care Plan Problem; "
        "Health Concern; Health Concerns"
    ),
    "Observation": (
        "SmartData Elements; SDOH Assessments; Study Finding; DICOM Image Characteristics; "
        "Obstetrics and Gynecology; Periodontal; Phenotype; Genomics; Social History; "
        "Core Characteristics; Labor and Delivery; Newborn Delivery; Family Situation; "
        "Activities of Daily Living"
    ),
    "Procedure": (
        "Patient-Reported Surgical History; SDOH Intervention; External Radiotherapy Summary; "
        "Nursing Intervention; Restricting Intervention"
    ),
    "ServiceRequest": (
        "Dental Procedure; Pregnancy Plans; Prior Auth; Referral; Order Template Procedure; "
        "Community Resource; Community Resource ServiceRequest; External Radiotherapy Summary"
    ),
    "MedicationRequest": "Order Template Medication; Prior Auth",
    "DocumentReference": (
        "Document Information; OASIS; HIS; Handoff; IRF-PAI; Minimum Data Set; External CDAs; "
        "Clinical References; Radiology Results; Correspondences; Labs; External CCDA; "
        "Generated CDAs; Patient-Entered Questionnaires; Non-Patient Document Information"
    ),
    "DeviceUseStatement": "Implants",
    "Flag": "Isolation; Infection; Health Concern; Health Concerns",
}
# In lower case, since the catalogue and the warnings differ in their capitals.
_HOLD_NO_INPUT = frozenset(
    f"{kind} - {name}".lower()
    for kind, names in _WITHOUT_INPUTS.items()
    for name in names.split("; ")
)


def may_hold_input(warning: str) -> bool:
    """Return whether what a warning names could change a score. An unknown sub-API could."""
    name = warning.lower()
    return bool(name) and name not in _HOLD_NO_INPUT and _OUTSIDE_RECORD not in name


def sub_api(issue: Issue) -> str:
    """Return the sub-API that an issue says was left out, such as `Condition - Genomics`."""
    named = _SUB_API.search(issue.diagnostics) if issue.details.codes & NOT_AUTHORISED else None
    return named[1] if named else ""


def warning_name(issue: Issue) -> str:
    """Return the name by which a site can accept this issue, or "" if it cannot be accepted."""
    return POSSIBLY_INCOMPLETE if POSSIBLY_INCOMPLETE in issue.details.codes else sub_api(issue)
