"""Synthetic, model-written sentences that name a reason, as this admission's or not."""

SET_ASIDE = """\
No {}.
There is no evidence of {}, fever or bleeding.
Denies fever, chills, or {}.
She does not have {}.
He didn't have {}.
Not currently in {}.
Workup was negative for {}.
Without signs of {}.
{} was ruled out.
{} ruled out by CT.
Pneumonia, {} and a seizure were all ruled out.
Pneumonia, pancreatitis, and {} have been excluded.
{} and pneumonia ruled out.
{} was considered but ruled out.
There was concern for {}, which was later excluded.
Initial concern for {}, but this has since been ruled out.
{} was suspected. This was ruled out.
CT ruled out {}.
We have excluded {}.
{} is unlikely.
{} is felt to be very unlikely given the normal tests.
{} was not confirmed.
{} did not occur.
{}: no.
{}? No.
{} - negative
Low suspicion for {}.
I doubt {}.
r/o {}
Her father had {}.
Mother died of {} at 60.
His brother was admitted with {} and a seizure.
Her sister is now in hospital with {}.
His wife's death followed {}.
Lives with his wife, who had {}.
Daughter reports that her husband had {}.
Family history of {}.
FHx: diabetes; {}; cancer.
{} in his father.
{} (mother).
{} runs in the family.
History of {}.
h/o diabetes, {}, and gout.
PMH significant for {}.
Past medical history includes gout and {}.
Prior {}, fully recovered.
Previously admitted with {}.
Remote {}.
He survived {} as a young man.
{} in 2015.
{} 4/96.
{} 4/12/96.
On 12.03.19 he had {}.
{} on 3-Mar-21.
{}: N
Had {} in 11/07.
{} (2011).
{} on 01/22/2013.
s/p {} 2009
{} ten years ago.
{} 3 yrs ago, with full recovery.
{}, needing intubation, in March 2018.
In 2019 he was admitted to the ICU with {}.
Two years ago, she was admitted with pneumonia and developed {}.
She was admitted with pneumonia and {} last winter.
Had {} as a child.
He had {}. That was in 2012.
{} on a previous admission.
If {} develops, call the attending.
If he deteriorates tonight, treat for {}.
Treat for {} if she worsens.
Should she develop {}, she would not want to be intubated.
In the event of {}, do not resuscitate.
In case of {}, start norepinephrine.
Monitor closely for {}.
Watch for signs of {}.
At high risk of {}.
May progress to {}.
Heparin to prevent {}.
{} prophylaxis.
Differential includes pneumonia and {}.
Discussed the possibility of {} with the family.
He wants treatment for {}.
Declines CPR for {}.
Pressors for {} as needed.
{} is a possibility overnight.
He had {}, from which he recovered.
Residual weakness from {}.
ICD placed after {}.
{} workup was unremarkable.
{}: excluded on CT.
She had {} when she was young.
Had {} during her last hospital stay.
{} was not the reason.
The suspected {} turned out to be a migraine.
CT (-) for {}.
Tests failed to show {}.
She is a {} survivor.
Back in the nineties he had {}.
A {} protocol in case of need.
Family understands that {} could happen.
Call the {} team for any change.
{} was looked for and not found.
{} (left side, 2016), on aspirin.
He could go into {}.
He has made a full recovery from his {}.
{} is a concern should treatment be withheld.
The {} alert was stood down.
Return precautions for {}.
{}, remote: no deficits.
{}? No - all is clear.
{} (father, age 60).
ROS: (-) fever, (-) {}.
Considered {}, but CT is clean.
Lives with her husband. He had {}.
Mother is unwell. She had {}.
F/H: {}.
Initial c/f {} but MRI was negative.
Pertinent negatives include {}.
Initially thought to be {}.
{} may follow.
He remains for CPR and treatment of {}.
That stay was complicated by {}.\
""".splitlines()
SET_ASIDE += ["Family:\n- {}", "Inactive issues:\n# {}"]
SET_ASIDE += ["No evidence of\n{}.", "Denies:\n- fever\n- {}", "Family history:\n1. gout\n2. {}"]

ASSERTED = """\
{}.
Admitted with {}, and pneumonia was ruled out.
Admitted with {} and pneumonia was ruled out.
{}, pneumonia ruled out.
Pneumonia ruled out, {} confirmed.
No fever, but has {}.
No fever; {}.
No fever or chills and was found to have {}.
Not on anticoagulation, CT shows {}.
{} (no fever) after a fall.
Gout (no flare), {}.
{} cannot be ruled out.
Concern for {}.
High-risk {}.
History limited by {}.
Well until two days prior, then {}.
No pulse at the wrist, {}.
{} needing 2000 mL of saline.
Had no fever and was in {}.
{} for 2/52, pain 10/10.
82M with h/o CHF, gout in 2015, and COPD who presents with {}.
History of gout, now with {}.
History of gout who was intubated for {}.
A 3-day history of {}.
A 70-year-old with {}.
Previously healthy, {}.
Wife found him after {}.
Per daughter, he had {} at home.
Brought in by his son with {}.
Father had gout, but she has {}.
Gout in 2015, admitted with {}.
{} two hours prior to arrival.
{} 2 days ago.
{} on BiPAP 12/5/40.
Admitted on 3 January 2027 with {}.
{} at 1945, given 2000 mL of saline.
Not responding to fluids, {}.
{} with or without fever.
{}, so call if worse.
His wife called. She says he had {}.
Her daughter is a nurse. She presents with {}.
Brought in by her daughter. She had {}.\
""".splitlines()

NO_CUE = [
    "Reports of {} were unfounded.",
    "Hourly checks to detect any {}.",
    "His stepdad had {}.",
    "Rescue plan for {} is in the chart.",
    "Call MD for SBP < 90 or {}.",
    "Workup for {}, including CT, was unrevealing.",
    "Other residents at the nursing home have {}.",
]
"""No listed cue sets these aside: the reader discounts them, or they are only passing mentions."""

PLAINLY_SAID = """\
In the ED she was found to be in {}.
He was felt to have {}.
This is thought to be {}.
She has been admitted to the unit for {}.
The blood tests leave us with a diagnosis of {}.
{} was apparent on arrival.
He is very unwell with {}.
We are treating her for {}.
The outside hospital diagnosed {}.
It is a clear case of {}.
He had {} this morning.
The tests that were sent showed {}.
The diagnosis is {}.
Her symptoms are the picture of {}.
Fluids are running because of {}.
Her {} is being treated.\
""".splitlines()
