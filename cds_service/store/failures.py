"""What happens when the database is locked, full or away: writers fail quickly, and say why."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Self

from sqlalchemy.exc import OperationalError, SQLAlchemyError

from cds_service.store.database import LOCK_SECONDS, WAIT_SECONDS
from scoring.errors import InputError

_LOCKED, _FULL = "another program has locked it", "its disk is full"
_CAUSES = {
    "SQLITE_BUSY": _LOCKED,
    "LockNotAvailable": _LOCKED,
    "SQLITE_FULL": _FULL,
    "DiskFull": _FULL,
}
_LOCK_RETRY_SECONDS = 0.25


class StoreError(InputError):
    """The database failed. The message holds nothing about a patient."""

    @classmethod
    def of(cls, error: SQLAlchemyError) -> Self:
        """The driver's own words can quote the row, so only the kind of failure is passed on."""
        cause = getattr(error, "orig", None) or error
        kind = getattr(cause, "sqlite_errorname", type(cause).__name__)
        return cls(f"the store failed ({_CAUSES.get(kind, kind)})")


class CircuitBreaker:
    """Guards one process's writes, so that its threads do not each wait for a broken database.

    From a failure until a success, one thread at a time tries, and the others soon give up.
    """

    def __init__(self, one_at_a_time: bool) -> None:
        """SQLite's writers always queue here, because its own wait sleeps and polls."""
        self._one_at_a_time = one_at_a_time
        self._lock = Lock()
        self._failure: str | None = None
        self.may_be_full = False

    @property
    def lock_wait_ms(self) -> int:
        return int(1000 * (_LOCK_RETRY_SECONDS if self._failure else LOCK_SECONDS))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        with ExitStack() as held:
            known = self._failure
            if known or self._one_at_a_time:
                if not self._lock.acquire(timeout=_LOCK_RETRY_SECONDS if known else WAIT_SECONDS):
                    raise StoreError(known or "the store failed (it is too slow)")
                held.callback(self._lock.release)
                if not known and self._failure:
                    raise StoreError(self._failure)
            try:
                yield
            except OperationalError as error:
                self._failure, self.may_be_full = str(StoreError.of(error)), True
                raise
            self._failure = None
