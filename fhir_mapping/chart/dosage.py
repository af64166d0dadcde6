"""An infusion's rate, wherever a MedicationAdministration keeps it."""

import re
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from fhir_mapping.r4.datatypes import CodeableConcept, Quantity, Ratio
from fhir_mapping.r4.resources import Dosage, Medication

PER_TIME = re.compile(r"g/.*(min|h)", re.IGNORECASE)
_MASS = re.compile(r"(?:m|mc|u|µ|μ|n)g", re.IGNORECASE)
_VOLUME_RATE = re.compile(r"ml(/(?:h|hr|hour|min))", re.IGNORECASE)
_WRITTEN_RATE = re.compile(
    r"(?<![\d.,])(\d*\.?\d+|\d+,\d\d?) ?((?:m|mc|u|µ|μ|n)g(?:/kg)?/(?:min|hr?)|ml/hr?)\b",
    re.IGNORECASE,
)
_NOT_THE_RATE_GIVEN = re.compile(
    r"titrat|max|up to|start|initia|\d ?(-|–|to) ?[\d.]", re.IGNORECASE
)
_CONTINUOUS = re.compile(r"infus|drip|gtt|contin|titrat|perfusor|(/|per )(min|h)", re.IGNORECASE)
_BOLUS = re.compile(r"bolus|push|\bivp\b", re.IGNORECASE)
_LONGEST_TEXT = 500
_SMALLEST_SYRINGE_ML = 20
"""A strength per less than this may be the vial's, before it was diluted."""


class Amount(NamedTuple):
    value: float
    unit: str

    def __str__(self) -> str:
        return f"{self.value:g} {self.unit}".strip()


def stated_rate(dosage: Dosage, lasted: timedelta | None = None) -> Amount | None:
    """Return the first that is given: a rate, one in the text, or the dose over the time taken.

    Some charts give the drug's rate as the dose, and the pump's mL/h as the rate.
    """
    dose = _amount(dosage.dose)
    if dose and PER_TIME.search(dose.unit):
        return dose
    if rate := _per(dosage.rate_ratio) or _amount(dosage.rate_quantity) or _written(dosage):
        return rate
    if dose and dose.value and lasted:
        return Amount(dose.value / (lasted / timedelta(hours=1)), f"{dose.unit}/h")
    return None


def by_mass(
    rate: Amount, product: Medication, is_the_drug: Callable[[CodeableConcept], bool]
) -> Amount:
    """Work out a pump's mL/h from the strength of the bag, as Oracle Health gives the two."""
    pumped = _VOLUME_RATE.fullmatch(rate.unit)
    strengths = [(each.item, each.strength) for each in product.ingredient if each.strength]
    volumes = {_amount(strength.denominator) for _, strength in strengths}
    masses = [_amount(strength.numerator) for item, strength in strengths if is_the_drug(item)]
    if not pumped or len(volumes) != 1 or len(masses) != 1:
        return rate
    [volume], [mass] = volumes, masses
    if not (volume and mass and volume.unit.lower() == "ml" and _MASS.fullmatch(mass.unit)):
        return rate
    if volume.value <= 0 or (volume.value < _SMALLEST_SYRINGE_ML and _is_undiluted(mass, volume)):
        return rate
    return Amount(rate.value * mass.value / volume.value, mass.unit + pumped[1])


def is_called_continuous(dosage: Dosage) -> bool:
    return bool(_CONTINUOUS.search(_words(dosage))) and not is_called_a_bolus(dosage)


def is_called_a_bolus(dosage: Dosage) -> bool:
    return bool(_BOLUS.search(_words(dosage)))


def _is_undiluted(mass: Amount, volume: Amount) -> bool:
    return mass.value / volume.value >= (1 if mass.unit.lower() == "mg" else 1000)


def _words(dosage: Dosage) -> str:
    return " ".join((dosage.text, *dosage.method.wordings, *dosage.route.wordings))[:_LONGEST_TEXT]


def _written(dosage: Dosage) -> Amount | None:
    """An order's range, or its starting rate, is not the rate that was given."""
    text = dosage.text[:_LONGEST_TEXT]
    if "/" not in text:
        return None
    rates = [Amount(float(n.replace(",", ".")), unit) for n, unit in _WRITTEN_RATE.findall(text)]
    rates = [rate for rate in rates if PER_TIME.search(rate.unit)] or rates
    return rates[0] if len(rates) == 1 and not _NOT_THE_RATE_GIVEN.search(text) else None


def _per(ratio: Ratio | None) -> Amount | None:
    amount, per = ratio and _amount(ratio.numerator), ratio and (ratio.denominator.value or 1.0)
    if ratio and amount and isinstance(per, float):
        return Amount(amount.value / per, f"{amount.unit}/{_unit(ratio.denominator)}")
    return None


def _amount(quantity: Quantity | None) -> Amount | None:
    if quantity and isinstance(quantity.value, float):
        return Amount(quantity.value, _unit(quantity))
    return None


def _unit(quantity: Quantity) -> str:
    """Vendors put their own numeric ids in `code`."""
    return quantity.unit if quantity.code.isdecimal() else quantity.code or quantity.unit
