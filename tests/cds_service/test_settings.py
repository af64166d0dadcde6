import re
import sys
from pathlib import Path
from typing import get_args

import pytest
from click.testing import CliRunner

from cds_service.cli import main
from cds_service.settings import Settings, load_settings
from scoring.errors import InputError
from scoring.risks import RISKS
from tests.charts import stay


def written(tmp_path, text):
    path = tmp_path / "icu-risk.toml"
    path.write_text(text, encoding="utf-8")
    return path


def test_variables_win_over_the_file_key_by_key(tmp_path, monkeypatch):
    path = written(tmp_path, 'database_url = "a"\n[limits]\nbody_mb = 5\nhook_seconds = 3\n')
    monkeypatch.setenv("ICU_RISK_DATABASE_URL", "b")
    monkeypatch.setenv("ICU_RISK_LIMITS__BODY_MB", "7")
    settings = load_settings(path)
    assert settings.database_url == "b"
    assert (settings.limits.body_mb, settings.limits.hook_seconds) == (7, 3)


TWO_SERVERS = "".join(f"[[fhir_servers]]\nurl = 'https://{name}.example'\n" for name in "ab")


@pytest.mark.parametrize("way", ["variable", "file named by a variable", "file named in the file"])
@pytest.mark.parametrize(
    "name", ["secret_key", "database_password", "fhir_servers__1__smart_client_secret"]
)
def test_each_secret_can_be_given_alone(tmp_path, monkeypatch, name, way):
    secret, file, key = '["not JSON", but 32 characters long', tmp_path / "s", name.split("__")[-1]
    file.write_bytes(secret.encode("utf-8-sig") + b"\r\n")
    line = f"{key}_file = '{file}'\n" if way == "file named in the file" else f"{key} = 'old'\n"
    if way == "variable":
        monkeypatch.setenv(f"ICU_RISK_{name.upper()}", secret)
    elif way == "file named by a variable":
        monkeypatch.setenv(f"ICU_RISK_{name.upper()}_FILE", str(file))
    text = line + TWO_SERVERS if key == name else TWO_SERVERS + line
    settings = load_settings(written(tmp_path, text))
    holder = settings if key == name else settings.fhir_servers[1]
    assert getattr(holder, key).get_secret_value() == secret
    assert settings.fhir_servers[0].smart_client_secret is None
    assert "not JSON" not in repr(settings)


@pytest.mark.parametrize(
    ("variable", "complaint"),
    [
        ("3__SCOPE", "no such entry"),
        ("SCOPE", "must be written as"),
        ("0__SCOP", "no such setting"),
    ],
)
def test_a_variable_for_no_servers_key_is_refused(tmp_path, monkeypatch, variable, complaint):
    monkeypatch.setenv(f"ICU_RISK_FHIR_SERVERS__{variable}", "a")
    with pytest.raises(InputError, match=complaint):
        load_settings(written(tmp_path, TWO_SERVERS))


@pytest.mark.parametrize(
    ("pilot", "written_back"),
    [('{"units": ["MICU"]}', RISKS), ('{"risks": ["plos"]}', RISKS[1:]), ('{"users": ["a/"]}', ())],
)
def test_a_pilot_of_named_users_writes_nothing_back(monkeypatch, pilot, written_back):
    monkeypatch.setenv("ICU_RISK_PILOT", pilot)
    assert load_settings(mode="pilot").shown_risks(stay(unit="micu"), None) == written_back
    assert load_settings(mode="silent").shown_risks(stay(unit="micu"), None) == ()


def test_on_windows_serve_names_what_it_needs(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("gunicorn")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.delitem(sys.modules, "cds_service.runtime.server", raising=False)
    monkeypatch.delattr("cds_service.runtime.server", raising=False)
    monkeypatch.setitem(sys.modules, "fcntl", None)
    assert "needs Linux or macOS" in CliRunner().invoke(main, ["serve", "--no-auth"]).stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("pubic_url = 'x'", "pubic_url: no such setting"),
        ("public_url = ", "is not TOML"),
        ("public_url = 'risk.example'", "public_url: must be an http"),
        ("[limits]\nreuse_seconds = 3600", "limits.reuse_seconds"),
        ("[[issuers]]\niss = 'a'", "issuers.0: give either jwks_url or jwks_file"),
        ("[[issuers]]\niss = 'a'\njwks_url = 'http://ehr.example'", "must be https"),
        ("[[fhir_servers]]\nurl = 'https://f.example'\nclient_id = 'c'", "go together"),
        ("[[fhir_servers]]\nurl = 'https://f.example'\nwrite_back = 'Observation'", "a census"),
        ("[[fhir_servers]]\nurl = 'https://f.example'\n" * 2, "f.example is listed twice"),
        ("[source_attributes]\nmodels = 'm'", "models belongs at the top"),
        ("[source_attributes]\nMode = 'silent'", '"Mode" is no attribute'),
        ("[site.value_sets]\nmode = 'silent'", "mode is not one of the diagnosis categories"),
        ("mode = 'off'", "mode: Input should be 'silent', 'pilot' or 'live'"),
        ("mode = 'pilot'", "needs units, users or risks"),
        ("[pilot]\nunits = ['MICU']", 'needs mode = "pilot"'),
        ("mode = 'pilot'\n[pilot]\nunits = []", "pilot.units"),
        ("mode = 'pilot'\n[pilot]\nrisks = ['death']", "not one of the risks: grace_icu, plos"),
        ("secret_key_file = 'absent'", "secret_key_file: absent: No such file"),
        ("secret_key_file = 'a'\nsecret_key = 'b'", "either secret_key or secret_key_file"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, text, complaint):
    with pytest.raises(InputError, match=complaint):
        load_settings(written(tmp_path, text))


@pytest.mark.parametrize(
    ("arguments", "variables", "complaint"),
    [
        ([], {}, "no trusted issuers"),
        ([], {"ICU_RISK_NO_AUTH": "true"}, "no trusted issuers"),
        (["--no-auth", "--host", "0.0.0.0"], {}, "only on a loopback"),
        (["--no-auth"], {"ICU_RISK_PUBLIC_URL": "https://risk.example"}, "only on a loopback"),
    ],
)
def test_serve_does_not_start_open_to_a_network(arguments, variables, complaint, monkeypatch):
    monkeypatch.setattr("cds_service.runtime.server.run", lambda *_: pytest.fail("it started"))
    result = CliRunner().invoke(main, ["serve", *arguments], env=variables)
    assert result.exit_code == 1
    assert complaint in result.output


WRITES_BACK = """
[[fhir_servers]]
url = "http://127.0.0.1:9/fhir"
census = "encounters"
write_back = "RiskAssessment"
"""
HAS_AN_ISSUER = "[[issuers]]\niss = 'a'\njwks_url = 'http://127.0.0.1:9/jwks'\n"


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    """What a command says when it refuses these settings, before it starts anything."""
    for start in ("cds_service.runtime.server.run", "cds_service.service.load_note_model"):
        monkeypatch.setattr(start, lambda *_: pytest.fail("it started"))
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def refused(command, text):
        result = CliRunner().invoke(main, [*command.split(), "--config", written(tmp_path, text)])
        assert result.exit_code == 1
        return result.stderr

    return refused


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("serve", HAS_AN_ISSUER),
        ("serve --no-auth", WRITES_BACK),
        ("scheduler", WRITES_BACK),
        ("batch", WRITES_BACK),
    ],
)
def test_nothing_is_shown_or_written_until_the_mode_is_stated(refusal, command, text):
    assert 'mode = "silent", "pilot" or "live"' in refusal(command, text)


def test_a_trial_on_loopback_needs_no_mode(tmp_path):
    settings = load_settings(written(tmp_path, HAS_AN_ISSUER), no_auth=True)
    settings.require_mode()
    assert settings.shown_risks(None, None) == RISKS


@pytest.mark.parametrize("table", ["", "[source_attributes]", "[site]", "[cards]", "[pilot]"])
@pytest.mark.parametrize(
    "command", ["serve", "scheduler", "batch", "score x", "doctor x", "store changes"]
)
def test_a_mode_below_a_table_is_refused_by_every_command(refusal, command, table):
    said = refusal(command, f"{WRITES_BACK}{table}\nmode = 'silent'")
    assert re.search("mode:? belongs at the top of the file", said)


def keys_of(group):
    for name, field in group.model_fields.items():
        kind = next(iter(get_args(field.annotation)), field.annotation)
        yield from keys_of(kind) if hasattr(kind, "model_fields") else [name]


def test_the_manual_names_every_setting():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    set_by_commands = {"no_auth", "demo"}
    assert {key for key in keys_of(Settings) if f"`{key}`" not in manual} == set_by_commands


def test_the_manuals_example_loads(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    example = re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]
    key = written(tmp_path, "").rename(tmp_path / "private.pem")
    settings = load_settings(written(tmp_path, example.replace("keys/private.pem", str(key))))
    assert settings.issuers[0].fhir_servers == [settings.fhir_servers[0].url]
