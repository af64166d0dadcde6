"""Small synthetic databases, written in the real ones' layouts."""

import csv
from datetime import datetime, timedelta

from scoring.features import SERVED, day_features

EICU = {
    "patient": "patientunitstayid patienthealthsystemstayid uniquepid hospitalid unitvisitnumber"
    " unitstaytype hospitaladmitoffset unitdischargeoffset hospitaldischargeyear age gender"
    " ethnicity admissionheight admissionweight unitadmitsource unitdischargestatus"
    " hospitaldischargestatus",
    "admissionDx": "patientunitstayid admitdxenteredoffset admitdxpath admitdxname",
    "admissionDrug": "patientunitstayid drugenteredoffset drugname",
    "carePlanGeneral": "patientunitstayid cplitemoffset cplgroup cplitemvalue",
    "diagnosis": "patientunitstayid diagnosisoffset diagnosisstring icd9code",
    "infusionDrug": "patientunitstayid infusionoffset drugname drugrate",
    "intakeOutput": "patientunitstayid intakeoutputoffset intakeoutputentryoffset cellpath"
    " celllabel cellvaluenumeric",
    "lab": "patientunitstayid labresultoffset labresultrevisedoffset labname labresult"
    " labresulttext",
    "nurseAssessment": "patientunitstayid nurseassessoffset nurseassessentryoffset celllabel"
    " cellattribute cellattributevalue",
    "nurseCare": "patientunitstayid nursecareoffset nursecareentryoffset celllabel"
    " cellattributevalue",
    "nurseCharting": "patientunitstayid nursingchartoffset nursingchartentryoffset"
    " nursingchartcelltypevallabel nursingchartcelltypevalname nursingchartvalue",
    "pastHistory": "patientunitstayid pasthistoryoffset pasthistoryenteredoffset pasthistorypath"
    " pasthistoryvalue",
    "physicalExam": "patientunitstayid physicalexamoffset physicalexampath physicalexamvalue",
    "respiratoryCharting": "patientunitstayid respchartoffset respchartentryoffset"
    " respchartvaluelabel respchartvalue",
    "treatment": "patientunitstayid treatmentoffset treatmentstring",
    "vitalAperiodic": "patientunitstayid observationoffset noninvasivesystolic"
    " noninvasivediastolic noninvasivemean",
    "vitalPeriodic": "patientunitstayid observationoffset heartrate respiration sao2"
    " systemicsystolic systemicdiastolic systemicmean",
}


def write_tables(folder, layout, **rows):
    """A row may stop short of the last columns, which are then empty."""
    assert set(rows) <= set(layout)
    folder.mkdir(exist_ok=True)
    for table, headings in layout.items():
        columns = headings.split()
        with (folder / f"{table}.csv").open("w", newline="") as file:
            padded = [[*row, *[""] * (len(columns) - len(row))] for row in rows.get(table, [])]
            csv.writer(file).writerows([columns, *padded])
    return folder


def unit(id=1, *, admission=None, hospital=1, visit=1, kind="admit", at=0, minutes=5000, **more):
    """A row of eICU's `patient`, for a unit entered `at` minutes into the admission."""
    admission = admission or id
    rest = {
        "year": 2015,
        "age": "70",
        "gender": "Female",
        "ethnicity": "Caucasian",
        "height": 160,
        "weight": 80,
        "source": "Floor",
        "unit_status": "Alive",
        "hospital_status": "Alive",
    } | more
    return (id, admission, f"p{admission}", hospital, visit, kind, -at, minutes, *rest.values())


_TREATMENT = "subject_id itemid starttime endtime statusdescription"
_ADMISSIONS = "hadm_id subject_id admittime dischtime admission_type hospital_expire_flag deathtime"
_MEASUREMENT = "subject_id itemid charttime value valuenum"
MIMIC_III = {
    "ICUSTAYS": "ICUSTAY_ID HADM_ID INTIME OUTTIME DBSOURCE",
    "ADMISSIONS": f"{_ADMISSIONS} ethnicity",
    "PATIENTS": "subject_id dob gender",
    "SERVICES": "hadm_id transfertime curr_service",
    "DIAGNOSES_ICD": "hadm_id icd9_code",
    "CHARTEVENTS": f"{_MEASUREMENT} error",
    "LABEVENTS": _MEASUREMENT,
    "OUTPUTEVENTS": "subject_id itemid charttime value iserror",
    "INPUTEVENTS_CV": "subject_id itemid charttime rate rateuom stopped",
    "INPUTEVENTS_MV": f"{_TREATMENT} rate rateuom",
    "PROCEDUREEVENTS_MV": _TREATMENT,
    "NOTEEVENTS": "hadm_id category description text iserror",
}
MIMIC_IV = {
    "icustays": "stay_id hadm_id intime outtime",
    "admissions": f"{_ADMISSIONS} race",
    "patients": "subject_id anchor_age anchor_year anchor_year_group gender",
    "transfers": "subject_id intime",
    "services": "hadm_id transfertime curr_service",
    "diagnoses_icd": "hadm_id icd_code icd_version",
    "chartevents": _MEASUREMENT,
    "labevents": f"{_MEASUREMENT} specimen_id",
    "outputevents": "subject_id itemid charttime value",
    "inputevents": f"{_TREATMENT} rate rateuom",
    "procedureevents": _TREATMENT,
    "discharge": "hadm_id note_type text",
}


def hour(hours):
    """A MIMIC time, counted from ICU admission."""
    return str(datetime.fromisoformat("2150-06-01 08:00") + timedelta(hours=hours))


def write_mimic_iii(folder, **rows):
    one_stay = {
        "ICUSTAYS": [(100, 10, hour(0), hour(96), "carevue")],
        "ADMISSIONS": [(10, 1, hour(-3), hour(200), "EMERGENCY", 0)],
        "PATIENTS": [(1, "2080-06-02", "F")],
    }
    return write_tables(folder, MIMIC_III, **one_stay | rows)


def write_mimic_iv(folder, **rows):
    one_stay = {
        "icustays": [(100, 10, hour(0), hour(96))],
        "admissions": [(10, 1, hour(-3), hour(200), "EW EMER.", 0)],
        "patients": [(1, 70, 2148, "2014 - 2016", "F")],
        "transfers": [(1, "2148-12-01 10:00:00")],
    }
    return write_tables(folder, MIMIC_IV, **one_stay | rows)


def values(case, conventions=SERVED):
    return {name: feature.value for name, feature in day_features(case.chart, conventions).items()}
