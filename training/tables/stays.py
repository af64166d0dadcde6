"""Cases as one table, a row a stay, through the same feature path that serves patients."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC
from hashlib import sha256
from itertools import islice

import polars as pl

from scoring.assessment import Feature, SeverityScore, Unscored
from scoring.chart import Chart, Note, Section
from scoring.eligibility import FROM_ANY_SCORE, FROM_GRACE_ICU
from scoring.errors import InputError
from scoring.features import AUTHORS, Features, day_features
from scoring.grace.inputs import structured_inputs
from scoring.plos.model import PROLONGED_DAYS, too_little_measured
from scoring.severity import saps_ii, sofa
from training.datasets import Case

ROWS_AT_A_TIME = 2000
_EXCLUSIONS = (*FROM_ANY_SCORE, *FROM_GRACE_ICU)
PROLONGED = "prolonged"
SEVERITY_SCORES = {
    "saps_ii_risk": "SAPS II",
    "sofa_risk": "SOFA",
    "apache_iva_mortality": "APACHE IVa",
}
SHIFTED_DATE = pl.col("admitted").dt.year() >= 2100
"""As in MIMIC, whether it is read from its own tables, FHIR or CLIF."""

_TEXT = "dataset stay patient admission digest hospital unit ethnicity sex comfort_care"
CASE_COLUMNS: dict[str, pl.DataType] = {
    **dict.fromkeys(_TEXT.split(), pl.String()),
    **dict.fromkeys(("in_hospital", "died_in_hospital", "died_in_icu", PROLONGED), pl.Boolean()),
    "admitted": pl.Date(),
    "year": pl.Int64(),
    "icu_days": pl.Float64(),
}
DESCRIPTION = CASE_COLUMNS | {
    **dict.fromkeys(("readable", "note_readable", "grace_scorable", "plos_scorable"), pl.Boolean()),
    "exclusions": pl.List(pl.String()),
    **dict.fromkeys(("note", "icu_note"), pl.Struct({s.value: pl.String() for s in Section})),
}
"""The columns that describe a stay. All others are numbers, null where `day_features` has none."""


def feature_table(cases: Iterable[Case]) -> pl.DataFrame:
    table = tabulate((_row(case) for case in cases), DESCRIPTION)
    if table.is_empty():
        raise InputError("the data holds no ICU stay")
    return table


def tabulate(rows: Iterator[dict[str, object]], typed: dict[str, pl.DataType]) -> pl.DataFrame:
    """Return the rows as a table, whose columns are numbers unless they are `typed`."""
    frames = [pl.DataFrame(schema=typed)]
    while batch := list(islice(rows, ROWS_AT_A_TIME)):
        numbers = set[str]().union(*batch) - typed.keys()
        frames.append(pl.DataFrame(batch, schema=typed | dict.fromkeys(numbers, pl.Float64())))
    table = pl.concat(frames, how="diagonal")
    return table.select(*typed, *sorted(set(table.columns) - typed.keys()))


def with_features(table: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """A feature that no stay has gets no column. This adds those named, as nulls."""
    absent = set(names) - set(table.columns)
    return table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in sorted(absent))


def notes_of(table: pl.DataFrame) -> list[Note | None]:
    def note(texts: dict[str, str | None], icu_note: Note | None = None) -> Note:
        return Note({Section(name): text for name, text in texts.items() if text}, (), icu_note)

    return [
        note(texts, note(icu) if icu else None) if texts else None
        for texts, icu in table.select("note", "icu_note").iter_rows()
    ]


def _texts(note: Note | None) -> dict[str, str | None] | None:
    return {section.value: note.sections.get(section) for section in Section} if note else None


def describe(case: Case) -> dict[str, object]:
    """Return the `CASE_COLUMNS`, and other models' predictions."""
    stay, days = case.chart.stay, case.icu_days
    # Ids alone will not do, since two exports may both count their patients from 1.
    identity = f"{stay.patient}/{stay.encounter}/{stay.start.astimezone(UTC):%F %R}"
    return {name: getattr(case, name, None) for name in CASE_COLUMNS} | {
        "digest": sha256(identity.encode()).hexdigest()[:16],
        "unit": case.unit or None,
        "sex": stay.sex.value,
        "comfort_care": "yes" if case.chart.comfort_care else "no",
        "admitted": case.admitted and case.admitted.date(),
        PROLONGED: None if days is None else days > PROLONGED_DAYS,
        **case.outside,
    }


def input_columns(inputs: Mapping[str, Feature]) -> dict[str, float]:
    """Return `grace_<input>` as GRACE-ICU takes it, and `assumed_<input>` if it was imputed."""
    values = {f"grace_{name}": feature.value for name, feature in inputs.items()}
    assumed = {f"assumed_{name}": float(f.basis.assumed) for name, f in inputs.items()}
    return values | assumed | {"charlson": inputs["charlson"].value}


def authors_inputs(chart: Chart) -> dict[str, float]:
    """Return the two inputs that GRACE-ICU's authors define otherwise."""
    inputs = _grace_inputs(day_features(chart, AUTHORS))
    return {f"authors_{name}": inputs[f"grace_{name}"] for name in ("gcs", "charlson") if inputs}


def severity(saps: SeverityScore | Unscored, organs: SeverityScore | Unscored) -> dict[str, float]:
    """Return the points of SAPS II and SOFA, and the mortality that each stands for."""
    columns: dict[str, float] = {}
    for name, score, scale in (("saps_ii", saps, saps_ii), ("sofa", organs, sofa)):
        if isinstance(score, SeverityScore):
            columns |= {name: score.points, f"{name}_risk": scale.mortality(score.points)}
    return columns


def _row(case: Case) -> dict[str, object]:
    chart = case.chart
    features = day_features(chart)
    grace = _grace_inputs(features)
    return describe(case) | {
        "exclusions": [e.cause.value for e in _EXCLUSIONS if e.applies(chart)],
        "note_readable": chart.note_unreadable is None,
        "readable": chart.unreadable is None,
        "grace_scorable": bool(grace),
        "plos_scorable": too_little_measured(features) is None,
        "note": _texts(chart.note),
        "icu_note": _texts(chart.note and chart.note.icu_note),
        "saps_ii_measured": sum(p is not None for p in saps_ii.physiology(features).values()),
        **{name: feature.value for name, feature in features.items()},
        **grace,
        **severity(saps_ii.score(features), sofa.score(features)),
    }


def _grace_inputs(features: Features) -> dict[str, float]:
    if "age" not in features or isinstance(inputs := structured_inputs(features), Unscored):
        return {}
    return input_columns(inputs)
