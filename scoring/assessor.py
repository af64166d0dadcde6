"""From a `Chart` to its `Assessment`, with one set of models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, cast

from msgspec.structs import replace

from scoring.assessment import (
    Assessment,
    Basis,
    Cause,
    Feature,
    NoteModelKind,
    NoteScore,
    Status,
    Unscored,
)
from scoring.chart import Chart, Note, Stay
from scoring.code_status import as_unread, in_force, unread_reason
from scoring.doubt import Alternatives, alternatives, with_doubt
from scoring.eligibility import day_one_only, exclusion_reason
from scoring.errors import NoteModelError, NoteModelLoadError
from scoring.features import day_features, measurements
from scoring.grace.model import GraceModel, neutral_note
from scoring.plos.model import PlosModel
from scoring.risk import ChartedDay, RiskModel
from scoring.risks import MORTALITY, PROLONGED_STAY
from scoring.severity import saps_ii, sofa

__all__ = ["Assessor", "NoNoteModel", "NoteScorer", "neutral_note"]


class NoteScorer(Protocol):
    @property
    def version(self) -> str: ...

    def score(self, note: Note) -> NoteScore:
        """Raises `NoteModelError` rather than guess."""


@dataclass(frozen=True)
class NoNoteModel:
    """Gives every note the neutral score, and says why there is no note model."""

    reason: str
    version: str = NoteModelKind.NONE.value

    def score(self, note: Note) -> NoteScore:
        return replace(neutral_note(self.reason), is_off=True)


class _LastNoteKept:
    def __init__(self, notes: NoteScorer) -> None:
        self.version, self._notes = notes.version, notes
        self._last: tuple[Note, NoteScore] | None = None

    def score(self, note: Note) -> NoteScore:
        if not self._last or self._last[0] != note:
            self._last = note, self._notes.score(note)
        return self._last[1]


@dataclass(frozen=True)
class Assessor:
    models: Mapping[str, RiskModel]
    """By the key of each risk."""
    notes: NoteScorer

    @property
    def grace_icu(self) -> GraceModel:
        return cast(GraceModel, self.models[MORTALITY.key])

    @property
    def plos(self) -> PlosModel:
        return cast(PlosModel, self.models[PROLONGED_STAY.key])

    @property
    def versions(self) -> dict[str, str]:
        versions = {key: model.version for key, model in self.models.items()}
        return dict(sorted({**versions, "note": self.notes.version}.items()))

    def with_models(self, **models: RiskModel) -> "Assessor":
        return Assessor({**self.models, **models}, self.notes)

    def reusing_notes(self) -> "Assessor":
        """Return an assessor for one thread, which scores a note once for a stay's run of days."""
        is_off = isinstance(self.notes, NoNoteModel)
        return self if is_off else Assessor(self.models, _LastNoteKept(self.notes))

    def assess(
        self,
        chart: Chart,
        entered: Mapping[str, float] | None = None,
        note: NoteScore | None = None,
    ) -> Assessment:
        """`entered` replaces features by name, and `note` the note's score, to try a change."""
        return replace(self._scores(chart, entered, note), comfort_care=chart.comfort_care)

    def _scores(
        self, chart: Chart, entered: Mapping[str, float] | None, note: NoteScore | None
    ) -> Assessment:
        stay, day = chart.stay, chart.day
        if excluded := exclusion_reason(chart):
            return self.withhold(stay, excluded, day)
        if chart.unreadable:
            return self.withhold(stay, Unscored(Cause.READ_FAILED, chart.unreadable), day)
        if unread := as_unread(in_force(chart.code_status, stay, chart.window.end)):
            why = Unscored(Cause.UNREAD_CODE_STATUS, unread_reason(unread))
            return replace(self.withhold(stay, why, day), unread=chart.unread)
        typed = _entered_features(entered or {})
        measured = measurements(chart)
        features = day_features(chart, measured=measured) | typed
        possible = [
            Alternatives(rows, [{**each, **typed} for each in tried])
            for rows, tried in alternatives(chart, features, measured)
        ]
        charted = ChartedDay(
            chart,
            features,
            possible,
            lambda: note or self.note_score(chart.note, chart.note_unreadable),
        )
        return Assessment(
            stay=stay,
            day=day,
            risks={
                key: model.exclusion(stay, day) or model.estimate(charted)
                for key, model in self.models.items()
            },
            saps_ii=day_one_only(day) or with_doubt(saps_ii.score, features, possible),
            sofa=with_doubt(sofa.score, features, possible),
            models=self.versions,
            unread=chart.unread,
            dropped=chart.dropped,
        )

    def withhold(self, stay: Stay, why: Unscored, day: int = 1) -> Assessment:
        """Return an assessment with no number. A risk that never applies says that instead."""
        is_final = why.status is Status.INELIGIBLE
        return Assessment(
            stay=stay,
            day=day,
            risks={
                key: why if is_final else model.exclusion(stay, day) or why
                for key, model in self.models.items()
            },
            saps_ii=day_one_only(day) or why,
            sofa=why,
            models=self.versions,
        )

    def note_score(self, note: Note | None, unreadable: str | None) -> NoteScore | Unscored:
        try:
            if isinstance(self.notes, NoNoteModel):
                return self.notes.score(note or Note({}))
            if unreadable:
                raise NoteModelError(unreadable)
            return self.notes.score(note) if note else neutral_note("no note was found")
        except NoteModelLoadError as error:
            return Unscored(Cause.NOTE_MODEL_NOT_LOADED, str(error))
        except NoteModelError as error:
            return Unscored(Cause.NOTE_FAILED, str(error))


def _entered_features(entered: Mapping[str, float]) -> dict[str, Feature]:
    """An extreme also stands for its variants, which SAPS II and SOFA read."""
    return {
        prefix + name: Feature(value, Basis.ENTERED)
        for name, value in entered.items()
        for prefix in ("", "icu_", "unsedated_", "icu_unsedated_")
        if not prefix or name.endswith(("_min", "_max"))
    }
