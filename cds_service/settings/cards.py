"""What a site can set about its cards."""

from enum import StrEnum
from typing import Any

from pydantic import Field, create_model

from cds_service.settings.values import SettingsGroup
from scoring.risks import RISKS, Risk


class Consult(StrEnum):
    """All that a card can suggest. The list is closed, so that none can be to limit care."""

    GOALS_OF_CARE = "goals_of_care"
    GERIATRICS = "geriatrics"
    DISCHARGE_PLANNING = "discharge_planning"


class OrderCode(SettingsGroup):
    """A consult's code in the hospital's order catalogue."""

    system: str = Field(min_length=1)
    code: str = Field(min_length=1)


_LEVELS: dict[str, Any] = {
    risk.warning_setting: (float, Field(default=risk.warning_level, gt=0, le=1)) for risk in RISKS
}
_WarningLevels: Any = create_model("WarningLevels", __base__=SettingsGroup, **_LEVELS)


class CardSettings(_WarningLevels):  # type: ignore[misc]
    suggestions: dict[Consult, OrderCode] = {}

    def warning_level(self, risk: Risk) -> float:
        return float(getattr(self, risk.warning_setting))
