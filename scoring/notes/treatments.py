"""The treatments that an admission note says are under way: a check on the chart's own rows.

It needs no note model. Denial, history and other people are understood as in `assertions`.
"""

import re
from typing import NamedTuple

from scoring.chart import Note, Section
from scoring.notes.assertions import asserted_clauses
from scoring.notes.sentences import sentences


class _Treatment(NamedTuple):
    stems: tuple[str, ...]
    """One of these is in every wording. Looking for them first spares most of the work."""
    wording: re.Pattern[str]
    """Its group `ended` is a wording for the treatment's end."""


def _treatment(stems: str, *, under_way: str, ended: str) -> _Treatment:
    wording = rf"\b(?:(?P<ended>{ended})|(?:will (?=continue|wean))?(?:{under_way}))\b"
    return _Treatment(tuple(stems.split()), re.compile(wording, re.IGNORECASE))


_PRESSOR = (
    r"(?:(?:vaso)?pressors?|norepi(?:nephrine)?(?! reuptake)|"
    r"norad(?:renaline)?|levophed|vasopressin"
    r"|(?:levo|epi(?:nephrine)?|adrenaline|dopamine|phenylephrine|neo(?:-?synephrine)?)"
    r"(?= (?:drip|gtt|infusion|at \d)))"
)
_STOPPED = r",? (?:(?!unable|not|cannot)\w+ ){0,3}(?:off|stopped|discontinued)\b"
_TREATMENTS = {
    "airway": _treatment(
        "tubat vent ett endotracheal",
        under_way=r"(?:re-?)?intubated|(?:requir(?:ed|ing)|underwent|s/p) (?:\w+ )?intubation"
        r"|mechanically ventilated|on (?:the |an? )?(?:invasive |mechanical )*vent(?:ilator)?"
        r"(?! (?:via|by|with) (?:\w+ )?mask)"
        r"|(?:on|requir\w+|continues?) (?:invasive|mechanical) (?:mechanical )?ventilation"
        r"|(?:ett|endotracheal tube) (?:is |was )?(?:in place|in situ|placed|secured)",
        ended=r"extubated|off (?:the )?vent(?:ilator)?",
    ),
    "vasopressor": _treatment(
        "pressor epi norad levo vasopressin adrenaline dopamine phenyleph neo",
        under_way=r"(?:on|requir(?:es|ed|ing)|need(?:s|ed|ing)|started|continu\w+|titrat\w+|despite"
        rf"|wean(?:ing)?) (?:[\w-]+ ){{0,2}}{_PRESSOR}(?!{_STOPPED})"
        rf"|{_PRESSOR} (?:drip|gtt|infusion|running|at \d+|(?:was |were )?(?:started|begun))",
        ended=rf"(?:off|no longer \w+) (?:\w+ )?{_PRESSOR}|{_PRESSOR}{_STOPPED}",
    ),
    "code_status": _treatment(
        "dnr dnar cpr resus comfort cmo code",
        under_way=r"(?:(?:code status\W{0,3}(?:is |of )?|(?:wish|want)\w* to (?:be|remain) )\s*)?"
        r"(?:dnr|dnar|dnacpr|do[- ]not[- ](?:attempt )?resuscitat\w+|not for (?:cpr|resus\w*)"
        r"|no cpr(?! (?:was|given|needed|required|performed))|cmo"
        r"|comfort (?:care|measures only|focused care))(?! (?:\w+ )?(?:discuss|declin|offer))",
        ended=r"(?:code status\W{0,3}(?:is )?\s*)?full code|code status\W{0,3}\s*full"
        r"|(?:dnr|dnar) (?:\w+ ){0,2}(?:revoked|rescinded|reversed|suspended)",
    ),
}
_PLANNED = re.compile(
    r"\b(?:will|plan(?:s|ned|ning)?(?= (?:to|for|is))|to (?:be|start|get)|may|might|start"
    r"|discuss\w*|address\w*|clarify|recommend\w*|offer\w*)\b(?! (?:continue|remain|keep))"
    r"[^,;:]{0,40}$|(?:(?:not|n't) (?:yet )?be|(?:unable|failed) to \w+|nearly|almost) $",
    re.IGNORECASE,
)
_ALL_BUT_CODE_STATUS_IS_OLD = (Section.PAST_HISTORY, Section.MEDICATIONS)
_UNDER_WAY, _ENDED = "xxunderway", "xxended"
"""These stand in for a wording, which may itself hold a cue, as "not for resuscitation" does."""
_MARK = re.compile(f"{_UNDER_WAY}|{_ENDED}")
QUOTED_CHARACTERS = 160


def stated_treatments(note: Note) -> dict[str, str]:
    """Return the note's words for each of `airway`, `vasopressor` and `code_status` that it states.

    The last statement decides, so a patient who was intubated and then extubated has no airway.
    """
    stated: dict[str, str] = {}
    for section, text in note.about_icu.sections.items():
        lower = text.lower()
        for name, treatment in _TREATMENTS.items():
            if name != "code_status" and section in _ALL_BUT_CODE_STATUS_IS_OLD:
                continue
            if any(stem in lower for stem in treatment.stems):
                for sentence, under_way in _statements(text, treatment):
                    stated[name] = sentence if under_way else ""
    return {
        name: " ".join(text.split())[:QUOTED_CHARACTERS] for name, text in stated.items() if text
    }


def _statements(text: str, treatment: _Treatment) -> list[tuple[str, bool]]:
    """Return each sentence that asserts the treatment, and whether it is under way or has ended."""

    def mark(wording: re.Match[str]) -> str:
        start = wording.start()
        if _PLANNED.search(wording.string[max(start - 50, 0) : start]):
            return wording[0]
        return _ENDED if wording["ended"] else _UNDER_WAY

    written = sentences(text)
    marked = [
        treatment.wording.sub(mark, " ".join(sentence.split()))
        if any(map(sentence.lower().__contains__, treatment.stems))
        else sentence
        for sentence in written
    ]
    as_written = dict(zip(marked, written, strict=True))
    return [
        (as_written[clause.sentence], found == _UNDER_WAY)
        for clause in asserted_clauses(marked, about=_MARK)
        for found in _MARK.findall(clause.text)
    ]
