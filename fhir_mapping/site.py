"""What a hospital says about its own FHIR. Every default reads standard codes only."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from fhir_mapping.terminology.code_maps import read_code_map, read_value_set
from fhir_mapping.terminology.concepts import CodeTable, Key
from scoring.chart import Source
from scoring.diagnoses import known_categories
from scoring.feeds.inputs import INPUTS


class Site(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    icu_units: tuple[str, ...] = ()
    """Ids, identifiers or names of the adult ICUs whose Locations have no standard type."""
    elective_codes: tuple[str, ...] = ()
    """Codes or names of an Encounter's priority or type that mean a planned admission."""
    time_zone: ZoneInfo | None = None
    """For dates, and for times written with no offset."""
    code_map: Path | None = None
    value_sets: dict[str, Path] = {}
    """More codes for a diagnosis category, such as `malignant_cancer`."""
    unsupplied: tuple[Source, ...] = ()
    unchecked_inputs: tuple[str, ...] = ()
    """Inputs that are rightly rare or unusual here. No check names them, and no score changes."""
    score_finished_stays: bool = False
    """Show the latest stay though it is over, for sandboxes with historic patients."""

    @field_validator("value_sets")
    @classmethod
    def _name_categories(cls, value_sets: dict[str, Path]) -> dict[str, Path]:
        if unknown := value_sets.keys() - known_categories() if value_sets else None:
            known = ", ".join(sorted(known_categories()))
            raise ValueError(f"{min(unknown)} is not one of the diagnosis categories: {known}")
        return value_sets

    @field_validator("unchecked_inputs")
    @classmethod
    def _name_inputs(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        if unknown := [key for key in keys if key not in INPUTS]:
            raise ValueError(f"{unknown[0]} is not one of the inputs: {', '.join(INPUTS)}")
        return keys

    @model_validator(mode="after")
    def _read_files_now(self) -> Self:
        """So that a bad file stops the start, not a clinician's request."""
        _ = self.codes, self.diagnosis_categories
        return self

    @property
    def declares_sources(self) -> bool:
        """Setting `unsupplied`, even to nothing, says that every other source is supplied."""
        return "unsupplied" in self.model_fields_set

    @property
    def checked_inputs(self) -> list[str]:
        return [key for key in INPUTS if key not in (*self.unsupplied, *self.unchecked_inputs)]

    @cached_property
    def codes(self) -> CodeTable:
        return CodeTable(read_code_map(self.code_map) if self.code_map else None)

    @cached_property
    def diagnosis_categories(self) -> dict[Key, set[str]]:
        found = defaultdict(set)
        for category, path in self.value_sets.items():
            for key in read_value_set(path):
                found[key].add(category)
        return dict(found)
