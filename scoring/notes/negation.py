"""To a sentence encoder "no septic shock" is much like "septic shock", so the starter skips it."""

import re

_CUE = r"no|not|never|without|denies|denied|negative for|free of"
_TURN = r"but|however|except|although|so|with|who|which|was|is|has|had|then|now"
_DENIED = re.compile(rf"(?<![\w-])(?:{_CUE})(?: (?!(?:{_TURN})\b)[^\s.;:]+(?![^\s.;]))+[.;]?")


def affirmed(text: str) -> str:
    """Cleaned text less each denial, from its cue to the sentence's end, a heading or a turn."""
    return " ".join(_DENIED.sub("", text).split())
