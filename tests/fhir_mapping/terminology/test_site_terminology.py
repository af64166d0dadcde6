import json
import pickle

import pytest
from pydantic import ValidationError

from fhir_mapping.live import queries
from fhir_mapping.site import Site
from scoring.errors import InputError
from scoring.features import day_features
from tests.resources import LOINC, chart_of, coded, observation, resource

LOCAL = "urn:oid:1.2.3"


def written(folder, name, content):
    path = folder / name
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def features(site, *resources):
    return {
        name: found.value for name, found in day_features(chart_of(*resources, site=site)).items()
    }


@pytest.mark.parametrize(
    "text",
    [
        f"system,code,concept,unit\n{LOCAL},LAC,lactate,mg/dL\n{LOCAL},X,,\n",
        f"\ufeffMap\r\n\r\nCode;System;Unit;Concept;Why\r\nLAC; {LOCAL};mg/dl;Lactate;\r\n;;;;",
        f"system\tcode\tconcept\n{LOCAL}\tLAC\t14118-4\n",
    ],
)
def test_csv_map_as_people_save_it(tmp_path, text):
    site = Site(code_map=written(tmp_path, "map.csv", text))
    site = pickle.loads(pickle.dumps(site))
    assert features(site, observation(coded(LOCAL, "LAC"), 18.016))["lactate_max"] == 2


def test_a_mapped_wording_is_never_sent_to_a_server_as_a_code(tmp_path):
    text = "system,code,concept\nwording:code_status,tier b,code_status:limited"
    site = Site(code_map=written(tmp_path, "map.csv", text))
    assert queries.for_chart(site) == queries.for_chart(Site())


def test_newer_codes_and_units_are_read():
    found = features(
        Site(),
        observation("30241-4", 18.016, "mg/dL"),
        observation("77139-4", 131, "mmol/L"),
        observation("77140-2", 176.8, "umol/L"),
        observation("77136-0", 10, "mmol/L"),
        observation("71835-3", 0.6, "1"),
        observation("8310-5", 311.15, "K"),
    )
    expected = {"lactate": 2, "sodium": 131, "creatinine": 2, "bun": 28.01, "fio2": 60}
    assert {name: found[f"{name}_max"] for name in expected} == expected
    assert found["temperature_max"] == 38


def test_map_covers_answers_bare_text_and_overrides(tmp_path):
    lines = [
        "system,code,concept",
        f"{LOCAL},E,gcs_eye",
        f"{LOCAL},e3,score:3",
        f"{LOCAL},R2,code_status:limited",
        ",Puls,heart rate",
        "loinc,2524-7,ignore",
    ]
    found = features(
        Site(code_map=written(tmp_path, "map.csv", "\n".join(lines))),
        observation(coded(LOCAL, "E"), coded(LOCAL, "e3")),
        resource("Flag", status="active", code=coded(LOCAL, "R2")),
        observation({"text": "Puls"}, 70),
        observation("2524-7", 3),
    )
    assert (found["gcs_eye_min"], found["code_status_limited"], found["heart_rate_min"]) == (
        3,
        1,
        70,
    )
    assert "lactate_max" not in found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("code,concept\nA,lactate", "no header row with the columns system, code, concept"),
        ("system,code,concept\ns,A,lactat", "line 2: lactat is not .* did you mean lactate"),
        ("system,code,concept,unit\ns,A,lactate,kg", "line 2: kg is not a known unit of lactate"),
        ("system,code,concept\ns,A,lactate\ns,A,bun", "line 3: A is mapped twice"),
        ("system,code,concept\nwording:gcs_eye,up,score:5", "one of score:1, .* score:4, ignore"),
        ("system,code,concept\nwording:mood,up,ignore", "line 2: mood is not an input"),
        ("system,code,concept\nwording:gcs,Up,score:3\nwording:gcs,UP,score:4", "mapped twice"),
        ("system,code,concept\ns,A,B,lactate", "line 2: more cells"),
    ],
)
def test_bad_map_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(InputError, match=f"map.csv.*{message}"):
        Site(code_map=written(tmp_path, "map.csv", text))


def test_concept_map_uses_only_targets_that_hold(tmp_path):
    targets = {"A": ("2524-7", "equivalent"), "B": ("8867-4", "disjoint"), "C": ("1-8", "equal")}
    elements = [
        {"code": code, "target": [{"code": target, "equivalence": equivalence}]}
        for code, (target, equivalence) in targets.items()
    ]
    group = {"source": LOCAL, "target": LOINC, "element": elements}
    path = written(tmp_path, "map.json", {"resourceType": "ConceptMap", "group": [group]})
    given = [observation(coded(LOCAL, code), 5) for code in targets]
    assert list(chart_of(*given, site=Site(code_map=path)).readings) == ["lactate"]


def value_set(**fields):
    return {"resourceType": "ValueSet"} | fields


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("set.csv", f"system,code\n{LOCAL},CA"),
        ("set.json", value_set(expansion={"contains": [{"system": LOCAL, "code": "CA"}]})),
        (
            "set.json",
            value_set(compose={"include": [{"system": LOCAL, "concept": [{"code": "CA"}]}]}),
        ),
    ],
)
def test_value_set_adds_to_a_category(tmp_path, name, content):
    site = Site(value_sets={"malignant_cancer": written(tmp_path, name, content)})
    assert features(site, resource("Condition", code=coded(LOCAL, "CA")))["charlson_diseases"] == 2


def test_value_set_that_cannot_be_used_is_refused(tmp_path):
    by_rule = value_set(compose={"include": [{"system": LOCAL, "filter": [{"op": "is-a"}]}]})
    path = written(tmp_path, "set.json", by_rule)
    with pytest.raises(InputError, match="export it with its expansion"):
        Site(value_sets={"dementia": path})
    with pytest.raises(ValidationError, match="cancer is not one of the diagnosis categories"):
        Site(value_sets={"cancer": path})
