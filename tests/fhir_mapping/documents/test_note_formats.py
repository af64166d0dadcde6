import contextlib
import io
import zlib
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from fhir_mapping.documents.formats import READERS, UnreadableNoteError, read_sections
from scoring.chart import Section
from tests.parts import open_data

EXPECTED = {Section.PRESENT_ILLNESS: "Fever of 39 °C.", Section.PHYSICAL_EXAM: "Lungs: crackles"}
PLAIN = "HPI: Fever of 39 °C.\nPhysical exam\nLungs: crackles\nLabs: none"


def pdf(content, pages=1):
    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, file = PdfWriter(), io.BytesIO()
    names = {"Subtype": "/Type1", "BaseFont": "/Helvetica", "Encoding": "/WinAnsiEncoding"}
    font = dictionary(**{key: NameObject(name) for key, name in names.items()})
    stream = StreamObject()
    stream.set_data(zlib.compress(content))
    stream[NameObject("/Filter")] = NameObject("/FlateDecode")
    shared = dictionary(
        Resources=dictionary(Font=dictionary(F1=font)), Contents=writer._add_object(stream)
    )
    for _ in range(pages):
        writer.add_blank_page(600, 800).update(shared)
    writer.write(file)
    return file.getvalue()


def cda(*sections, prologue=""):
    body = "".join(
        f'<component><section><code code="{code}"/><text>{text}</text></section></component>'
        for code, text in sections
    )
    return (
        f'{prologue}<ClinicalDocument xmlns="urn:hl7-org:v3"><component><structuredBody>{body}'
        "</structuredBody></component></ClinicalDocument>"
    ).encode()


HTML = (
    "<html><head><title>HPI</title></head><body><script>a()</script><p><b>HPI:</b> Fever of\n"
    "<del>41</del>39&nbsp;°C.</p><h2>Physical exam</h2><table><tr><td>Lungs: crackles</table>"
    "<h2>Labs</h2>none"
)
LINES = "".join(f"({line}) Tj 0 -14 Td " for line in PLAIN.splitlines())
RENDITIONS = [
    ("text/plain", PLAIN.encode()),
    (None, PLAIN.encode("utf-8-sig")),
    ("TEXT/PLAIN; Charset=ISO-8859-1", PLAIN.encode("latin-1")),
    ('text/plain; charset="utf-16"', PLAIN.encode("utf-16")),
    ("text/html", HTML.encode()),
    ("text/html; charset=windows-1252", HTML.encode("cp1252")),
    ("text/html", b'<meta charset="windows-1252">' + HTML.encode("cp1252")),
    (
        "text/rtf",
        rb"{\rtf1\ansi{\fonttbl{\f0\fswiss\fcharset0 Arial;}}\f0{\b HPI:} Fever of 39 \'b0C.\par "
        rb"{\pict " + b"0a" * 4000 + rb"}Physical exam\par Lungs: crackles\par Labs: none}",
    ),
    ("application/pdf", pdf(f"BT /F1 10 Tf 50 700 Td {LINES} ET".encode("cp1252"))),
    (
        "application/xml",
        cda(
            ("10164-2", 'Fever of <content revised="delete">41</content>39 °C.'),
            ("29545-1", "<list><item>Lungs: crackles</item></list>"),
        ),
    ),
]


@pytest.mark.parametrize(("content_type", "data"), RENDITIONS, ids=[t for t, _ in RENDITIONS])
def test_every_format_gives_the_same_sections(content_type, data):
    assert read_sections(data, content_type) == EXPECTED


UNSEEN = [
    *(
        ("text/rtf", rf"{{\rtf1 CC: {text}DKA}}")
        for text in (
            r"{\strike Cardiac arrest}",
            r"\strike Cardiac {\b arrest}\strike0 ",
            r"\striked1 Cardiac arr\'east\plain ",
            r"{\v Cardiac arr\u234?t}",
            r"{\deleted Cardiac arrest}",
        )
    ),
    *(
        ("text/html", f"<style><!-- p.a, .old {{display: none}} --></style>CC: {text} DKA")
        for text in (
            '<span style="color:red; DISPLAY : none">Cardiac <b>arrest</b></span>',
            '<span style="text-decoration: line-through">Cardiac arrest</span>',
            '<span style="visibility:hidden">Cardiac arrest</span>',
            "<span hidden>Cardiac arrest</span>",
            '<span class="x old">Cardiac arrest</span>',
            '<input type="checkbox">Cardiac arrest <input type="checkbox" checked>',
            "<select><option>Cardiac arrest</option></select>",
        )
    ),
    ("text/plain", "CC: ~~Cardiac arrest~~ DKA"),
]


@pytest.mark.parametrize(("content_type", "text"), UNSEEN)
def test_what_is_hidden_or_struck_out_is_not_read(content_type, text):
    assert read_sections(text.encode(), content_type) == {Section.CHIEF_COMPLAINT: "DKA"}


def test_a_scan_has_no_sections():
    assert read_sections(pdf(b"0 0 10 10 re f"), "application/pdf") == {}
    assert read_sections(b"\x89PNG", "image/png") == {}


def test_hl7s_history_and_physical_gives_every_section_and_its_discharge_summary_none():
    folder = open_data("samples/notes-ccda")
    sections = read_sections((folder / "History_and_Physical.xml").read_bytes(), "text/xml")
    assert sections.keys() == set(Section) - {Section.COURSE}
    assert sections[Section.CHIEF_COMPLAINT] == "Dark stools."
    assert "RRR" in sections[Section.PHYSICAL_EXAM]
    assert read_sections((folder / "Discharge_Summary.xml").read_bytes(), "text/xml") == {}


@pytest.mark.parametrize("code", ["8648-8", "10183-2", "75311-1", "10184-0", "11535-2", "78375-3"])
def test_discharge_sections_are_never_read_even_inside_the_exam(code):
    inner = f'<component><section><code code="{code}"/><text>Died.</text></section></component>'
    document = cda(("29545-1", "Drowsy."), (code, "Died.")).replace(
        b"Drowsy.</text>", f"Drowsy.</text>{inner}".encode()
    )
    assert read_sections(document, "text/xml") == {Section.PHYSICAL_EXAM: "Drowsy."}


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
REFUSED = {
    "xml entities": (
        "text/xml",
        lambda: cda(("10164-2", "&e9;"), prologue=f'<!DOCTYPE a [<!ENTITY e0 "ha">{ENTITIES}]>'),
    ),
    "xml nesting": ("text/xml", lambda: cda(("10164-2", "<b>" * 5000 + "</b>" * 5000))),
    "html nesting": ("text/html", lambda: b"HPI: a" + b"<div>" * 5000 + b"cut off"),
    "html tags": ("text/html", lambda: b"<b></b>" * 300_000),
    "pdf inflation": ("application/pdf", lambda: pdf(b" " * (1 << 25))),
    "pdf pages": ("application/pdf", lambda: pdf(b"", pages=201)),
    "pdf cut short": ("application/pdf", lambda: pdf(b"")[:200]),
    "long text": ("text/plain", lambda: b"a " * 300_000),
    "long rtf": ("text/rtf", lambda: b"{\\rtf1 " + b"\\b " * 1_000_000),
    "unknown charset": ("text/plain; charset=none", lambda: b"HPI: a"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bombs_and_damage_are_refused(case):
    content_type, make = REFUSED[case]
    with pytest.raises(UnreadableNoteError):
        read_sections(make(), content_type)


def test_a_pdf_of_many_nearly_blank_pages_is_given_up_at_the_deadline(monkeypatch):
    seconds = count()
    monkeypatch.setattr("time.thread_time", lambda: next(seconds))
    with pytest.raises(UnreadableNoteError, match="took more than 2 s"):
        read_sections(pdf(b" " * 10_000, pages=200), "application/pdf")
    assert next(seconds) < 5


def test_an_external_entity_is_not_read(tmp_path):
    (tmp_path / "secret").write_text("secret")
    prologue = f'<!DOCTYPE a [<!ENTITY file SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    with pytest.raises(UnreadableNoteError):
        read_sections(cda(("10164-2", "&file;"), prologue=prologue), "text/xml")


def test_rtf_made_to_stall_its_parser_is_read():
    fonts, links = rb"\f1\fcharset0" * 3000, rb'{\field{\*\fldinst{HYPERLINK "a" }}x}' * 3000
    document = rb"{\rtf1{\fonttbl" + fonts + rb"}HPI: Cough.\par Labs:\par " + links + b"}"
    assert read_sections(document, "text/rtf") == {Section.PRESENT_ILLNESS: "Cough."}


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(RENDITIONS),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), st.binary(max_size=12)), max_size=4),
    st.none() | st.sampled_from(sorted(READERS)) | st.text(max_size=20),
)
def test_damaged_notes_give_text_or_a_clear_refusal(rendition, edits, other_type):
    content_type, data = rendition
    for place, removed, inserted in edits:
        at = int(place * len(data))
        data = data[:at] + inserted + data[at + removed :]
    with contextlib.suppress(UnreadableNoteError):
        sections = read_sections(data, other_type or content_type)
        assert all(text.encode() for text in sections.values())
