"""The long-stay model's drivers and gaps in a clinician's words."""

from scoring.assessment import PlosScore
from scoring.chart import Stay
from scoring.wording.figures import in_sentence
from scoring.wording.text import RiskText


def describe(score: PlosScore, stay: Stay) -> RiskText:
    doubt = score.doubt
    return RiskText(
        model="icu-risk's long-stay model",
        drivers=[f"{driver.label}: {driver.finding}" for driver in score.drivers[:3]],
        risk_range=(doubt.low, doubt.high) if doubt else (score.risk, score.risk),
        gaps=[in_sentence(label) for label in score.missing],
        cautions=["Applies if the patient survives ICU."],
    )
