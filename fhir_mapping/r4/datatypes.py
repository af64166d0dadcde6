"""The FHIR data types, cut down to the elements that are read. Times stay text; see `times`."""

from collections.abc import Iterable

from msgspec import Struct


class Element(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """An absent element is empty, never an error: real servers leave out required ones too."""


class Coding(Element, frozen=True):
    system: str = ""
    code: str = ""
    display: str = ""


class CodeableConcept(Element, frozen=True, cache_hash=True):
    coding: tuple[Coding, ...] = ()
    text: str = ""

    @property
    def label(self) -> str:
        return self.text or next((c.display for c in self.coding if c.display), "")

    @property
    def wordings(self) -> list[str]:
        return [text for text in (self.text, *(c.display for c in self.coding)) if text]

    @property
    def codes(self) -> set[str]:
        """Without their systems: for the elements that FHIR binds to one short list."""
        return {coding.code for coding in self.coding}


def codes_of(concepts: Iterable[CodeableConcept]) -> set[str]:
    return {coding.code for concept in concepts for coding in concept.coding}


class Identifier(Element, frozen=True):
    system: str = ""
    value: str = ""
    type: CodeableConcept = CodeableConcept()


class Reference(Element, frozen=True):
    reference: str = ""
    display: str = ""
    identifier: Identifier | None = None

    @property
    def id(self) -> str:
        """The id in a relative, absolute, versioned or `urn:uuid` reference."""
        path = self.reference.partition("/_history/")[0]
        return "" if "?" in path else path.rpartition("/")[2].removeprefix("urn:uuid:")


class Period(Element, frozen=True):
    start: str = ""
    end: str = ""


class Repeat(Element, frozen=True):
    bounds_period: Period = Period()


class Timing(Element, frozen=True):
    event: tuple[str, ...] = ()
    repeat: Repeat = Repeat()

    @property
    def period(self) -> Period:
        bounds = self.repeat.bounds_period
        return Period(bounds.start or next(iter(self.event), ""), bounds.end)


class Quantity(Element, frozen=True):
    value: float | str | None = None
    comparator: str = ""
    unit: str = ""
    code: str = ""


class Ratio(Element, frozen=True):
    numerator: Quantity = Quantity()
    denominator: Quantity = Quantity()


class Range(Element, frozen=True):
    low: Quantity = Quantity()
    high: Quantity = Quantity()


class SampledData(Element, frozen=True):
    """A waveform. Only its presence is read."""


class Meta(Element, frozen=True):
    version_id: str = ""
    last_updated: str = ""


class HumanName(Element, frozen=True):
    use: str = ""
    text: str = ""
    family: str = ""
    given: tuple[str, ...] = ()


class Attachment(Element, frozen=True):
    content_type: str = ""
    data: str = ""
    url: str = ""
    title: str = ""
    size: int | None = None
    creation: str = ""


class Extension(Element, frozen=True):
    url: str = ""
    value_date_time: str = ""
    value_string: str = ""
    value_code: str = ""
    value_coding: Coding | None = None
    extension: tuple["Extension", ...] = ()


class Backbone(Element, frozen=True, kw_only=True):
    """A part of a resource, which an extension may give another meaning."""

    modifier_extension: tuple[Extension, ...] = ()
