"""Reads, searches and writes on one FHIR R4 server."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import TypeAlias, TypeVar
from urllib.parse import urlencode

from fhir_mapping.client.answer import FHIR_JSON, Answer
from fhir_mapping.client.attachments import ATTACHMENT, as_binary
from fhir_mapping.client.capabilities import Capabilities
from fhir_mapping.client.memory import memory_of
from fhir_mapping.client.paging import checked_page, match_ids, offset_links
from fhir_mapping.client.profile import Profile, Vendor
from fhir_mapping.documents.formats import media_type
from fhir_mapping.errors import (
    FhirError,
    IncompleteError,
    OutsideBaseError,
    RefusedError,
    RejectedError,
    TooLargeError,
    UnavailableError,
)
from fhir_mapping.limits import ClientLimits
from fhir_mapping.r4.datatypes import Attachment
from fhir_mapping.r4.decoding import NotFhirError, decode
from fhir_mapping.r4.resources import Binary, Bundle, Resource, Unreadable

R = TypeVar("R", bound=Resource)
T = TypeVar("T")
Parameters: TypeAlias = Mapping[str, str | Sequence[str]]
"""A list repeats its parameter, as the two bounds of `date` do."""

# Wider than FHIR's own rule, because Epic's ids can be longer than 64 characters.
FHIR_ID = re.compile(r"(?!\.+$)[A-Za-z0-9._-]{1,256}")


class FhirClient:
    """Cheap to make, and safe to share between threads. Every failure is a `FhirError`.

    `deadline` is a reading of `time.monotonic()` by which all of this client's work must end.
    A `background` client has nobody waiting for it, so it spares the server rather than time.
    """

    def __init__(
        self,
        base: str,
        token: Callable[[], str | None] = lambda: None,
        deadline: float | None = None,
        limits: ClientLimits | None = None,
        *,
        profile: Profile | None = None,
        background: bool = False,
        forget_token: Callable[[str], object] | None = None,
    ) -> None:
        from fhir_mapping.client.transport import Transport  # requests is slow to import

        self.base, self.limits = base.rstrip("/"), limits or ClientLimits()
        self.profile, self.background = profile or Profile(), background
        self.transport = Transport(
            self.base, token, deadline, self.limits, self.profile, background, forget_token
        )
        self.memory = memory_of(self.base)
        self._date = ""
        self._slots = threading.BoundedSemaphore(self.limits.concurrent_requests)
        self._capabilities: Capabilities | None = None

    @property
    def capabilities(self) -> Capabilities:
        """The server's CapabilityStatement, or an empty one if it has none.

        An outage is raised: taking it for "no statement" would change what is read.
        """
        if self._capabilities is None:
            try:
                self._capabilities = self.memory.capabilities(self._read_capabilities)
            except RefusedError:  # not cached, since a client with another token may be shown it
                self._capabilities = Capabilities()
        return self._capabilities

    @property
    def vendor(self) -> Vendor | None:
        return self.profile.vendor or self.capabilities.vendor

    @property
    def server_time(self) -> datetime | None:
        """The server's own clock at its last answer, if it gave it."""
        parts = parsedate_tz(self._date)
        return datetime.fromtimestamp(mktime_tz(parts), UTC) if parts else None

    def offers(self, kind: str, interaction: str = "search-type") -> bool:
        """Return False only if the settings or the CapabilityStatement rule it out."""
        if kind in self.profile.not_offered:
            return False
        return self.capabilities.allows(kind, interaction)

    def read(self, kind: type[R], resource_id: str) -> R:
        what = f"the {kind.__name__} read"
        answer = self.get(what, f"{kind.__name__}/{checked_id(resource_id)}")
        resource = _decoded(answer.body, what)
        if isinstance(resource, Unreadable):
            raise FhirError(f"the {kind.__name__} is not valid FHIR R4: {resource.cause}")
        if not isinstance(resource, kind):
            raise FhirError(f"the answer to {what} is not a {kind.__name__}")
        return resource

    def search(self, kind: type[R], parameters: Parameters) -> list[R]:
        """Every match, to the last page. Servers may ignore a parameter, so filter again."""
        found = (r for page in self.pages(kind, parameters) for r in page.resources)
        return [resource for resource in found if isinstance(resource, kind)]

    def pages(self, kind: type[Resource], parameters: Parameters) -> Iterator[Bundle]:
        """Yield the pages of a search, asking for each only when the one before it is taken."""
        first = self.first_page(kind, parameters)
        yield first
        yield from self._pages_in_turn(first, f"the {kind.__name__} search")

    def all_pages(self, kind: type[Resource], parameters: Parameters) -> list[Bundle]:
        first = self.first_page(kind, parameters)
        return [first, *self.pages_after(first, f"the {kind.__name__} search")]

    def first_page(self, kind: type[Resource], parameters: Parameters) -> Bundle:
        what = f"the {kind.__name__} search"
        return self._page(what, f"{kind.__name__}?{query_string(parameters)}")[0]

    def pages_after(self, first: Bundle, what: str) -> list[Bundle]:
        """Return the rest of a search: side by side, if the links and the total allow."""
        links = [] if self.background else offset_links(first, self.limits.pages)
        if links:
            limit = self.limits.response_bytes // len(links)
            results = self.gather([partial(self._page, what, link, limit) for link in links])
            pages = [result[0] for result in results if not isinstance(result, FhirError)]
            found = set().union(*map(match_ids, (first, *pages)))
            if len(found) == first.total and all(page.total == first.total for page in pages):
                return pages
        return list(self._pages_in_turn(first, what))

    def download(self, attachment: Attachment) -> Binary:
        """Return what is behind an attachment's URL, whether served as itself or as a Binary."""
        # Oracle Health insists on an Accept of the attachment's own type, or FHIR's.
        accept = media_type(attachment.content_type)[0] if attachment.content_type else FHIR_JSON
        answer = self.get(
            ATTACHMENT, attachment.url, {"Accept": accept}, self.limits.attachment_bytes
        )
        return as_binary(answer, attachment)

    def create(self, kind: str, resource: bytes, unless: Parameters) -> bool:
        """Create a resource, or return False if a match for `unless` was there already."""
        headers = {"If-None-Exist": query_string(unless)} if unless else {}
        return self._write("POST", kind, kind, headers, resource).status == 201 or not unless

    def update(self, kind: str, resource_id: str, version: str, resource: bytes) -> None:
        """Replace a resource, unless it has changed since `version`, where that is known."""
        headers = {"If-Match": f'W/"{checked_id(version)}"'} if version else {}
        self._write("PUT", kind, f"{kind}/{checked_id(resource_id)}", headers, resource)

    def check_version(self) -> None:
        """Raise `WrongVersionError` if the server says that it is not R4."""
        with suppress(UnavailableError):
            self.capabilities.check_version()

    def gather(self, jobs: Sequence[Callable[[], T]]) -> list[T | FhirError]:
        """Run reads side by side: each one's result or failure, by the deadline at the latest."""
        if not jobs:
            return []
        threads = ThreadPoolExecutor(self.limits.concurrent_requests, "fhir")
        futures = [threads.submit(job) for job in jobs]
        done, _ = wait(futures, timeout=self.transport.seconds_left())
        threads.shutdown(wait=False, cancel_futures=True)
        late = UnavailableError("the FHIR server took too long")
        return [_outcome(future) if future in done else late for future in futures]

    def get(
        self,
        what: str,
        target: str,
        headers: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> Answer:
        with self._slots:
            answer = self.transport.send(what, target, headers=headers, limit=limit)
        self._date = answer.headers.get("Date", "")
        if answer.status not in (200, 203):  # "accepted", "no content" and "partial" are no answer
            raise UnavailableError(f"the FHIR server did not finish {what} (HTTP {answer.status})")
        return answer

    def _write(
        self, method: str, kind: str, target: str, headers: dict[str, str], resource: bytes
    ) -> Answer:
        what, headers = f"the {kind} write", headers | {"Content-Type": FHIR_JSON}
        answer = self.transport.send(what, target, method, headers, resource)
        if answer.body and "html" in answer.headers.get("Content-Type", "").lower():
            raise UnavailableError(f"the answer to {what} is a web page, such as a sign-in page")
        return answer

    def _page(self, what: str, target: str, limit: int | None = None) -> tuple[Bundle, int]:
        """Return a page and its size in bytes."""
        body = self.get(what, target, limit=limit).body
        return checked_page(_decoded(body, what), what, self.profile), len(body)

    def _pages_in_turn(self, first: Bundle, what: str) -> Iterator[Bundle]:
        page, followed, found = first, set[str](), match_ids(first)
        bytes_left = self.limits.response_bytes
        while page.next_url:
            url = self.transport.address(f"a next link of {what}", page.next_url)
            if url in followed:
                raise IncompleteError(f"the pages of {what} run in a loop")
            followed.add(url)
            if len(followed) >= self.limits.pages:
                raise TooLargeError(f"{what} has more than {self.limits.pages} pages")
            try:
                page, size = self._page(what, url, bytes_left)
            except RejectedError:  # an expired paging session, not an unsupported search
                raise IncompleteError(f"a later page of {what} could not be had") from None
            ids = match_ids(page)
            if ids and ids <= found:
                raise IncompleteError(f"a page of {what} only repeats an earlier one")
            bytes_left -= size
            found |= ids
            yield page
        if len(found) < min(first.total or 0, page.total or first.total or 0):
            raise IncompleteError(f"{what} ended short of its total")

    def _read_capabilities(self) -> Capabilities | None:
        """Return None if the server has no statement. Raises `FhirError` if it did not say."""
        # Servers of the DSTU2 era know only the second of these types.
        accept = {"Accept": f"{FHIR_JSON}, application/json+fhir"}
        try:
            return Capabilities.parse(self.get("the capability statement", "metadata", accept).body)
        except FhirError as error:
            if error.is_outage or isinstance(error, RefusedError):
                raise
            return None


def checked_id(resource_id: str) -> str:
    """Anything else could change a path, or widen a search to other patients with a comma."""
    if not FHIR_ID.fullmatch(resource_id):
        raise OutsideBaseError("an id is not a FHIR id")
    return resource_id


def escaped(token: str) -> str:
    """Return a code or an identifier as a search takes it. https://hl7.org/fhir/R4/search.html"""
    return re.sub(r"([\\,|$])", r"\\\1", token)


def query_string(parameters: Parameters) -> str:
    return urlencode(parameters, doseq=True, safe=",:/")


def _decoded(body: bytes, what: str) -> Resource | None:
    try:
        return decode(body)
    except NotFhirError as error:
        raise FhirError(f"the answer to {what} is {error}") from None


def _outcome(future: Future[T]) -> T | FhirError:
    try:
        return future.result()
    except FhirError as error:
        return error
