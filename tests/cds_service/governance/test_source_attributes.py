import json

import pytest

from scoring.errors import InputError
from scoring.model_folder import BUNDLED
from tests.ehr import service_client

BUNDLED_PLOS = json.loads((BUNDLED / "plos.json").read_text())


def answers(folder, **settings):
    with service_client(folder, **settings) as client:
        models = client.get("/source-attributes.json").json["models"]
    return {m["key"]: {a["number"]: a["answer"] for a in m["attributes"]} for m in models}


def site_plos(folder, **provenance):
    """Synthetic figures, in a file that is otherwise the bundled one."""
    made = {"made": "2027-03-01", "stays": 4321, "events": 765, "held_out": {"auroc": 0.612}}
    model = BUNDLED_PLOS["model"] | {"version": "site-1", "calibrated": True}
    file = BUNDLED_PLOS | {"provenance": made | provenance, "model": model, "accuracy": None}
    (folder / "plos.json").write_text(json.dumps(file))
    return folder


def test_each_risk_has_the_rules_31_attributes_with_its_files_figures(tmp_path):
    found = answers(tmp_path)
    for key in ("grace_icu", "plos"):
        sections = [number.split(".")[0] for number in found[key]]
        assert [sections.count(str(n)) for n in range(1, 10)] == [4, 4, 2, 4, 2, 4, 5, 4, 2]
        assert all(found[key].values())
        assert "not been calibrated" in found[key]["8.ii"]
    assert f"{BUNDLED_PLOS['provenance']['stays']:,} stays" in found["plos"]["7.i"]
    assert BUNDLED_PLOS["model"]["version"] in found["plos"]["1.iii"]
    assert "shock index" in found["grace_icu"]["4.ii"]


def test_a_recalibration_adds_local_figures_to_the_bundled_models_history(tmp_path):
    models = site_plos(tmp_path, recalibrates=BUNDLED_PLOS["model"]["version"])
    plos = answers(tmp_path, models=models)["plos"]
    assert "4,321 stays with 765 events" in plos["8.ii"] and "AUROC 0.61" in plos["8.ii"]
    assert "eICU" in plos["4.i"] and "4,321" not in plos["7.i"]


def test_a_hospitals_own_model_does_not_inherit_the_bundled_ones_evidence(tmp_path):
    found = answers(tmp_path, models=site_plos(tmp_path))
    assert not [text for text in found["plos"].values() if "eICU" in text or "MIMIC" in text]
    assert "4,321" in found["plos"]["7.i"]
    assert "MIMIC" in found["grace_icu"]["4.i"]


def test_the_page_is_open_in_silent_mode_and_shows_a_hospitals_words_as_text(tmp_path):
    added = {"8.i": "Monthly, by <b>Quality</b>", "plos.8.i": "Weekly"}
    with service_client(tmp_path, mode="silent", source_attributes=added) as client:
        page = client.get("/source-attributes").text
    assert (page.count("by &lt;b&gt;Quality"), page.count("Weekly")) == (1, 1)
    assert "no claim of certification" in page


def test_an_answer_to_no_attribute_stops_the_start(tmp_path):
    with pytest.raises(InputError, match="is no attribute"):
        answers(tmp_path, source_attributes={"10.i": "?"})
