import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoring.assessment import Basis
from scoring.chart import (
    Activity,
    ActivityEntry,
    Airway,
    CodeStatus,
    CodeStatusEntry,
    Diagnosis,
    Source,
    Timing,
)
from scoring.features import AUTHORS, day_features
from scoring.variables import VERBAL_UNTESTABLE, Variable
from scoring.ventilation import ChartedAs, VentilationFact
from tests.charts import at, builder, stay


def value(chart, name, *conventions):
    feature = day_features(chart.build(), *conventions).get(name)
    return feature and feature.value


def ventilated(chart, start, end=None, airway=Airway.INVASIVE):
    end = None if end is None else at(end)
    chart.ventilation.append(VentilationFact(ChartedAs.PERIOD, at(start), airway, "P/1", end=end))
    return chart


def test_day_one_runs_from_six_hours_before_admission_to_hour_24():
    chart = builder(heart_rate={-6.1: 200, -6: 130, 0: 125, 24: 60, 24.1: 20})
    assert value(chart, "heart_rate_mean") == 105
    assert value(chart, "heart_rate_max") == 130
    assert value(chart, "icu_heart_rate_max") == 60


def test_a_feature_names_its_evidence():
    features = day_features(builder(lactate={1: 2.0, 5: 4.4}).build())
    assert features["lactate_max"].evidence == ("Observation/lactate-5",)


@pytest.mark.parametrize(("charted", "kept"), [(0.4, 40), (1, 100), (40, 40), (4, None)])
def test_fio2_is_a_fraction_or_a_percentage_but_not_a_flow(charted, kept):
    assert Variable.FIO2.plausible(charted) == kept


def test_a_gcs_part_is_carried_forward_never_back():
    chart = builder(gcs_motor={10: 3, 12: 6}, gcs_eye={11: 2}, gcs_verbal={11: 2})
    assert value(chart, "gcs_min") == 7
    assert value(chart, "gcs_last") == 10


def test_a_gcs_part_is_not_carried_for_six_hours():
    chart = builder(gcs_motor={1: 2}, gcs_eye={7: 3}, gcs_verbal={7: 4})
    assert value(chart, "gcs_min") is None


def test_one_gcs_part_alone_is_no_gcs():
    assert value(builder(gcs_eye=4), "gcs_min") is None


@pytest.mark.parametrize(("eye", "motor", "total"), [(1, 1, 3), (3, 4, 9), (3, 6, 13), (4, 6, 15)])
def test_the_verbal_part_of_an_intubated_patient_is_estimated(eye, motor, total):
    said_so = builder(gcs_eye=eye, gcs_motor=motor, gcs_verbal=VERBAL_UNTESTABLE)
    on_ventilator = ventilated(builder(gcs=eye + motor + 1, gcs_eye=eye, gcs_motor=motor), 0)
    on_ventilator.add_reading(Variable.GCS_VERBAL, at(2), 1, "Observation/v")
    for chart in (said_so, on_ventilator):
        assert value(chart, "gcs_min") == total
        assert day_features(chart.build())["gcs_min"].basis is Basis.ESTIMATED
        assert value(chart, "gcs_min", AUTHORS) == 15


def test_silence_without_a_tube_counts_as_charted():
    chart = builder(gcs_eye=4, gcs_motor=6, gcs_verbal=1)
    assert value(ventilated(chart, 0, airway=Airway.NON_INVASIVE), "gcs_min") == 11


def test_a_total_without_parts_counts_as_charted():
    assert value(ventilated(builder(gcs=11), 0), "gcs_min") == 11


def test_braden_is_the_lowest_total_and_needs_all_six_parts():
    parts = {f"braden_{p}": 2 for p in ("sensory", "moisture", "activity", "mobility", "nutrition")}
    assert value(builder(braden={9: 15}, **parts), "braden_min") == 15
    assert value(builder(braden={9: 15}, braden_friction=1, **parts), "braden_min") == 11


def test_a_gas_takes_the_latest_fio2_of_the_four_hours_before():
    assert value(builder(pao2={5: 80}, fio2={1: 100, 3: 40, 6: 21}), "pf_ratio_min") == 200
    assert value(builder(pao2={5: 80}, fio2={0.9: 40, 6: 21}), "pf_ratio_min") is None


def test_urine_is_summed_less_irrigant_and_never_with_a_daily_total():
    chart = builder(urine={-1: 900, 4: 300, 20: 500}, urine_irrigant=100, urine_24h={24: 700})
    assert value(chart, "urine_ml") == 700
    assert value(builder(urine_24h={24: 650}), "urine_ml") == 650
    assert value(builder(urine_24h={3: 650}), "urine_ml") is None


def test_mean_pressure_is_estimated_only_where_none_is_charted():
    assert value(builder(systolic=90, diastolic=45), "map_min") == 60
    assert value(builder(systolic=90, diastolic=45, map=66), "map_min") == 66


@pytest.mark.parametrize(
    ("start", "end", "counts"), [(-50, None, 1), (-9, -1, 0), (23, 40, 1), (25, None, 0)]
)
def test_ventilation_counts_if_it_reaches_into_day_one(start, end, counts):
    assert value(ventilated(builder(), start, end), "ventilation") == counts


@pytest.mark.parametrize(
    ("marks", "on_day_one", "at_24h"),
    [
        ({3: Airway.INVASIVE}, 1, 0),
        ({1: Airway.INVASIVE, 16: Airway.INVASIVE}, 1, 0),
        ({1: Airway.INVASIVE, 5: Airway.UNSPECIFIED}, 1, 0),
        ({16: Airway.INVASIVE, 20: Airway.INVASIVE}, 1, 1),
        ({16: Airway.INVASIVE, 20: Airway.INVASIVE, 22: None}, 1, 0),
        ({23: Airway.INVASIVE, 25: Airway.INVASIVE}, 1, 1),
    ],
)
def test_flowsheet_rows_join_into_episodes(marks, on_day_one, at_24h):
    chart = builder()
    for hour, airway in marks.items():
        chart.ventilation.append(
            VentilationFact(ChartedAs.ROW, at(hour), airway, f"Observation/{hour}")
        )
    assert value(chart, "invasive_ventilation") == on_day_one
    assert value(chart, "ventilation_at_24h") == at_24h


def entry(status, start, end=None, standing=True):
    end = None if end is None else at(end)
    return CodeStatusEntry(status=status, start=at(start), end=end, standing=standing, source="C/1")


@pytest.mark.parametrize(
    ("entries", "limited"),
    [
        ([entry(CodeStatus.LIMITED, -9000)], 1),
        ([entry(CodeStatus.LIMITED, -30, standing=False)], None),
        ([entry(CodeStatus.LIMITED, -9000, end=3)], None),
        ([entry(CodeStatus.LIMITED, 1, end=30)], 1),
        ([entry(CodeStatus.LIMITED, 1), entry(CodeStatus.FULL, 9)], 0),
        ([entry(CodeStatus.FULL, 1), entry(CodeStatus.LIMITED, 25)], 0),
    ],
)
def test_code_status_is_the_one_in_force_at_hour_24(entries, limited):
    chart = builder()
    chart.code_status += entries
    assert value(chart, "code_status_limited") == limited


def test_comfort_care_ordered_after_day_one_is_known_but_changes_no_feature():
    before, after = builder(), builder()
    after.code_status.append(entry(CodeStatus.COMFORT, 40))
    assert not after.build().comfort_care
    after.read_at = at(41)
    assert after.build().comfort_care
    assert after.build().digest() == before.build().digest()


def test_the_best_activity_wins():
    chart = builder()
    chart.activity.append(ActivityEntry(at(3), Activity.BED, "Observation/1"))
    assert value(chart, "bedbound") == 1
    chart.activity.append(ActivityEntry(at(-20), Activity.SIT, "Observation/2"))
    assert value(chart, "bedbound") == 0


def test_discharge_codes_count_only_when_reproducing_the_paper():
    chart = builder()
    chart.diagnoses.append(Diagnosis(("dementia",), Timing.HISTORY, "Condition/1"))
    chart.diagnoses.append(Diagnosis(("metastatic_solid_tumor",), Timing.DISCHARGE, "Condition/2"))
    assert value(chart, "charlson_diseases") == 1
    assert value(chart, "charlson_diseases", AUTHORS) == 7


def test_a_source_that_the_site_lacks_is_unknown_not_absent():
    chart = builder()
    assert value(chart, "ventilation") == 0
    chart.unsupplied.add(Source.VENTILATION)
    assert value(chart, "ventilation") is None


def test_when_a_stay_or_its_ventilation_ended_after_day_one_is_not_in_the_chart():
    short, long = (ventilated(builder(stay(end=at(end))), 1, end).build() for end in (30, 300))
    assert short.digest() == long.digest()


readings = st.lists(
    st.tuples(
        st.sampled_from([Variable.HEART_RATE, Variable.GCS, Variable.URINE, Variable.LACTATE]),
        st.integers(-30, 30),
        st.integers(1, 20),
    )
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(readings, st.randoms(use_true_random=False))
def test_order_repeats_and_later_data_change_nothing(rows, random):
    def chart(rows):
        made = builder()
        for variable, hour, number in rows:
            made.add_reading(variable, at(hour), number, f"Observation/{hour}-{number}")
        return made.build()

    muddled = random.sample(rows * 2, k=2 * len(rows))
    assert chart(muddled).digest() == chart([row for row in rows if row[1] <= 24]).digest()
