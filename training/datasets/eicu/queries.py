"""Which rows of eICU's tables belong to a day: those both timed and entered by its end."""

from collections.abc import Iterable

from training.datasets.database import Database

DAY_MINUTES = 24 * 60


def gather(
    database: Database,
    table: str,
    *,
    timed: str,
    entered: str | None = None,
    columns: str,
    select: str,
    where: str = "true",
    standing: bool = False,
) -> None:
    """`select` gives label, value and text. `standing` rows count however old they are.

    No row counts before the patient entered its unit, even if it is timed earlier.
    """
    offsets = dict.fromkeys([timed, entered or timed])
    database.gather(
        table,
        ", ".join(["patientunitstayid BIGINT", *(f"{name} BIGINT" for name in offsets), columns]),
        f"""SELECT stay, 60 * ({timed} + shift), {select},
            60 * (greatest(0, {", ".join(offsets)}) + shift) AS entered
        FROM source JOIN units USING (patientunitstayid) WHERE {timed} IS NOT NULL AND ({where})""",
        standing=str(standing),
        entered="entered",
    )


def one_of(column: str, labels: Iterable[str]) -> str:
    """A condition on a column, whatever its letter case. The labels are our own constants."""
    return f"lower({column}) IN ({', '.join(repr(label) for label in labels)})"


def number_or_text(column: str) -> str:
    """The value and the text of a column that holds either."""
    number = f"try_cast(rtrim({column}, '% ') AS DOUBLE)"
    return f"{number}, if({number} IS NULL, {column}, NULL)"
