"""The tables as they are now. A change here needs a migration."""

from datetime import datetime

from msgspec import Raw, Struct
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Table,
    UniqueConstraint,
)

from cds_service.store.columns import Document, Instant, SafeText
from scoring.assessment import Assessment
from scoring.chart import Chart, Stay, Unread
from scoring.feeds.watch import FeedBreak


class TrackedDay(Struct, frozen=True):
    """What the scheduler knows of its last read of one ICU day."""

    read_at: datetime | None = None
    read_with: str | None = None
    """A digest of the stay, the models and the settings at that time."""
    summary: str | None = None
    """`LiveCharts.summary` at that time."""
    newest: datetime | None = None
    """The latest `lastUpdated` among all that was read."""
    written: str | None = None
    """A digest of what write-back has caught up with."""


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)
Serial = BigInteger().with_variant(Integer, "sqlite")

assessments = Table(
    "assessments",
    metadata,
    Column("id", SafeText, primary_key=True),
    Column("tenant", SafeText, nullable=False),
    Column("server", SafeText, nullable=False),
    Column("patient", SafeText, nullable=False),
    Column("stay_key", SafeText, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("fingerprint", SafeText, nullable=False),
    Column("complete", Boolean, nullable=False),
    Column("note_digest", SafeText, index=True),
    Column("comfort_care", Boolean, nullable=False),
    Column("scored_at", Instant, nullable=False),
    Column("confirmed_at", Instant, nullable=False, index=True),
    Column("assessment", Document(Assessment), nullable=False),
    Column("release", SafeText),
    Column("last_stay", Document(Stay)),
    Column("record_number", SafeText, index=True),
    Column("unread_code_status", Document(Unread)),
    Column("day", Integer, nullable=False, server_default="1"),
    UniqueConstraint("patient", "server", "stay_key", "tenant", "revision"),
)

charts = Table(
    "charts",
    metadata,
    Column("assessment_id", ForeignKey(assessments.c.id, ondelete="CASCADE"), primary_key=True),
    Column("chart", Document(Chart), nullable=False),
)

cards = Table(
    "cards",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("uuid", SafeText, nullable=False, index=True),
    Column("assessment_id", ForeignKey(assessments.c.id, ondelete="CASCADE"), nullable=False),
    Column("viewer", SafeText, nullable=False),
    Column("shown_at", Instant, nullable=False),
    Column("card", Document(Raw), nullable=False),
    Index(None, "assessment_id"),
)

feedback = Table(
    "feedback",
    metadata,
    Column("card", SafeText, primary_key=True),
    Column("outcome", SafeText, primary_key=True),
    Column("at", Instant, primary_key=True),
    Column("assessment_id", ForeignKey(assessments.c.id, ondelete="CASCADE"), nullable=False),
    Column("viewer", SafeText, nullable=False),
    Column("reason", SafeText),
    Column("comment", SafeText),
    Column("suggestions", Document(tuple[str, ...]), nullable=False),
    Index(None, "assessment_id"),
)

# No foreign key: that someone looked stays on record after what they saw is erased.
audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Instant, nullable=False, index=True),
    Column("tenant", SafeText, nullable=False),
    Column("server", SafeText, nullable=False),
    Column("viewer", SafeText, nullable=False),
    Column("action", SafeText, nullable=False),
    Column("patient", SafeText, index=True),
    Column("assessment_id", SafeText),
    Column("detail", SafeText),
)

# The entries of the erasure log that have been carried out in this database.
erasures = Table("erasures", metadata, Column("id", SafeText, primary_key=True))

notes = Table(
    "notes",
    metadata,
    Column("digest", SafeText, primary_key=True),
    Column("model", SafeText, primary_key=True),
    Column("kind", SafeText, primary_key=True),
    Column("made_at", Instant, nullable=False),
    Column("result", Document(Raw), nullable=False),
)

tickets = Table(
    "tickets",
    metadata,
    Column("digest", SafeText, primary_key=True),
    Column("expires_at", Instant, nullable=False, index=True),
    Column("content", Document(Raw), nullable=False),
)

stays = Table(
    "stays",
    metadata,
    Column("patient", SafeText, primary_key=True),
    Column("server", SafeText, primary_key=True),
    Column("stay_key", SafeText, primary_key=True),
    Column("on_ward", Boolean, nullable=False, index=True),
    Column("comfort_care", Boolean, nullable=False),
    Column("seen_at", Instant, nullable=False),
    Column("assessment_id", ForeignKey(assessments.c.id, ondelete="SET NULL"), index=True),
    Column("settled", Boolean, nullable=False),
    Column("stay", Document(Stay), nullable=False),
    Column("stay_read_at", Instant),
    Column("unread_code_status", SafeText),
    Column("left_at", Instant),
    Column("days", Document(dict[int, TrackedDay])),
)

jobs = Table(
    "jobs",
    metadata,
    Column("kind", SafeText, primary_key=True),
    Column("server", SafeText, primary_key=True),
    Column("patient", SafeText, primary_key=True),
    Column("due_at", Instant, nullable=False, index=True),
    Column("urgent", Boolean, nullable=False),
    Column("since", Instant, nullable=False),
    Column("listing", SafeText),
    Column("failures", Integer, nullable=False),
    Column("problem", SafeText),
    Column("lease", SafeText),
    Column("leased_until", Instant),
    Column("started_at", Instant),
    Column("succeeded_at", Instant),
    Column("warnings", Document(tuple[str, ...])),
    Column("requested_days", Document(tuple[int, ...])),
)

feed_breaks = Table(
    "feed_breaks",
    metadata,
    Column("server", SafeText, primary_key=True),
    Column("breaks", Document(tuple[FeedBreak, ...]), nullable=False),
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("patient", SafeText, primary_key=True),
    Column("server", SafeText, primary_key=True),
    Column("stay_key", SafeText, primary_key=True),
    Column("died_in_hospital", Boolean),
    Column("died_in_icu", Boolean),
    Column("icu_days", Float),
    Column("ethnicity", SafeText),
    Column("reader_version", Integer),
)
