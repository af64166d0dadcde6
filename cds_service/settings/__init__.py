"""Every setting, from one TOML file and `ICU_RISK_*` variables. `docs/settings.md` lists them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from cds_service.settings.cards import CardSettings
from cds_service.settings.pages import PageSettings
from cds_service.settings.pilot import Mode, PilotSettings
from cds_service.settings.schedule import ScheduleSettings
from cds_service.settings.servers import FhirServer, Issuer
from cds_service.settings.sources import gather
from cds_service.settings.values import BaseUrl, SettingsGroup
from fhir_mapping.site import Site
from scoring.assessor import Assessor
from scoring.chart import Stay
from scoring.errors import InputError
from scoring.models import load_assessor
from scoring.notes import load_note_model
from scoring.risks import RISKS, Risk

_FILE = "settings file"
_AT_THE_TOP = "belongs at the top of the file, above the first [table]"
SANDBOX = "https://sandbox.cds-hooks.org"


class ServiceLimits(SettingsGroup):
    body_mb: PositiveFloat = 32
    json_values: PositiveInt = 1_000_000
    calls_per_minute: PositiveInt = 12_000
    hook_seconds: PositiveFloat = 10
    note_seconds: PositiveFloat = 10
    waiting_notes: PositiveInt = 64
    reuse_seconds: Annotated[float, Field(ge=0, le=300)] = 120
    keep_alive_seconds: PositiveInt = 620
    """Longer than a load balancer keeps an idle connection, so that it is the one to close it."""

    @property
    def body_bytes(self) -> int:
        return int(self.body_mb * 2**20)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(extra="forbid", frozen=True)

    mode: Mode = Mode.LIVE
    pilot: PilotSettings = PilotSettings()

    public_url: BaseUrl = "http://127.0.0.1:8000"
    database_url: str | None = Field(default=None, repr=False)
    database_password: SecretStr | None = None
    erasure_log: Path | None = None
    secret_key: Annotated[SecretStr, Field(min_length=32)] | None = None
    retention_days: PositiveInt | None = None
    audit_retention_days: PositiveInt | None = None
    cors_origins: list[str] = [SANDBOX]

    models: Path | None = None
    note_model: str = "starter"
    source_attributes: dict[str, str] = {}

    issuers: list[Issuer] = []
    fhir_servers: list[FhirServer] = []
    site: Site = Field(default_factory=Site)
    cards: CardSettings = Field(default_factory=CardSettings)
    pages: PageSettings = Field(default_factory=PageSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    limits: ServiceLimits = ServiceLimits()

    no_auth: bool = False
    demo: bool = False

    @classmethod
    def settings_customise_sources(
        cls, settings_cls: type[BaseSettings], init_settings: Any, *_: Any, **__: Any
    ) -> tuple[Any, ...]:
        overrides = init_settings.init_kwargs
        init_settings.init_kwargs = gather(settings_cls, overrides.pop(_FILE, None), overrides)
        return (init_settings,)

    def assessor(self) -> Assessor:
        """Return the models that these settings name. The note model loads for its first note."""
        return load_assessor(self.models, load_note_model(self.note_model, lazy=True))

    def require_mode(self) -> None:
        """Refuse to reach clinicians or their charts by default. Called before a service starts."""
        has_callers = bool(self.issuers) and not self.no_auth
        writes_back = any(server.write_back for server in self.fhir_servers)
        if (has_callers or writes_back) and "mode" not in self.model_fields_set:
            raise InputError(
                "settings with an issuer or write_back must state the mode: put "
                'mode = "silent", "pilot" or "live" at the top of the file'
            )

    def shown_risks(self, stay: Stay | None, user: str | None) -> tuple[Risk, ...]:
        """Return the risks that may be shown. With none, nothing at all is shown of the stay.

        With no `stay` its unit is unknown. With no `user`, as in write-back, anyone may be looking.
        """
        if self.mode is Mode.PILOT:
            return self.pilot.included_risks(stay, user)
        return RISKS if self.mode is Mode.LIVE else ()

    def opens_pages_to(self, user: str) -> bool:
        """Return whether there is any stay of which this user may be shown something."""
        if self.mode is Mode.PILOT:
            return bool(self.pilot.risks_for(user))
        return self.mode is Mode.LIVE

    def server(self, url: str | None) -> FhirServer | None:
        return next((s for s in self.fhir_servers if s.url == (url or "").rstrip("/")), None)

    def watched_servers(self) -> list[str]:
        """For the commands that have nothing to do without one."""
        if servers := [server.url for server in self.fhir_servers if server.census]:
            return servers
        raise InputError(
            "no FHIR server in the settings has a `census`, so there is no ward to score"
        )

    def holds_only_demo_data(self, issuer: Issuer) -> bool:
        servers = [self.server(url) for url in issuer.all_servers]
        return bool(servers) and all(server and server.demo_data for server in servers)

    @field_validator("source_attributes")
    @classmethod
    def _name_attributes(cls, answers: dict[str, str]) -> dict[str, str]:
        """This table takes any text, so it would swallow a setting that was written below it."""
        for key in answers:
            if key in cls.model_fields:
                raise ValueError(f"{key} {_AT_THE_TOP}")
            if not re.search(r"\d", key):
                raise ValueError(f'"{key}" is no attribute, as "8.i" is')
        return answers

    @model_validator(mode="after")
    def _pilot_is_meant(self) -> Self:
        """Either half alone would show everything to everyone."""
        limited = self.pilot != PilotSettings()
        if self.mode is Mode.PILOT and not limited:
            raise ValueError('mode = "pilot" needs units, users or risks under [pilot]')
        if limited and "mode" not in self.model_fields_set:
            raise ValueError('[pilot] needs mode = "pilot" at the top of the settings')
        return self

    @model_validator(mode="after")
    def _nothing_is_listed_twice(self) -> Self:
        for names in ([each.iss for each in self.issuers], [s.url for s in self.fhir_servers]):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"{repeated[0]} is listed twice")
        return self

    @model_validator(mode="after")
    def _issuers_are_bound(self) -> Self:
        for issuer in self.issuers:
            if unlisted := sorted(url for url in issuer.all_servers if not self.server(url)):
                raise ValueError(f"{issuer.iss} names {unlisted[0]}, which is not in fhir_servers")
            if issuer.iss == SANDBOX and not self.holds_only_demo_data(issuer):
                raise ValueError(
                    "anyone can sign as the sandbox, so it may be trusted only for "
                    "FHIR servers with demo_data = true"
                )
        return self


def load_settings(path: Path | None = None, **overrides: Any) -> Settings:
    """Variables win over the file, and `overrides` over both."""
    try:
        return Settings(**{_FILE: path}, **overrides)  # type: ignore[arg-type]
    except ValidationError as error:
        faults = "; ".join(map(_describe, error.errors()))
        raise InputError(f"{path or 'settings'}: {faults}") from None


def _describe(fault: Mapping[str, Any]) -> str:
    place, cause = fault["loc"], fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        cause = _AT_THE_TOP if place[-1] in Settings.model_fields else "no such setting"
    return ": ".join(filter(None, [".".join(map(str, place)), cause]))
