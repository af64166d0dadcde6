"""The stays that the scheduler follows. Nothing that a caller sent ever gets here."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import select, update

from cds_service.store.assessments import Saved, as_saved
from cds_service.store.database import Part
from cds_service.store.tables import assessments, jobs, stays
from scoring.chart import Stay


class Bed(Struct, frozen=True, kw_only=True):
    """A current ICU stay. `stay` and `comfort_care` are as last read, at `seen_at`."""

    server: str
    stay: Stay
    comfort_care: bool
    seen_at: datetime
    saved: Saved | None
    """None until hour 24, and until the chart has been read."""
    problem: str | None
    """Why the last attempt on this patient failed, if it did."""

    @property
    def assessment_id(self) -> str | None:
        return self.saved.id if self.saved else None


class Followed(Struct, frozen=True):
    stay: Stay
    on_ward: bool
    assessment_id: str | None
    written: str | None
    """A digest of what was last written back to the EHR."""


class Ward(Part):
    def beds(self, server: str) -> list[Bed]:
        """Newest stay first."""
        its_job = (jobs.c.kind == "patient") & (jobs.c.server == stays.c.server)
        query = (
            select(assessments, stays.c.stay, stays.c.seen_at, jobs.c.problem)
            .add_columns(stays.c.comfort_care.label("comfort_care_now"))
            .select_from(stays)
            .outerjoin(assessments)
            .outerjoin(jobs, its_job & (jobs.c.patient == stays.c.patient))
            .where(stays.c.on_ward == True, stays.c.server == server)  # noqa: E712 (uses the index)
        )
        beds = [
            Bed(
                server=server,
                stay=row.stay,
                comfort_care=row.comfort_care_now,
                seen_at=row.seen_at,
                saved=as_saved(row) if row.id else None,
                problem=row.problem,
            )
            for row in self.db.execute(query)
        ]
        return sorted(beds, key=lambda bed: bed.stay.start, reverse=True)

    def followed(self, server: str, patient: str) -> dict[str, Followed]:
        """The patient's stays, past ones too, by Encounter."""
        query = select(*stays.c[Followed.__struct_fields__])
        rows = self.db.execute(query.where(stays.c.server == server, stays.c.patient == patient))
        return {row.stay.encounter: Followed(*row) for row in rows}

    def see(self, server: str, stay: Stay, *, on_ward: bool) -> None:
        """Note a stay as it now is. Its score, if it has one, is left alone."""
        key = {"server": server, "patient": stay.patient, "encounter": stay.encounter}
        seen = {"stay": stay, "on_ward": on_ward, "seen_at": self.now}
        if not self.insert_new(stays, **key, **seen, comfort_care=False):
            self._set(server, stay, **seen)

    def show(self, server: str, stay: Stay, saved: Saved | None) -> None:
        """Make this the stay's score or, with None, leave it without one."""
        self._set(server, stay, assessment_id=saved and saved.id)

    def set_comfort_care(self, server: str, stay: Stay, comfort_care: bool) -> None:
        self._set(server, stay, comfort_care=comfort_care)

    def set_written(self, server: str, stay: Stay, written: str) -> None:
        self._set(server, stay, written=written)

    def _set(self, server: str, which: Stay, /, **values: object) -> None:
        key = {"server": server, "patient": which.patient, "encounter": which.encounter}
        self.db.execute(update(stays).filter_by(**key).values(values))
