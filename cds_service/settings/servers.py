"""The FHIR servers that the service may call, and the EHRs that may call it."""

from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    FilePath,
    PositiveFloat,
    SecretStr,
    field_validator,
    model_validator,
)

from cds_service.settings.values import BaseUrl, SecureUrl, SettingsGroup
from fhir_mapping.client.profile import Profile, Vendor
from fhir_mapping.live.queries import MAY_BE_LACKING

NOPAT = "http://terminology.hl7.org/CodeSystem/v3-ActCode|NOPAT"
"""Not for the patient or their family, unless the attending clinician allows it."""


class FhirServer(SettingsGroup, coerce_numbers_to_str=True):
    """A server that the service may call. It calls no other."""

    url: BaseUrl
    demo_data: bool = False

    vendor: Vendor | None = None
    """Needed only where the server's CapabilityStatement does not name it."""
    not_offered: tuple[str, ...] = ()
    """Resource types and searches that the site does not have, by the names that `doctor` gives."""
    accepted_warnings: tuple[Annotated[str, Field(pattern=r"^(4119|\w+ - .+)$")], ...] = ()
    """Epic's code 4119, and the sub-APIs that the site has chosen to be scored without."""
    requests_per_second: PositiveFloat | None = None
    storage_urls: tuple[Annotated[SecureUrl, AfterValidator(lambda url: url.rstrip("/"))], ...] = ()
    """Where the files of a bulk export may be fetched from, other than the server itself."""

    client_id: str | None = None
    private_key_file: FilePath | None = None
    private_key: SecretStr | None = None
    """The PEM text, in place of the file."""
    token_url: SecureUrl | None = None
    scope: str | None = None
    """By default, a scope for each resource type that is read or written."""

    census: str | None = None
    write_back: Literal["RiskAssessment", "Observation"] | None = None
    security_labels: tuple[Annotated[str, Field(pattern=r"^[^|\s]+\|[^|\s]+$")], ...] = (NOPAT,)
    """Each as `system|code`, for whatever is written back."""

    smart_client_id: str | None = None
    smart_client_secret: SecretStr | None = None

    @property
    def profile(self) -> Profile:
        return Profile(
            self.vendor,
            frozenset(self.not_offered),
            frozenset(self.accepted_warnings),
            self.requests_per_second,
            self.storage_urls,
        )

    @field_validator("not_offered")
    @classmethod
    def _name_optional_searches(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in set(names) - MAY_BE_LACKING:
            raise ValueError(f"{name} is not one of {', '.join(sorted(MAY_BE_LACKING))}")
        return names

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if self.private_key and self.private_key_file:
            raise ValueError("give private_key or private_key_file, not both")
        credentials = (self.client_id, self.private_key_file or self.private_key, self.token_url)
        if any(credentials) and not all(credentials):
            raise ValueError("client_id, private_key_file and token_url go together")
        return self

    @model_validator(mode="after")
    def _has_scores_to_write(self) -> Self:
        if self.write_back and not self.census:
            raise ValueError("write_back needs a census, as only scheduled scores are written")
        return self


class Issuer(SettingsGroup):
    """An EHR that may call the service, with its keys and the FHIR servers that are its own."""

    iss: str
    jwks_url: SecureUrl | None = None
    jwks_file: FilePath | None = None
    fhir_servers: list[BaseUrl] = []
    tenants: dict[str, list[BaseUrl]] = {}
    audiences: list[str] = []

    @model_validator(mode="after")
    def _has_keys(self) -> Self:
        if (self.jwks_url is None) == (self.jwks_file is None):
            raise ValueError("give either jwks_url or jwks_file")
        return self

    @property
    def all_servers(self) -> set[str]:
        return set(self.fhir_servers).union(*self.tenants.values())
