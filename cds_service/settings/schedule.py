"""The `[schedule]` section of the settings."""

from typing import Annotated

from pydantic import Field

from cds_service.settings.values import SettingsGroup
from scoring.risks import RISKS

_SystemAndCode = Annotated[str, Field(pattern=r"^[^|\s]+\|[^|\s]+$")]
_EntryKey = Annotated[str, Field(pattern=f"^({'|'.join(risk.key for risk in RISKS)})(_daily)?$")]


class ScheduleSettings(SettingsGroup):
    """Which servers are watched is set by each server's `census`."""

    in_serve: bool = True
    """Whether `serve` runs a scheduler of its own."""
    poll_seconds: float = Field(default=15, gt=0, le=120)
    """How often the store is asked for work that is due."""
    census_minutes: float = Field(default=5, gt=0, le=60)
    catch_up_days: float = Field(default=7, ge=0, le=365)
    """How far back the scheduler scores the stays, and the days with SOFA alone, that it missed."""
    retry_seconds: float = Field(default=20, gt=0, le=240)
    """The wait after a first failure. It doubles with each further one, up to four minutes."""
    lease_seconds: float = Field(default=60, ge=1, le=3600)
    """How long a job stays with a scheduler that has fallen silent."""
    threads: int = Field(default=4, ge=1, le=32)
    """How many patients one scheduler reads at once."""
    mrn_system: str | None = Field(default=None, pattern=r"^[^|\s]+$")
    """The identifier system of the MRNs in a census file."""
    write_back_codes: dict[_EntryKey, _SystemAndCode] = {}
    """A site's own `system|code` for each risk, and under `KEY_daily` for its later days."""
