"""Text from HTML, and sections from C-CDA."""

import re
from collections.abc import Set
from typing import Any

from lxml import etree

from fhir_mapping.documents.headings import Boundary, meaning_of
from fhir_mapping.documents.templates import without_template
from fhir_mapping.terminology.note_codes import DISCHARGE_NOTES, HINDSIGHT_SECTIONS, SECTION_CODES
from scoring.chart import Section

_CDA = "{urn:hl7-org:v3}"
_HEADING_MARKS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_BLOCKS = {
    *_HEADING_MARKS,
    *("br", "p", "div", "pre", "li", "dt", "dd", "th", "td", "hr", "section", "blockquote"),
    *("table", "ul", "ol", "paragraph", "item", "caption"),
}
_UNSEEN = {"head", "script", "style", "template", "del", "s", "strike"}
_HIDDEN_OR_STRUCK = re.compile(
    r"display\s*+:\s*+none|visibility\s*+:\s*+hidden|mso-hide\s*+:\s*+all|line-through", re.I
)
_SELECTOR = re.compile(r"\w*+([.#][\w-]+)")
_SPACE = re.compile(r"\s+")
_LINE_BREAKS = re.compile(r" ?\n[ \n]*")


def html_text(data: bytes, charset: str | None) -> str:
    if charset is None and b"charset" not in data[:1024].lower():
        charset = "utf-8"
    parser = etree.HTMLParser(encoding=charset, remove_comments=True, remove_pis=True)
    root = etree.fromstring(data, parser)
    if parser.error_log.filter_from_fatals():
        raise ValueError("the parser gave up before the end")
    return "" if root is None else _text(root, _hidden_by_style_sheet(root))


def _hidden_by_style_sheet(root: Any) -> Set[str]:
    """Return each `.class` and `#id` that a plain rule hides or strikes out."""
    rules = "".join(style.text or "" for style in root.iter("style")).split("}")
    hidden = set()
    for rule in rules:
        selectors, _, declarations = rule.replace("<!--", "").partition("{")
        if _HIDDEN_OR_STRUCK.search(declarations):
            plain = (_SELECTOR.fullmatch(selector.strip()) for selector in selectors.split(","))
            hidden |= {selector[1] for selector in plain if selector}
    return hidden


def cda_sections(data: bytes) -> dict[Section, str]:
    """The narrative that the author attested, not the coded entries."""
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    root = etree.fromstring(data, parser)
    if root.getroottree().docinfo.internalDTD is not None:
        raise ValueError("C-CDA has no DTD")
    if _code(root) in DISCHARGE_NOTES:
        return {}
    found: dict[Section, list[str]] = {}
    for section in root.iterfind(f"{_CDA}component/{_CDA}structuredBody/{_CDA}component/*"):
        _collect(section, None, found)
    return {name: "\n".join(parts) for name, parts in found.items()}


def _collect(section: Any, within: Section | None, found: dict[Section, list[str]]) -> None:
    code, titled = _code(section), meaning_of(section.findtext(f"{_CDA}title", ""))
    if code in HINDSIGHT_SECTIONS or (titled and titled.opens is Boundary.HINDSIGHT):
        return
    name = SECTION_CODES.get(code, within)
    if not code and titled and isinstance(titled.opens, Section):
        name = titled.opens
    narrative = section.find(f"{_CDA}text")
    if name and narrative is not None and (text := without_template(_text(narrative))):
        found.setdefault(name, []).append(text)
    for part in section.iterfind(f"{_CDA}component/{_CDA}section"):
        _collect(part, name, found)


def _code(element: Any) -> str:
    code = element.find(f"{_CDA}code")
    return "" if code is None else str(code.get("code", ""))


def _text(root: Any, hidden: Set[str] = frozenset()) -> str:
    """What a reader would see, with each block on its own line."""
    pieces: list[str] = []

    def visit(element: Any, verbatim: bool) -> None:
        tag = str(element.tag).rpartition("}")[2]
        if tag in _UNSEEN or (element.attrib and _is_unseen(element, hidden)):
            return
        if tag == "option" and element.get("selected") is None:
            return
        if tag == "input" and element.get("type", "").lower() in ("checkbox", "radio"):
            pieces.append("[ ]" if element.get("checked") is None else "[x]")
        verbatim = verbatim or tag == "pre"
        edge = "\n" if tag in _BLOCKS else ""
        pieces.append(edge + _HEADING_MARKS.get(tag, "") + _flowed(element.text, verbatim))
        for child in element:
            visit(child, verbatim)
            pieces.append(_flowed(child.tail, verbatim))
        pieces.append(edge)

    visit(root, verbatim=False)
    return _LINE_BREAKS.sub("\n", "".join(pieces)).strip()


def _is_unseen(element: Any, hidden: Set[str]) -> bool:
    names = [f"#{element.get('id')}", *(f".{name}" for name in element.get("class", "").split())]
    return (
        element.get("revised") == "delete"
        or element.get("hidden") is not None
        or bool(_HIDDEN_OR_STRUCK.search(element.get("style", "")))
        or not hidden.isdisjoint(names)
    )


def _flowed(text: str | None, verbatim: bool) -> str:
    return (text or "") if verbatim else _SPACE.sub(" ", text or "")
