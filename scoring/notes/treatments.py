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


_DRUGS = re.compile(
    r"\b(?:(?P<norepinephrine>norepi(?:nephrine)?|norad(?:renaline)?|levo(?:phed)?)"
    r"|(?P<epinephrine>epi(?:nephrine)?|adrenaline)|(?P<vasopressin>vaso(?:pressin)?)"
    r"|(?P<phenylephrine>phenylephrine|neo(?:-?synephrine)?)|(?P<dopamine>dopamine)"
    r"|(?P<metaraminol>metaraminol)|(?P<angiotensin>angiotensin (?:ii|2)))\b",
    re.IGNORECASE,
)
_DRUG = re.sub(r"\?P<\w+>", "?:", _DRUGS.pattern)
_PRESSOR = (
    r"(?:(?:vaso)?pressors?|norepi(?:nephrine)?(?! reuptake)|norad(?:renaline)?|levophed"
    rf"|vasopressin|metaraminol|{_DRUG}(?= (?:drip|gtt|infusion|at \d|and {_DRUG})))"
)
_DOSE = r"(?: (?:at )?\d[\d.]*(?: ?(?:mcg|u|units)[/\w]*)?)?"
_AND_ANOTHER = rf"(?:,? and| plus| ?[,/+&]) ?{_DRUG}"
_NOTHING_BUT_WHEN = (
    r"(?! (?!(?:and|since|at|by|in|on|for|as|after|before|now|this|today|overnight)\b)[a-z])"
)
# Only these words may come between: with any other, it may be the sedation that was stopped.
_STOPPED = (
    rf"(?:,(?! (?:and )?{_DRUG}))? (?:(?:{_DRUG}|drips?|gtts?|infusions?|support|and|but|which"
    r"|is|are|was|were|ha[sd]|have|been|both|now|since|then|later|soon|already|weaned|titrated"
    r"|turned|came|(?:subsequent|successful|quick|eventual)ly) ){0,5}"
    rf"(?:off\b{_NOTHING_BUT_WHEN}|stopped|discontinued)\b"
)
_NOT_ONE_OF_SEVERAL = r"(?<!\bone )(?<!second )(?<!other )"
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
        "pressor epi norad levo vaso adrenaline dopamine phenyleph neo metaram angiot",
        under_way=r"(?:on|requir(?:es|ed|ing)|need(?:s|ed|ing)|started|continu\w+|titrat\w+|despite"
        rf"|wean(?:ing)?) (?:[\w-]+ ){{0,2}}{_PRESSOR}(?!{_STOPPED})"
        rf"(?:{_DOSE}{_AND_ANOTHER})*(?!{_STOPPED})"
        rf"|{_PRESSOR} (?:drip|gtt|infusion|(?:still )?running|continues|at \d+"
        r"|\d[\d.]* ?(?:mcg|[uµ]g|units?|u)/(?:kg/)?(?:min|hr?)"
        r"|(?:was |were )?(?:(?:re)?started|begun))",
        ended=rf"(?:off|no longer \w+) (?:\w+ )?{_NOT_ONE_OF_SEVERAL}(?:{_PRESSOR}|{_DRUG})"
        rf"(?:{_AND_ANOTHER}(?! at \d){_NOTHING_BUT_WHEN})*"
        rf"|{_NOT_ONE_OF_SEVERAL}(?:{_PRESSOR}|{_DRUG}){_STOPPED}",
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
    r"[^,;:]{0,40}$|(?:(?:not|n't) (?:yet )?be|(?:unable to|failed to|cannot) \w+|nearly|almost) $",
    re.IGNORECASE,
)
_ALL_BUT_CODE_STATUS_IS_OLD = (Section.PAST_HISTORY, Section.MEDICATIONS)
_MARK = re.compile(r"xxwording(\d+)x")
"""It stands in for a wording, which may itself hold a cue, as "not for resuscitation" does."""
QUOTED_CHARACTERS = 160


def stated_treatments(note: Note) -> dict[str, str]:
    """Return the note's words for each of `airway`, `vasopressor` and `code_status` that it states.

    The last statement decides, so a patient who was intubated and then extubated has no airway.
    """
    running: dict[str, dict[str, str]] = {name: {} for name in _TREATMENTS}
    for section, text in note.about_icu.sections.items():
        lower = text.lower()
        for name, treatment in _TREATMENTS.items():
            if name != "code_status" and section in _ALL_BUT_CODE_STATUS_IS_OLD:
                continue
            if any(stem in lower for stem in treatment.stems):
                for sentence, wording in _statements(text, treatment):
                    running[name] = _after(running[name], sentence, wording)
    return {
        name: " ".join([*stated.values()][-1].split())[:QUOTED_CHARACTERS]
        for name, stated in running.items()
        if stated
    }


def _after(running: dict[str, str], sentence: str, wording: re.Match[str]) -> dict[str, str]:
    """Return the sentence for each drug that still runs, with "" for a treatment that names none.

    One drug's end leaves the others running. An end that names no drug is that of them all.
    """
    drugs = {str(each.lastgroup) for each in _DRUGS.finditer(wording[0])}
    if not wording["ended"]:
        return running | dict.fromkeys(sorted(drugs or {""}), sentence)
    return {drug: said for drug, said in running.items() if drugs and drug not in drugs}


def _statements(text: str, treatment: _Treatment) -> list[tuple[str, re.Match[str]]]:
    """Return each sentence that asserts the treatment or its end, with the wording."""
    wordings: list[re.Match[str]] = []

    def mark(wording: re.Match[str]) -> str:
        start = wording.start()
        if _PLANNED.search(wording.string[max(start - 50, 0) : start]):
            return wording[0]
        wordings.append(wording)
        return f"xxwording{len(wordings) - 1}x"

    written = sentences(text.replace("xxw", "w"))
    marked = [
        treatment.wording.sub(mark, " ".join(sentence.split()))
        if any(map(sentence.lower().__contains__, treatment.stems))
        else sentence
        for sentence in written
    ]
    as_written = dict(zip(marked, written, strict=True))
    return [
        (as_written[clause.sentence], wordings[int(number)])
        for clause in asserted_clauses(marked, about=_MARK)
        for number in _MARK.findall(clause.text)
    ]
