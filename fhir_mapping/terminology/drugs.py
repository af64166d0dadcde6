"""The vasoactive drug in a product's name."""

import re
from functools import lru_cache
from itertools import chain

from scoring.chart import Drug

_DRUGS = {
    Drug.NOREPINEPHRINE: r"nor ?epi|nor ?adrenalin|norad\b|noradr|levophed|arterenol|sinora",
    Drug.EPINEPHRINE: "epine(ph|f)rin|adrenalin|suprarenin",
    Drug.DOPAMINE: "dopamin|intropin",
    Drug.DOBUTAMINE: "dobutamin|dobutrex",
    Drug.PHENYLEPHRINE: "phenylephrin|neo ?syn|vazculep|biorphen",
    Drug.VASOPRESSIN: "vasopressin|vasostrict|pitressin|argipressin",
    Drug.OTHER_VASOACTIVE: "milrinone|primacor|giapreza|angiotensin ii(?! (receptor|antag|block))",
}
# These are also parts of other names, such as "L-dopa" and "Neo-Polycin", so they must stand alone.
_SHORTHAND = {
    Drug.NOREPINEPHRINE: "levo|ne|nad",
    Drug.EPINEPHRINE: "epi",
    Drug.DOPAMINE: "dopa",
    Drug.DOBUTAMINE: "dobut|dobuta",
    Drug.PHENYLEPHRINE: "neo|phenyl",
    Drug.VASOPRESSIN: "vaso|avp",
}
_AFTER_SHORTHAND = r"( (gtts?|drip|inf|infusion|iv|in|\d+|mg|mcg|units?|ml|kg|min|hr?|ns|d5w?))*"
_NOT_FOR_THE_CIRCULATION = re.compile(
    r"caine|racemic|racepi|ophth|\beye|nasal|topical|inhal|\bneb|\boral|tablet|epidural|irrigat"
    r"|auto ?inject|intramusc|subcut"
)


@lru_cache(maxsize=4096)
def drug(name: str) -> Drug | None:
    """The vasoactive drug in a product's name, unless the product is no infusion."""
    name = _plain(name)
    if _NOT_FOR_THE_CIRCULATION.search(name):
        return None
    in_full = (d for d, names in _DRUGS.items() if re.search(rf"\b({names})", name))
    short = (
        d for d, names in _SHORTHAND.items() if re.fullmatch(f"({names}){_AFTER_SHORTHAND}", name)
    )
    return next(chain(in_full, short), None)


def may_be_shorthand(name: str) -> bool:
    """Return whether a name is too short to tell: "NA" is noradrenaline, and also sodium."""
    return bool(re.fullmatch(f"([a-z]{{1,2}}|nor|adr){_AFTER_SHORTHAND}", _plain(name)))


def is_for_the_circulation(route: str) -> bool:
    return not _NOT_FOR_THE_CIRCULATION.search(_plain(route))


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", " ", text.lower()).strip()
