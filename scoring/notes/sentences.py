"""A note's sentences, whether it is written as prose, wrapped at a margin or set out as a list."""

import re

BULLET = re.compile(r"[-*•#]|\d{1,2}[.)]\s")

_ABBREVIATIONS = ("dr", "mr", "mrs", "ms", "vs", "st", "pt", "hx", "approx", "neg", "fig")
_NOT_ABBREVIATED = "".join(rf"(?<!\b{word}\.)" for word in (*_ABBREVIATIONS, r"\.[a-z]", r"^\d"))
_BREAK = re.compile(
    rf"""[.!\n] (?:
        (?<=[.!]) (?=\s) (?i:{_NOT_ABBREVIATED})
        (?!(?<=\b[A-Za-z]\.)[ ][a-z])  # "hepatitis C. He", but not "E. coli"
      | (?<=\n) (?=[ \t]*+(?:\n|{BULLET.pattern}))
      | (?<=\n) (?P<line>(?=[ \t]*+[A-Z]))
    )""",
    re.MULTILINE | re.VERBOSE,
)
_UNFINISHED = re.compile(
    r"(?:[,:/]|(?<!: )\b(?:an?|the|of|for|with|without|and|or|no|not|to|in|had|has|was|denies|out"
    r"|h/o|hx|r/o|prior|previous|known|if|includes?|including))\s*$",
    re.IGNORECASE,
)
_FULL_LINE = 55


def sentences(text: str) -> list[str]:
    """Each as written. A new line that begins with a capital starts one, unless it was wrapped."""
    found, start = [], 0
    for match in _BREAK.finditer(text):
        if match["line"] is None or not _is_wrapped(text, start, match.start()):
            found.append(text[start : match.end()].strip())
            start = match.end()
    return list(filter(None, [*found, text[start:].strip()]))


def _is_wrapped(text: str, sentence_start: int, line_end: int) -> bool:
    line = text[max(sentence_start, line_end - 2 * _FULL_LINE) : line_end].rpartition("\n")[2]
    return _FULL_LINE <= len(line) <= 80 or bool(_UNFINISHED.search(line[-20:]))
