"""A stand-in that answers as Oracle Health's documentation of May 2024 says that Millennium does.

The sources are files of cerner/fhir.cerner.com, at commit 3d33831:
[Statement] lib/resources/example_json/r4_examples_capabilitystatement.rb
[Authorization] content/authorization.md
[R4] content/millennium/r4.md
[Export] content/millennium/bulk-data/group-export.md
[Fields] lib/resources/r4/observation.yaml
[Observation], [Encounter] and so on: that resource's page under content/millennium/r4/
"""

import json
import zlib
from uuid import uuid4

from tests.vendors.plain import Plain, Reply, error, statement
from tests.vendors.vendor import Vendor

EVENT_CODES = "https://fhir.cerner.com/tenant/codeSet/72"

_SEARCH = "read search-type"
# [Statement] No Flag, List, Medication, MedicationStatement, RiskAssessment or Specimen.
TYPES = {
    "Binary": ("read", ""),
    "Condition": (_SEARCH, "_id patient encounter subject clinical-status category"),
    "Consent": (_SEARCH, "_id patient actor"),
    "Device": (_SEARCH, "_id patient"),
    "DocumentReference": (_SEARCH, "_id patient encounter period _count type category date"),
    "Encounter": (_SEARCH, "_id _count patient subject status date identifier"),
    "Location": (_SEARCH, "_id identifier name"),
    "MedicationAdministration": (_SEARCH, "_id patient status performer effective-time"),
    "MedicationRequest": (_SEARCH, "_id patient intent status _lastUpdated _count"),
    "Observation": (
        f"{_SEARCH} create update",
        "_id patient subject category code date _lastUpdated _count",
    ),
    "Patient": (_SEARCH, "_id identifier name _count"),
    "Procedure": (_SEARCH, "_id patient subject date"),
    "ServiceRequest": (_SEARCH, "_id patient subject code _lastUpdated _count"),
}
# [Observation], [DocumentReference] The usual and the largest page. Others state no largest.
PAGE_SIZES = {"Observation": (50, 200), "DocumentReference": (10, 100)}
# [Export]
EXPORTED = {
    *("Condition", "Device", "DocumentReference", "Encounter", "Location", "MedicationRequest"),
    *("Patient", "Procedure", "Observation"),
}


class _Storage(Plain):
    """[Export] Another host, to which the Authorization header must not be passed on."""

    def answer(self, request):
        return (
            Reply(400)
            if "Authorization" in request.headers
            else self.real.export_file(request.path)
        )


class Oracle(Vendor):
    base_pattern = "/r4/{}"
    token_seconds = 570  # [Authorization]
    write_back_codes = {
        "grace_icu": f"{EVENT_CODES}|9001",
        "plos": f"{EVENT_CODES}|9002",
        "grace_icu_daily": f"{EVENT_CODES}|9003",
    }

    def __init__(self, real, **options):
        super().__init__(real, **options)
        self.storage, self.withheld_scopes = _Storage(self), set()

    def __enter__(self):
        self.storage.__enter__()
        return super().__enter__()

    def __exit__(self, *_):
        self.storage.__exit__()
        super().__exit__()

    def settings(self, folder, **more):
        return super().settings(folder, **{"storage_urls": [self.storage.origin]} | more)

    def capabilities(self):
        return statement(TYPES, publisher="Cerner")

    def configuration(self, endpoints):
        """[Statement] Its smart-configuration has no `issuer`."""
        return endpoints

    def grant(self, asked):
        """[Authorization] Wildcards are not supported."""
        return [scope for scope in asked if "*" not in scope and scope not in self.withheld_scopes]

    def fhir(self, request, scopes):
        kind, _, rest = request.path.partition("/")
        if kind == "bulk-export" or rest.endswith("$export"):
            return self._export(request, scopes)
        if kind not in TYPES:
            return Reply(404)
        if not _may(scopes, kind, "read" if request.method == "GET" else "write"):
            return Reply(403)
        if request.method != "GET":
            return self._write(request, rest) if kind == "Observation" else Reply(405)
        if kind == "Binary":  # [Binary] It needs the scope of the referring resource too.
            return self.attachment(request) if _may(scopes, "DocumentReference") else Reply(403)
        if rest:
            stored = self.get(request.path)
            return Reply(200, self.shaped(stored.body)) if stored.status == 200 else stored
        if context := request.one("-pageContext"):
            page = self.next_page(context)
            return Reply(200, page) if page else error(400, "invalid")
        return self._search(kind, request)

    def shaped(self, resource):
        match resource["resourceType"]:
            case "Observation" if "coding" in resource["code"]:
                codings = resource["code"]["coding"]  # [Fields] A local event code beside LOINC.
                own = {"system": EVENT_CODES, "code": str(zlib.crc32(codings[0]["code"].encode()))}
                if codings[0]["system"] != EVENT_CODES:
                    return resource | {"code": resource["code"] | {"coding": [own, *codings]}}
            case "Encounter" if "location" in resource:  # [Encounter] A place has no period.
                places = [
                    {"location": each["location"], "status": _place_status(each, resource)}
                    for each in resource["location"]
                ]
                return resource | {"location": places}
            case "DocumentReference":  # [DocumentReference] The text is behind an absolute URL.
                return self.with_linked_notes(resource, f"{self.base}/")
        return resource

    def _search(self, kind, request):
        query = request.query
        # [R4] A search without its required parameter. The documents do not say what an unknown
        # one does, so the stricter reading is taken.
        unknown = query.keys() - {"_count", *TYPES[kind][1].split()}
        if unknown or not query.keys() & {"patient", "subject", "_id", "identifier"}:
            return error(400, "invalid")
        if len(query.get("date", ())) > 2 or {"date", "_lastUpdated"} <= query.keys():
            return error(400, "invalid")  # [Observation]
        if any("T" not in bound for bound in query.get("effective-time", ())):
            return error(400, "invalid")  # [MedicationAdministration]
        found = self.matches(kind, query)
        if kind == "Observation":  # [Observation] The newest come first.
            found.sort(key=lambda each: each.get("effectiveDateTime", ""), reverse=True)
        usual, largest = PAGE_SIZES.get(kind, (50, 200))
        size = min(int(request.one("_count", usual)), largest)
        link = f"{kind}?patient={request.one('patient')}&-pageContext={{}}&-pageDirection=NEXT"
        return Reply(200, self.page(found, size, link))  # [Observation] with no total

    def _write(self, request, resource_id):
        """[Fields] The statuses and categories that it takes, and that a value is required."""
        result, is_update = json.loads(request.body), request.method == "PUT"
        statuses = {"amended", "corrected"} | (set() if is_update else {"final"})
        # A vital sign also needs a performer, and one of the supported codes.
        [category] = [each["coding"][0]["code"] for each in result["category"]]
        coding = result["code"]["coding"][0]
        if (
            result["status"] not in statuses
            or category != "laboratory"
            or not result.keys() & {"valueQuantity", "valueString"}
            or f"{coding['system']}|{coding['code']}" not in self.write_back_codes.values()
        ):
            return error(422, "business-rule")
        if is_update:  # [Observation] It needs If-Match; [R4] an old version is a conflict.
            version = self.get(request.path).body["meta"]["versionId"]
            if request.headers.get("If-Match") != f'W/"{version}"':
                return error(409, "conflict")
        kept = {name: value for name, value in result.items() if name not in ("identifier", "meta")}
        self.put(kept | {"id": resource_id or f"L-{uuid4()}"})
        return Reply(200 if is_update else 201, headers={"Content-Type": "text/html"})

    def _export(self, request, scopes):
        """[Export] Only some types, each with its scope; a file answers 307 to the storage host."""
        if request.path.startswith("Group/"):
            allowed = [kind for kind in sorted(EXPORTED) if _may(scopes, kind)]
            kinds = request.one("_type", ",".join(allowed)).split(",")
            if set(kinds) - EXPORTED:
                return error(400, "invalid")
            if set(kinds) - set(allowed):
                return Reply(403)
            job = self.start_export(request.path.split("/")[1], kinds)
            return Reply(202, headers={"Content-Location": f"{self.base}/bulk-export/jobs/{job}"})
        if request.path.startswith("bulk-export/jobs/"):
            job = request.path.rpartition("/")[2]
            return self.export_status(request, job, f"{self.base}/bulk-export/files", True)
        return Reply(307, headers={"Location": f"{self.storage.origin}/{request.path}"})


def _may(scopes, kind, action="read"):
    return any(f"{who}/{kind}.{action}" in scopes for who in ("system", "user", "patient"))


def _place_status(place, encounter):
    over = "end" in place.get("period", {}) or encounter["status"] == "finished"
    return place.get("status") or ("completed" if over else "active")
