"""From an attachment's bytes to its sections: plain text, HTML, RTF, C-CDA or PDF.

Each format's library is imported when it is first needed, because most sites use only one.
"""

import io
import logging
import re
import time
from collections.abc import Callable
from datetime import date
from email.message import Message

from fhir_mapping.documents.sections import find_sections
from fhir_mapping.errors import FhirError
from fhir_mapping.limits import MEGABYTE, ClientLimits
from scoring.chart import Section

MAX_CHARACTERS = 500_000
MAX_TAGS = 400_000
MAX_RTF_CHARACTERS = 2_000_000
MAX_PDF_PAGES = 200
MAX_PDF_STREAM_BYTES = 2 * MEGABYTE
MAX_PDF_OPERATIONS = 200_000
MAX_PDF_SECONDS = 2
"""Of the processor's time, so that a busy machine refuses no more than an idle one."""

_PICTURE_DATA = re.compile(r"[0-9a-fA-F\r\n]{512,}")

# pypdf's warnings quote the document.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


class UnreadableNoteError(FhirError):
    """The attachment is missing, damaged or past a limit."""


def _plain(data: bytes, charset: str | None) -> str:
    return data.decode(charset or "utf-8", errors="replace").removeprefix("\ufeff")


def _html(data: bytes, charset: str | None) -> str:
    from fhir_mapping.documents.markup import html_text

    _within(data.count(b"<"), MAX_TAGS)
    return html_text(data, charset)


def _cda(data: bytes, charset: str | None) -> dict[Section, str]:
    from fhir_mapping.documents.markup import cda_sections

    _within(data.count(b"<"), MAX_TAGS)
    sections = cda_sections(data)
    _within(sum(map(len, sections.values())), MAX_CHARACTERS)
    return sections


def _rtf(data: bytes, charset: str | None) -> str:
    from fhir_mapping.documents.rtf import rtf_text

    source = _PICTURE_DATA.sub("", data.decode(charset or "cp1252", errors="replace"))
    _within(len(source), MAX_RTF_CHARACTERS)
    return rtf_text(source)


def _pdf(data: bytes, charset: str | None) -> str:
    import pypdf

    deadline = time.thread_time() + MAX_PDF_SECONDS

    def check_deadline(*_: object) -> None:
        if time.thread_time() > deadline:
            raise UnreadableNoteError(f"a PDF note took more than {MAX_PDF_SECONDS} s to read")

    filters = ("zlib", "lzw", "run_length", "brotli", "array_based_stream")
    limits = {f"{name}_maximum_output_length": MAX_PDF_STREAM_BYTES for name in filters}
    with pypdf.apply_configuration(
        None, jbig2dec_binary=None, stream_parsing_work_maximum_count=MAX_PDF_OPERATIONS, **limits
    ):
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        _within(len(pages), MAX_PDF_PAGES)
        text = ""
        for page in pages:
            text += page.extract_text(visitor_operand_before=check_deadline) + "\n"
            check_deadline()
            _within(len(text), MAX_CHARACTERS)
    return text


# The renditions of one note are tried in this order: the cheapest and surest first.
READERS: dict[str, Callable[[bytes, str | None], str | dict[Section, str]]] = {
    **dict.fromkeys(("text/plain", "text/markdown"), _plain),
    **dict.fromkeys(("text/html", "application/xhtml+xml"), _html),
    **dict.fromkeys(
        ("application/xml", "text/xml", "application/cda+xml", "application/hl7-cda+xml"), _cda
    ),
    **dict.fromkeys(("text/rtf", "application/rtf"), _rtf),
    "application/pdf": _pdf,
}


def media_type(content_type: str | None) -> tuple[str, str | None]:
    """The type and its charset. With none stated, it is plain text."""
    header = Message()
    header["Content-Type"] = " ".join((content_type or "").split())
    return header.get_content_type(), header.get_content_charset()


def read_sections(
    data: bytes, content_type: str | None, since: date | None = None
) -> dict[Section, str]:
    """A scan, a note under no known heading, or one dated before `since` has no sections."""
    kind, charset = media_type(content_type)
    if kind not in READERS:
        return {}
    _within(len(data), ClientLimits.attachment_bytes)
    try:
        read = READERS[kind](data, charset)
        return _sections(read, since) if isinstance(read, str) else read
    except (UnreadableNoteError, ImportError):
        raise
    except Exception:  # On damaged files these libraries raise anything, and quote the text.
        raise UnreadableNoteError(f"a note is not readable as {kind}") from None


def _sections(text: str, since: date | None) -> dict[Section, str]:
    _within(len(text), MAX_CHARACTERS)
    return find_sections(text, since)


def _within(amount: int, limit: int) -> None:
    if amount > limit:
        raise UnreadableNoteError("a note is past the size limit")
