"""A stand-in that answers as Epic is recorded or reported to.

[Recording] Epic's own sandbox on 20 December 2025: fastenhealth/fasten-sources,
    clients/internal/testdata/govcr-fixtures/TestGetSourceClientEpic_SyncAll.cassette.
[Catalogue] Epic's public list of FHIR APIs, with each one's number on fhir.epic.com.
[Statement] A cut-down copy of the sandbox's CapabilityStatement of November 2026:
    piekstra/mychart-cli, tests/fixtures/epic_metadata.json.
[Reported] Third parties' code and notes on their work against Epic. docs/vendors.md lists them.
[Assumed] No source was found, so the behaviour that is harder on a client was chosen.
"""

import json
import zlib
from uuid import uuid4

from tests.vendors.plain import Reply, outcome, statement
from tests.vendors.vendor import CLIENT_ID, Vendor

CODES = "urn:oid:1.2.840.114350.1.13.0.1.7.2.657369"
FLOWSHEET_IDS = "http://open.epic.com/FHIR/StructureDefinition/observation-flowsheet-id"
ENCOUNTER_CLASSES = "urn:oid:1.2.840.114350.1.72.1.7.7.10.696784.13260"

_SEARCH = "read search-type"
# [Catalogue] R4 has no MedicationStatement and no RiskAssessment, and a vital sign has no update,
# [Statement] though Observation lists one.
# [Reported] No type takes `_lastUpdated`. [Assumed] Which other parameters each type takes.
TYPES = {
    "Patient": (_SEARCH, "_id identifier"),
    "Encounter": (_SEARCH, "_id patient date"),
    "Observation": (f"{_SEARCH} create update", "_id patient category code date"),
    "Condition": (_SEARCH, "patient category"),
    "Procedure": (_SEARCH, "patient date"),
    "DocumentReference": (_SEARCH, "patient date"),
    "MedicationAdministration": (_SEARCH, "patient"),
    "MedicationRequest": (_SEARCH, "patient status"),
    **dict.fromkeys(("ServiceRequest", "Consent", "Flag"), (_SEARCH, "patient status")),
    "DeviceUseStatement": (_SEARCH, "patient"),
    **dict.fromkeys(("Location", "Medication", "Device", "Specimen", "List"), (_SEARCH, "_id")),
    "Binary": ("read", ""),
}
UNDOCUMENTED = {"ServiceRequest": "authored occurrence", "Procedure": "status"}
"""[Assumed] Which those are, and that they are ignored."""
# [Recording] The sub-APIs that each search names when the app lacks them.
SUB_APIS = {
    "Condition": [
        *("Encounter Diagnosis", "Genomics", "Dental Finding", "Infection", "Medical History"),
        "Reason For Visit",
    ],
    "Procedure": [
        *("Patient-Reported Surgical History", "SDOH Intervention"),
        *("External Radiotherapy Summary", "Orders", "Surgeries"),
    ],
    "DocumentReference": [
        *("Document Information", "OASIS", "HIS", "Handoff", "IRF-PAI", "Minimum Data Set"),
        *("External CDAs", "Clinical References", "Radiology Results", "Correspondences"),
    ],
    # [Catalogue] [Assumed] These are named in the same way.
    "ServiceRequest": ["Orders", "Dental Procedure", "Pregnancy Plans", "Prior Auth", "Referral"],
    "MedicationRequest": ["Order Template Medication", "Prior Auth"],
    "DeviceUseStatement": ["Implants"],
    "Flag": ["Isolation", "Infection", "Health Concerns"],
}
# [Reported] Since November 2025 each search names its Outside Record API, which nobody is granted.
OUTSIDE_RECORDS = {
    "Condition": "Outside Record Problems",
    "Observation": "Outside Record Results",
    "DocumentReference": "Outside Record - Clinical Notes",
    **dict.fromkeys(
        ("Encounter", "Procedure", "ServiceRequest", "MedicationRequest", "Location"),
        "Outside Record",
    ),
}
LDAS = "Lines, Drains, Airways"
CATEGORIES = {
    "vital-signs": ["Vital Signs", "SmartData Elements"],
    "laboratory": ["Labs", "SmartData Elements"],
    "survey": ["Assessments", "SDOH Assessments"],
    "exam": ["SmartData Elements", "Study Finding"],
    **{name: ["SmartData Elements"] for name in ("therapy", "activity", "procedure")},
    **{name: [LDAS] for name in ("LDA", "LDA-property", "LDA-assessment")},  # [Statement]
}
GRANTED = {
    *("Condition - Encounter Diagnosis", "Condition - Medical History"),
    *("Observation - Vital Signs", "Observation - Labs", "Observation - Assessments"),
    *(f"Observation - {LDAS}", "Procedure - Orders", "Procedure - Surgeries"),
    "ServiceRequest - Orders",
}
"""Those of the above that `doctor` asks for."""


def issue(severity, code, number, diagnostics=None):
    details = {"coding": [{"system": CODES, "code": number}]}
    said = {"diagnostics": diagnostics} if diagnostics else {}
    return {"severity": severity, "code": code, "details": details, **said}


def suppressed(name):
    text = f"Client not authorized for {name}. Search results of this type have not been included."
    return issue("warning", "suppressed", "59204", text)


class Epic(Vendor):
    """Change `granted`, `refused_types` or `warns_4119` to model another app's registration."""

    base_pattern = "/interconnect-{}/api/FHIR/R4"
    token_seconds = 3600
    write_back_codes = {
        "grace_icu": f"{FLOWSHEET_IDS}|grace",
        "plos": f"{FLOWSHEET_IDS}|plos",
        "grace_icu_daily": f"{FLOWSHEET_IDS}|grace-daily",
    }

    def __init__(self, real, **options):
        super().__init__(real, **options)
        self.granted, self.refused_types, self.warns_4119 = set(GRANTED), set(), False
        self._bulk = self.base_path.removesuffix("R4") + "BulkRequest"
        self._warnings = {}

    def capabilities(self):
        """[Reported] It also lists standard parameters that it does not document."""
        listed = {
            kind: (interactions, f"{parameters} {UNDOCUMENTED.get(kind, '')}")
            for kind, (interactions, parameters) in TYPES.items()
        }
        return statement(listed, software={"name": "Epic"})

    def answer(self, request):
        """[Reported] Without `Epic-Client-ID`, an app may be given the wrong endpoints."""
        reply = super().answer(request)
        if "smart-configuration" in request.path and request.headers["Epic-Client-ID"] != CLIENT_ID:
            return Reply(200, reply.body | {"token_endpoint": f"{self.issuer}/other/token"})
        return reply

    def configuration(self, endpoints):
        return endpoints | {"issuer": self.issuer, "code_challenge_methods_supported": ["S256"]}

    def grant(self, asked):
        """[Assumed] The app's registration decides what it may read, not the scopes it asks."""
        return asked or ["system/Patient.read"]

    def fhir(self, request, scopes):
        kind, _, rest = request.path.partition("/")
        if request.path.startswith(self._bulk) or rest.endswith("$export"):
            return self._export(request)
        if kind not in TYPES:  # [Recording] with no OperationOutcome, as is the 403
            return Reply(404)
        if kind in self.refused_types:
            return Reply(403)
        if request.method != "GET":
            return self._create(request) if request.path == "Observation" else Reply(405)
        if kind == "Binary":
            return self.attachment(request)
        if rest:
            stored = self.get(request.path)
            return Reply(200, self.shaped(stored.body)) if stored.status == 200 else stored
        if session := request.one("sessionID"):
            page = self.next_page(session)
            return self._with_outcome(page, self._warnings[session]) if page else Reply(410)
        return self._search(kind, request)

    def matches(self, kind, query):
        """[Catalogue] MedicationAdministration is only for lines and drains, so has no doses."""
        return [] if kind == "MedicationAdministration" else super().matches(kind, query)

    def shaped(self, resource):
        resource = {
            name: value for name, value in resource.items() if name != "meta"
        }  # [Recording]
        match resource["resourceType"]:
            case "Observation" if "coding" in resource["code"]:
                # [Reported] The flowsheet row's id comes before LOINC.
                codings = resource["code"]["coding"]
                row = {
                    "system": FLOWSHEET_IDS,
                    "code": str(zlib.crc32(codings[0]["code"].encode())),
                }
                if _category(resource) != "laboratory" and codings[0]["system"] != FLOWSHEET_IDS:
                    return resource | {"code": resource["code"] | {"coding": [row, *codings]}}
            case "Encounter":  # [Reported] The class is Epic's own code, not IMP.
                own = {"system": ENCOUNTER_CLASSES, "code": "3", "display": "Hospital Encounter"}
                return resource | {"class": own} if resource["class"]["code"] == "IMP" else resource
            case "DocumentReference":  # [Recording] The text is behind a relative Binary URL.
                return self.with_linked_notes(resource, "")
        return resource

    def _search(self, kind, request):
        known = {"_count", *TYPES[kind][1].split()}
        query = {name: values for name, values in request.query.items() if name in known}
        # [Recording] A parameter that it does not know is ignored, with 59100.
        issues = [issue("information", "invalid", "59100") for _ in request.query.keys() - known]
        names = [f"{kind} - {name}" for name in SUB_APIS.get(kind, ())]
        if not query.keys() & {"patient", "_id", "identifier"}:
            return Reply(400, outcome(issue("fatal", "required", "59108")))
        if kind == "Observation" and "_id" not in query:
            category = request.one("category")
            if not category and "code" not in query:  # [Recording], as are the next two
                return Reply(400, outcome(issue("fatal", "required", "59108")))
            if category and category not in CATEGORIES:
                unknown = issue("information", "value", "59109"), issue("fatal", "value", "59111")
                return Reply(400, outcome(*unknown))
            parts = (
                CATEGORIES[category] if category else {n for c in CATEGORIES.values() for n in c}
            )
            names = [f"Observation - {name}" for name in sorted(parts)]
            if self.granted.isdisjoint(names):
                refusal = *map(suppressed, names), issue("fatal", "invalid", "59022")
                return Reply(400, outcome(*refusal))
        issues += [suppressed(name) for name in names if name not in self.granted]
        if kind in OUTSIDE_RECORDS:
            issues.append(suppressed(f"{kind} - {OUTSIDE_RECORDS[kind]}"))
        if kind == "DocumentReference":  # [Reported] when no category is named
            issues.append(issue("warning", "processing", "59134"))
        found = list(filter(self._is_granted, self.matches(kind, query)))
        size = min(int(request.one("_count", 1000)), 1000)  # [Assumed]
        # [Recording] The next link holds none of the search's parameters.
        return self._with_outcome(self.page(found, size, kind + "?sessionID={}"), issues)

    def _is_granted(self, resource):
        if resource["resourceType"] == "Observation":
            # [Reported] Flowsheet rows that are not true vital signs are assessments.
            own = {"vital-signs": "Vital Signs", "laboratory": "Labs"}
            own |= dict.fromkeys(("LDA", "LDA-assessment"), LDAS)
            return f"Observation - {own.get(_category(resource), 'Assessments')}" in self.granted
        is_diagnosis = _category(resource) == "encounter-diagnosis"
        return not is_diagnosis or "Condition - Encounter Diagnosis" in self.granted

    def _with_outcome(self, page, issues):
        """[Recording] The total counts only the page, and the warnings are on every page."""
        for link in page["link"]:
            self._warnings[link["url"].rpartition("=")[2]] = issues
        page["total"] = len(page["entry"])
        issues = issues + [issue("warning", "processing", "4119")] * self.warns_4119
        issues += [issue("warning", "processing", "4101")] * (not page["entry"])
        if issues:
            page["entry"].append({"resource": outcome(*issues), "search": {"mode": "outcome"}})
        return Reply(200, page)

    def _create(self, request):
        """[Reported] One final reading for one flowsheet row, and never two at the same time."""
        reading = json.loads(request.body)
        [coding, *others] = reading["code"]["coding"]
        token = f"{coding['system']}|{coding['code']}"
        if (
            (request.method, reading["status"], _category(reading))
            != ("POST", "final", "vital-signs")
            or others
            or token not in self.write_back_codes.values()
            or len(reading["note"][0]["text"]) > 254
        ):
            return Reply(400, outcome(issue("fatal", "business-rule", "59159")))
        filed = self.matches(
            "Observation", {"patient": [reading["subject"]["reference"]], "code": [token]}
        )
        if reading["effectiveDateTime"] in {each["effectiveDateTime"] for each in filed}:
            return Reply(400, outcome(issue("fatal", "duplicate", "59189")))
        reading.pop("identifier", None)
        self.put(reading | {"id": str(uuid4())})
        return Reply(201)

    def _export(self, request):
        """[Reported] Jobs are beside the FHIR base, and `requiresAccessToken` is a string."""
        if request.path.startswith("Group/"):
            kinds = request.one("_type", "Patient").split(",")
            if set(kinds) - TYPES.keys():
                return Reply(400, outcome(issue("fatal", "invalid", "59136")))
            job = self.start_export(request.path.split("/")[1], kinds)
            return Reply(202, headers={"Content-Location": f"{self.origin}{self._bulk}/{job}"})
        job, _, file = request.path.removeprefix(f"{self._bulk}/").partition("/")
        if file:
            return self.export_file(request.path)
        return self.export_status(request, job, self.origin + self._bulk, "true")


def _category(resource):
    categories = resource.get("category")
    return categories[0]["coding"][0]["code"] if isinstance(categories, list) else None
