"""The reasons for ICU admission that the starter note model tells apart."""

from typing import NamedTuple

from scoring.spreadsheet import bundled_table

COMPLICATION, DIAGNOSIS = 1, 2
"""The least precedence of each. Below them are symptoms."""


class Reason(NamedTuple):
    key: str
    label: str
    """In lower case, fit to follow "Admission note:"."""
    group: str
    """The reasons of a group are related, so a rare one's weight is shrunk toward the group's."""
    precedence: int
    """Where a note gives several, the higher leads: cardiac arrest has 4."""


REASONS = {
    row["key"]: Reason(row["key"], row["label"], row["group"], int(row["precedence"]))
    for row in bundled_table(__package__, "data/reasons.csv")
}
