"""Each model's first screen. A site's figures here are synthetic."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from cds_service.governance.attributes import source_attributes
from scoring.evidence import evidence_for
from scoring.model_folder import BUNDLED
from scoring.notes import find_note_model
from scoring.notes.folder import Manifest, write_manifest
from scoring.risks import RISKS
from tests.cds_service.pages.hospital import chart_of, hospital_in, text_of
from tests.ehr import service_client

GRACE, PLOS = (json.loads((BUNDLED / f"{key}.json").read_text()) for key in ("grace_icu", "plos"))
OPEN, WITHOUT_NOTE = GRACE["accuracy"], GRACE["accuracy"]["without_note"]
STARTER = OPEN["note_model"]


def screens(folder, note=STARTER, kind="starter", **settings):
    """The text of each model's summary. The note model is named, and never loaded."""
    with service_client(folder, **settings) as client:
        service = client.application.extensions["service"]
        if note != "none":
            service.note_model = SimpleNamespace(kind=kind, version=note)
            service.assessor = replace(service.assessor, notes=service.note_model)
            files = service.settings.models
            service.evidence = {risk: evidence_for(risk, service.assessor, files) for risk in RISKS}
            named = {"note_model": "starter" if kind == "starter" else str(folder)}
            service.settings = service.settings.model_copy(update=named)
        client.application.extensions["source_attributes"] = source_attributes(service)
        page = client.get("/source-attributes")
    return {key: text_of(page, f"//*[@id='{key}']") for key in ("grace_icu", "plos", "note")}


def auroc(accuracy):
    return "{value:.2f} ({low:.2f}\N{EN DASH}{high:.2f})".format_map(accuracy["cohort"]["auroc"])


def counts(accuracy, level):
    [at] = (each for each in accuracy["warnings"] if each["level"] == level)
    caught, events = at["caught"], accuracy["cohort"]["events"]
    return f"caught{caught} missed{events - caught} false alarms{at['warned'] - caught}"


def calibrated(folder, links=(), **accuracy):
    cohort = OPEN["cohort"] | {"name": "Our stays", "stays": 4321, "events": 500}
    local = {"cohort": cohort, "method": "Ours.", "note_model": STARTER}
    local["warnings"] = [{"level": 0.3, "warned": 600, "caught": 222}]
    version = GRACE["model"]["version"]
    model = GRACE["model"] | {"version": f"{version}+1", "calibrated": True, "links": links}
    file = {"provenance": {"recalibrates": version}, "accuracy": local | accuracy, "model": model}
    (folder / "grace_icu.json").write_text(json.dumps(GRACE | file))
    return folder


def test_the_bundled_figures_were_measured_with_the_bundled_starter():
    assert find_note_model("starter").version == STARTER, "run icu-risk train bundled"


def test_each_model_leads_with_its_own_files_figures_and_not_its_authors(tmp_path):
    found = screens(tmp_path)
    for key, file, level in (("grace_icu", GRACE, 0.3), ("plos", PLOS, 0.6)):
        accuracy = file["accuracy"]
        assert auroc(accuracy) in found[key] and counts(accuracy, level) in found[key]
        assert all(group["name"] in found[key] for group in accuracy["weakest"])
        assert "not been calibrated" in found[key]
    assert "0.843" not in found["grace_icu"]
    assert "up to day 7" in found["grace_icu"] and "Day 3" in found["grace_icu"]
    assert "once, at hour 24" in found["plos"]
    assert auroc(OPEN) in found["note"] and auroc(WITHOUT_NOTE) in found["note"]


def test_warnings_are_counted_at_the_sites_level_or_say_which_level_they_are_for(tmp_path):
    found = screens(tmp_path, cards={"mortality_warning": 0.2, "plos_warning": 0.52})
    assert counts(OPEN, 0.2) in found["grace_icu"] and "nearest" not in found["grace_icu"]
    assert counts(PLOS["accuracy"], 0.5) in found["plos"]
    assert "for 50%, the nearest level" in found["plos"]


def test_with_the_note_model_off_the_figures_are_those_without_it(tmp_path):
    found = screens(tmp_path, "none")
    assert auroc(WITHOUT_NOTE) in found["grace_icu"]
    assert counts(WITHOUT_NOTE, 0.3) in found["grace_icu"]
    assert auroc(OPEN) not in " ".join(found.values()) and "Day 3" not in found["grace_icu"]
    assert "No note model is in use" in found["note"] and "AUROC" not in found["note"]


@pytest.mark.parametrize("kind", ["grace-icu", "site"])
def test_another_note_model_does_not_inherit_the_starters_figures(tmp_path, kind):
    found = screens(tmp_path, f"{kind}-1234", kind)
    for key in ("grace_icu", "note"):
        assert "AUROC" not in found[key] and "No figures are recorded" in found[key]
    assert "caught" not in found["grace_icu"]
    assert auroc(PLOS["accuracy"]) in found["plos"]


def test_a_sites_note_model_has_the_figures_of_its_own_training(tmp_path):
    figures = {"with_note": {"auroc": {"value": 0.88}}, "without_note": {"auroc": {"value": 0.66}}}
    made = {"measured_on": {"stays": 900, "deaths": 120}, "figures": figures}
    write_manifest(tmp_path, Manifest(kind="site"), made)
    note = screens(tmp_path, "site-1234", "site")["note"]
    assert "with it: held-out stays 900 (120) 0.88" in note and "0.66" in note


def test_a_calibration_comes_first_and_alone_says_what_warnings_do(tmp_path):
    found = screens(tmp_path, models=calibrated(tmp_path))["grace_icu"]
    assert found.index("Here: Our stays 4,321") < found.index("Open data, before recalibration")
    assert "caught222 missed278 false alarms378" in found
    assert "once, at hour 24" in found and "Day 3" not in found


def test_a_calibration_made_with_a_note_model_that_is_now_off_is_not_quoted(tmp_path):
    found = screens(tmp_path, "none", models=calibrated(tmp_path))["grace_icu"]
    assert "4,321" not in found and "caught" not in found
    assert "This hospital's figures are left out" in found


def test_a_sites_links_say_for_whom_and_for_how_long(tmp_path):
    link = {"slope": 0.07, "calibrated": True}
    links = [link | {"intercepts": {2: -8, 3: -8}}]
    links += [link | {"group": ["under_65"], "intercepts": {1: -8}}]
    found = screens(tmp_path, models=calibrated(tmp_path, links))["grace_icu"]
    assert "extended it to those who are under 65" in found
    assert "up to day 3" in found and "not calibrated" not in found


def test_a_folder_with_no_mortality_file_claims_no_later_days(tmp_path):
    (tmp_path / "plos.json").write_text(json.dumps(PLOS))
    found = screens(tmp_path, models=tmp_path)
    assert auroc(OPEN) in found["grace_icu"] and "Day 3" not in found["grace_icu"]
    assert "before recalibration" not in found["plos"]


def test_a_folder_from_release_0_2_has_its_held_out_figures_and_no_one_elses_warnings(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "released" / "0.2.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "models" / "grace_icu.json").unlink()  # it would need the note model to be loaded
    plos = screens(tmp_path, models=tmp_path / "models")["plos"]
    assert "Its own file: Held-out stays 1,282 (459) 0.77 (0.74" in plos
    assert "caught" not in plos and "not been calibrated" in plos
    with hospital_in(tmp_path, models=tmp_path / "models") as hospital:
        _, explanation = hospital.open(chart_of())
    assert "AUROC 0.77 (95 % CI 0.74 to 0.80)" in text_of(explanation, "//*[@id='models']")
