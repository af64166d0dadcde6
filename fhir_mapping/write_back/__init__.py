"""Keeps one entry in the EHR for each stay, risk and day."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import partial
from typing import Literal, TypeAlias

from fhir_mapping.client import FhirClient
from fhir_mapping.errors import NotOfferedError
from fhir_mapping.r4.datatypes import CodeableConcept, Coding
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import IGNORED
from fhir_mapping.write_back.copies import find_copy
from fhir_mapping.write_back.entries import (
    DAILY,
    ESTIMATE_SYSTEM,
    PLAIN_FHIR,
    SCORE_SYSTEM,
    VENDOR_RULES,
    WITHDRAWN,
    RiskToWrite,
    WriteBackType,
    as_fhir,
)
from scoring.errors import InputError
from scoring.risks import RISKS

__all__ = ["RiskToWrite", "Written", "refuse_loop", "write_back"]

Written: TypeAlias = Literal["created", "corrected", "withdrawn"]

NEXT_READING = timedelta(minutes=1)


def refuse_loop(site_codes: Iterable[str], site: Site) -> None:
    """A code that is both written and read would feed one score into the next."""
    own_codes = (f"{SCORE_SYSTEM}|{risk.code}{days}" for risk in RISKS for days in ("", DAILY))
    for token in (*site_codes, *own_codes):
        concept = site.codes.name(CodeableConcept((Coding(*token.split("|")),)))
        if concept not in ("", IGNORED.name):
            raise InputError(
                f"scores cannot be written back as {token}, which is read as {concept}"
            )


def write_back(
    client: FhirClient,
    kind: WriteBackType,
    estimate: RiskToWrite,
    *,
    may_create: bool,
    labels: Sequence[str] = (),
    dry_run: bool = False,
) -> Written | None:
    """Make the server's copy say this. Return what that took, or None if it said so already.

    It looks before it writes, as not every server honours a conditional create. Unless it
    `may_create`, it only corrects or withdraws a number that is already there.
    """
    if not client.offers(kind, "create"):
        raise NotOfferedError(f"the server's CapabilityStatement has no {kind} create")
    rules = VENDOR_RULES.get(client.vendor, PLAIN_FHIR)
    copy = find_copy(client, kind, estimate, rules)
    if (copy is None or copy.is_withdrawn) and (estimate.percent is None or not may_create):
        return None
    if copy and copy.says(estimate):
        return None
    done: Written = "withdrawn" if estimate.percent is None else "corrected" if copy else "created"
    if dry_run:
        return done
    write = partial(as_fhir, kind, estimate, labels=labels, rules=rules)
    if copy is None:
        unless = {"identifier": f"{ESTIMATE_SYSTEM}|{estimate.identifier}"}
        created = client.create(kind, write("final"), {} if rules.is_flowsheet else unless)
        return done if created else None
    if rules.can_update:
        status = WITHDRAWN if done == "withdrawn" and not rules.is_flowsheet else "corrected"
        client.update(kind, copy.id, copy.meta.version_id, write(status, copy.id))
    else:
        client.create(kind, write("final", time=copy.time + NEXT_READING), {})
    return done
