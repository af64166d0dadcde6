"""What a note's heading means, by the key words in `note_headings.toml`."""

import re
import tomllib
from enum import IntEnum, StrEnum
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

from scoring.chart import Section


class Boundary(StrEnum):
    """A heading that opens none of the sections."""

    VITALS = "vitals"
    """Part of the exam when it stands inside one."""
    RESULTS = "results"
    OTHER = "other"
    HINDSIGHT = "hindsight"


class Fit(IntEnum):
    """Of two headings for one section, the better fit is taken."""

    PARTIAL = 1
    """It has words that are not known, like "Cardiology impression"."""
    LOOSE = 2
    """It has other uses, like "Medications"."""
    EXACT = 3


class Meaning(NamedTuple):
    opens: Section | Boundary
    fit: Fit = Fit.EXACT


# What was added later is announced in too many ways to list, so any such opening counts.
ADDENDUM = re.compile(
    r"(?:^[^\w\n]{0,40}(?:[\w/:.-]{1,20}[ \t]{1,3}){0,3}?|(?<=[.;] ))"
    r"(?:addend(?:um|a|ed)\b|late entry|icu day #?(?:[2-9]|\d\d)\b|update\b[^:\n]{0,30}:)",
    re.IGNORECASE | re.MULTILINE,
)
_AT_DISCHARGE = (
    r"((physical )?exam|pe|physical|vitals|vital signs|vs|labs|medications|diagnos[ie]s|condition"
    r"|disposition|instructions|summary|plan|status)"
)
_DISCHARGE = r"(discharge|dc|d and c|dispo|death|expiration|expiry|transfer out)"
_HINDSIGHT = (
    r"(?<!outside )(hospital|icu) course( by \w+)?|course in (the )?hospital"
    r"|(time|cause|date) of death"
    rf"|(hospital |day of )?{_DISCHARGE} (day )?{_AT_DISCHARGE}"
    rf"|({_AT_DISCHARGE} )?(at|on|upon|prior to|before) ((time|day) of )?{_DISCHARGE}"
    rf"|(final|last) (physical )?exam|{_AT_DISCHARGE} {_DISCHARGE}"
)
_SPELLINGS = {
    "&": "and",
    "/": "and",
    "examination": "exam",
    "hx": "history",
    "fam": "family",
    "soc": "social",
    "dx": "diagnosis",
    **dict.fromkeys(("med", "meds", "medication"), "medications"),
}
_TABLE = tomllib.loads(
    (files("fhir_mapping.terminology") / "data/note_headings.toml").read_text(encoding="utf-8")
)
_OPENS: dict[str, Section | Boundary] = {kind.value: kind for kind in Section}
_OPENS |= {kind.value: kind for kind in Boundary}
_KEY_WORDS = [
    (
        re.compile(rf"\b(?:{entry['words']})\b"),
        Meaning(_OPENS[entry["opens"]], Fit.LOOSE if entry.get("loose") else Fit.EXACT),
    )
    for entry in [{"opens": "hindsight", "words": _HINDSIGHT}, *_TABLE["headings"]]
]
_KNOWN_WORDS = re.compile(
    "|".join([*(words.pattern for words, _ in _KEY_WORDS), rf"\b(?:{_TABLE['qualifiers']})\b"])
)


@lru_cache(maxsize=1024)
def meaning_of(heading: str) -> Meaning | None:
    if ADDENDUM.match(heading):
        return Meaning(Boundary.HINDSIGHT)
    words = re.findall(r"[a-z]+|&|/(?!\d)", heading.lower().replace(".", ""))
    name = " ".join(_SPELLINGS.get(word, word) for word in words)
    for key_words, meaning in _KEY_WORDS:
        if key_words.search(name):
            if not _KNOWN_WORDS.sub("", name).strip():
                return meaning
            # "Cardiology impression" is an impression, but "History of gout" is no history.
            if meaning.fit is Fit.EXACT or meaning.opens is Section.ASSESSMENT:
                return meaning._replace(fit=Fit.PARTIAL)
    return None
