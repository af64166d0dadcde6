"""What both stand-ins share: SMART's tokens and sign-in, and a Group's export.

[SMART] HL7 SMART App Launch 2, "App Launch" and "Backend Services".
[Bulk] HL7 Bulk Data Access, "Export".
"""

import base64
import hashlib
import json
import secrets
import time
from functools import cache
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from cds_service.auth.keys import OwnKey
from tests.vendors.plain import Plain, Reply

CLIENT_ID = "icu-risk"
SHARED_TYPES = {"Location", "Medication", "Specimen", "Device"}


@cache
def signing_key():
    return rsa.generate_private_key(65537, 2048)


@cache
def app_key():
    return OwnKey.generate("ES384")


class Vendor(Plain):
    """Subclasses give `fhir`, `grant`, `configuration` and `token_seconds`."""

    write_back = "Observation"

    def __init__(self, real, **options):
        super().__init__(real, **options)
        self.user = "Practitioner/7"
        self.tokens = {}
        """Each valid token's scopes. Clear it to make the server forget them."""
        self.issuer, self.token_url = f"{self.origin}/oauth2", f"{self.origin}/oauth2/token"
        self._codes, self._assertions = {}, set()
        self._pages, self.exports = {}, {}

    def settings(self, folder, **more):
        key_file = folder / "vendor-app.pem"
        if not key_file.exists():
            app_key().write(key_file)
        app = {"client_id": CLIENT_ID, "private_key_file": key_file, "token_url": self.token_url}
        return super().settings(**app | {"smart_client_id": CLIENT_ID} | more)

    def new_token(self, scopes):
        self.tokens[token := secrets.token_hex()] = set(scopes)
        return token

    def token_for_all(self):
        """Return a token such as a hook is given."""
        kinds = self.capabilities()["rest"][0]["resource"]
        return self.new_token(f"user/{kind['type']}.read" for kind in kinds)

    def answer(self, request):
        endpoints = {
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": self.token_url,
            "jwks_uri": f"{self.issuer}/keys",
        }
        match request.path:
            case "metadata":
                return Reply(200, self.capabilities())
            case ".well-known/smart-configuration":
                return Reply(200, self.configuration(endpoints))
            case "/oauth2/.well-known/openid-configuration":
                return Reply(200, endpoints | {"issuer": self.issuer})
            case "/oauth2/keys":
                key = jwt.algorithms.RSAAlgorithm.to_jwk(signing_key().public_key(), as_dict=True)
                return Reply(200, {"keys": [key | {"kid": "one"}]})
            case "/oauth2/authorize":
                self._codes[code := secrets.token_hex()] = request
                back = urlencode({"code": code, "state": request.one("state")})
                return Reply(302, headers={"Location": f"{request.one('redirect_uri')}?{back}"})
            case "/oauth2/token":
                return self._token(dict(parse_qsl(request.body.decode())))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return self.fhir(request, self.tokens[token]) if token in self.tokens else Reply(401)

    def page(self, found, size, link):
        """Return the first `size` resources as a Bundle, keeping the rest behind an opaque link."""
        entries = [
            {
                "fullUrl": f"{self.base}/{each['resourceType']}/{each['id']}",
                "resource": self.shaped(each),
                "search": {"mode": "match"},
            }
            for each in found[:size]
        ]
        bundle = {"resourceType": "Bundle", "type": "searchset", "link": [], "entry": entries}
        if found[size:]:
            self._pages[key := secrets.token_hex()] = (found[size:], size, link)
            bundle["link"].append({"relation": "next", "url": f"{self.base}/{link.format(key)}"})
        return bundle

    def next_page(self, key):
        return self.page(*self._pages[key]) if key in self._pages else None

    def start_export(self, group, kinds):
        """Return the job's id. Its files hold the Group's members and what they may refer to."""
        members = [m["entity"]["reference"] for m in self.get(f"Group/{group}").body["member"]]
        files = {}
        for kind in kinds:
            ids = [",".join(member.removeprefix("Patient/") for member in members)]
            query = {"_id" if kind == "Patient" else "patient": ids}
            found = self.matches(kind, {} if kind in SHARED_TYPES else query)
            if found:
                files[kind] = "".join(f"{json.dumps(self.shaped(r))}\n" for r in found).encode()
        self.exports[job := secrets.token_hex()] = {"files": files, "polled": False}
        return job

    def export_status(self, request, job, file_url, requires_token):
        """[Bulk] 202 while it runs, then the manifest. The files are kept until a DELETE."""
        if request.method == "DELETE":
            return Reply(202 if self.exports.pop(job, None) else 404)
        export = self.exports[job]
        if not export["polled"]:
            export["polled"] = True
            return Reply(202, headers={"Retry-After": "0", "X-Progress": "in-progress"})
        output = [{"type": kind, "url": f"{file_url}/{job}/{kind}"} for kind in export["files"]]
        manifest = {"transactionTime": self.clock().isoformat(), "output": output, "error": []}
        return Reply(200, manifest | {"requiresAccessToken": requires_token})

    def export_file(self, path):
        job, kind = path.split("/")[-2:]
        ndjson = {"Content-Type": "application/fhir+ndjson"}
        return Reply(200, self.exports[job]["files"][kind], ndjson)

    def attachment(self, request):
        """Serve a note that the real server holds inline, as itself or as a Binary."""
        document, _, number = request.path.removeprefix("Binary/").rpartition("-")
        stored = self.get(f"DocumentReference/{document}")
        if stored.status != 200 or not document:
            return self.get(request.path)
        attachment = stored.body["content"][int(number)]["attachment"]
        accept, content_type = request.headers["Accept"], attachment["contentType"]
        if accept == "application/fhir+json":
            binary = {"contentType": content_type, "data": attachment["data"]}
            return Reply(200, {"resourceType": "Binary", "id": f"{document}-{number}", **binary})
        if not content_type.startswith(accept):
            return Reply(406)
        return Reply(200, base64.b64decode(attachment["data"]), {"Content-Type": content_type})

    def with_linked_notes(self, document, prefix):
        content = [
            {"attachment": {"contentType": each["attachment"]["contentType"], "url": url}}
            if "data" in each["attachment"]
            else each
            for number, each in enumerate(document.get("content", []))
            for url in [f"{prefix}Binary/{document['id']}-{number}"]
        ]
        return document | {"content": content}

    def _token(self, form):
        if form.get("grant_type") == "client_credentials":
            asked, context = form.get("scope", ""), {}
            if not self._is_valid_assertion(form.get("client_assertion", "")):
                return Reply(400, {"error": "invalid_client"})
        else:
            launch = self._codes.pop(form.get("code"), None)
            digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
            challenge = base64.urlsafe_b64encode(digest).decode().strip("=")
            if not launch or launch.one("code_challenge", challenge) != challenge:
                return Reply(400, {"error": "invalid_grant"})
            asked, context = launch.one("scope"), {"id_token": self._id_token(launch.one("nonce"))}
            context |= {"patient": launch.one("launch")} if launch.one("launch") else {}
        if not (scopes := self.grant(asked.split())):
            return Reply(400, {"error": "invalid_scope"})
        grant = {"access_token": self.new_token(scopes), "token_type": "Bearer"}
        grant |= {"expires_in": self.token_seconds, "scope": " ".join(scopes)}
        return Reply(200, grant | context, {"Content-Type": "application/json"})

    def _is_valid_assertion(self, assertion):
        """[SMART] Signed by the registered key, for this endpoint, once, for 5 minutes at most."""
        key = app_key().private.public_key()
        try:
            claims = jwt.decode(
                assertion, key, ["ES384"], audience=self.token_url, issuer=CLIENT_ID
            )
        except jwt.InvalidTokenError:
            return False
        fresh = claims["jti"] not in self._assertions and claims["exp"] <= time.time() + 300
        self._assertions.add(claims["jti"])
        return fresh and claims["sub"] == CLIENT_ID

    def _id_token(self, nonce):
        now = int(time.time())
        claims = {"iss": self.issuer, "aud": CLIENT_ID, "sub": "1", "nonce": nonce, "iat": now}
        claims |= {"exp": now + 300, "fhirUser": f"{self.base}/{self.user}"}
        return jwt.encode(claims, signing_key(), "RS256", {"kid": "one"})
