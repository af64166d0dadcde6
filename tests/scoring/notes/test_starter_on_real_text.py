"""Real text that the starter was not fitted on, with model-labelled reasons.

The labels were fixed before the starter read the text. A case report is named by its id, and
a MIMIC-III admission diagnosis by a hash. A report with no label is left out: in it, intubation is
for a planned operation, or intensive care is someone else's. `none` means that no reason is given.

`pytest -s` prints the figures. None is a target, so that nothing is tuned to this text.
"""

import csv
import gzip
import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import pytest
from scipy.stats import mannwhitneyu
from sklearn.metrics import roc_auc_score

from scoring.chart import Note, Section
from scoring.notes.reasons import REASONS
from tests.note_models import starter
from tests.parts import open_data

pytestmark = pytest.mark.slow

GRAVE = {
    *("cardiac-arrest", "cardiogenic-shock", "sepsis", "respiratory-failure", "stroke"),
    *("intracranial-haemorrhage", "head-injury"),
}
MILD = {
    *("ketoacidosis", "overdose", "withdrawal", "hypertension", "seizure", "metabolic"),
    *("arrhythmia", "gastrointestinal-bleeding"),
}


class Read(NamedTuple):
    id: str
    right: list[str]
    """The label, then any other that is as defensible."""
    reason: str
    score: float


def notes(source):
    if source == "case-reports":
        path = open_data("samples/notes-case-reports") / "case-reports.jsonl"
        reports = map(json.loads, path.read_text(encoding="utf-8").splitlines())
        return {report["id"]: Note({Section.PRESENT_ILLNESS: report["text"]}) for report in reports}
    with gzip.open(open_data("mimic-iii-demo") / "admissions.csv.gz", "rt") as file:
        texts = [row["diagnosis"] for row in csv.DictReader(file)]
    return {
        hashlib.sha256(text.encode()).hexdigest()[:10]: Note({Section.CHIEF_COMPLAINT: text})
        for text in texts
    }


def read_all(model, source):
    texts, found = notes(source), []
    with (Path(__file__).parent / "model_labelled_reasons.csv").open() as file:
        for row in csv.DictReader(file):
            if row["source"] == source and row["reason"]:
                score = model.score(texts[row["id"]])
                right = [row["reason"], *row["also_right"].split()]
                found.append(Read(row["id"], right, score.reason or "none", score.score))
    return found


def figures(reads):
    def group(key):
        return REASONS[key].group if key in REASONS else key

    ranked = [read for read in reads if read.right[0] in GRAVE | MILD]
    grave = [read.right[0] in GRAVE for read in ranked]
    return {
        "texts": len(reads),
        "first label": sum(read.reason == read.right[0] for read in reads),
        "right reason": sum(read.reason in read.right for read in reads),
        "right group": sum(group(read.reason) in map(group, read.right) for read in reads),
        "grave": sum(grave),
        "mild": len(grave) - sum(grave),
        "auroc": round(roc_auc_score(grave, [read.score for read in ranked]), 3),
    }


@pytest.mark.parametrize("source", ["case-reports", "mimic-iii"])
def test_grave_reasons_score_higher_than_mild_ones_and_not_by_chance(source):
    reads = read_all(starter(), source)
    print(source, figures(reads))
    grave, mild = ([r.score for r in reads if r.right[0] in kind] for kind in (GRAVE, MILD))
    assert mannwhitneyu(grave, mild, alternative="greater").pvalue < 0.05
