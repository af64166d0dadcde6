"""The synthetic ward as FHIR R4, with fixed ids and dates that count back from now."""

import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any, TypeAlias

from cds_service.demo.cases import Course, DemoCase, Hours, Measure, cases, measures
from scoring.errors import InputError

ResourceJson: TypeAlias = dict[str, Any]
_Row: TypeAlias = tuple[str, str, float, ResourceJson]
"""An Observation's name, category, hour of the day and content."""

CENSUS = "List/synthetic-ward"
LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"
HL7 = "http://terminology.hl7.org/CodeSystem/"
TEST_DATA = {"system": f"{HL7}v3-ActReason", "code": "HTEST", "display": "test health data"}
SYNTHETIC = "urn:icu-risk:synthetic"
HOURS_IN_EMERGENCY = 3
PRIORITIES = {"emergency": "EM", "elective": "EL"}
FINDINGS = {
    "full": ("304252001", "For resuscitation"),
    "limited": ("304253006", "Not for resuscitation"),
    "comfort": ("133918004", "Comfort measures"),
    "bed": ("160685001", "Bed-ridden"),
    "chair": ("160684002", "Confined to chair"),
    "invasive": ("1258985005", "Invasive mechanical ventilation"),
    "non-invasive": ("428311008", "Noninvasive ventilation"),
}


def patients(now: datetime) -> dict[str, list[ResourceJson]]:
    """Each patient's whole record, by their id."""
    return {patient: _Record(patient, case, now).resources() for patient, case in cases().items()}


def census() -> ResourceJson:
    entries = [{"item": {"reference": f"Patient/{patient}"}} for patient in cases()]
    return _resource(CENSUS, status="current", mode="working", title="Synthetic ICU", entry=entries)


def transaction(resources: Sequence[ResourceJson]) -> ResourceJson:
    """PUT keeps the ids, so loading the ward again only moves its dates."""
    entries = [{"resource": r, "request": {"method": "PUT", "url": address(r)}} for r in resources]
    return {"resourceType": "Bundle", "type": "transaction", "entry": entries}


def address(resource: ResourceJson) -> str:
    return f"{resource['resourceType']}/{resource['id']}"


def export(folder: Path, now: datetime) -> list[Path]:
    """A Bundle for each patient, then the census, whose file sorts last since it refers to them."""
    records = patients(now) | {"synthetic-ward": [census()]}
    made = {"timestamp": now.isoformat(timespec="seconds")}  # it shows that hour 24 has passed
    bundles = {folder / f"{name}.json": transaction(each) | made for name, each in records.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, bundle in bundles.items():
            path.write_text(json.dumps(bundle, indent=1), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error
    return list(bundles)


class _Record:
    def __init__(self, patient: str, case: DemoCase, now: datetime) -> None:
        self.patient, self.case = patient, case
        on_the_minute = now.astimezone(UTC).replace(second=0, microsecond=0)
        self.start = on_the_minute - timedelta(hours=case.hours_in_icu)

    def resources(self) -> list[ResourceJson]:
        parts = (self._stay, self._conditions, self._observations, self._care, self._documents)
        return [resource for part in parts for resource in part()]

    def _at(self, hour: float) -> str:
        return (self.start + timedelta(minutes=round(60 * hour))).isoformat()

    def _about(self, kind: str, name: str, **fields: Any) -> ResourceJson:
        subject = {"reference": f"Patient/{self.patient}"}
        return _resource(
            f"{kind}/{self.patient}-{name}".replace("_", "-"), subject=subject, **fields
        )

    def _link(self, encounter: str) -> ResourceJson:
        return {"reference": f"Encounter/{self.patient}-{encounter}"}

    def _stay(self) -> Iterator[ResourceJson]:
        case, bed = self.case, self.patient[-2:]
        born = date(self.start.year - case.age, self.start.month, 1) - timedelta(days=100)
        record_number = {"type": _concept(f"{HL7}v2-0203", "MR"), "value": f"SYN-{bed}"}
        yield _resource(
            f"Patient/{self.patient}",
            identifier=[{"system": SYNTHETIC, **record_number}],
            name=[{"given": ["Synthetic"], "family": f"Patient {bed}"}],
            gender=case.gender,
            birthDate=born.isoformat(),
        )
        unit = f"Location/synthetic-{case.unit.lower().replace(' ', '-')}"
        yield _resource(unit, name=case.unit, type=[_concept(f"{HL7}v3-RoleCode", "ICU")])
        in_bed = f"Location/synthetic-bed-{bed}"
        yield _resource(
            in_bed,
            name=f"Bed {int(bed)}",
            physicalType=_concept(f"{HL7}location-physical-type", "bd"),
            partOf={"reference": unit},
        )
        inpatient = {
            "status": "in-progress",
            "class": {"system": f"{HL7}v3-ActCode", "code": "IMP"},
        }
        priority = PRIORITIES.get(case.admission)
        yield self._about(
            "Encounter",
            "admission",
            **inpatient,
            priority=priority and _concept(f"{HL7}v3-ActPriority", priority),
            serviceType=case.service
            and _concept(SYNTHETIC, case.service.lower().replace(" ", "-"), case.service),
            period={"start": self._at(-HOURS_IN_EMERGENCY)},
        )
        yield self._about(
            "Encounter",
            "icu",
            **inpatient,
            partOf=self._link("admission"),
            period={"start": self._at(0)},
            location=[
                {"location": {"reference": unit, "display": case.unit}},
                {"location": {"reference": in_bed, "display": f"Bed {int(bed)}"}},
            ],
        )

    def _conditions(self) -> Iterator[ResourceJson]:
        for code, text in (self.case.history | self.case.diagnoses).items():
            acute = code in self.case.diagnoses
            category = "encounter-diagnosis" if acute else "problem-list-item"
            yield self._about(
                "Condition",
                code.lower(),
                clinicalStatus=_concept(f"{HL7}condition-clinical", "active"),
                category=[_concept(f"{HL7}condition-category", category)],
                code=_concept("http://hl7.org/fhir/sid/icd-10-cm", code, text),
                encounter=self._link("admission") if acute else None,
                recordedDate=self._at(1 if acute else -24 * 500),
            )

    def _observations(self) -> Iterator[ResourceJson]:
        for day, course in enumerate((self.case.course, *self.case.later_days)):
            suffix = f"-day-{day + 1}" if day else ""
            for name, category, hour, result in (*self._measured(course, suffix), *self._seen(day)):
                if 24 * day + hour <= self.case.hours_in_icu:
                    yield self._observation(name + suffix, category, 24 * day + hour, result)

    def _measured(self, course: Course, seed: str) -> Iterator[_Row]:
        charted = {
            name: list(_charted(values, measures()[name], Random(self.patient + name + seed)))
            for name, values in course.items()
        }
        diastolic = dict(charted.pop("diastolic"))
        for name, readings in charted.items():
            for number, (hour, value) in enumerate(readings):
                result = _result(name, value)
                if name == "systolic":
                    panel = _concept(LOINC, "85354-9", "Blood pressure")
                    parts = [result, _result("diastolic", diastolic[hour])]
                    result = {"code": panel, "component": parts}
                yield f"{name}-{number}", measures()[name].category, hour, result

    def _seen(self, day: int) -> Iterator[_Row]:
        """Yield the rows that a nurse charts once a day."""
        case, support = self.case, self.case.ventilation
        for name, question, answer in (
            ("code-status", _concept(SNOMED, "304251008", "Code status"), case.code_status),
            ("activity", {"text": "Activity"}, case.activity),
        ):
            if answer:
                finding = _concept(SNOMED, *FINDINGS[answer])
                yield name, "survey", 2, {"code": question, "valueCodeableConcept": finding}
        if case.code_status and not (support and support.includes_day(day)):
            device = {"code": _concept(LOINC, "107117-4", "Method of oxygen delivery")}
            yield "oxygen", "exam", 1, device | {"valueString": "Nasal cannula"}

    def _observation(
        self, name: str, category: str, hour: float, result: ResourceJson
    ) -> ResourceJson:
        return self._about(
            "Observation",
            name,
            status="final",
            category=[_concept(f"{HL7}observation-category", category)],
            encounter=self._link("icu"),
            effectiveDateTime=self._at(hour),
            **result,
        )

    def _care(self) -> Iterator[ResourceJson]:
        case = self.case
        if support := case.ventilation:
            yield self._about(
                "Procedure",
                "ventilation",
                status="completed" if support.to_hour else "in-progress",
                code=_concept(SNOMED, *FINDINGS[support.kind]),
                performedPeriod=self._period(support),
            )
        if case.code_status:  # in every record but the thin one, this shows that infusions arrive
            fluid, rate = {"text": "Sodium chloride 0.9 %"}, _quantity(50, "mL/h")
            for hour in range(0, int(case.hours_in_icu), 24):
                bag = Hours(from_hour=hour, to_hour=min(hour + 24, case.hours_in_icu))
                yield self._infusion(f"fluid-{hour}", fluid, rate, bag)
        if case.norepinephrine:
            drug = _concept("http://www.nlm.nih.gov/research/umls/rxnorm", "7512", "Norepinephrine")
            rate = _quantity(case.norepinephrine, "ug/kg/min")
            yield self._infusion("norepinephrine", drug, rate, case.norepinephrine_hours)

    def _infusion(
        self,
        name: str,
        drug: ResourceJson,
        rate: ResourceJson,
        hours: Hours,
    ) -> ResourceJson:
        return self._about(
            "MedicationAdministration",
            name,
            status="completed" if hours.to_hour else "in-progress",
            medicationCodeableConcept=drug,
            effectivePeriod=self._period(hours),
            dosage={"rateQuantity": rate},
        )

    def _period(self, hours: Hours) -> ResourceJson:
        ended = {"end": self._at(hours.to_hour)} if hours.to_hour else {}
        return {"start": self._at(hours.from_hour), **ended}

    def _documents(self) -> Iterator[ResourceJson]:
        for number, medication in enumerate(self.case.home_medications):
            yield self._about(
                "MedicationStatement",
                f"home-{number}",
                status="active",
                medicationCodeableConcept={"text": medication},
                effectivePeriod={"start": self._at(-24 * 500)},
                dateAsserted=self._at(0),
            )
        if self.case.note:
            text = f"SYNTHETIC NOTE: this patient does not exist.\n\n{self.case.note}"
            data = b64encode(text.encode()).decode()
            us_core = "http://hl7.org/fhir/us/core/CodeSystem/us-core-documentreference-category"
            yield self._about(
                "DocumentReference",
                "admission-note",
                status="current",
                type=_concept(LOINC, "34117-2", "History and physical note"),
                category=[_concept(us_core, "clinical-note")],
                date=self._at(1.5),
                context={"encounter": [self._link("admission")]},
                content=[
                    {"attachment": {"contentType": "text/plain; charset=utf-8", "data": data}}
                ],
            )


def _charted(
    course: Sequence[float], measure: Measure, random: Random
) -> Iterator[tuple[float, float]]:
    """Hours since admission, with the value then."""
    steps = len(course) - 1
    if not measure.every_hours:
        yield from ((0.5 + 21 * n / max(steps, 1), value) for n, value in enumerate(course))
        return
    for hour in range(0, 24, measure.every_hours):
        step, along = divmod(steps * hour / 24, 1)
        before, after = course[int(step)], course[int(step) + 1]
        value = before + along * (after - before) + measure.noise * (2 * random.random() - 1)
        yield hour + 0.5, round(value, measure.decimals)


def _resource(path: str, **fields: Any) -> ResourceJson:
    kind, _, name = path.partition("/")
    given = {field: value for field, value in fields.items() if value is not None}
    return {"resourceType": kind, "id": name, "meta": {"security": [TEST_DATA]}, **given}


def _concept(system: str, code: str, text: str = "") -> ResourceJson:
    return {"coding": [{"system": system, "code": code}], **({"text": text} if text else {})}


def _quantity(value: float, unit: str) -> ResourceJson:
    return {"value": value, "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}


def _result(name: str, value: float) -> ResourceJson:
    measure = measures()[name]
    code = _concept(LOINC, measure.loinc, measure.text)
    return {"code": code, "valueQuantity": _quantity(value, measure.unit)}
