"""Synthetic, model-written sentences."""

import pytest

from scoring.chart import Note, Section
from scoring.notes.treatments import stated_treatments


def stated(text, section=Section.PRESENT_ILLNESS):
    return stated_treatments(Note({section: text}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Intubated in the ED for airway protection.", "airway"),
        ("GEN: intubated and sedated", "airway"),
        ("History of COPD who was intubated on arrival.", "airway"),
        ("Failed BiPAP, requiring emergent intubation.", "airway"),
        ("She remains on the ventilator.", "airway"),
        ("Will continue mechanical\nventilation.", "airway"),
        ("Extubated at noon. Reintubated for stridor.", "airway"),
        ("Intubated; cannot be extubated.", "airway"),
        ("Unable to protect his airway so intubated.", "airway"),
        ("On Levophed, unable to wean off pressors.", "vasopressor"),
        ("No fever. ETT in place.", "airway"),
        ("Septic shock on norepinephrine.", "vasopressor"),
        ("Not responding to fluids, so Levophed was started.", "vasopressor"),
        ("# Shock\n- continue norepi, wean as able", "vasopressor"),
        ("Requiring two pressors.", "vasopressor"),
        ("Dopamine drip at 5.", "vasopressor"),
        ("Levophed 0.2 mcg/kg/min.", "vasopressor"),
        ("Gtts: vasopressin 0.04 units/min", "vasopressor"),
        ("On noradrenaline and metaraminol. Noradrenaline stopped.", "vasopressor"),
        ("On norepinephrine and vasopressin. Vasopressin was stopped.", "vasopressor"),
        ("On Levophed, vasopressin off.", "vasopressor"),
        ("On norepinephrine and dopamine. Norepi weaned off.", "vasopressor"),
        ("Continue norepinephrine. Off vasopressin since noon.", "vasopressor"),
        ("Requiring two pressors. Vasopressin discontinued.", "vasopressor"),
        ("On Levophed, propofol off.", "vasopressor"),
        ("On Levophed, heparin was stopped.", "vasopressor"),
        ("On Levophed, off sedation.", "vasopressor"),
        ("On Levophed, weaning off pressors.", "vasopressor"),
        ("On Levophed, cannot get levo off.", "vasopressor"),
        ("On levo and vaso.", "vasopressor"),
        ("On norepi and vaso. Off vasopressin, norepinephrine at 5.", "vasopressor"),
        ("Off vasopressin, norepinephrine continues.", "vasopressor"),
        ("On norepinephrine 0.2 and vasopressin 0.04. Norepi off.", "vasopressor"),
        ("On norepi, vaso, and epi. Norepi and vaso are off.", "vasopressor"),
        ("On norepinephrine. Second pressor stopped.", "vasopressor"),
        ("On norepinephrine and vasopressin. Weaned off one pressor.", "vasopressor"),
        ("Levophed off at 3. Levophed restarted at 5.", "vasopressor"),
        ("On norepinephrine. Norepinephrine never stopped.", "vasopressor"),
        ("Code status: DNR/DNI", "code_status"),
        ("She is not for resuscitation.", "code_status"),
        ("Do not resuscitate.", "code_status"),
        ("She wishes to be DNR.", "code_status"),
        ("Per daughter, he is DNR.", "code_status"),
        ("Was full code. Now on comfort care.", "code_status"),
        ("Intubated, on vasopressin, DNR.", "airway vasopressor code_status"),
    ],
)
def test_what_is_under_way(text, expected):
    assert list(stated(text)) == expected.split()


@pytest.mark.parametrize(
    "text",
    [
        "Not intubated.",
        "He has never been intubated.",
        "Intubated in 2019 for asthma.",
        "Previously intubated twice.",
        "Intubated 4/12/96.",
        "Was nearly intubated.",
        "On the ventilator via mask.",
        "On a norepinephrine reuptake inhibitor.",
        "Was intubated for the operation and extubated in recovery.",
        "She will be intubated for the endoscopy.",
        "May need to be intubated.",
        "Would not want to be on a ventilator.",
        "On non-invasive ventilation.",
        "Her husband is on a ventilator.",
        "Lives with her husband. He was intubated.",
        "Not requiring pressors.",
        "Start norepinephrine if MAP is under 65.",
        "Plan to start Levophed drip.",
        "Briefly on norepinephrine. Now off pressors.",
        "Was on Levophed, which was weaned off.",
        "Started Levophed. Norepinephrine is now off.",
        "On norepinephrine and vasopressin. Now off pressors.",
        "On norepinephrine and vasopressin. Now off levo and vaso.",
        "On norepi and vaso. Norepinephrine and vasopressin were stopped.",
        "Started on Levophed. Levophed drip has been off since noon.",
        "Given epinephrine 0.3 mg IM.",
        "On levothyroxine and levofloxacin.",
        "Full code.",
        "Intubated: no\nDNR: no",
        "DNR was discussed.",
        "He is not DNR.",
        "Husband is DNR.",
        "Will discuss DNR with the family.",
        "If she worsens, comfort care.",
        "Was DNR. Code status: full code.",
        "DNR was rescinded.",
        "No CPR was needed.",
        "Denies:\n- being intubated",
    ],
)
def test_what_is_denied_past_planned_ended_or_another_persons(text):
    assert stated(text) == {}


def test_it_quotes_the_note():
    assert stated("Came by air. Now  intubated,\nsedated. Stable.") == {
        "airway": "Now intubated, sedated."
    }


def test_the_past_history_speaks_only_of_code_status():
    assert list(stated("Asthma, intubated twice. DNR.", Section.PAST_HISTORY)) == ["code_status"]
