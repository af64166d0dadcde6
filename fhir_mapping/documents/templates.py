"""What a note's template leaves behind: blanks, boxes that nobody ticked, and struck-out words."""

import re

from fhir_mapping.documents.headings import meaning_of

BLANK = "***"

_BLANKS = re.compile(r"@[A-Z]{2,30}@|\{[^{}:]{0,80}+:\d[^{}]{0,400}+\}")
_STRUCK_OUT = re.compile(r"~~\w[^~\n]{0,400}+~~")
_REFERS_ELSEWHERE = re.compile(
    r"\W*(?:(?:please )?(?:see|as|per) (?:\w+ )?(?:above|below|hpi|note)|pending|tbd|n a)?\W*", re.I
)
_UNTICKED = r"\[[ _]{0,3}\]|\( {1,3}\)|[☐□❑]"
_BOX = re.compile(rf"({_UNTICKED}|\[ ?[xX✓✔] ?\]|\([xX]\)|[☑☒])")
_TICKED_RULE = re.compile(r"^ *_+[xX]_+ ", re.MULTILINE)
_EMPTY_RULE = re.compile(r"^ *__+ ", re.MULTILINE)
_QUESTION = re.compile(r"(?:^|(?<=[.:] ))[^.:]{1,80}[:?]\s*$")


def without_template(text: str) -> str:
    """Return the text without the options that were not ticked, and with each blank as `BLANK`."""
    text = _STRUCK_OUT.sub("", _BLANKS.sub(BLANK, text))
    if _TICKED_RULE.search(text):  # elsewhere, "___" stands for a name that was removed
        text = _EMPTY_RULE.sub("[ ] ", _TICKED_RULE.sub("[x] ", text))
    return "\n".join(map(_ticked, text.split("\n"))) if _BOX.search(text) else text


def says_nothing(text: str) -> bool:
    """Return whether a section has only blanks, or words such as "see below"."""
    return bool(_REFERS_ELSEWHERE.fullmatch(re.sub(r"[\W_]+", " ", text)))


def _ticked(line: str) -> str:
    label, *parts = _BOX.split(line)
    if not parts:
        return line
    boxes, options = parts[::2], parts[1::2]
    if not options[-1].strip():  # each box follows its option
        label, colon, first = label.rpartition(":")
        label, options = label + colon, [first, *options[:-1]]
    ticked = [
        option.strip(" \t,;")
        for box, option in zip(boxes, options, strict=True)
        if not re.fullmatch(_UNTICKED, box)
    ]
    question = _QUESTION.search(label[-100:])
    if not ticked and question and not meaning_of(question[0]):  # "Stroke: [ ] yes [ ] no"
        label = label.removesuffix(question[0])
    return (label if label.strip() else "- " * bool(ticked)) + ", ".join(ticked)
