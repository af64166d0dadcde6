"""A small EHR that speaks SMART App Launch, and lets each token read only some patients."""

import hashlib
import secrets
import time
from base64 import urlsafe_b64encode
from urllib.parse import urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from flask import Flask, abort, redirect, request

CLIENT_ID, CLIENT_SECRET = "icu-risk", "a-secret-for-tests"
KEY = rsa.generate_private_key(65537, 2048)


class Ehr:
    """Set its attributes to choose who signs in, and with what."""

    def __init__(self):
        self.user = "Practitioner/7"
        self.may_read = set()
        self.user_level = True
        self.token_seconds = 3600
        self.capabilities = []
        self.refresh_tokens = set()
        self.rotates = False
        self.before_renewal = lambda: None
        self.gateway_answer = None
        self.refusal = 403
        self.issuer = None
        self.omitted = set()
        self.launches = {}
        self.signing_key = KEY
        self.down = False
        self.searches = True
        self.reads = 0
        self.codes, self.tokens = {}, set()
        self.app = Flask(__name__)
        self.app.get("/fhir/.well-known/smart-configuration")(self.configuration)
        self.app.get("/.well-known/openid-configuration")(self.provider)
        self.app.get("/fhir/Practitioner/<number>")(self.practitioner)
        self.app.get("/fhir/PractitionerRole/<number>")(self.role)
        self.app.before_request(lambda: self.gateway_answer)
        self.app.get("/fhir/metadata")(lambda: {"resourceType": "CapabilityStatement"})
        self.app.get("/keys")(self.keys)
        self.app.get("/authorize")(self.authorize)
        self.app.post("/token")(self.token)
        self.app.get("/fhir/Patient/<patient>")(self.patient)
        self.app.get("/fhir/Patient")(self.search)

    def provider(self):
        return {"issuer": request.host_url, "jwks_uri": f"{request.host_url}keys"}

    def configuration(self):
        return {
            **{key: value for key, value in self.provider().items() if key not in self.omitted},
            "authorization_endpoint": f"{request.host_url}authorize",
            "token_endpoint": f"{request.host_url}token",
            "code_challenge_methods_supported": ["S256"],
            "capabilities": self.capabilities,
        }

    def keys(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
        return {"keys": [key | {"kid": "one"}]}

    def authorize(self):
        asked = request.args
        required = {
            "response_type": "code",
            "client_id": CLIENT_ID,
            "aud": f"{request.host_url}fhir",
            "code_challenge_method": "S256",
        }
        if any(asked[name] != value for name, value in required.items()):
            abort(400)
        if ("launch" in asked) != ("launch" in asked["scope"].split()):
            abort(400)
        if "online_access" in asked["scope"] and "permission-online" not in self.capabilities:
            abort(400)
        code = secrets.token_hex()
        self.codes[code] = asked
        return redirect(
            f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
        )

    def token(self):
        if request.form["grant_type"] == "refresh_token":
            return self.renewed()
        asked = self.codes.pop(request.form["code"], None)
        digest = hashlib.sha256(request.form["code_verifier"].encode()).digest()
        proven = asked and urlsafe_b64encode(digest).decode().strip("=") == asked["code_challenge"]
        if not proven or request.form["redirect_uri"] != asked["redirect_uri"]:
            return {"error": "invalid_grant"}, 400
        basic = request.authorization
        self.client_secret = basic.password if basic else None
        scopes = [s for s in asked["scope"].split() if self.user_level or not s.startswith("user/")]
        grant = self.new_token()
        if "online_access" in scopes:
            grant["refresh_token"] = secrets.token_hex()
            self.refresh_tokens.add(grant["refresh_token"])
        return {
            **grant,
            "scope": " ".join(scopes),
            "id_token": self.id_token(asked["nonce"]),
            **self.launches.get(asked.get("launch"), {}),
        }

    def new_token(self):
        self.tokens.add(token := secrets.token_hex())
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.token_seconds}

    def renewed(self):
        """With no new refresh token, as Oracle Health has it, or with rotation (RFC 9700)."""
        self.before_renewal()
        if self.down:
            abort(500)
        if request.form["refresh_token"] not in self.refresh_tokens:
            return {"error": "invalid_grant"}, 400
        if not self.rotates:
            return self.new_token()
        self.tokens.clear()
        self.refresh_tokens = {refresh_token := secrets.token_hex()}
        return self.new_token() | {"refresh_token": refresh_token}

    def id_token(self, nonce):
        now = int(time.time())
        claims = {
            "iss": self.issuer or request.host_url,
            "aud": CLIENT_ID,
            "sub": "1",
            "nonce": nonce,
        }
        claims |= {"iat": now, "exp": now + 300, "fhirUser": f"{request.host_url}fhir/{self.user}"}
        return jwt.encode(claims, self.signing_key, "RS256", {"kid": "one"})

    def admit_token(self):
        if self.down:
            abort(500)
        if not request.authorization or request.authorization.token not in self.tokens:
            abort(401)

    def practitioner(self, number):
        name = {"given": ["Synthetic"], "family": f"Nurse-{number}"}
        return {"resourceType": "Practitioner", "id": number, "name": [name]}

    def role(self, number):
        practitioner = {"reference": f"Practitioner/{number}"}
        return {"resourceType": "PractitionerRole", "id": number, "practitioner": practitioner}

    def search(self):
        self.admit_token()
        if not self.searches:
            abort(400)
        found = self.may_read.intersection(request.args["_id"].split(","))
        entries = [{"resource": {"resourceType": "Patient", "id": each}} for each in found]
        return {"resourceType": "Bundle", "type": "searchset", "entry": entries}

    def patient(self, patient):
        self.admit_token()
        self.reads += 1
        if patient not in self.may_read:
            abort(self.refusal)
        return {"resourceType": "Patient", "id": patient}
