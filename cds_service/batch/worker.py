"""The part of scoring files that runs on any core or machine: one patient, from bytes to rows."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from typing import Any

from msgspec import Struct

from cds_service.batch.output import RowMaker
from cds_service.batch.tally import Tally
from fhir_mapping import read_charts
from fhir_mapping.export.packing import Packed
from fhir_mapping.site import Site
from scoring.assessor import Assessor
from scoring.errors import InputError
from scoring.notes import load_note_model, use_one_numpy_thread
from scoring.risk import RiskModel

_one_at_a_time = threading.Lock()
"""A Dask worker has several threads, and a tokenizer must not be shared between them."""


class PatientResult(Struct):
    patient: str
    rows: list[dict[str, Any]]
    tally: Tally


@dataclass
class PatientScorer:
    """All that a result depends on. Only the note model must be found where the worker runs."""

    release: str
    site: Site
    models: Mapping[str, RiskModel]
    note_model: str
    note_version: str
    as_row: RowMaker
    now: datetime
    daily: bool

    def __call__(self, packed: Packed) -> PatientResult:
        """An `InputError` is one that every patient would meet."""
        with _one_at_a_time:
            try:
                assessor = self._assessor.reusing_notes()
                [patient] = read_charts(packed, self.site, self.now)
                assessments = list(map(assessor.assess, patient.charts(self.daily)))
                rows = list(map(self.as_row, assessments))
                return PatientResult(packed.patient_id, rows, Tally.of(patient, assessments))
            except InputError:
                raise
            except Exception as error:  # one patient's odd record must not sink the cohort
                failure = Tally.of_failure(packed.patient_id, error)
                return PatientResult(packed.patient_id, [], failure)

    @cached_property
    def _assessor(self) -> Assessor:
        use_one_numpy_thread()
        notes = load_note_model(self.note_model, lazy=True)
        if (version("icu-risk"), notes.version) != (self.release, self.note_version):
            raise InputError("a worker has another release of icu-risk, or another note model")
        return Assessor(self.models, notes)
