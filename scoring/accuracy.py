"""How well a model did on some stays, as its file records it for the pages that describe it."""

from math import isnan

from msgspec import Struct


class Interval(Struct, frozen=True):
    """A figure with its 95 % interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        """What an old file did not record is NaN."""
        ends = f" (95 % CI {self.low:.2f} to {self.high:.2f})" if self.low < self.high else ""
        return "not recorded" if isnan(self.value) else f"{self.value:.2f}{ends}"


class GroupAccuracy(Struct, frozen=True, kw_only=True):
    name: str
    """Who is in the group, as in "Age 80 and over"."""
    stays: int
    events: int
    auroc: Interval
    oe_ratio: Interval
    """Observed over expected. Above 1, more patients had the outcome than the model said."""


class Warnings(Struct, frozen=True):
    """What the cards would have done at one warning level."""

    level: float
    warned: int
    caught: int
    """The warned stays that had the outcome. The other events were missed."""


class Accuracy(Struct, frozen=True, kw_only=True):
    cohort: GroupAccuracy
    method: str
    """A sentence on how these stays stand to those that the model was fitted on."""
    note_model: str | None = None
    """The version of the note model that scored the notes, if this risk reads them."""
    warnings: tuple[Warnings, ...]
    """At every 5 %, and at the level that was set when the file was made."""
    weakest: tuple[GroupAccuracy, ...] = ()
    """Subgroups whose risks are shown to be too high or low, then those ranked worst."""
    extensions: tuple[GroupAccuracy, ...] = ()
    """Each later day, and each group outside the paper's cohort, that the model also scores."""
    without_note: "Accuracy | None" = None
    """The same model on the same stays, with the note model turned off."""

    def warnings_near(self, level: float) -> Warnings:
        return min(self.warnings, key=lambda warnings: abs(warnings.level - level))
