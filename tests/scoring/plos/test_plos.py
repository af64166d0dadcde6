"""The served prolonged-stay model, on synthetic charts."""

import json
from math import log

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from scoring.assessment import Feature, Status
from scoring.chart import Airway, Diagnosis, Source, Timing, Ventilation
from scoring.errors import InputError
from scoring.features import day_features
from scoring.logistic import expit, logit
from scoring.model_folder import BUNDLED, read_model
from scoring.plos.inputs import INPUTS, MASKS, Block, Effect
from scoring.plos.model import Fit, Node, PlosModel, Ramp, TreeSplit
from tests.charts import NORMAL, at, builder, stay

MODEL = read_model(BUNDLED / "plos.json", PlosModel).model
LABS = {"bun": 12, "wbc": 7, "potassium": 4, "sodium": 140, "bicarbonate": 25, "urine": 1800}
VENTILATED = (Ventilation(airway=Airway.INVASIVE, start=at(0), source="Procedure/1"),)
OTHER_DIAGNOSIS = (Diagnosis((), Timing.DAY_ONE, "Condition/1"),)


def chart(**readings):
    found = {name: v for name, v in (NORMAL | LABS | readings).items() if v is not None}
    return replace(builder(stay(age=40), **found).build(), diagnoses=OTHER_DIAGNOSIS)


def score(chart, model=MODEL):
    return model.score(day_features(chart))


def by_label(result):
    return {share.label: share for share in result.contributions}


def test_ramps_trees_and_calibration_give_the_risk_worked_by_hand():
    low_gcs = Node(0.5, TreeSplit("gcs_min", 9, Node(1.25), Node(0.5), unknown_is_below=False))
    tree = Node(-0.25, TreeSplit("lactate_max", 4, Node(-0.25), low_gcs, unknown_is_below=True))
    model = PlosModel(
        version="by-hand",
        intercept=0.1,
        slope=2,
        ramps=(Ramp("lactate_max", 2, 10),),
        fits=tuple(Fit(mask, -1, (0.8,)) for mask in MASKS),
        trees=(tree,),
    )
    result = score(chart(lactate=6, gcs=7), model)

    assert result.risk == pytest.approx(expit(0.1 + 2 * (-1 + 0.8 * 0.5 + 1.25)))
    assert result.baseline_log_odds == pytest.approx(0.1 + 2 * (-1 - 0.25))
    assert [(d.label, d.finding, d.log_odds) for d in result.drivers] == [
        ("Lactate", "highest 6.0 mmol/L", pytest.approx(2 * (0.4 + 0.75))),
        ("GCS", "lowest 7", pytest.approx(2 * 0.75)),
    ]


def test_a_normal_patient_is_the_reference_and_has_no_driver():
    result = score(chart())

    assert result.risk == pytest.approx(expit(result.baseline_log_odds))
    assert 0.03 < result.risk < 0.25
    assert (result.drivers, result.missing) == ((), ())
    shares = by_label(result)
    assert (shares["Heart rate"].finding, shares["Heart rate"].measured) == ("mean 72/min", True)
    assert (shares["Lactate"].finding, shares["Lactate"].measured) == ("not found", False)
    assert (shares["Ventilation"].finding, shares["Ventilation"].measured) == ("none", True)


def test_ventilation_at_hour_24_is_the_first_driver():
    result = score(replace(chart(gcs=10, heart_rate=110), ventilation=VENTILATED))

    first = result.drivers[0]
    assert (first.label, first.finding) == ("Ventilation", "still invasively ventilated at 24 h")
    assert result.risk > 2 * score(chart()).risk


def test_an_estimated_value_says_so():
    intubated = chart(gcs=None, gcs_eye=2, gcs_verbal=1, gcs_motor=4)
    result = score(replace(intubated, ventilation=VENTILATED))

    assert by_label(result)["GCS"].finding == "latest 7 (verbal part estimated)"


@pytest.mark.parametrize(
    ("episodes", "said"),
    [
        ([(Airway.NON_INVASIVE, 0, None)], "non-invasive (or tracheostomy alone) at 24 h"),
        ([(Airway.TRACHEOSTOMY, 0, None)], "non-invasive (or tracheostomy alone) at 24 h"),
        ([(Airway.NON_INVASIVE, 0, at(9))], "non-invasive (or tracheostomy alone) on day 1"),
        ([(Airway.INVASIVE, 0, at(9))], "invasively ventilated on day 1"),
        (
            [(Airway.INVASIVE, 0, at(9)), (Airway.NON_INVASIVE, 9, None)],
            "non-invasive (or tracheostomy alone) at 24 h",
        ),
    ],
)
def test_ventilation_says_whether_it_was_invasive(episodes, said):
    given = [Ventilation(airway=a, start=at(h), end=end, source="x") for a, h, end in episodes]

    assert by_label(score(replace(chart(), ventilation=given)))["Ventilation"].finding == said


def test_age_adds_to_the_risk_but_is_no_driver():
    result = score(replace(chart(), stay=stay(age=85)))

    assert by_label(result)["Age"].log_odds > 0.1
    assert result.drivers == ()


_VALUES = st.fixed_dictionaries(
    {},
    optional={
        name: st.sampled_from([*each.knots, each.normal - each.direction * (each.normal > 0)])
        for name, each in INPUTS.items()
        if each.derived is None
    },
)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(_VALUES)
def test_shares_add_up_and_no_worse_value_lowers_the_risk(values):
    features = day_features(chart()) | {name: Feature(value) for name, value in values.items()}
    result = MODEL.score(features)

    total = result.baseline_log_odds + sum(share.log_odds for share in result.contributions)
    assert expit(total) == pytest.approx(result.risk, abs=1e-12)
    assert all(driver.measured and driver.log_odds > 0 for driver in result.drivers)
    for name in ("gcs_last", "fio2_last", "lactate_max", "urine_ml", "vasopressor_at_24h"):
        assert INPUTS[name].effect is Effect.LENGTHENS
        worse = MODEL.score(features | {name: Feature(INPUTS[name].knots[-1])})
        assert worse.risk >= result.risk - 1e-12


def test_eight_of_saps_ii_s_twelve_measurements_are_needed():
    assert score(chart(bun=None, wbc=None)).status is Status.SCORED

    result = score(chart(bun=None, wbc=None, sodium=None))
    assert result.status is Status.INSUFFICIENT_DATA
    assert result.reason == "day 1 has 7 of SAPS II's 12 measurements, and 8 are needed"


def test_an_unsupplied_source_is_unknown_rather_than_absent():
    comatose = chart(gcs=7, fio2=50)
    unknown = score(replace(comatose, unsupplied=(Source.VENTILATION,)))

    assert unknown.missing == ("Ventilation",)
    assert score(comatose).risk + 0.05 < unknown.risk
    assert unknown.risk < score(replace(comatose, ventilation=VENTILATED)).risk


def test_with_neither_ventilation_nor_fio2_there_is_no_number():
    result = score(replace(chart(), unsupplied=(Source.VENTILATION,)))

    assert result.status is Status.INSUFFICIENT_DATA
    assert "FiO2" in result.reason


def test_undated_diagnoses_leave_the_diagnosis_unknown():
    def diagnosed(timing):
        return score(
            replace(chart(), diagnoses=(Diagnosis(("poisoning",), timing, "Condition/1"),))
        )

    assert by_label(diagnosed(Timing.DAY_ONE))["Diagnosis"].finding == "poisoning or overdose"
    assert diagnosed(Timing.DISCHARGE).missing == ("Diagnosis",)
    assert diagnosed(Timing.DISCHARGE) == score(replace(chart(), diagnoses=()))


def test_a_masked_block_has_no_weight_in_the_bundled_model():
    without_gcs = [fit for fit in MODEL.fits if Block.GCS in fit.without]
    on_gcs = [index for index, ramp in enumerate(MODEL.ramps) if ramp.input.startswith("gcs")]

    assert len(without_gcs) == 16
    assert {fit.weights[index] for fit in without_gcs for index in on_gcs} == {0}


def test_charting_more_often_changes_nothing():
    hourly = dict.fromkeys(range(1, 25), 100)
    noisy = hourly | {hour + 0.5: (60, 140)[hour % 2] for hour in range(22)}

    assert score(chart(heart_rate=noisy)).risk == score(chart(heart_rate=hourly)).risk


def test_recalibration_acts_on_the_served_log_odds():
    patient = chart(gcs=9, heart_rate=115)
    local = MODEL.recalibrated(log(2), 0.8)
    before, after = score(patient), score(patient, local)

    assert logit(after.risk) == pytest.approx(log(2) + 0.8 * logit(before.risk))
    assert (before.calibrated, after.calibrated) == (False, True)
    assert len({MODEL.version, local.version, MODEL.recalibrated(0, 0.8).version}) == 3


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model["ramps"][0].__setitem__(0, "troponin"), "does not make: troponin"),
        (lambda model: model["fits"].pop(), "one fit for each set"),
        (lambda model: model["fits"][3]["weights"].pop(), "one weight for each ramp"),
    ],
)
def test_a_damaged_model_is_refused_when_it_is_read(tmp_path, damage, message):
    content = json.loads((BUNDLED / "plos.json").read_bytes())
    damage(content["model"])
    (tmp_path / "plos.json").write_text(json.dumps(content))

    with pytest.raises(InputError, match=message):
        read_model(tmp_path / "plos.json", PlosModel)
