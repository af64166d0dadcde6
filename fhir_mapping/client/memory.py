"""The rate limiter and the caches that all clients of one server share in this process."""

import threading
import time
from collections.abc import Callable
from functools import cache

from fhir_mapping.client.capabilities import Capabilities
from fhir_mapping.errors import UnavailableError
from fhir_mapping.r4.resources import Location

STATEMENT_SECONDS = 3600
NO_STATEMENT_SECONDS = 600
"""Shorter, since it may be only a gateway that says there is none."""
LOCATION_SECONDS = 24 * 3600


class RateLimiter:
    """Spaces requests evenly, so that no second holds more than the cap."""

    def __init__(self) -> None:
        self._lock, self._free_at = threading.Lock(), 0.0

    def wait(self, per_second: float, deadline: float | None, background: bool) -> None:
        """Wait for a turn. A `background` request reserves none, so hooks never queue behind it."""
        while True:
            with self._lock:
                now = time.monotonic()
                turn = max(now, self._free_at)
                if deadline is not None and turn >= deadline:
                    raise UnavailableError("time ran out, with requests_per_second as it is set")
                taken = turn == now or not background
                if taken:
                    self._free_at = turn + 1 / per_second
            time.sleep(turn - now)
            if taken:
                return


class ServerMemory:
    """Holds nothing about any patient, and nothing about which requests have worked."""

    def __init__(self) -> None:
        self.rate_limiter = RateLimiter()
        self._statement, self._statement_expires = Capabilities(), 0.0
        self._locations: dict[str, Location] = {}
        self._locations_expire = 0.0

    def capabilities(self, read: Callable[[], Capabilities | None]) -> Capabilities:
        """Return the statement, which is read again hourly. An expired one is never used."""
        if time.monotonic() >= self._statement_expires:
            statement = read()
            life = STATEMENT_SECONDS if statement else NO_STATEMENT_SECONDS
            self._statement = statement or Capabilities()
            self._statement_expires = time.monotonic() + life
        return self._statement

    def locations(self) -> dict[str, Location]:
        """Return the cache of Locations by id, which is emptied daily."""
        if time.monotonic() >= self._locations_expire:
            self._locations, self._locations_expire = {}, time.monotonic() + LOCATION_SECONDS
        return self._locations


@cache
def memory_of(base: str) -> ServerMemory:
    return ServerMemory()
