"""ICU risk for notebooks and scripts. `docs/batch.md` shows it in use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from warnings import warn

from msgspec.structs import asdict

from cds_service.settings import Settings, load_settings
from fhir_mapping import FhirFiles, FileProblem, read_charts
from scoring import summary
from scoring.assessment import Assessment, Feature, Status, Unscored
from scoring.chart import Chart
from scoring.errors import InputError
from scoring.features import day_features

if TYPE_CHECKING:
    from training.stats.metrics import Estimate

__all__ = [
    "Assessment",
    "Chart",
    "Feature",
    "InputError",
    "Metrics",
    "Result",
    "Status",
    "Unscored",
    "charts",
    "evaluate",
    "features",
    "score",
]

_LONGEST_STAY_DAYS = 100_000
_TABLE_FILES = (".csv", ".csv.gz", ".parquet")


@dataclass(frozen=True)
class Result:
    """One ICU day's scores, and the chart that they came from."""

    assessment: Assessment
    chart: Chart = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `icu-risk score --format json` prints."""
        return summary.as_json(self.assessment)

    def to_row(self) -> dict[str, Any]:
        """Return the row that `icu-risk score --format csv` prints, as for a data frame."""
        return summary.as_row(self.assessment)


class Metrics(dict[str, "Estimate"]):
    """Each metric by name, with its `value`, `low` and `high`. A gain also has its `p`."""

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each metric, as for a data frame."""
        return [{"metric": name, **asdict(estimate)} for name, estimate in self.items()]


def score(
    source: FhirFiles, *, config: str | PathLike[str] | None = None, daily: bool = False
) -> Iterator[Result]:
    """Score day 1 of every ICU stay or, with `daily`, each of its finished days.

    `source` is FHIR (a file, a folder, several of them, or a Bundle as a dict), or a folder of
    eICU, MIMIC or CLIF tables. `config` is the settings file. Raises `InputError` for a file or
    setting that cannot be used.
    """
    settings = _settings(config)
    assessor = settings.assessor().reusing_notes()
    return (Result(assessor.assess(chart), chart) for chart in _charts(source, settings, daily))


def charts(
    source: FhirFiles, *, config: str | PathLike[str] | None = None, daily: bool = False
) -> Iterator[Chart]:
    """Read what `score` would score, without scoring it."""
    return _charts(source, _settings(config), daily)


def features(chart: Chart) -> dict[str, Feature]:
    """Return the features that the models read. One that was not found is left out."""
    return day_features(chart)


def evaluate(
    outcomes: Iterable[float],
    risks: Iterable[float],
    *,
    patients: Iterable[str | int] | None = None,
    compared_with: Iterable[float] | None = None,
    threshold: float | None = None,
    resamples: int = 500,
) -> Metrics:
    """Measure risks against outcomes of 1 or 0. Needs the `train` extra.

    With `patients`, the rows of one patient are resampled together. `compared_with` is another
    model's risks for the same rows, and adds what `risks` gain over them.
    """
    from training.stats.metrics import bootstrap, compare

    events, estimates = list(outcomes), list(risks)
    ids = None if patients is None else list(patients)
    if ids is not None and (len(ids) != len(events) or None in ids):
        raise ValueError("each outcome needs the id of its patient")
    found = bootstrap(events, estimates, threshold, patients=ids, resamples=resamples)
    if compared_with is not None:
        others = list(compared_with)
        found |= compare(events, estimates, others, threshold, patients=ids, resamples=resamples)
    return Metrics(found)


def _settings(config: str | PathLike[str] | None) -> Settings:
    return load_settings(Path(config) if config else None)


def _charts(source: FhirFiles, settings: Settings, daily: bool) -> Iterator[Chart]:
    if isinstance(source, str | PathLike) and _holds_research_tables(Path(source)):
        from training.datasets import read_cases

        last_day = _LONGEST_STAY_DAYS if daily else 1
        yield from (case.chart for case in read_cases(Path(source), last_day=last_day))
        return
    for patient in read_charts(source, settings.site, datetime.now(UTC), _warn):
        for issue in patient.stay_issues():
            _warn(f"Patient/{patient.record.patient_id}: {issue.message}")
        yield from patient.charts(daily)


def _holds_research_tables(folder: Path) -> bool:
    """Reading FHIR does not need the `train` extra, so it is imported only if there are tables."""
    names = (path.name.lower() for pattern in ("*", "*/*") for path in folder.glob(pattern))
    if not any(name.endswith(_TABLE_FILES) for name in names):
        return False
    if not find_spec("duckdb"):
        _warn(f"{folder}: its tables are not read without the `train` extra")
        return False
    from training.datasets import table_reader

    return table_reader(folder) is not None


def _warn(problem: FileProblem | str) -> None:
    warn(str(problem), stacklevel=1)
