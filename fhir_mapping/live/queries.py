"""What a server is asked for. Each query is answered by the prefetch template under its `key`.

The templates use only parameters that CDS Hooks calls portable. No search uses `_include`, `_sort`
or `encounter`, which Epic or Oracle Health refuse.
"""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from fhir_mapping.client import escaped, query_string
from fhir_mapping.r4 import resources as r
from fhir_mapping.site import Site
from fhir_mapping.terminology.concepts import CODE_STATUS_QUESTIONS, VARIABLES, CodeTable, codes_in
from scoring.chart import Source

PATIENT_TOKEN = "{{context.patientId}}"
LONGEST_CODE_LIST = 1700
"""IIS, on which Epic runs, refuses a query string of over 2,048 characters."""
OBSERVATIONS = "observations"
LINKED_PATIENTS = "linkedPatients"
MISSING_DATE = "date:missing"

_WEIGHTS = {"weight", "dosing_weight"}
_FLOWSHEET_ROWS = {
    *(name for name in VARIABLES if name.startswith(("gcs", "braden", "urine", "fio2"))),
    *("activity", "specimen_type", "crrt", "airway", "intubation", "extubation"),
    *("ventilator_mode", "ventilator_setting", "oxygen_device", "urine_irrigant", *_WEIGHTS),
}
"""What is often neither a vital sign nor a laboratory result."""
_OBSERVED = {*VARIABLES, "blood_pressure", *_FLOWSHEET_ROWS}
_VITAL_SIGNS_PANEL = "85353-1"
_STANDARD_SYSTEMS = ("loinc", "snomed")
_ALL_SYSTEMS = (*_STANDARD_SYSTEMS, "mimic-chart", "mimic-item")


class Need(Enum):
    """A site may lack all but what is required. Any other failure withholds a score."""

    REQUIRED = auto()
    IF_OFFERED = auto()
    NOTE = auto()
    HOME_MEDICATIONS = auto()


@dataclass(frozen=True)
class Query:
    key: str
    kind: type[r.Resource]
    need: Need = Need.IF_OFFERED
    filter: tuple[str, str] | None = None
    dated_by: str = ""
    """The parameter by which the server, though no template, can be asked for one day alone."""
    before_icu: bool = False
    """Whether the dates are instead those of the admission's days before ICU."""
    undated: bool = False
    """Whether it is for Observations with only `issued`, which no search by date finds."""
    narrowings: tuple[str, ...] = ()
    """For a long history: searches that between them find all of it that can matter."""
    supplies: tuple[Source, ...] = ()
    page_size: int = 1000

    @property
    def name(self) -> str:
        """As `doctor` lists it, and as a site's `not_offered` names it."""
        if self.filter is None:
            return self.kind.__name__
        parameter, value = self.filter
        return f"{self.kind.__name__}?{parameter}" + ("" if parameter == "code" else f"={value}")

    @property
    def what(self) -> str:
        return f"the {self.name} search"

    def parameters(self, patient_id: str) -> dict[str, str]:
        filters = [self.filter] if self.filter else []
        filters += [(MISSING_DATE, "true")] if self.undated else []
        return dict([("patient", patient_id), *filters, ("_count", str(self.page_size))])

    @property
    def template(self) -> str:
        return f"{self.kind.__name__}?patient={PATIENT_TOKEN}&_count={self.page_size}"


ENCOUNTERS = Query("encounters", r.Encounter, Need.REQUIRED)
DAY_OBSERVATIONS = Query(OBSERVATIONS, r.Observation, Need.REQUIRED, dated_by="date")
UNDATED = Query(OBSERVATIONS, r.Observation, filter=(MISSING_DATE, "true"), undated=True)
PROCEDURES = Query(
    "procedures",
    r.Procedure,
    narrowings=("date=ge{since}", "status=in-progress"),
    supplies=(Source.VENTILATION,),
)
INFUSIONS = Query(
    "infusions",
    r.MedicationAdministration,
    dated_by="effective-time",
    supplies=(Source.VASOPRESSORS,),
)
RUNNING_INFUSIONS = replace(INFUSIONS, filter=("status", "in-progress"), dated_by="")
_ENDED = "status=revoked,completed"
_CODE_STATUS = (
    Query(
        "orders",
        r.ServiceRequest,
        narrowings=(
            "status=active",
            _ENDED + "&authored=ge{since}",
            _ENDED + "&occurrence=ge{since}",
        ),
    ),
    Query("consents", r.Consent),
    Query("flags", r.Flag),
)
BESIDE_OBSERVATIONS = (
    Query("conditions", r.Condition, Need.REQUIRED, supplies=(Source.CONDITIONS,)),
    PROCEDURES,
    Query(
        "notes",
        r.DocumentReference,
        Need.NOTE,
        narrowings=("date=ge{since}", f"{MISSING_DATE}=true"),
        page_size=100,
    ),
    INFUSIONS,
    *_CODE_STATUS,
    Query("devices", r.DeviceUseStatement),
    Query(
        "medicationStatements",
        r.MedicationStatement,
        Need.HOME_MEDICATIONS,
        narrowings=(
            "status=active,unknown,on-hold",
            "status=completed,stopped&effective=ge{since}",
        ),
    ),
    Query(
        "medicationRequests",
        r.MedicationRequest,
        Need.HOME_MEDICATIONS,
        narrowings=("status=active,on-hold",),
    ),
)


def _category(name: str, need: Need = Need.IF_OFFERED) -> Query:
    return replace(DAY_OBSERVATIONS, need=need, filter=("category", name))


CATEGORIES = (
    _category("vital-signs", Need.REQUIRED),
    _category("laboratory", Need.REQUIRED),
    _category("survey"),
)
OTHER_CATEGORIES = tuple(map(_category, ("exam", "therapy", "activity", "procedure")))
EPIC_CATEGORIES = (_category("LDA-assessment"), replace(_category("LDA"), dated_by=""))
"""Lines, drains and airways. An airway that is still in place may be older than the day."""
HOME_MEDICATIONS = [each for each in BESIDE_OBSERVATIONS if each.need is Need.HOME_MEDICATIONS]
BY_CODE = "Observation?code"
BY_DATE_ALONE = "Observation?date"
REFERRED_TO = ("Location", "Medication", "Device", "Specimen", "Binary")
MAY_BE_LACKING = frozenset(
    query.name
    for query in (*BESIDE_OBSERVATIONS, UNDATED, *CATEGORIES, *OTHER_CATEGORIES, *EPIC_CATEGORIES)
    if query.need is not Need.REQUIRED
) | {BY_CODE, BY_DATE_ALONE, *REFERRED_TO}
TYPES_READ = (
    *("Patient", "Encounter", "Observation"),
    *(query.kind.__name__ for query in BESIDE_OBSERVATIONS),
    *REFERRED_TO,
)


def prefetch_templates(site: Site) -> dict[str, str]:
    searches = {query.key: query.template for query in (ENCOUNTERS, *for_chart(site))}
    # `_include` is not portable, so it has a key of its own that a client may leave out. It lets
    # a caller who names no server send the Locations, whose type shows an ICU.
    locations = f"{ENCOUNTERS.template}&_include=Encounter:location"
    # Not `Patient?link`: a server that ignored that would send every patient.
    linked = f"Patient?_id={PATIENT_TOKEN}&_revinclude=Patient:link"
    optional = {"locations": locations, LINKED_PATIENTS: linked}
    return {"patient": f"Patient/{PATIENT_TOKEN}", **searches, **optional}


def for_chart(site: Site) -> list[Query]:
    unneeded = {Source.CONDITIONS, Source.VASOPRESSORS}.intersection(site.unsupplied)
    others = (query for query in BESIDE_OBSERVATIONS if unneeded.isdisjoint(query.supplies))
    return [DAY_OBSERVATIONS, UNDATED, *_code_status_rows(site.codes), *others]


def for_codes(codes: Set[str]) -> list[Query]:
    return list(_in_lists(Query(OBSERVATIONS, r.Observation), sorted(codes))) if codes else []


def for_code_status(site: Site) -> list[Query]:
    return [*_code_status_rows(site.codes), *_CODE_STATUS]


@lru_cache(maxsize=8)
def earlier_weights(table: CodeTable) -> tuple[Query, ...]:
    """Return the search for a weight taken on the ward, by which an infusion's rate is divided."""
    query = replace(DAY_OBSERVATIONS, need=Need.IF_OFFERED, before_icu=True)
    return tuple(_in_lists(query, _codes(table, _WEIGHTS)))


@lru_cache(maxsize=8)
def by_category_and_code(table: CodeTable, is_epic: bool) -> tuple[Query, ...]:
    """Return a day's searches for a server that will not search by patient and date alone.

    Epic files every vital sign and laboratory result under its category. Elsewhere an Observation
    may have any category or none, and no date, so every category and code is asked for both ways.
    """
    rows = replace(
        DAY_OBSERVATIONS, need=Need.IF_OFFERED, supplies=(Source.VENTILATION, Source.URINE)
    )
    if is_epic:
        own = [code for (url, code), c in table.local.items() if url and c.name in _OBSERVED]
        codes = [*_codes(table, _FLOWSHEET_ROWS, _STANDARD_SYSTEMS), *own]
        return (*CATEGORIES, *EPIC_CATEGORIES, *_in_lists(rows, codes))
    codes = [_VITAL_SIGNS_PANEL, *_codes(table, _OBSERVED)]
    dated = (*CATEGORIES, *OTHER_CATEGORIES, *_in_lists(rows, codes))
    return (*dated, *(replace(UNDATED, filter=query.filter) for query in dated))


@lru_cache(maxsize=8)
def _code_status_rows(table: CodeTable) -> tuple[Query, ...]:
    query = Query(OBSERVATIONS, r.Observation)
    return tuple(_in_lists(query, _codes(table, CODE_STATUS_QUESTIONS)))


def _codes(table: CodeTable, names: Set[str], systems: Iterable[str] = _ALL_SYSTEMS) -> list[str]:
    local = [code for (url, code), c in table.local.items() if url and c.name in names]
    standard = (each for system in systems for each in codes_in(system).items())
    return [*(code for code, concept in standard if concept.name in names), *local]


def _in_lists(query: Query, codes: Iterable[str]) -> Iterator[Query]:
    """Codes go without their systems, to be short; the mapping matches both again."""
    lists: list[list[str]] = [[]]
    length = 0
    for code in dict.fromkeys(map(escaped, codes)):
        length += (size := len(query_string({"": code})))
        if length > LONGEST_CODE_LIST:
            lists.append([])
            length = size
        lists[-1].append(code)
    return (replace(query, filter=("code", ",".join(listed))) for listed in lists)
