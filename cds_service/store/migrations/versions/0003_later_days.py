"""What release 0.3 adds. No assessment that an earlier release wrote loses anything."""

import json
from typing import Any

import sqlalchemy as sa
import zstandard
from alembic import op

revision = "0003"
down_revision = "0002"

ROWS_AT_A_TIME = 500
# Releases 0.1 and 0.2 gave only a status and a sentence. The first row that fits is the cause.
CAUSES = (
    ("ineligible", "ended within", "left_on_day_one"),
    ("ineligible", "under 18", "child"),
    ("ineligible", "under 65", "under_65"),
    ("ineligible", "elective", "elective"),
    ("ineligible", "first ICU stay", "readmission"),
    ("ineligible", "", "not_in_use"),
    ("too-early", "export it again", "exported_early"),
    ("too-early", "", "day_not_over"),
    ("insufficient-data", "the latest code status", "unread_code_status"),
    ("insufficient-data", "could not be read", "unread_input"),
    ("insufficient-data", "", "missing_data"),
    ("unavailable", "note", "note_failed"),
    ("unavailable", "", "read_failed"),
)


def upgrade() -> None:
    op.add_column("assessments", sa.Column("day", sa.Integer, nullable=False, server_default="1"))
    op.drop_index("ix_assessments_has_ventilation_data", "assessments")
    op.drop_column("assessments", "has_ventilation_data")
    # With no `days`, the scheduler reads each stay that it still follows afresh.
    for name in ("mirrored", "day_one_read_at", "day_one_read_with"):
        op.drop_column("stays", name)
    op.add_column("stays", sa.Column("left_at", sa.DateTime(timezone=True)))
    op.add_column("stays", sa.Column("days", sa.LargeBinary))
    op.add_column("jobs", sa.Column("requested_days", sa.LargeBinary))
    op.create_table(
        "feed_breaks",
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("breaks", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("server", name="pk_feed_breaks"),
    )
    _rewrite_assessments()


def keyed_by_risk(assessment: dict[str, Any]) -> dict[str, Any]:
    """Return an assessment with its risks under `risks`, and a cause for each missing number."""
    for name in ("grace_icu", "plos", "saps_ii", "sofa"):
        if (score := assessment[name])["type"] == "Unscored":
            status, reason = score.pop("status"), score["reason"]
            score["cause"] = next(c for s, words, c in CAUSES if s == status and words in reason)
    risks = {name: assessment.pop(name) for name in ("grace_icu", "plos")}
    return assessment | {"risks": risks}


def _rewrite_assessments() -> None:
    db, last = op.get_bind(), ""
    some = sa.text("SELECT id, assessment FROM assessments WHERE id > :last ORDER BY id LIMIT :n")
    change = sa.text("UPDATE assessments SET assessment = :assessment WHERE id = :id")
    while rows := db.execute(some, {"last": last, "n": ROWS_AT_A_TIME}).all():
        db.execute(
            change, [{"id": row.id, "assessment": _rewritten(row.assessment)} for row in rows]
        )
        last = rows[-1].id


def _rewritten(stored: bytes) -> bytes:
    assessment = keyed_by_risk(json.loads(zstandard.decompress(stored)))
    return zstandard.compress(json.dumps(assessment).encode(), level=1)
