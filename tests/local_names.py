"""The MIMIC-IV demo on FHIR as a hospital that nobody has mapped would send it.

A table of names is a CSV file with the columns `item` (MIMIC's id) and `name`. `local_names.csv`
is one, in the style of Epic's flowsheets; the others are in the styles of MEDITECH and of a British
unit. All are model-written. Every flowsheet row loses its code, and so does any laboratory item in
the table. A row that the table leaves out keeps MIMIC's own label.
"""

import csv
import gzip
from pathlib import Path

import msgspec

from fhir_mapping.terminology.concepts import codes_in
from tests.parts import open_data

LOCAL = "urn:example:flowsheet"
EPIC_STYLE = Path(__file__).with_suffix(".csv")
_FLOWSHEETS = ("ObservationChartevents", "ObservationOutputevents")
# No ICU Procedures: they would show the ventilation that the flowsheet alone should.
_OTHERS = (
    *("Patient", "Location", "Encounter", "EncounterICU", "EncounterED", "Condition"),
    *("ObservationLabevents", "MedicationAdministrationICU"),
)
# The demo gives a ventilator's mode as a number on MIMIC's own list. A hospital sends words.
_MODE_WORDS = {
    "unspecified": "AC",
    "usually-mask": "CPAP",
    "non-invasive": "NIV",
    "none": "Standby",
}
_MODE_LISTS = {"223849": "mimic-mode", "229314": "mimic-hamilton-mode"}


def read_names(path=EPIC_STYLE):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {row["item"]: row["name"] for row in csv.DictReader(file)}


def demo_resources(names=None, patients=None):
    """Yield the demo's resources: as coded or, given `names`, renamed. `patients` are ids."""
    folder = open_data("mimic-iv-fhir-demo") / "fhir"
    for part in (*_OTHERS, *_FLOWSHEETS):
        with gzip.open(folder / f"Mimic{part}.ndjson.gz", "rt") as lines:
            for line in lines:
                if patients and part != "Location" and not any(id_ in line for id_ in patients):
                    continue
                resource = msgspec.json.decode(line)
                if names is not None and resource["resourceType"] == "Observation":
                    resource = renamed(resource, names, is_flowsheet=part in _FLOWSHEETS)
                yield resource


def write_demo(path, names=None, patients=None):
    """Write `demo_resources` as one NDJSON file, and return its path."""
    with Path(path).open("wb") as file:
        file.writelines(msgspec.json.encode(r) + b"\n" for r in demo_resources(names, patients))
    return path


def renamed(observation, names, is_flowsheet=True):
    [coding] = observation["code"]["coding"]
    item = coding["code"]
    if not is_flowsheet and item not in names:
        return observation
    name = names.get(item, coding["display"])
    local = {"coding": [{"system": LOCAL, "code": f"9{item}", "display": name}], "text": name}
    observation = observation | {"code": local}
    if item in _MODE_LISTS and "valueQuantity" in observation:
        number = f"{observation.pop('valueQuantity')['value']:g}"
        mode = codes_in(_MODE_LISTS[item]).get(number)
        observation["valueString"] = _MODE_WORDS[mode.answer] if mode else f"Mode {number}"
    return observation


def verdicts(coded, local):
    """Yield how each risk of the coded results fares in the local ones. Both are `score`'s JSON."""
    by_stay = {result["encounter"]: result for result in local}
    for result in coded:
        for risk in ("grace_icu", "plos"):
            if result[risk]["status"] == "scored":
                found = by_stay[result["encounter"]][risk]
                yield (result["encounter"], risk), verdict(result[risk]["risk"], found)


def verdict(truth, found):
    if found["status"] != "scored":
        return "no number"
    if abs(found["risk"] - truth) <= 0.03:
        return "close"
    doubt = found.get("doubt") or {"low": 1, "high": 0}
    return "covered" if doubt["low"] - 1e-3 <= truth <= doubt["high"] + 1e-3 else "wrong"
