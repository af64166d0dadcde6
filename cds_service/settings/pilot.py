"""The stages of going live, and who takes part in a pilot."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, field_validator

from cds_service.settings.values import SettingsGroup
from fhir_mapping.stays.icu_units import plain_name
from scoring.chart import Stay
from scoring.risks import RISKS, Risk

_Unit = Annotated[str, Field(pattern=r"\S")]
_User = Annotated[str, Field(pattern=r"\S")]


class Mode(StrEnum):
    """Every mode scores and stores everything. They differ in what is shown and written back."""

    SILENT = "silent"
    PILOT = "pilot"
    LIVE = "live"


class PilotSettings(SettingsGroup):
    """Each list that is given must match. One that is left out sets no limit."""

    units: Annotated[list[_Unit], Field(min_length=1)] | None = None
    users: Annotated[list[_User], Field(min_length=1)] | None = None
    risks: Annotated[list[str], Field(min_length=1)] | None = None

    @field_validator("risks")
    @classmethod
    def _name_risks(cls, keys: list[str] | None) -> list[str] | None:
        known = [risk.key for risk in RISKS]
        if unknown := [key for key in keys or () if key not in known]:
            raise ValueError(f"{unknown[0]} is not one of the risks: {', '.join(known)}")
        return keys

    def included_risks(self, stay: Stay | None, user: str | None) -> tuple[Risk, ...]:
        on_unit = self.units is None or (stay is not None and self.lists_unit(stay.unit))
        return self.risks_for(user) if on_unit else ()

    def risks_for(self, user: str | None) -> tuple[Risk, ...]:
        """Return the risks that the user may see on the pilot's units."""
        listed = self.users is None or any(user and _is_user(user, each) for each in self.users)
        return tuple(r for r in RISKS if listed and (self.risks is None or r.key in self.risks))

    def lists_unit(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, self.units or ())


def _is_user(user: str, listed: str) -> bool:
    """`Practitioner/7` is also listed as `7`, and by its full URL."""
    return f"/{user}".endswith(f"/{listed}") or listed.endswith(f"/{user}")
