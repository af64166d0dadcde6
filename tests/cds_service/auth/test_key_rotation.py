"""The service's signing key is replaced with no moment at which the EHR refuses it."""

import json

import jwt
import pytest
from click.testing import CliRunner

from cds_service.auth.keys import OwnKey
from cds_service.cli import main
from tests.ehr import service_client, signed


@pytest.fixture
def keys(tmp_path):
    def keys(*options, **more):
        command = ["keys", str(tmp_path), "--algorithm", "ES384", *options]
        return CliRunner().invoke(main, command, catch_exceptions=False, **more)

    keys()
    return keys


def server(key_file):
    url = "https://ehr.example"
    return {"url": url, "client_id": "c", "token_url": url, "private_key_file": str(key_file)}


def published(key_file):
    with service_client(key_file.parent, fhir_servers=[server(key_file)]) as client:
        return client.get("/.well-known/jwks.json").json


def accepts(key_set, key_file):
    """Verify a signature as an EHR does, by the key that its header names."""
    token = signed(OwnKey.read(key_file), {"iss": "c"})
    named = [k for k in key_set["keys"] if k["kid"] == jwt.get_unverified_header(token)["kid"]]
    return any(jwt.decode(token, jwt.PyJWK(key), ["ES384"]) for key in named)


def test_both_keys_are_accepted_until_the_old_one_is_retired(keys, tmp_path):
    old, new, registered = (tmp_path / n for n in ("private.pem", "private-2.pem", "jwks.json"))
    assert str(new) in keys("--add").output
    for key_set in (published(old), published(new), json.loads(registered.read_text())):
        assert (accepts(key_set, old), accepts(key_set, new)) == (True, True)

    assert keys("--retire", "private.pem").exit_code == 0
    for key_set in (published(new), json.loads(registered.read_text())):
        assert (accepts(key_set, old), accepts(key_set, new)) == (False, True)


def test_a_key_that_is_needed_is_not_retired(keys, tmp_path):
    assert "is the only key" in keys("--retire", "private.pem").output
    keys("--add")
    in_use = {"ICU_RISK_FHIR_SERVERS": json.dumps([server(tmp_path / "private.pem")])}
    assert "still sign with" in keys("--retire", "private.pem", env=in_use).output
    assert len(published(tmp_path / "private.pem")["keys"]) == 2


def test_no_private_member_and_no_set_of_someone_else_is_published(keys, tmp_path):
    own = OwnKey.read(tmp_path / "private.pem").public_jwk()
    for beside in (own | {"d": "secret"}, OwnKey.generate("ES384").public_jwk()):
        (tmp_path / "jwks.json").write_text(json.dumps({"keys": [beside]}))
        assert published(tmp_path / "private.pem") == {"keys": [own]}
