"""What the prolonged-stay model may read, grouped into the quantities that a clinician names.

Monitored signs enter as means and last values, because a day's extremes grow with how often a site
charts. A test that was not done counts as normal, as in SAPS II; no input says that it is absent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from itertools import combinations
from operator import sub, truediv
from typing import TypeAlias

from scoring.features import Features


class Block(StrEnum):
    """Inputs whose silence cannot be read as normal. The model is also fitted without each."""

    VENTILATION = "ventilation"
    VASOPRESSORS = "vasopressors"
    URINE = "urine"
    CONDITIONS = "conditions"
    GCS = "gcs"


Mask: TypeAlias = tuple[Block, ...]
"""Some of the blocks, in the order above."""
MASKS = tuple(mask for size in range(len(Block) + 1) for mask in combinations(Block, size))


class Effect(IntEnum):
    """What an abnormal value is expected to do to the length of stay."""

    SHORTENS = -1
    EITHER = 0
    LENGTHENS = 1


@dataclass(frozen=True)
class Input:
    """`knots` run from the edge of normal to the value past which nothing more is added."""

    name: str
    phrase: str
    knots: tuple[float, ...] = (0, 1)
    effect: Effect = Effect.LENGTHENS
    derived: tuple[Callable[[float, float], float], str, str] | None = None

    @property
    def normal(self) -> float:
        return self.knots[0]

    @property
    def direction(self) -> int:
        return 1 if self.knots[-1] > self.normal else -1

    def abnormal(self, value: float) -> bool:
        return (value - self.normal) * self.direction > 0

    def taken(self, value: float | None) -> float:
        """All normal values are alike to the model, and so is one that was not measured."""
        return value if value is not None and self.abnormal(value) else self.normal

    def read(self, features: Features) -> float | None:
        if self.derived is None:
            return features[self.name].value if self.name in features else None
        combine, first, second = self.derived
        if first in features and second in features and features[second].value:
            return round(combine(features[first].value, features[second].value), 2)
        return None


@dataclass(frozen=True)
class Quantity:
    """`otherwise` is the finding when no yes-or-no input holds."""

    label: str
    inputs: tuple[Input, ...]
    block: Block | None = None
    otherwise: str | None = None
    main: bool = False
    """Its absence is worth a line on the card."""


def _body_mass_index(weight_kg: float, height_cm: float) -> float:
    return weight_kg / (height_cm / 100) ** 2


# fmt: off
QUANTITIES = (
    Quantity("Ventilation", (
        Input("invasive_ventilation_at_24h", "still invasively ventilated at 24 h"),
        Input("ventilation_at_24h", "still on a ventilator at 24 h"),
        Input("invasive_ventilation", "invasively ventilated on day 1"),
        Input("ventilation", "on a ventilator on day 1"),
    ), Block.VENTILATION, "none found", main=True),
    Quantity("Vasoactive drugs", (
        Input("vasopressor_at_24h", "still running at 24 h"),
        Input("vasopressor", "given on day 1"),
    ), Block.VASOPRESSORS, "none found", main=True),
    Quantity("Renal replacement", (Input("crrt", "continuous, on day 1"),), None, "none found"),
    Quantity("GCS", (
        Input("gcs_min", "lowest {:.0f}", (15, 13, 8, 3)),
        Input("gcs_last", "latest {:.0f}", (15, 13, 8, 3)),
        Input("gcs_fall", "down {:.0f} since the first", (0, 4),
              derived=(sub, "gcs_first", "gcs_last")),
    ), Block.GCS, main=True),
    Quantity("Oxygenation", (
        Input("pf_ratio_min", "lowest PaO2/FiO2 {:.0f} mmHg", (400, 200, 100)),
        Input("fio2_last", "latest FiO2 {:.0f} %", (21, 40, 80)),
        Input("spo2_mean", "mean SpO2 {:.0f} %", (95, 90)),
    )),
    Quantity("PaCO2", (Input("paco2_max", "highest {:.0f} mmHg", (45, 70)),)),
    Quantity("Respiratory rate", (
        Input("respiratory_rate_mean", "mean {:.0f}/min", (20, 30)),
        Input("respiratory_rate_last", "latest {:.0f}/min", (20, 35)),
    ), main=True),
    Quantity("Heart rate", (
        Input("heart_rate_mean", "mean {:.0f}/min", (90, 120)),
        Input("heart_rate_last", "latest {:.0f}/min", (90, 130)),
    ), main=True),
    Quantity("Blood pressure", (
        Input("map_mean", "mean arterial {:.0f} mmHg", (70, 60)),
        Input("systolic_mean", "mean systolic {:.0f} mmHg", (140, 170)),
    ), main=True),
    Quantity("Shock index", (
        Input("shock_index", "{:.2f}", (0.7, 1.1),
              derived=(truediv, "heart_rate_mean", "systolic_mean")),
    )),
    Quantity("Temperature", (
        Input("temperature_max", "highest {:.1f} °C", (37.5, 39)),
        Input("temperature_min", "lowest {:.1f} °C", (36, 34)),
    ), main=True),
    Quantity("Lactate", (
        Input("lactate_max", "highest {:.1f} mmol/L", (2, 4, 10)),
        Input("lactate_last", "latest {:.1f} mmol/L", (2, 5)),
    )),
    Quantity("Bicarbonate", (
        Input("bicarbonate_min", "lowest {:.0f} mmol/L", (22, 12)),
        Input("bicarbonate_max", "highest {:.0f} mmol/L", (29, 38)),
    )),
    Quantity("Urine output", (
        Input("urine_ml", "{:.0f} mL in 24 h", (1000, 200)),
    ), Block.URINE, main=True),
    Quantity("Urea nitrogen", (Input("bun_max", "highest {:.0f} mg/dL", (20, 40, 90)),), main=True),
    Quantity("Creatinine", (
        Input("creatinine_max", "highest {:.1f} mg/dL", (1.2, 3)),
        Input("creatinine_rise", "up {:.1f} mg/dL since the first", (0.2, 1),
              derived=(sub, "creatinine_last", "creatinine_first")),
    )),
    Quantity("Sodium", (
        Input("sodium_min", "lowest {:.0f} mmol/L", (135, 120)),
        Input("sodium_max", "highest {:.0f} mmol/L", (145, 155)),
    )),
    Quantity("Potassium", (
        Input("potassium_min", "lowest {:.1f} mmol/L", (3.5, 2.8)),
        Input("potassium_max", "highest {:.1f} mmol/L", (5, 6.5)),
    )),
    Quantity("Glucose", (Input("glucose_last", "latest {:.0f} mg/dL", (140, 250)),)),
    Quantity("Bilirubin", (Input("bilirubin_max", "highest {:.1f} mg/dL", (1.2, 6)),)),
    Quantity("Albumin", (Input("albumin_min", "lowest {:.1f} g/dL", (3.5, 2)),)),
    Quantity("White cells", (
        Input("wbc_max", "highest {:.1f} × 10³/µL", (11, 25)),
        Input("wbc_min", "lowest {:.1f} × 10³/µL", (4, 1)),
    ), main=True),
    Quantity("Haemoglobin", (Input("hemoglobin_min", "lowest {:.1f} g/dL", (12, 7)),)),
    Quantity("Platelets", (Input("platelets_min", "lowest {:.0f} × 10³/µL", (150, 50)),)),
    Quantity("INR", (Input("inr_max", "highest {:.1f}", (1.2, 2.5)),)),
    Quantity("Diagnosis", (
        Input("acute_sepsis", "sepsis"),
        Input("acute_pneumonia", "pneumonia"),
        Input("acute_respiratory_failure", "respiratory failure"),
        Input("acute_shock", "shock"),
        Input("acute_cardiac_arrest", "cardiac arrest"),
        Input("acute_congestive_heart_failure", "heart failure"),
        Input("acute_intracranial_haemorrhage", "intracranial haemorrhage"),
        Input("acute_encephalopathy", "encephalopathy or coma"),
        Input("acute_major_injury", "injury to the head, spine or trunk"),
        Input("acute_kidney_injury", "acute kidney injury"),
        Input("acute_pancreatitis", "pancreatitis"),
        Input("acute_gi_bleeding", "gastrointestinal bleeding", effect=Effect.EITHER),
        Input("acute_coronary_syndrome", "acute coronary syndrome", effect=Effect.EITHER),
        Input("acute_diabetic_crisis", "diabetic crisis", effect=Effect.SHORTENS),
        Input("acute_poisoning", "poisoning or overdose", effect=Effect.SHORTENS),
    ), Block.CONDITIONS, "none of those that the model knows", main=True),
    Quantity("Admission", (
        Input("elective", "elective", effect=Effect.SHORTENS),
        Input("surgical", "surgical", effect=Effect.EITHER),
        Input("readmission", "a return to ICU"),
    ), None, "not known to be elective, surgical or a return"),
    Quantity("Time in hospital before ICU", (Input("hours_before_icu", "{:.0f} h", (24, 120)),)),
    Quantity("Body mass index", (
        Input("bmi", "{:.0f} kg/m²", (30, 45),
              derived=(_body_mass_index, "weight_first", "height_first")),
    )),
    Quantity("Age", (Input("age", "{:.0f} years", (40, 65, 85), Effect.EITHER),)),
)
# fmt: on
INPUTS = {each.name: each for quantity in QUANTITIES for each in quantity.inputs}
BLOCK_OF = {each.name: q.block for q in QUANTITIES for each in q.inputs if q.block}


def unknown_blocks(features: Features) -> Mask:
    # Every ICU patient has a diagnosis, so a chart with none by hour 24 has not told us it.
    diagnosed = features.get("acute_diagnoses_known")
    known = {
        Block.VENTILATION: "ventilation" in features,
        Block.VASOPRESSORS: "vasopressor" in features,
        Block.URINE: "urine_ml" in features,
        Block.CONDITIONS: diagnosed and diagnosed.value,
        Block.GCS: "gcs_min" in features,
    }
    return tuple(block for block in Block if not known[block])


def input_values(features: Features) -> dict[str, float | None]:
    """Each input as training and serving take it: None in an unknown block, and nowhere else."""
    unknown = unknown_blocks(features)
    return {
        name: None if BLOCK_OF.get(name) in unknown else each.taken(each.read(features))
        for name, each in INPUTS.items()
    }
