"""What the prolonged-stay model may read, grouped into the quantities that a clinician names.

Monitored signs enter as means and last values, because a day's extremes grow with how often a site
charts. A test that was not done counts as normal, as in SAPS II; no input says that it is absent.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cached_property
from itertools import chain, combinations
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
class PlosInput:
    """`knots` run from the edge of normal to the value past which nothing more is added."""

    name: str
    phrase: str
    knots: tuple[float, ...] = (0, 1)
    effect: Effect = Effect.LENGTHENS
    derived: tuple[Callable[[float, float], float], str, str] | None = None

    @cached_property
    def normal(self) -> float:
        return self.knots[0]

    @cached_property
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
class InputGroup:
    """`otherwise` is the finding when no yes-or-no input holds."""

    label: str
    inputs: tuple[PlosInput, ...]
    block: Block | None = None
    otherwise: str | None = None
    main: bool = False
    """Its absence is worth a line on the card."""

    @cached_property
    def features(self) -> tuple[str, ...]:
        read = (each.derived[1:] if each.derived else [each.name] for each in self.inputs)
        return tuple(dict.fromkeys(chain(*read)))


def _body_mass_index(weight_kg: float, height_cm: float) -> float:
    return weight_kg / (height_cm / 100) ** 2


# fmt: off
QUANTITIES = (
    InputGroup("Ventilation", (
        PlosInput("invasive_ventilation_at_24h", "still invasively ventilated at 24 h"),
        PlosInput("ventilation_at_24h", "of any kind at 24 h"),
        PlosInput("invasive_ventilation", "invasively ventilated on day 1"),
        PlosInput("ventilation", "of any kind on day 1"),
    ), Block.VENTILATION, "none", main=True),
    InputGroup("Vasoactive drugs", (
        PlosInput("vasopressor_at_24h", "still running at 24 h"),
        PlosInput("vasopressor", "given on day 1"),
    ), Block.VASOPRESSORS, "none", main=True),
    InputGroup("Renal replacement", (
        PlosInput("crrt", "continuous, on day 1"),
    ), None, "none"),
    InputGroup("GCS", (
        PlosInput("gcs_min", "lowest {:.0f}", (15, 13, 8, 3)),
        PlosInput("gcs_last", "latest {:.0f}", (15, 13, 8, 3)),
        PlosInput("gcs_fall", "down {:.0f} since the first", (0, 4),
              derived=(sub, "gcs_first", "gcs_last")),
    ), Block.GCS, main=True),
    InputGroup("Oxygenation", (
        PlosInput("pf_ratio_min", "lowest PaO2/FiO2 {:.0f} mmHg", (400, 200, 100)),
        PlosInput("fio2_last", "latest FiO2 {:.0f}%", (21, 40, 80)),
        PlosInput("spo2_mean", "mean SpO2 {:.0f}%", (95, 90)),
    )),
    InputGroup("PaCO2", (PlosInput("paco2_max", "highest {:.0f} mmHg", (45, 70)),)),
    InputGroup("Respiratory rate", (
        PlosInput("respiratory_rate_mean", "mean {:.0f}/min", (20, 30)),
        PlosInput("respiratory_rate_last", "latest {:.0f}/min", (20, 35)),
    ), main=True),
    InputGroup("Heart rate", (
        PlosInput("heart_rate_mean", "mean {:.0f}/min", (90, 120)),
        PlosInput("heart_rate_last", "latest {:.0f}/min", (90, 130)),
    ), main=True),
    InputGroup("Blood pressure", (
        PlosInput("map_mean", "mean arterial {:.0f} mmHg", (70, 60)),
        PlosInput("systolic_mean", "mean systolic {:.0f} mmHg", (140, 170)),
    ), main=True),
    InputGroup("Shock index", (
        PlosInput("shock_index", "{:.2f}", (0.7, 1.1),
              derived=(truediv, "heart_rate_mean", "systolic_mean")),
    )),
    InputGroup("Temperature", (
        PlosInput("temperature_max", "highest {:.1f} °C", (37.5, 39)),
        PlosInput("temperature_min", "lowest {:.1f} °C", (36, 34)),
    ), main=True),
    InputGroup("Lactate", (
        PlosInput("lactate_max", "highest {:.1f} mmol/L", (2, 4, 10)),
        PlosInput("lactate_last", "latest {:.1f} mmol/L", (2, 5)),
    )),
    InputGroup("Bicarbonate", (
        PlosInput("bicarbonate_min", "lowest {:.0f} mmol/L", (22, 12)),
        PlosInput("bicarbonate_max", "highest {:.0f} mmol/L", (29, 38)),
    )),
    InputGroup("Urine output", (
        PlosInput("urine_ml", "{:.0f} mL in 24 h", (1000, 200)),
    ), Block.URINE, main=True),
    InputGroup("Urea nitrogen", (
        PlosInput("bun_max", "highest {:.0f} mg/dL", (20, 40, 90)),
    ), main=True),
    InputGroup("Creatinine", (
        PlosInput("creatinine_max", "highest {:.1f} mg/dL", (1.2, 3)),
        PlosInput("creatinine_rise", "up {:.1f} mg/dL since the first", (0.2, 1),
              derived=(sub, "creatinine_last", "creatinine_first")),
    )),
    InputGroup("Sodium", (
        PlosInput("sodium_min", "lowest {:.0f} mmol/L", (135, 120)),
        PlosInput("sodium_max", "highest {:.0f} mmol/L", (145, 155)),
    )),
    InputGroup("Potassium", (
        PlosInput("potassium_min", "lowest {:.1f} mmol/L", (3.5, 2.8)),
        PlosInput("potassium_max", "highest {:.1f} mmol/L", (5, 6.5)),
    )),
    InputGroup("Glucose", (PlosInput("glucose_last", "latest {:.0f} mg/dL", (140, 250)),)),
    InputGroup("Bilirubin", (PlosInput("bilirubin_max", "highest {:.1f} mg/dL", (1.2, 6)),)),
    InputGroup("Albumin", (PlosInput("albumin_min", "lowest {:.1f} g/dL", (3.5, 2)),)),
    InputGroup("White cells", (
        PlosInput("wbc_max", "highest {:.1f} × 10³/µL", (11, 25)),
        PlosInput("wbc_min", "lowest {:.1f} × 10³/µL", (4, 1)),
    ), main=True),
    InputGroup("Haemoglobin", (PlosInput("hemoglobin_min", "lowest {:.1f} g/dL", (12, 7)),)),
    InputGroup("Platelets", (PlosInput("platelets_min", "lowest {:.0f} × 10³/µL", (150, 50)),)),
    InputGroup("INR", (PlosInput("inr_max", "highest {:.1f}", (1.2, 2.5)),)),
    InputGroup("Diagnosis", (
        PlosInput("acute_sepsis", "sepsis"),
        PlosInput("acute_pneumonia", "pneumonia"),
        PlosInput("acute_respiratory_failure", "respiratory failure"),
        PlosInput("acute_shock", "shock"),
        PlosInput("acute_cardiac_arrest", "cardiac arrest"),
        PlosInput("acute_congestive_heart_failure", "heart failure"),
        PlosInput("acute_intracranial_haemorrhage", "intracranial haemorrhage"),
        PlosInput("acute_encephalopathy", "encephalopathy or coma"),
        PlosInput("acute_major_injury", "injury to the head, spine or trunk"),
        PlosInput("acute_kidney_injury", "acute kidney injury"),
        PlosInput("acute_pancreatitis", "pancreatitis"),
        PlosInput("acute_gi_bleeding", "gastrointestinal bleeding", effect=Effect.EITHER),
        PlosInput("acute_coronary_syndrome", "acute coronary syndrome", effect=Effect.EITHER),
        PlosInput("acute_diabetic_crisis", "diabetic crisis", effect=Effect.SHORTENS),
        PlosInput("acute_poisoning", "poisoning or overdose", effect=Effect.SHORTENS),
    ), Block.CONDITIONS, "none of those that the model knows", main=True),
    InputGroup("Admission", (
        PlosInput("elective", "elective", effect=Effect.SHORTENS),
        PlosInput("surgical", "surgical", effect=Effect.EITHER),
        PlosInput("readmission", "a return to ICU"),
    ), None, "not known to be elective, surgical or a return"),
    InputGroup("Time in hospital before ICU", (
        PlosInput("hours_before_icu", "{:.0f} h", (24, 120)),
    )),
    InputGroup("Body mass index", (
        PlosInput("bmi", "{:.0f} kg/m²", (30, 45),
              derived=(_body_mass_index, "weight_first", "height_first")),
    )),
    InputGroup("Age", (PlosInput("age", "{:.0f} years", (40, 65, 85), Effect.EITHER),)),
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
