"""The report's account of the note: its sections, its rounding and its strongest words."""

from itertools import zip_longest

from scoring.notes import NoteModel
from scoring.notes.model import ClassifierModel
from scoring.notes.text import PAPER_SECTIONS
from training.notes.strongest import StrongWord, strongest_words
from training.reports import figures
from training.reports.progress import progress
from training.reports.report import (
    Caution,
    Cell,
    ReportBlock,
    ReportSection,
    Table,
    TableRow,
    Text,
)
from training.stats.metrics import LABELS
from training.studies.grace.study import GraceStudy, has_notes
from training.tables.columns import NOTE_PROBABILITY
from training.tables.stays import notes_of

PARTS = {NOTE_PROBABILITY: "All sections"} | {s.value: s.value.capitalize() for s in PAPER_SECTIONS}


def notes_section(study: GraceStudy) -> ReportSection:
    if not has_notes(study.development) or not isinstance(study.notes.model, NoteModel):
        return ReportSection("The note", [Caution("No note was scored in the development set.")])
    sets = [n for n, t in study.sets.items() if has_notes(t) and study.validation(n, {}).measurable]
    how = "The note model reads each section alone, without being tuned on it."
    if study.notes.is_starter:
        how += " Of these, the starter reads only the chief complaint and the present illness."
    blocks: list[ReportBlock] = [
        Text(
            "Here the note score is ten times the note model's probability, as in the paper, and "
            f"a stay without the text takes the median. {how}"
        )
    ]
    for name in sets:
        blocks += _ranking(study, name)
    rounding = Table(
        "The rounded note score against the unrounded",
        [_rounding(study, name) for name in sets],
        "Both are refitted with the ten structured inputs. Above 0 favours rounding.",
    )
    blocks.append(rounding)
    if isinstance(study.notes.model, ClassifierModel):
        blocks.append(_words(study, study.notes.model))
    return ReportSection("The note", blocks)


def _ranking(study: GraceStudy, name: str) -> list[ReportBlock]:
    columns = {f"{part} {use}": part for part in PARTS for use in ("alone", "combined")}
    validation = study.validation(name, columns)
    estimates = validation.estimates
    ranked = sorted(PARTS, key=lambda part: -estimates[f"{part} alone"]["auroc"].value)
    rows: list[TableRow] = [
        {
            "Section": PARTS[part],
            "Stays with it": validation.table[part].count(),
            **{
                f"{LABELS[metric]}, {words}": estimates[f"{part} {use}"][metric]
                for use, words in (("alone", "alone"), ("combined", "with the other inputs"))
                for metric in ("auroc", "auprc")
            },
        }
        for part in ranked
    ]
    return [
        Table(f"Sections, ranked: {name}", rows),
        *(
            figures.forest(
                f"{title}: {name}",
                {PARTS[part]: estimates[f"{part} {use}"]["auroc"] for part in ranked},
                "AUROC",
            )
            for use, title in (
                ("alone", "Each section alone"),
                ("combined", "With the other inputs"),
            )
        ),
    ]


def _rounding(study: GraceStudy, name: str) -> TableRow:
    unrounded = f"{NOTE_PROBABILITY} combined"
    pair = study.validation(name, {"rounded": "", unrounded: ""})
    return {"Set": name, **pair.gain_cells(unrounded)}


def _words(study: GraceStudy, model: ClassifierModel) -> Table:
    noted = study.development.drop_nulls(NOTE_PROBABILITY)
    sample = noted.sample(min(study.design.shap_notes, len(noted)), seed=0)
    notes = progress([note for note in notes_of(sample) if note], "Finding the strongest words")
    rows: list[TableRow] = [
        {"Rank": rank, **_word_cells(death, "death"), **_word_cells(survival, "survival")}
        for rank, (death, survival) in enumerate(zip_longest(*strongest_words(model, notes)), 1)
    ]
    note = (
        f"From {len(sample):,} development notes, drawn at random. These are what the note model "
        "leans on, not what causes death."
    )
    return Table("The strongest words", rows, note, digits=4, folded=True)


def _word_cells(word: StrongWord | None, end: str) -> dict[str, Cell]:
    return {f"Toward {end}": word.text, f"Mean SHAP, {end}": word.value} if word else {}
