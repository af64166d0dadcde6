"""Text from RTF, without what is hidden, struck out or deleted."""

import re

from striprtf.striprtf import font_table_group, rtf_to_text

_FONT = re.compile(r"\\f(\d{1,6})[^;{}]{0,80}?\\fcharset(\d{1,3})")
_UNSEEN = ("strike", "striked", "v", "deleted")
"""Each holds to the end of its group, until it is given with 0, or until `\\plain`."""
_HAS_UNSEEN = re.compile(rf"\\(?:{'|'.join(_UNSEEN)})(?![a-z])")
_TOKEN = re.compile(r"\\(?P<word>[a-z]+)(?P<number>-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+", re.DOTALL)


def rtf_text(source: str) -> str:
    # striprtf's patterns for fonts and links can take hours on odd input, so it gets a regular
    # font table, and links that it reads as plain fields.
    if table := font_table_group(source):
        fonts = "".join(f"\\f{font}\\fcharset{page} f;\n" for font, page in _FONT.findall(table))
        source = source.replace(table, f"{{\\fonttbl{fonts}}}", 1)
    if _HAS_UNSEEN.search(source):
        source = _seen(source)
    text: str = rtf_to_text(source.replace("\\fldinst{", "\\fldinst {"), errors="replace")
    # RTF writes a character beyond the first 65,536 as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").replace("|", "\n")


def _seen(source: str) -> str:
    """Drop the characters of unseen text, and keep its groups and control words."""
    kept = []
    unseen: frozenset[str] = frozenset()
    outer = []
    for token in _TOKEN.finditer(source):
        word = token["word"]
        if token[0] == "{":
            outer.append(unseen)
        elif token[0] == "}":
            unseen = outer.pop() if outer else frozenset()
        elif word == "plain":
            unseen = frozenset()
        elif word in _UNSEEN:
            unseen = unseen - {word} if token["number"] == "0" else unseen | {word}
        elif unseen and word in (None, "u") and token[0] != "\\*":
            continue
        kept.append(token[0])
    return "".join(kept)
