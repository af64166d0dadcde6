import json
import time
from urllib.parse import parse_qs

import jwt
import pytest
import responses
from click.testing import CliRunner
from werkzeug import Request, Response
from werkzeug.serving import make_ssl_devcert

from cds_service.auth import caller_keys, callers
from cds_service.auth.backend_services import BackendTokens
from cds_service.auth.keys import OwnKey
from cds_service.cli import main
from cds_service.settings import SANDBOX, load_settings
from fhir_mapping.errors import RefusedError
from scoring.errors import InputError
from tests.ehr import HOOK, PUBLIC_URL, Ehr, bearer, service_client, signed
from tests.serving import hosting

DISCOVERY = "/cds-services"


@pytest.fixture
def ehr(tmp_path):
    return Ehr(tmp_path)


@pytest.fixture
def client(tmp_path, ehr):
    with service_client(tmp_path, public_url=PUBLIC_URL, issuers=[ehr.as_issuer()]) as client:
        yield client


def refusal(response):
    assert response.status_code == 401
    assert response.headers["WWW-Authenticate"].startswith("Bearer")
    return response.json["issue"][0]["diagnostics"]


@pytest.mark.parametrize("algorithm", ["ES384", "RS384"])
def test_a_trusted_issuer_is_admitted(tmp_path, algorithm):
    ehr = Ehr(tmp_path, algorithm=algorithm)
    with service_client(tmp_path, public_url=PUBLIC_URL, issuers=[ehr.as_issuer()]) as client:
        assert client.get(DISCOVERY, headers=ehr.headers(DISCOVERY)).status_code == 200


def test_every_endpoint_needs_a_token_but_a_preflight_does_not(client):
    for response in (client.get(DISCOVERY), client.post(HOOK), client.post(f"{HOOK}/feedback")):
        assert "no bearer token" in refusal(response)
    assert client.options(HOOK).status_code == 200


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"exp": int(time.time()) - 60}, "expired"),
        ({"iat": int(time.time()) + 3000}, "not valid yet"),
        ({"exp": 10**30}, "more than an hour"),
        ({"exp": 10**400}, "more than an hour"),
        ({"iat": 10**400}, "not valid yet"),
        ({"nbf": 10**400}, "not valid yet"),
        ({"aud": PUBLIC_URL + HOOK}, "aud"),
        ({"aud": "https://other.example/cds-services"}, "aud"),
        ({"aud": "http://localhost/cds-services"}, "aud"),
        ({"iss": "https://other.example"}, "issuer is not trusted"),
        ({"jti": None}, "no jti"),
        ({"jti": 7}, "malformed"),
        ({"exp": None}, "no exp"),
        ({"tenant": ["a"]}, "tenant"),
    ],
)
def test_a_token_with_a_wrong_claim_is_refused(client, ehr, changes, cause):
    assert cause in refusal(client.get(DISCOVERY, headers=ehr.headers(DISCOVERY, **changes)))


def test_a_token_without_the_issuers_signature_is_refused(client, ehr):
    claims, kid = ehr.claims(DISCOVERY), {"kid": ehr.key.kid}
    for token in (
        jwt.encode(claims, None, "none", kid),
        jwt.encode(claims, "a shared secret of some thirty-two bytes", "HS256", kid),
        jwt.encode(claims, OwnKey.generate("ES384").private, "ES384", kid),
        jwt.encode(claims, OwnKey.generate("RS384").private, "RS384", kid),
        signed(OwnKey.generate("ES384"), claims),
        signed(ehr.key, claims).rpartition(".")[0] + ".",
        "not.a.token",
    ):
        assert refusal(client.get(DISCOVERY, headers=bearer(token)))
    assert client.get(DISCOVERY, headers=bearer(signed(ehr.key, claims))).status_code == 200


def test_a_token_is_good_once_whichever_worker_sees_it(tmp_path, client, ehr):
    headers = ehr.headers(DISCOVERY)
    assert client.get(DISCOVERY, headers=headers).status_code == 200
    with service_client(tmp_path, public_url=PUBLIC_URL, issuers=[ehr.as_issuer()]) as other:
        assert "used before" in refusal(other.get(DISCOVERY, headers=headers))


def test_keys_are_fetched_from_the_configured_url_and_rotate(tmp_path, ehr, monkeypatch):
    fetched = []

    @Request.application
    def jwks(request):
        fetched.append(request.path)
        return Response(json.dumps({"keys": [ehr.key.public_jwk()]}))

    monkeypatch.setattr(caller_keys, "REFRESH_PAUSE_SECONDS", 0)
    with hosting(jwks) as address:
        url = f"{address}/jwks"
        issuers = [{"iss": ehr.iss, "jwks_url": url}]
        with service_client(tmp_path, public_url=PUBLIC_URL, issuers=issuers) as client:
            before, withdrawn = ehr.headers(DISCOVERY), ehr.headers(DISCOVERY)
            admitted = [client.get(DISCOVERY, headers=before)]
            ehr.key = OwnKey.generate("ES384")
            admitted.append(client.get(DISCOVERY, headers=ehr.headers(DISCOVERY)))
            header = {"kid": ehr.key.kid, "jku": f"{url}/elsewhere"}
            elsewhere = jwt.encode(ehr.claims(DISCOVERY), ehr.key.private, "ES384", header)
            refused = [client.get(DISCOVERY, headers=h) for h in (withdrawn, bearer(elsewhere))]
    assert [response.status_code for response in admitted] == [200, 200]
    assert "kid" in refusal(refused[0])
    assert "jku" in refusal(refused[1])
    assert set(fetched) == {"/jwks"}


@pytest.mark.parametrize("served", ["<html>Sign in</html>", '{"keys": []}'])
def test_a_url_that_holds_no_keys_is_named_as_the_fault(tmp_path, ehr, served):
    with hosting(Response(served)) as url:
        issuers = [{"iss": ehr.iss, "jwks_url": url}]
        with service_client(tmp_path, public_url=PUBLIC_URL, issuers=issuers) as client:
            response = client.get(DISCOVERY, headers=ehr.headers(DISCOVERY))
    assert response.status_code == 503
    assert "keys could not be read" in response.text


def test_a_failing_key_server_is_not_asked_again_by_every_caller(tmp_path, ehr):
    asked = []
    with hosting(Request.application(lambda r: asked.append(r) or Response(status=500))) as url:
        issuers = [{"iss": ehr.iss, "jwks_url": url}]
        with service_client(tmp_path, public_url=PUBLIC_URL, issuers=issuers) as client:
            answers = [client.get(DISCOVERY, headers=ehr.headers(DISCOVERY)) for _ in range(3)]
    assert all("HTTP 500" in answer.text for answer in answers)
    assert len(asked) == 1


@pytest.mark.parametrize(("trusted", "status"), [(True, 200), (False, 503)])
def test_keys_are_fetched_with_the_hospitals_own_ca(tmp_path, ehr, monkeypatch, trusted, status):
    certificate = make_ssl_devcert(str(tmp_path / "hospital"), host="localhost")
    if trusted:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", certificate[0])
    with hosting(Response(ehr.jwks_file.read_bytes()), certificate) as url:
        issuers = [{"iss": ehr.iss, "jwks_url": url}]
        with service_client(tmp_path, public_url=PUBLIC_URL, issuers=issuers) as client:
            response = client.get(DISCOVERY, headers=ehr.headers(DISCOVERY))
    assert (response.status_code, "TLS" in response.text) == (status, not trusted)


def test_the_sandbox_is_trusted_only_for_demo_data(ehr):
    url = "https://fhir.hospital.example"
    issuers = [ehr.as_issuer(url, iss=SANDBOX)]
    assert load_settings(issuers=issuers, fhir_servers=[{"url": url, "demo_data": True}]).issuers
    with pytest.raises(InputError, match="anyone can sign as the sandbox"):
        load_settings(issuers=issuers, fhir_servers=[{"url": url}])


def test_the_sandboxs_key_is_refused_under_any_other_name(client, ehr):
    header = {"kid": callers.SANDBOX_KID}
    token = jwt.encode(ehr.claims(DISCOVERY), ehr.key.private, "ES384", header)
    assert "only for demo data" in refusal(client.get(DISCOVERY, headers=bearer(token)))


@responses.activate
@pytest.mark.parametrize("algorithm", ["ES384", "RS384"])
def test_the_keys_command_makes_credentials_for_backend_services(tmp_path, algorithm):
    command = ["keys", str(tmp_path), "--algorithm", algorithm]
    assert CliRunner().invoke(main, command).exit_code == 0
    assert "already holds a key" in CliRunner().invoke(main, command).output
    assert (tmp_path / "private.pem").stat().st_mode & 0o077 == 0
    (public,) = json.loads((tmp_path / "jwks.json").read_text())["keys"]
    assert "d" not in public

    url = "https://auth.hospital.example/token"
    responses.post(url, json={"access_token": "granted", "expires_in": 300})
    tokens = BackendTokens(url, "client-1", OwnKey.read(tmp_path / "private.pem"), "system/*.read")
    assert [tokens(), tokens()] == ["granted", "granted"]
    (sent,) = responses.calls
    form = parse_qs(sent.request.body)
    claims = jwt.decode(form["client_assertion"][0], jwt.PyJWK(public), [algorithm], audience=url)
    assert form["grant_type"] == ["client_credentials"]
    assert claims["iss"] == claims["sub"] == "client-1"
    assert claims["exp"] <= time.time() + 300


@responses.activate
def test_refused_credentials_are_reported():
    responses.post("https://auth.hospital.example/token", status=401)
    tokens = BackendTokens("https://auth.hospital.example/token", "c", OwnKey.generate("ES384"), "")
    with pytest.raises(RefusedError, match="refused the service's credentials"):
        tokens()
