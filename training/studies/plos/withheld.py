"""What each held-out patient would be told at a site that lacks a source.

The source is taken from the chart and the stay is scored as the service would score it, so
whatever else rests on that source (an intubated patient's GCS, the 8-of-12 rule) changes too.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from scoring.assessment import PlosScore
from scoring.chart import Chart, Source
from scoring.features import day_features
from scoring.plos.model import PlosModel
from scoring.variables import Variable
from training.datasets import Case

_GCS = {Variable.GCS, Variable.GCS_EYE, Variable.GCS_VERBAL, Variable.GCS_MOTOR}


class WithheldSource(NamedTuple):
    withhold: Callable[[Chart], Chart]
    affected: Mapping[str, pl.Expr]
    """The groups whose risk the source would have changed most."""


def _unsupplied(source: Source) -> Callable[[Chart], Chart]:
    return lambda chart: replace(chart, unsupplied=(*chart.unsupplied, source))


def _no_ventilation(chart: Chart) -> Chart:
    return _unsupplied(Source.VENTILATION)(replace(chart, ventilation=()))


def _no_readings(chart: Chart, variables: set[Variable]) -> Chart:
    return replace(chart, readings={v: r for v, r in chart.readings.items() if v not in variables})


_VENTILATED = {
    "Ventilated on day 1": pl.col("ventilation") == 1,
    "Invasively ventilated at 24 h": pl.col("invasive_ventilation_at_24h") == 1,
}
TRIALS = {
    "Ventilation": WithheldSource(_no_ventilation, _VENTILATED),
    "Ventilation and FiO2": WithheldSource(
        lambda chart: _no_readings(_no_ventilation(chart), {Variable.FIO2, Variable.PF_RATIO}),
        _VENTILATED,
    ),
    "Ventilation and GCS": WithheldSource(
        lambda chart: _no_readings(_no_ventilation(chart), _GCS), _VENTILATED
    ),
    "Urine": WithheldSource(
        _unsupplied(Source.URINE),
        {"Urine charted": pl.col("urine_ml") >= 0, "Under 500 mL": pl.col("urine_ml") < 500},
    ),
    "Vasopressors": WithheldSource(
        _unsupplied(Source.VASOPRESSORS), {"On a vasoactive drug": pl.col("vasopressor") == 1}
    ),
    "Conditions": WithheldSource(
        _unsupplied(Source.CONDITIONS), {"With sepsis": pl.col("acute_sepsis") == 1}
    ),
    "GCS": WithheldSource(
        lambda chart: _no_readings(chart, _GCS), {"GCS under 9": pl.col("gcs_min") < 9}
    ),
}


def withheld_risks(cases: Iterable[Case], model_for_stay: Mapping[str, PlosModel]) -> pl.DataFrame:
    """A row for each stay that has a model, with a risk for each trial, or null for no number."""
    rows = [
        [case.stay, *(_risk(model, trial.withhold(case.chart)) for trial in TRIALS.values())]
        for case in cases
        if (model := model_for_stay.get(case.stay))
    ]
    schema = {"stay": pl.String} | dict.fromkeys(TRIALS, pl.Float64)
    return pl.DataFrame(rows, schema=schema, orient="row")


def _risk(model: PlosModel, chart: Chart) -> float | None:
    score = model.score(day_features(chart))
    return score.risk if isinstance(score, PlosScore) else None
