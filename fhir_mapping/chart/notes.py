"""From this admission's documents to the note that a model reads."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from datetime import date

from fhir_mapping.chart.note_choice import OLDEST_COPY, arrival_of, choose_notes
from fhir_mapping.documents.dates import without_recent_years
from fhir_mapping.documents.formats import READERS, UnreadableNoteError, media_type, read_sections
from fhir_mapping.documents.templates import BLANK
from fhir_mapping.r4.datatypes import Attachment, Reference
from fhir_mapping.r4.record import Record
from fhir_mapping.r4.resources import Binary, DocumentReference, Encounter
from fhir_mapping.r4.times import Clock, TimeError
from fhir_mapping.site import Site
from scoring.builder import ChartBuilder
from scoring.chart import DAY, Note, Section, Stay
from scoring.notes.mentions import SECTIONS as GIVE_A_REASON
from scoring.notes.text import PAPER_SECTIONS


def add_note(
    builder: ChartBuilder, record: Record, site: Site, home_medications: Note | None
) -> None:
    """A note that cannot be read matters, unless better ones have given all that is needed."""
    read: dict[str, Note] = {}
    since = (arrival_of(builder.stay) - OLDEST_COPY).date()

    def note_in(document: DocumentReference) -> Note:
        if document.source not in read:
            read[document.source] = Note(_sections(document, record, since), (document.source,))
        return read[document.source]

    try:
        documents = choose_notes(record, builder.stay, site)
        parts = _paper_sections(map(note_in, documents.fullest_first))
        icu_note = _first_with_a_reason(map(note_in, documents.about_icu))
    except UnreadableNoteError as error:
        builder.note_unreadable = str(error)
        return
    parts |= {section: icu_note for section in icu_note.sections if section not in PAPER_SECTIONS}
    if not parts:  # a list of medicines alone is no note
        return
    if home_medications:
        parts.setdefault(Section.MEDICATIONS, home_medications)
    sections = {
        section: parts[section].sections[section] for section in Section if section in parts
    }
    sources = tuple(dict.fromkeys(source for part in parts.values() for source in part.sources))
    icu_note = _with_encounter_reason(icu_note, record, builder.stay, site)
    icu_note = _as_of(icu_note, builder.stay.start.date())
    differs = any(sections.get(name) != icu_note.sections.get(name) for name in GIVE_A_REASON)
    builder.note = Note(sections, sources, icu_note if differs else None)


def _paper_sections(notes: Iterable[Note]) -> dict[Section, Note]:
    """Return the first note that has each section, an unfinished section as a last resort."""
    finished: dict[Section, Note] = {}
    unfinished: dict[Section, Note] = {}
    for note in notes:
        for section, text in note.sections.items():
            if section in PAPER_SECTIONS:
                (unfinished if BLANK in text else finished).setdefault(section, note)
        if len(finished) == len(PAPER_SECTIONS):
            break
    return finished | {name: note for name, note in unfinished.items() if name not in finished}


def _first_with_a_reason(notes: Iterable[Note]) -> Note:
    """A template's list of problems must not outweigh the reason that a written note gives."""
    unfinished = []
    for note in notes:
        texts = [note.sections[section] for section in GIVE_A_REASON if section in note.sections]
        if any(BLANK not in text for text in texts):
            return note
        if texts:
            unfinished.append(note)
    return unfinished[0] if unfinished else Note({})


def _as_of(note: Note, today: date) -> Note:
    sections = {name: without_recent_years(text, today) for name, text in note.sections.items()}
    return Note(sections, note.sources)


def _with_encounter_reason(note: Note, record: Record, stay: Stay, site: Site) -> Note:
    """Fill a missing complaint from the stay's Encounter, unless that began days earlier."""
    encounter = record.get(Encounter, stay.encounter)
    if not encounter or note.sections.keys() & {Section.CHIEF_COMPLAINT, Section.ASSESSMENT}:
        return note
    wordings = [wording for reason in encounter.reason_code for wording in reason.wordings[:1]]
    clock = Clock(site.time_zone, stay.start.tzinfo, stay.start)
    with suppress(TimeError):
        began = encounter.period.start and clock.latest(encounter.period.start)
        if wordings and began and began >= stay.start - DAY:
            complaint = {Section.CHIEF_COMPLAINT: "; ".join(wordings)}
            return Note(complaint | note.sections, (encounter.source, *note.sources))
    return note


def admission_notes(record: Record, stay: Stay, site: Site) -> list[DocumentReference]:
    """Return every document that `add_note` may read."""
    return choose_notes(record, stay, site).fullest_first


def renditions(document: DocumentReference) -> list[Attachment]:
    """The attachments in formats that can be read, in the order to try them."""
    ranks = {kind: rank for rank, kind in enumerate(READERS)}
    attachments = (content.attachment for content in document.content)
    return sorted(
        (a for a in attachments if (a.data or a.url) and media_type(a.content_type)[0] in ranks),
        key=lambda a: (not a.data, ranks[media_type(a.content_type)[0]]),
    )


def binary_of(attachment: Attachment, document: DocumentReference, record: Record) -> Binary | None:
    """A downloaded attachment is kept under its whole URL, which need not end in an id."""
    if attachment.data:
        return Binary(data=attachment.data)
    downloaded = record.get(Binary, attachment.url)
    return downloaded or record.resolve(Binary, Reference(attachment.url), document)


def _sections(document: DocumentReference, record: Record, since: date) -> dict[Section, str]:
    failures = []
    for attachment in renditions(document):
        try:
            return _read(attachment, binary_of(attachment, document, record), since)
        except UnreadableNoteError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return {}


def _read(attachment: Attachment, binary: Binary | None, since: date) -> dict[Section, str]:
    if binary is None or not binary.data:
        raise UnreadableNoteError("a note's attachment (its Binary) is missing")
    try:
        data = base64.b64decode("".join(binary.data.split()), validate=True)
    except ValueError:
        raise UnreadableNoteError("a note's attachment is not valid base64") from None
    declared, served = media_type(attachment.content_type), media_type(binary.content_type)
    served_says_more = not attachment.content_type or (served[0] == declared[0] and served[1])
    content_type = binary.content_type if served_says_more else attachment.content_type
    return read_sections(data, content_type, since)
