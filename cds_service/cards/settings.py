"""What a site can set about its cards."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field


class Consult(StrEnum):
    """All that a card can suggest. The list is closed, so that none can be to limit care."""

    GOALS_OF_CARE = "goals_of_care"
    GERIATRICS = "geriatrics"
    DISCHARGE_PLANNING = "discharge_planning"


class OrderCode(BaseModel):
    """A consult's code in the hospital's order catalogue."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    system: str = Field(min_length=1)
    code: str = Field(min_length=1)


class CardSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mortality_warning: float = Field(default=0.30, gt=0, le=1)
    plos_warning: float = Field(default=0.60, gt=0, le=1)
    suggestions: dict[Consult, OrderCode] = {}
