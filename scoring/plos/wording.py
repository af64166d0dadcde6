"""The pLOS model's drivers and gaps in a clinician's words."""

from scoring.assessment import PlosScore
from scoring.chart import Stay
from scoring.plos.contributions import NOT_FOUND
from scoring.plos.inputs import QUANTITIES, Block
from scoring.wording.figures import in_sentence, listing
from scoring.wording.text import RiskText

CONDITION = "Applies if the patient survives ICU."
_TREATMENTS = {
    quantity.label: quantity.otherwise
    for quantity in QUANTITIES
    if quantity.block in (Block.VENTILATION, Block.VASOPRESSORS)
}


def describe(score: PlosScore, stay: Stay) -> RiskText:
    doubt = score.doubt
    return RiskText(
        model="the pLOS model",
        drivers=[f"{driver.label}: {driver.finding}" for driver in score.drivers[:3]],
        gaps=[in_sentence(label) for label in score.missing],
        risk_range=(doubt.low, doubt.high) if doubt else (score.risk, score.risk),
        cautions=[CONDITION],
        assumptions=_assumptions(score),
    )


def _assumptions(score: PlosScore) -> str:
    unmeasured = [share for share in score.contributions if not share.measured]
    absent = [in_sentence(share.label) for share in unmeasured if share.finding == NOT_FOUND]
    not_given = [in_sentence(s.label) for s in unmeasured if s.finding == _TREATMENTS.get(s.label)]
    groups = {"taken as not given": not_given, "adding nothing, so the risk may be higher": absent}
    said = "; ".join(f"{listing(names)} ({instead})" for instead, names in groups.items() if names)
    return said and f"{said}."
