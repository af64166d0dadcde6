"""From a `Chart` to its `Assessment`, with one set of models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from msgspec.structs import replace

from scoring.assessment import (
    Assessment,
    Basis,
    Feature,
    GraceScore,
    NoteModelKind,
    NoteScore,
    PlosScore,
    Status,
    Unscored,
)
from scoring.chart import Chart, Note, Stay, quoted
from scoring.code_status import as_unread, in_force, unread_reason
from scoring.doubt import Alternatives, alternatives, with_doubt
from scoring.eligibility import FROM_GRACE_ICU, exclusion_reason
from scoring.errors import NoteModelError
from scoring.features import Features, day_one
from scoring.grace.inputs import REQUIRED, structured_inputs, unread_gcs
from scoring.grace.model import NEUTRAL_NOTE_SCORE, GraceModel
from scoring.plos.contributions import mark_doubts
from scoring.plos.model import PlosModel
from scoring.severity import saps_ii, sofa
from scoring.supply import VENTILATION_UNCONFIRMED

_VITALS = [
    name.replace("_mean", statistic)
    for name in REQUIRED
    if name.endswith("_mean")
    for statistic in ("_mean", "_min", "_max")
]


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
        return neutral_note(self.reason)


def neutral_note(reason: str) -> NoteScore:
    return NoteScore(NoteModelKind.NONE, NEUTRAL_NOTE_SCORE, remark=reason)


@dataclass(frozen=True)
class Assessor:
    grace_icu: GraceModel
    plos: PlosModel
    notes: NoteScorer

    @property
    def versions(self) -> dict[str, str]:
        return {
            "grace_icu": self.grace_icu.version,
            "note": self.notes.version,
            "plos": self.plos.version,
        }

    def assess(
        self,
        chart: Chart,
        entered: Mapping[str, float] | None = None,
        note: NoteScore | None = None,
    ) -> Assessment:
        """`entered` replaces features by name, and `note` the note's score, to try a change."""
        if excluded := exclusion_reason(chart):
            return self.withhold(chart.stay, excluded)
        if chart.unreadable:
            return self.withhold(chart.stay, Unscored(Status.UNAVAILABLE, chart.unreadable))
        if unread := as_unread(in_force(chart.code_status, chart.stay, chart.window.end)):
            why = Unscored(Status.INSUFFICIENT_DATA, unread_reason(unread))
            return replace(self.withhold(chart.stay, why), unread=chart.unread)
        typed = _entered_features(entered or {})
        features = day_one(chart) | typed
        possible = [
            Alternatives(rows, [{**each, **typed} for each in tried])
            for rows, tried in alternatives(chart, features)
        ]
        return Assessment(
            stay=chart.stay,
            grace_icu=self._grace_icu(chart, features, possible, note),
            plos=self._plos(chart, features, possible),
            saps_ii=with_doubt(saps_ii.score, features, possible),
            sofa=with_doubt(sofa.score, features, possible),
            models=self.versions,
            unread=chart.unread,
            dropped=chart.dropped,
        )

    def withhold(self, stay: Stay, why: Unscored) -> Assessment:
        """An assessment with no number in it."""
        outside_cohort = exclusion_reason(Chart(stay=stay), FROM_GRACE_ICU)
        return Assessment(
            stay=stay,
            grace_icu=why if why.status is Status.INELIGIBLE else outside_cohort or why,
            plos=why,
            saps_ii=why,
            sofa=why,
            models=self.versions,
        )

    def note_score(self, note: Note | None, unreadable: str | None) -> NoteScore | Unscored:
        """A note that exists must be scored, unless the model gives the note no weight."""
        try:
            if unreadable and self.notes.version != NoteModelKind.NONE:
                raise NoteModelError(unreadable)
            return self.notes.score(note) if note else neutral_note("no note was found")
        except NoteModelError as error:
            if self.grace_icu.nomogram.terms["note_score"].weight:
                return Unscored(Status.UNAVAILABLE, str(error))
            return neutral_note(str(error))

    def _grace_icu(
        self,
        chart: Chart,
        features: Features,
        possible: list[Alternatives],
        entered: NoteScore | None,
    ) -> GraceScore | Unscored:
        obstacle = exclusion_reason(chart, FROM_GRACE_ICU) or unread_gcs(chart, features)
        inputs = obstacle or structured_inputs(features)
        if isinstance(inputs, Unscored):
            rows = [
                row for row in chart.unread if f"{row.concept}_mean" in REQUIRED.keys() - features
            ]
            unread = f" (could not be read: {quoted(rows[:3])})" if rows and not obstacle else ""
            return replace(inputs, reason=inputs.reason + unread)
        note = entered or self.note_score(chart.note, chart.note_unreadable)
        if isinstance(note, Unscored):
            return note

        def score(features: Features) -> GraceScore | Unscored:
            inputs = structured_inputs(features)
            return inputs if isinstance(inputs, Unscored) else self.grace_icu.score(inputs, note)

        result = with_doubt(score, features, possible, self.grace_icu.mark_doubts)
        vitals = {name: features[name].value for name in _VITALS if name in features}
        return result if isinstance(result, Unscored) else replace(result, vitals=vitals)

    def _plos(
        self, chart: Chart, features: Features, possible: list[Alternatives]
    ) -> PlosScore | Unscored:
        if chart.ventilation_unconfirmed:
            return Unscored(Status.INSUFFICIENT_DATA, VENTILATION_UNCONFIRMED)
        return with_doubt(self.plos.score, features, possible, mark_doubts)


def _entered_features(entered: Mapping[str, float]) -> dict[str, Feature]:
    """An extreme also stands for its variants, which SAPS II and SOFA read."""
    return {
        prefix + name: Feature(value, Basis.ENTERED)
        for name, value in entered.items()
        for prefix in ("", "icu_", "unsedated_", "icu_unsedated_")
        if not prefix or name.endswith(("_min", "_max"))
    }
