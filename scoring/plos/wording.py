"""The long-stay model's drivers and gaps in a clinician's words."""

from scoring.assessment import PlosScore
from scoring.chart import Stay
from scoring.wording.figures import in_sentence
from scoring.wording.text import RiskText, worth_naming


def describe(score: PlosScore, stay: Stay) -> RiskText:
    doubt, named = score.doubt, named_drivers(score)
    return RiskText(
        model="icu-risk's long-stay model",
        drivers=[f"{each.label}: {each.finding}" for each in score.drivers if each.label in named],
        risk_range=(doubt.low, doubt.high) if doubt else (score.risk, score.risk),
        gaps=[in_sentence(label) for label in score.missing],
        cautions=["Applies if the patient survives ICU."],
    )


def named_drivers(score: PlosScore) -> list[str]:
    return worth_naming({driver.label: driver.log_odds for driver in score.drivers})
