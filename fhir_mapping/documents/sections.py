"""The sections that note models read, found by a note's headings."""

import re
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from fhir_mapping.documents.dates import is_dated_before
from fhir_mapping.documents.headings import ADDENDUM, Boundary, Fit, Meaning, meaning_of
from fhir_mapping.documents.templates import BLANK, says_nothing, without_template
from scoring.chart import Section
from scoring.notes.mentions import SECTIONS as GIVE_A_REASON

FEWEST_WORDS_OF_PROSE = 30
"""Text under no heading is read as the course of the illness, unless it is only a stub."""


class _Heading(NamedTuple):
    name: str
    meaning: Meaning | None
    start: int
    end: int
    level: int
    """Its count of Markdown's `#`."""
    alone: bool

    @property
    def opens(self) -> Section | Boundary | None:
        return self.meaning.opens if self.meaning else None

    @property
    def fit(self) -> Fit:
        return self.meaning.fit if self.meaning else Fit.PARTIAL


_AN_EXAM = Meaning(Section.PHYSICAL_EXAM, Fit.LOOSE)
_AN_IMPRESSION = Meaning(Section.ASSESSMENT, Fit.LOOSE)
_AFTER_A_COURSE = (Section.ASSESSMENT, Section.PLAN, Boundary.HINDSIGHT)
_LIST_OF_PROBLEMS = re.compile(r"^diagnos[ie]s$|problem", re.IGNORECASE)
"""Epic opens a history or an assessment with such a heading."""
_ADJOINING = len("\n\n")
_HL7_LINE_BREAK = re.compile(r"\\(?:\.br|\.sp ?\d?|X0D|X0A|X0D0A)\\", re.IGNORECASE)
_OF_A_WOUND = re.compile(
    r"\s*(\w+ )?(no|none|nil|absent|scant|minimal|copious|clear|pus|\w*purulent|sero\w+|bloody"
    r"|foul|yellow|green|white|watery|mucoid)\b",
    re.IGNORECASE,
)
_BODY_SYSTEM = re.compile(
    r"gen|constitution|appearance|he+nt|head|eye|ear|ent\b|neck|card|cv|heart|vasc|pulse|pulm|resp"
    r"|lung|chest|breast|abd|gastro|gi\b|gu\b|rectal|pelvi|ext|limb|msk|muscul|back|spine|skin|derm"
    r"|lymph|neuro|mental|psych|gait|line"
)

# A few words at the start of a line that end in a colon, a dash or the line's end; or, where a
# note was saved as one paragraph, words and a colon after the end of a sentence.
_CANDIDATE = re.compile(
    r"""
    (?: ^[ \t]{0,40} (?P<hashes>\#{0,6}) [ *_=\[]{0,8} (?:(?:\d{1,2}|[IVX]{1,4})[.)][ *_]{1,4})?
      | (?<=[.;\ ]\ )(?=[A-Za-z][A-Za-z/&\ ]{1,40}:) )
    (?P<name> [A-Za-z] (?:[A-Za-z0-9/&,]|\.(?!\ )|[ -](?=[A-Za-z0-9/&])){1,70}+ )
    (?:\ ?\([^()\n]{0,40}\))? [ \t*_=\]\#]{0,40}+
    (?: (?P<colon>:)[*_]{0,3} | (?<=\ )[-–—](?=\s) | $ )
    (?P<alone>[ \t]*+$)?
    """,
    re.MULTILINE | re.VERBOSE,
)


def find_sections(text: str, since: date | None = None) -> dict[Section, str]:
    """Return each section as written, without its heading. A note dated before `since` has none."""
    text = "\n".join(_HL7_LINE_BREAK.sub("\n", text).replace("\xa0", " ").splitlines())
    text = re.sub(r"(?i)\b(fam|soc)\. ", r"\1 ", text)  # or it would end a sentence
    text = without_template(text)
    if addendum := ADDENDUM.search(text):
        text = text[: addendum.start()]
    headings = list(_dividing(_headings(text)))
    body_start = next((h.start for h in headings if isinstance(h.opens, Section)), None)
    if since and is_dated_before(text[:body_start], since):
        return {}
    ends = [heading.start for heading in headings[1:]] + [len(text)]
    found: dict[Section, list[tuple[_Heading, str]]] = {}
    for heading, end in zip(headings, ends, strict=False):
        body = text[heading.end : end].strip(" \t\n-=")
        if isinstance(heading.opens, Section) and not says_nothing(body):
            found.setdefault(heading.opens, []).append((heading, body))
    sections = {section: _best(section, parts) for section, parts in found.items()}
    prose = text[: headings[0].start if headings else None].strip()
    if sections.keys().isdisjoint(GIVE_A_REASON) and len(prose.split()) >= FEWEST_WORDS_OF_PROSE:
        sections[Section.COURSE] = prose
    return sections


def _best(section: Section, parts: list[tuple[_Heading, str]]) -> str:
    """Return the first part that is finished and has the best heading, or all parts of a plan."""
    if section is Section.PLAN:
        return "\n\n".join(f"{heading.name}: {body}" for heading, body in parts)
    if section is Section.ASSESSMENT and all(heading.fit < Fit.EXACT for heading, _ in parts):
        parts = parts[::-1]  # a radiologist's impression comes first
    _, body = max(parts, key=lambda part: (BLANK not in part[1], part[0].fit))
    return body


def _headings(text: str) -> list[_Heading]:
    headings = []
    for match in _CANDIDATE.finditer(text):
        name, level, alone = match["name"], len(match["hashes"] or ""), match["alone"] is not None
        meaning = meaning_of(name)
        if name.lower() in ("discharge", "d/c") and not _OF_A_WOUND.match(text, match.end()):
            meaning = Meaning(Boundary.HINDSIGHT)
        if name.endswith(".") and not match["colon"]:  # the last word of a wrapped sentence
            continue
        set_as_heading = level or (match["colon"] and all(map(_is_capitalised, name.split())))
        if meaning and meaning.fit is Fit.PARTIAL and not set_as_heading:
            meaning = None
        shouted = name.isupper() and " " in name and alone and match["colon"]
        if meaning or level or shouted:
            headings.append(_Heading(name, meaning, match.start(), match.end(), level, alone))
    # "PE" is pulmonary embolism in a note whose exam is still to come.
    exams = [h for h in headings if h.opens is Section.PHYSICAL_EXAM]
    embolisms = {h.start for h in exams[:-1] if h.name.upper().split()[0] == "PE"}
    return [heading for heading in headings if heading.start not in embolisms]


def _is_capitalised(word: str) -> bool:
    return not word[0].islower() or word in ("and", "of", "on", "at", "for", "the", "to", "by")


def _dividing(headings: list[_Heading]) -> Iterator[_Heading]:
    """The headings that end what came before them, and not those that stand inside it."""
    last: _Heading | None = None
    hindsight: _Heading | None = None
    history = next((h.start for h in headings if h.opens is Section.PAST_HISTORY), 0)
    for heading in headings:
        if last and _is_inside(heading, last, before_history=heading.start < history):
            continue
        if hindsight and not _outlasts(heading, hindsight):
            heading = heading._replace(meaning=None)
        elif heading.opens is Boundary.HINDSIGHT:
            hindsight = heading
        last = heading
        yield heading


def _outlasts(heading: _Heading, hindsight: _Heading) -> bool:
    """The ICU's note on a ward's patient tells the hospital course, and then its assessment."""
    if "course" in hindsight.name.lower() and heading.opens in _AFTER_A_COURSE:
        return True
    return bool(re.search("admission|admitting", heading.name.lower()))


def _is_inside(heading: _Heading, outer: _Heading, before_history: bool) -> bool:
    within = outer.opens
    in_plan = within is Section.ASSESSMENT or outer.meaning == Meaning(Section.PLAN)
    if heading.meaning is None:
        if within is Section.PHYSICAL_EXAM and (
            not heading.level or _BODY_SYSTEM.match(heading.name.lower())
        ):
            return True
        return in_plan or heading.level > outer.level
    if heading.fit is Fit.PARTIAL and (  # "Neuro Assessment:", or "Outside Hospital Course:"
        (within is Section.PHYSICAL_EXAM and _BODY_SYSTEM.match(heading.name.lower()))
        or (within is Section.PRESENT_ILLNESS and heading.opens is Section.COURSE)
    ):
        return True
    if within is Section.PRESENT_ILLNESS and before_history and not heading.alone:
        # The story of the emergency visit lists what was found there, and then goes on.
        return heading.opens in (Boundary.VITALS, Boundary.RESULTS) or heading.meaning == _AN_EXAM
    opens_a_list = heading.start - outer.end <= _ADJOINING and _LIST_OF_PROBLEMS.search(
        heading.name
    )
    if opens_a_list and within in (Section.PAST_HISTORY, Section.ASSESSMENT):
        return True
    if heading.opens is Boundary.VITALS:
        return within is Section.PHYSICAL_EXAM
    # A plan has lines like "Medications: start heparin", and ends in "cc: Dr A".
    subheading = not heading.alone or heading.level > outer.level
    if outer.meaning == heading.meaning == _AN_IMPRESSION:
        return False
    is_minor = heading.fit < Fit.EXACT and heading.opens is not Boundary.HINDSIGHT
    return in_plan and is_minor and subheading
