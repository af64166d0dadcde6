"""Which of a patient's documents are this admission's notes, and which is about the ICU stay."""

from datetime import datetime, timedelta
from typing import NamedTuple

from fhir_mapping.documents.formats import UnreadableNoteError
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import DocumentReference, Encounter
from fhir_mapping.r4.times import Clock, TimeError
from fhir_mapping.site import Site
from fhir_mapping.terminology.note_codes import (
    NoteKind,
    is_another_specialtys,
    is_on_arrival,
    is_the_icus,
    note_kind,
)
from scoring.chart import DAY, Stay

MAX_NOTES = 8
OLDEST_COPY = timedelta(days=30)
"""A history and physical may be written this long before a planned admission, and filed in it."""


class AdmissionNotes(NamedTuple):
    fullest_first: list[DocumentReference]
    """The H&P, then emergency and other notes, for the sections that the paper's model reads."""
    about_icu: list[DocumentReference]
    """Those of them that can say why the patient is in ICU, the likeliest first."""


class _Version(NamedTuple):
    document: DocumentReference
    kind: NoteKind
    begun: datetime
    written: datetime


def choose_notes(record: Record, stay: Stay, site: Site) -> AdmissionNotes:
    """Return the notes as they stood at hour 24."""

    def fullness(version: _Version) -> tuple[object, ...]:
        document, kind, begun, _ = version
        return kind, document.doc_status == "preliminary", abs(begun - stay.start), document.id

    def bearing_on_icu(version: _Version) -> tuple[object, ...]:
        by_icu = is_the_icus(version.document)
        is_opinion = version.kind is NoteKind.CONSULT and is_another_specialtys(version.document)
        return not by_icu, is_opinion, version.begun < stay.start, *fullness(version)

    try:
        versions = _standing(record, stay, site)
    except TimeError as error:
        raise UnreadableNoteError(f"a note {error}") from None
    recent = [version for version in versions if version.begun >= stay.start - DAY]
    about_icu = sorted(recent, key=bearing_on_icu)[: MAX_NOTES // 2]
    others = sorted((version for version in versions if version not in about_icu), key=fullness)
    fullest = sorted([*about_icu, *others][:MAX_NOTES], key=fullness)
    return AdmissionNotes([v.document for v in fullest], [v.document for v in about_icu])


def arrival_of(stay: Stay) -> datetime:
    return min(stay.hospital_start or stay.start, stay.start)


def _standing(record: Record, stay: Stay, site: Site) -> list[_Version]:
    documents = [
        document
        for document in record.all(DocumentReference)
        if "entered-in-error" not in (document.status, document.doc_status)
    ]
    clock = Clock(site.time_zone, stay.start.tzinfo, stay.start)
    versions = []
    for document in documents:
        kind = note_kind(document, site.codes)
        if is_on_arrival(kind) and (written := _written(document, clock)):
            version = _Version(document, kind, _begun(document, written, clock), written)
            if _belongs(version, record, stay, clock):
                versions.append(version)
    replaced = {
        record.id_of(relation.target): _written(document, clock)
        for document in documents
        for relation in document.relates_to
        if relation.code == "replaces"
    }

    def stood(version: _Version) -> bool:
        document, kind, _, written = version
        if document.id in replaced:
            ended = replaced[document.id]
        elif document.status == "superseded":  # by the next of its kind, as none names it
            later = (v.written for v in versions if v.kind is kind and v.written > written)
            ended = min(later, default=None)
        else:
            return written <= stay.due
        return ended is not None and written <= stay.due < ended

    return list(filter(stood, versions))


def _written(document: DocumentReference, clock: Clock) -> datetime | None:
    """The later of its creation and its filing, since it may have been edited in between."""
    stated = [document.date, *(content.attachment.creation for content in document.content)]
    period = document.context.period
    times = list(filter(None, stated)) or filter(None, [period.end or period.start])
    return max(map(clock.latest, times), default=None)


def _begun(document: DocumentReference, written: datetime, clock: Clock) -> datetime:
    """Return its creation or the end of the care that it tells of, if earlier than its filing."""
    created = [content.attachment.creation for content in document.content]
    period = document.context.period
    return min([written, *map(clock.latest, filter(None, [*created, period.end]))])


def _belongs(version: _Version, record: Record, stay: Stay, clock: Clock) -> bool:
    """Its Encounter is the admission's, or the emergency visit that led to it."""
    document, _, begun, _ = version
    arrival = arrival_of(stay)
    named = {record.id_of(reference) for reference in document.context.encounter} - {""}
    if not named.isdisjoint(stay.encounters):
        return begun >= arrival - OLDEST_COPY
    if begun < arrival - DAY:
        return False
    for encounter in record.all(Encounter):
        if encounter.id in stay.encounters or not encounter.period.end:
            continue
        ended = clock.latest(encounter.period.end)
        if encounter.class_.code == "EMER" and ended >= arrival - DAY:
            continue
        if ended < arrival and (encounter.id in named if named else begun <= ended):
            return False
    return True
