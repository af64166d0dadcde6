"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

INSTANT = sa.DateTime(timezone=True)
SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "assessments",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("patient", sa.Text, nullable=False),
        sa.Column("stay_key", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("complete", sa.Boolean, nullable=False),
        sa.Column("note_digest", sa.Text),
        sa.Column("comfort_care", sa.Boolean, nullable=False),
        sa.Column("scored_at", INSTANT, nullable=False),
        sa.Column("confirmed_at", INSTANT, nullable=False),
        sa.Column("assessment", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_assessments"),
        sa.UniqueConstraint(
            "patient", "server", "stay_key", "tenant", "revision", name="uq_assessments_patient"
        ),
    )
    op.create_index("ix_assessments_confirmed_at", "assessments", ["confirmed_at"])
    op.create_index("ix_assessments_note_digest", "assessments", ["note_digest"])
    op.create_table(
        "audit",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("tenant", sa.Text, nullable=False),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("viewer", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("patient", sa.Text),
        sa.Column("assessment_id", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_at", "audit", ["at"])
    op.create_index("ix_audit_patient", "audit", ["patient"])
    op.create_table(
        "jobs",
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("patient", sa.Text, nullable=False),
        sa.Column("due_at", INSTANT, nullable=False),
        sa.Column("urgent", sa.Boolean, nullable=False),
        sa.Column("since", INSTANT, nullable=False),
        sa.Column("listing", sa.Text),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("lease", sa.Text),
        sa.Column("leased_until", INSTANT),
        sa.PrimaryKeyConstraint("kind", "server", "patient", name="pk_jobs"),
    )
    op.create_index("ix_jobs_due_at", "jobs", ["due_at"])
    op.create_table(
        "notes",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("made_at", INSTANT, nullable=False),
        sa.Column("result", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", "model", "kind", name="pk_notes"),
    )
    op.create_table(
        "outcomes",
        sa.Column("patient", sa.Text, nullable=False),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("stay_key", sa.Text, nullable=False),
        sa.Column("died_in_hospital", sa.Boolean),
        sa.Column("died_in_icu", sa.Boolean),
        sa.Column("icu_days", sa.Float),
        sa.PrimaryKeyConstraint("patient", "server", "stay_key", name="pk_outcomes"),
    )
    op.create_table(
        "tickets",
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("expires_at", INSTANT, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_tickets"),
    )
    op.create_index("ix_tickets_expires_at", "tickets", ["expires_at"])
    op.create_table(
        "cards",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("uuid", sa.Text, nullable=False),
        sa.Column("assessment_id", sa.Text, nullable=False),
        sa.Column("viewer", sa.Text, nullable=False),
        sa.Column("shown_at", INSTANT, nullable=False),
        sa.Column("card", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["assessment_id"], ["assessments.id"], name="fk_cards_assessment_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_cards"),
    )
    op.create_index("ix_cards_assessment_id", "cards", ["assessment_id"])
    op.create_index("ix_cards_uuid", "cards", ["uuid"])
    op.create_table(
        "charts",
        sa.Column("assessment_id", sa.Text, nullable=False),
        sa.Column("chart", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["assessment_id"],
            ["assessments.id"],
            name="fk_charts_assessment_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("assessment_id", name="pk_charts"),
    )
    op.create_table(
        "feedback",
        sa.Column("card", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("assessment_id", sa.Text, nullable=False),
        sa.Column("viewer", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("comment", sa.Text),
        sa.Column("suggestions", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["assessment_id"],
            ["assessments.id"],
            name="fk_feedback_assessment_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("card", "outcome", "at", name="pk_feedback"),
    )
    op.create_index("ix_feedback_assessment_id", "feedback", ["assessment_id"])
    op.create_table(
        "stays",
        sa.Column("patient", sa.Text, nullable=False),
        sa.Column("server", sa.Text, nullable=False),
        sa.Column("stay_key", sa.Text, nullable=False),
        sa.Column("on_ward", sa.Boolean, nullable=False),
        sa.Column("comfort_care", sa.Boolean, nullable=False),
        sa.Column("seen_at", INSTANT, nullable=False),
        sa.Column("assessment_id", sa.Text),
        sa.Column("mirrored", sa.Boolean, nullable=False),
        sa.Column("settled", sa.Boolean, nullable=False),
        sa.Column("stay", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(
            ["assessment_id"],
            ["assessments.id"],
            name="fk_stays_assessment_id",
            ondelete="SET NULL",
        ),
        sa.PrimaryKeyConstraint("patient", "server", "stay_key", name="pk_stays"),
    )
    op.create_index("ix_stays_assessment_id", "stays", ["assessment_id"])
    op.create_index("ix_stays_on_ward", "stays", ["on_ward"])
