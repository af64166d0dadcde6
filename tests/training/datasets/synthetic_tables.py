"""Small synthetic databases, written in the real ones' layouts."""

import csv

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
