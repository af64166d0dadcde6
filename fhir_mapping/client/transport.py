"""HTTP to one FHIR base URL and nowhere else, within a deadline and limits of size."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from urllib.parse import unquote, urljoin

import requests
from urllib3.exceptions import HTTPError, InvalidHeader, ReadTimeoutError
from urllib3.util import Retry, parse_url

from fhir_mapping.client import connections
from fhir_mapping.client.answer import FHIR_JSON, Answer
from fhir_mapping.client.memory import memory_of
from fhir_mapping.client.outcomes import failure
from fhir_mapping.client.profile import Profile
from fhir_mapping.errors import OutsideBaseError, RefusedError, TooLargeError, UnavailableError
from fhir_mapping.limits import MEGABYTE, ClientLimits

CHUNK_BYTES = 1 << 16
ERROR_CHUNKS = 16
MAX_REDIRECTS = 5
BACK_OFF_SECONDS = (0.1, 0.4)
BUSY = {429, 502, 503, 504}

# Servers differ in what they decode and strip, so `%252e%252e`, `..%2f` and `..;` all count.
_DOT_SEGMENT = re.compile(r"[/\\]\.+\s*(?:[/\\;]|$)")
_BEARER_TOKEN = re.compile(r"[!-~]+")
_HEADERS = {"Accept": FHIR_JSON, "Accept-Encoding": "gzip", "User-Agent": "icu-risk"}


@dataclass(frozen=True)
class Transport:
    """In each method, `what` names the request in errors, as in "the Condition search"."""

    base: str
    token: Callable[[], str | None]
    deadline: float | None
    limits: ClientLimits
    profile: Profile = field(default_factory=Profile)
    background: bool = False
    """Nobody is waiting for the answer, so under a rate limit other requests go first."""
    forget_token: Callable[[str], object] | None = None
    """Told of a token that the server has rejected, so that `token` gets a new one."""
    storage: tuple[str, ...] = ()
    """Other base URLs that a redirect may lead to. They are sent no token."""

    def send(
        self,
        what: str,
        target: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        limit: int | None = None,
    ) -> Answer:
        with self.open(what, target, method, headers, body) as response:
            return _whole(response, what, self.limits.response_bytes if limit is None else limit)

    @contextmanager
    def open(
        self,
        what: str,
        target: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Iterator[requests.Response]:
        """Yield a successful answer whose body is still to be read."""
        request = requests.Request(method, data=body, headers=_HEADERS | dict(headers or {}))
        # The causes are dropped, because their messages quote the URL and so the patient's id.
        try:
            with self._follow(what, request, self.address(what, target)) as response:
                if response.status_code >= 300:
                    said = b"".join(islice(response.iter_content(CHUNK_BYTES), ERROR_CHUNKS))
                    raise failure(response.status_code, said, what, self.profile)
                yield response
        except (requests.RequestException, HTTPError) as error:
            raise UnavailableError(f"the FHIR server {_cause(error)} {what}") from None

    def address(self, what: str, target: str, beside: str | None = None) -> str:
        """Return `target` made absolute, exactly as it would be sent, if it is under the base."""
        try:
            prepared = requests.PreparedRequest()
            prepared.prepare_url(urljoin(beside or f"{self.base}/", target), None)
            url = prepared.url or ""
            if any(is_under(base, url) for base in (self.base, *self.storage)):
                return url
        except (ValueError, HTTPError):
            pass
        raise OutsideBaseError(f"{what} points outside the configured FHIR server")

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else self.deadline - time.monotonic()

    def _follow(self, what: str, request: requests.Request, url: str) -> requests.Response:
        for _ in range(MAX_REDIRECTS + 1):
            request.url = url
            response = self._authorised(what, request.prepare())
            # A write is not sent again to another address.
            if not (response.is_redirect and request.method == "GET"):
                return response
            response.close()
            url = self.address(f"a redirect of {what}", response.headers["Location"], beside=url)
        raise UnavailableError(f"the FHIR server redirected {what} in a loop")

    def _authorised(
        self, what: str, request: requests.PreparedRequest, may_renew: bool = True
    ) -> requests.Response:
        token = self.token() if is_under(self.base, request.url or "") else None
        if token:
            if not _BEARER_TOKEN.fullmatch(token):
                raise RefusedError("the access token is malformed")
            request.headers["Authorization"] = f"Bearer {token}"
        response = self._with_retries(what, request)
        if response.status_code == 401 and token and self.forget_token and may_renew:
            response.close()
            self.forget_token(token)
            return self._authorised(what, request, may_renew=False)
        return response

    def _with_retries(self, what: str, request: requests.PreparedRequest) -> requests.Response:
        """Try again when the server is busy, or has dropped a connection that was kept open."""
        for back_off in BACK_OFF_SECONDS:
            try:
                response = self._once(what, request)
            except requests.ConnectionError:
                if request.method != "GET" or not self._can_wait(back_off):
                    raise
                time.sleep(back_off)
                continue
            pause = retry_after(response.headers, back_off)
            # After a 5xx a write may yet take effect, so its caller decides whether to repeat it.
            busy = BUSY if request.method == "GET" else {429}
            if response.status_code not in busy or not self._can_wait(pause):
                return response
            response.close()
            time.sleep(pause)
        return self._once(what, request)

    def _once(self, what: str, request: requests.PreparedRequest) -> requests.Response:
        if rate := self.profile.requests_per_second:
            memory_of(self.base).rate_limiter.wait(rate, self.deadline, self.background)
        seconds, left = self.limits.request_seconds, self.seconds_left()
        if left is not None and left <= 0:
            raise UnavailableError(f"time ran out before {what}")
        return connections.send(request, min(seconds, left or seconds))

    def _can_wait(self, seconds: float) -> bool:
        left = self.seconds_left()
        return seconds <= self.limits.retry_after_seconds and (left is None or seconds < left)


def fetch(what: str, url: str, seconds: float, form: Mapping[str, str] | None = None) -> Answer:
    """Get a small document, or post a form, outside the FHIR base but with its trust store.

    Any status is returned, and no redirect is followed. `what` names the endpoint in errors.
    """
    headers = _HEADERS | {"Accept": "application/json"}
    try:
        request = requests.Request("POST" if form else "GET", url, headers, data=form).prepare()
        with connections.send(request, seconds) as response:
            return _whole(response, what, MEGABYTE)
    except (requests.RequestException, HTTPError) as error:
        raise UnavailableError(f"the server {_cause(error)} {what}") from None


def retry_after(headers: Mapping[str, str], default: float) -> float:
    try:
        return Retry().parse_retry_after(headers["Retry-After"])
    except (KeyError, ValueError, InvalidHeader):
        return default


def is_under(base: str, url: str) -> bool:
    home, there = parse_url(base), parse_url(url)
    usual_port = 443 if home.scheme == "https" else 80
    path = there.path or ""
    return (
        (there.scheme, there.auth, there.host) == (home.scheme, None, home.host)
        and (there.port or usual_port) == (home.port or usual_port)
        and f"{path}/".startswith(f"{home.path or ''}/")
        and not _DOT_SEGMENT.search(unquote(unquote(path)))
    )


def _whole(response: requests.Response, what: str, limit: int) -> Answer:
    content = bytearray()
    for chunk in response.iter_content(CHUNK_BYTES):
        content += chunk
        if len(content) > limit:
            raise TooLargeError(f"the answer to {what} is past the size limit")
    return Answer(response.status_code, response.headers, bytes(content))


def _cause(error: Exception) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "has no trusted TLS certificate (see REQUESTS_CA_BUNDLE) for"
    if isinstance(error, requests.Timeout) or isinstance(error.__context__, ReadTimeoutError):
        return "took too long over"
    return "could not be reached for"
