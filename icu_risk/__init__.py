"""Day-1 ICU risk from FHIR, for notebooks and scripts. `docs/python.md` shows it in use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import warn

from cds_service.settings import Settings, load_settings
from fhir_mapping import FhirFiles, FileProblem, read_charts
from scoring import summary
from scoring.assessment import Assessment, Feature, Status, Unscored
from scoring.chart import Chart
from scoring.errors import InputError
from scoring.features import day_one

if TYPE_CHECKING:
    from training.stats.metrics import Estimate

__all__ = [
    "Assessment",
    "Chart",
    "Feature",
    "InputError",
    "Result",
    "Status",
    "Unscored",
    "charts",
    "evaluate",
    "features",
    "score",
]


@dataclass(frozen=True)
class Result:
    """One ICU stay's scores, and the chart that they came from."""

    assessment: Assessment
    chart: Chart = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `icu-risk score --format json` prints."""
        return summary.as_json(self.assessment)

    def to_row(self) -> dict[str, Any]:
        """Return the row that `icu-risk score --format csv` prints, as for a data frame."""
        return summary.as_row(self.assessment)


def score(source: FhirFiles, *, config: str | PathLike[str] | None = None) -> Iterator[Result]:
    """Score every ICU stay in a file or folder, several of them, or a Bundle given as a dict.

    `config` is the settings file. Raises `InputError` for a file or setting that cannot be used.
    """
    settings = _settings(config)
    assessor = settings.assessor()
    return (Result(assessor.assess(chart), chart) for chart in _charts(source, settings))


def charts(source: FhirFiles, *, config: str | PathLike[str] | None = None) -> Iterator[Chart]:
    """Read what was known of each ICU stay at its hour 24, without scoring it."""
    return _charts(source, _settings(config))


def features(chart: Chart) -> dict[str, Feature]:
    """Return the day-1 features that the models read. One that was not found is left out."""
    return day_one(chart)


def evaluate(
    outcomes: Iterable[float],
    risks: Iterable[float],
    *,
    threshold: float | None = None,
    resamples: int = 500,
) -> dict[str, "Estimate"]:
    """Measure risks against outcomes of 1 or 0, with 95 % intervals. Needs the `train` extra."""
    from training.stats.metrics import bootstrap

    return bootstrap(list(outcomes), list(risks), threshold, resamples=resamples)


def _settings(config: str | PathLike[str] | None) -> Settings:
    return load_settings(Path(config) if config else None)


def _charts(source: FhirFiles, settings: Settings) -> Iterator[Chart]:
    for patient in read_charts(source, settings.site, datetime.now(UTC), _warn):
        for issue in patient.stay_issues():
            _warn(f"Patient/{patient.record.patient_id}: {issue.message}")
        yield from patient


def _warn(problem: FileProblem | str) -> None:
    warn(str(problem), stacklevel=1)
