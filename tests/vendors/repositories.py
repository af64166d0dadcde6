"""Stand-ins for the limits of two general FHIR servers. In all else they are standard ones."""

from tests.vendors.plain import Plain, Reply, outcome


class InterSystems(Plain):
    """[Reported] IRIS for Health refuses a search of over 1,000 matches, whatever its `_count`."""

    most_matches = 1000

    def answer(self, request):
        reply = super().answer(request)
        if reply.body.get("total", 0) <= self.most_matches:
            return reply
        issue = {"severity": "error", "code": "too-costly"}
        return Reply(413, outcome(issue | {"diagnostics": "<HSFHIRErr>SearchTooCostly"}))


class Microsoft(Plain):
    """microsoft/fhir-server, pull request 1167: `_include` is cut short, with a warning."""

    most_included = 100

    def answer(self, request):
        reply = super().answer(request)
        if "_include" not in request.query:
            return reply
        matches = [e for e in reply.body["entry"] if e["resource"]["resourceType"] == request.path]
        places = {
            p["location"]["reference"] for e in matches for p in e["resource"].get("location", ())
        }
        included = [{"resource": self.get(place).body} for place in sorted(places)]
        if len(included) > self.most_included:
            warning = outcome({"severity": "warning", "code": "incomplete"})
            included[self.most_included :] = [{"resource": warning, "search": {"mode": "outcome"}}]
        return Reply(200, reply.body | {"entry": matches + included})
