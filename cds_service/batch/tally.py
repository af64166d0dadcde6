"""What came of scoring some records, besides their assessments."""

import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fhir_mapping import PatientCharts
from fhir_mapping.stays.find import StayIssueCause
from scoring.assessment import Assessment, Cause, Unscored


@dataclass
class Tally:
    stays: int = 0
    failed: int = 0
    """Patients who could not be scored, and damaged lines. Any makes a command exit with 1."""
    missed: list[str] = field(default_factory=list)
    """Why a patient's ICU stay could not be placed."""
    tracebacks: set[str] = field(default_factory=set)
    load_failures: set[str] = field(default_factory=set)
    dropped: Counter[str] = field(default_factory=Counter)
    unrecognised: dict[str, set[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, patient: PatientCharts, assessments: Iterable[Assessment]) -> "Tally":
        failures = {
            score.reason
            for assessment in assessments
            for score in assessment.risks.values()
            if isinstance(score, Unscored) and score.cause is Cause.NOTE_MODEL_NOT_LOADED
        }
        tally = cls(stays=len(patient.reports), failed=len(failures), load_failures=failures)
        for report in patient.reports.values():
            tally.dropped.update(f"{each.concept}: {each.why}" for each in report.dropped)
        for cause, message, units in patient.stay_issues():
            if cause is StayIssueCause.UNRECOGNISED_UNITS:
                tally.unrecognised.setdefault(message, set()).update(units)
            else:
                tally.missed.append(f"Patient/{patient.record.patient_id}: {message}")
        return tally

    @classmethod
    def of_failure(cls, patient_id: str, error: Exception) -> "Tally":
        """The error's message is left out, because it can quote the chart."""
        name, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
        return cls(
            failed=1,
            missed=[f"Patient/{patient_id} could not be scored: a fault in icu-risk ({name})"],
            tracebacks={f"Traceback (most recent call last):\n{frames}{name}"},
        )

    def add(self, other: "Tally") -> None:
        self.stays += other.stays
        self.failed += other.failed
        self.missed += other.missed
        self.tracebacks |= other.tracebacks
        self.load_failures |= other.load_failures
        self.dropped.update(other.dropped)
        for advice, units in other.unrecognised.items():
            self.unrecognised.setdefault(advice, set()).update(units)

    def remarks(self) -> Iterator[str]:
        yield from self.missed
        for each in sorted(self.tracebacks):
            yield from each.splitlines()
        for why in sorted(self.load_failures):
            yield f"Patients with a note have no mortality estimate, because {why}."
        for what, count in sorted(self.dropped.items(), key=lambda item: (-item[1], item[0])):
            yield f"Left out {count} × {what}"
        if not self.stays:
            if not self.failed:
                yield "No ICU stay was found."
            for advice, units in self.unrecognised.items():
                seen = f" (units seen: {', '.join(sorted(units)[:20])})" if units else ""
                yield f"{advice[0].upper()}{advice[1:]}{seen}."
