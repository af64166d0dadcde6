"""A pLOS quantity in a clinician's words."""

from collections.abc import Mapping

from msgspec.structs import replace

from scoring.assessment import Basis, Contribution, PlosScore
from scoring.features import Features
from scoring.plos.inputs import Block, Effect, InputGroup, Mask, PlosInput
from scoring.wording.text import HOW_ESTIMATED

NOT_FOUND, IN_DOUBT = "not found", "in doubt"
# These are named only when the invasive input beside them does not hold. The features do not tell
# a mask from a tracheostomy that is off the ventilator.
_NOT_INVASIVE = {
    "ventilation_at_24h": "non-invasive (or tracheostomy alone) at 24 h",
    "ventilation": "non-invasive (or tracheostomy alone) on day 1",
}


def describe(
    quantity: InputGroup, features: Features, unknown: Mask, shares: Mapping[str, float]
) -> Contribution:
    """Name the values that have a share, else the abnormal ones, else the first measured."""
    log_odds = sum(shares[each.name] for each in quantity.inputs)
    found = [(each, v) for each in quantity.inputs if (v := each.read(features)) is not None]
    if quantity.block in unknown or not (found or quantity.otherwise):
        return Contribution(quantity.label, NOT_FOUND, log_odds, False, quantity.features)
    abnormal = [(each, value) for each, value in found if each.abnormal(value)]
    if quantity.otherwise and not abnormal:
        charted = not _assumed(quantity, features)
        finding = quantity.otherwise if charted else "none charted"
        return Contribution(quantity.label, finding, log_odds, charted, quantity.features)
    shown = [(each, value) for each, value in abnormal if shares[each.name]]
    shown = shown or abnormal or found[:1]
    # A treatment's inputs imply one another, and the most telling is listed first.
    if quantity.block in (Block.VENTILATION, Block.VASOPRESSORS):
        shown = abnormal[:1]
    finding = ", ".join(_phrase(each, value, features) for each, value in shown)
    return Contribution(quantity.label, finding, log_odds, True, quantity.features)


def drives(
    quantity: InputGroup, values: Mapping[str, float | None], shares: Mapping[str, float]
) -> bool:
    """Whether the risk is raised by an abnormal value that is known to lengthen a stay."""
    return any(
        each.effect is Effect.LENGTHENS
        and values[each.name] not in (None, each.normal)
        and shares[each.name] > 0
        for each in quantity.inputs
    )


def mark_doubts(score: PlosScore, others: list[PlosScore]) -> PlosScore:
    """Mark the findings that differ in `others`, the scores that unread rows allow."""
    findings = {share.label: share.finding for share in score.contributions}
    doubted = {s.label for o in others for s in o.contributions if s.finding != findings[s.label]}

    def marked(share: Contribution) -> Contribution:
        if share.label not in doubted:
            return share
        finding = f"{share.finding} ({IN_DOUBT})" if share.measured else IN_DOUBT
        return replace(share, finding=finding, measured=False)

    return replace(
        score,
        contributions=tuple(map(marked, score.contributions)),
        missing=tuple(label for label in score.missing if label not in doubted),
    )


def _assumed(quantity: InputGroup, features: Features) -> bool:
    return any(features[i.name].basis.assumed for i in quantity.inputs if i.name in features)


def _phrase(each: PlosInput, value: float, features: Features) -> str:
    basis = features[each.name].basis if each.name in features else Basis.MEASURED
    said = _NOT_INVASIVE.get(each.name) or each.phrase.format(value)
    # Not why it was estimated: a doubtful airway changes that, and `mark_doubts` would mark it.
    how = HOW_ESTIMATED[features[each.name].estimation][0] if basis is Basis.ESTIMATED else basis
    return said if basis is Basis.MEASURED else f"{said} ({how})"
