"""The study as a report."""

from collections.abc import Iterator, Sequence

import polars as pl

from scoring.assessment import PlosScore
from training.reports import figures, papers
from training.reports.performance import account
from training.reports.report import (
    Caution,
    Report,
    ReportBlock,
    ReportSection,
    Table,
    TableRow,
    Text,
)
from training.reports.validation import BRIEF, Validation
from training.stats import metrics
from training.studies.plos import paper
from training.studies.plos.nested import SELECTED, Fold, risks_of
from training.studies.plos.stays import features_of
from training.studies.plos.study import FEWEST_HOSPITALS, CohortStudy, PlosStudy
from training.studies.plos.withheld import TRIALS
from training.tables.cohorts import flow_table
from training.tables.stays import PROLONGED, with_features
from training.tables.table_one import TESTS, plos_table

APACHE_DAYS = "apache_iva_icu_days"
_NAMES = {SELECTED: "The chosen model", paper.SAPS: paper.LABELS[paper.SAPS]} | paper.LABELS


def report(study: PlosStudy) -> Report:
    resamples = study.design.resamples
    cohorts = {"The served cohort": study.served, "The paper's cohort": study.paper}
    facts = {
        "Data": ", ".join(study.file.provenance["data"]),
        "Model": study.file.model.version,
        "Repeats": str(study.design.repeats),
        "Chosen": str(study.served.choice.ridge.settings),
    }
    sections = [
        ReportSection("Summary", list(_summary(study))),
        ReportSection("The model to serve", list(_served_model(study))),
        ReportSection("With a source withheld", [_withheld(study)]),
    ]
    for name, part in cohorts.items():
        sections += [
            ReportSection(name, [*_patients(part), *_every_model(part, resamples)]),
            ReportSection(f"{name}, by the paper's protocol", list(_protocol(part, study))),
        ]
    sections.append(ReportSection("The paper's own figures", [papers.PLOS]))
    return Report("Prolonged ICU stay", facts, sections)


def _summary(study: PlosStudy) -> Iterator[ReportBlock]:
    designs = {
        "Served cohort, by patient": study.served.by_patient,
        "Served cohort, by hospital": study.served.by_hospital,
        "Paper's cohort, by patient": study.paper.by_patient,
        "Paper's cohort, by hospital": study.paper.by_hospital,
        "Paper's cohort, with treatment at 24 h": study.unblinded,
    }
    resamples = study.design.resamples
    rows = [{"Design": name, **_nested(each, resamples)} for name, each in designs.items() if each]
    shuffled = _nested(study.shuffled, resamples)
    rows.append(
        {"Design": "Shuffled outcomes", **{key: shuffled[key] for key in ("Stays", "AUROC")}}
    )
    yield Text(
        "The outcome is more than three days in ICU, among patients who leave it alive. The served "
        "cohort is adults still in ICU at 24 h. The paper's also has shorter stays, so there the "
        "model is denied ventilation and drugs at 24 h, which give away who had not yet left."
    )
    yield Table(
        "Nested cross-validation",
        rows,
        "Each of five training folds chooses, tunes and calibrates a model by its own inner folds. "
        "Repeats are pooled, not averaged, and intervals resample patients.",
    )
    if not study.served.by_hospital:
        yield Caution(f"Folds by hospital need {FEWEST_HOSPITALS} hospitals, so none were made.")


def _nested(repeats: Sequence[Sequence[Fold]], resamples: int) -> TableRow:
    risks = pl.concat(
        risks_of(each).select("patient", PROLONGED, SELECTED, paper.SAPS) for each in repeats
    )
    models = {column: _NAMES[column] for column in (SELECTED, paper.SAPS)}
    both = Validation(risks, PROLONGED, models, resamples=resamples)
    return {
        "Stays": len(risks) // len(repeats),
        **both.cells(SELECTED, ("auroc", "brier", "slope", "oe_ratio")),
        "Customised SAPS II's AUROC": both.estimates[paper.SAPS]["auroc"],
        "AUROC gain": both.gains(paper.SAPS)["auroc_gain"],
    }


def _served_model(study: PlosStudy) -> Iterator[ReportBlock]:
    served = study.served
    scores = (study.file.model.score(features) for features in features_of(served.stays.table))
    shares = pl.DataFrame(
        {share.label: share.log_odds for share in score.contributions}
        for score in scores
        if isinstance(score, PlosScore)
    )
    spread = dict(sorted(shares.std().row(0, named=True).items(), key=lambda each: each[1]))
    yield figures.draw(
        "What separates patients",
        lambda axes: (
            axes.barh(list(spread), list(spread.values()), color=figures.COLOURS[0]),
            axes.set(xlabel="Standard deviation of its contribution, in log-odds", ymargin=0.01),
        ),
        height=0.8 + 0.18 * len(spread),
    )


def _withheld(study: PlosStudy) -> Table:
    table = study.served.first_repeat.join(study.withheld, on="stay")
    rows: list[TableRow] = []
    for source, trial in TRIALS.items():
        for group, member in trial.affected.items():
            affected = with_features(table, member.meta.root_names()).filter(member)
            scored = affected.drop_nulls(source)
            counts = {"Stays": len(affected), "No number": len(affected) - len(scored)}
            observed = metrics.proportion(int(scored[PROLONGED].sum()), len(scored))
            means = scored.select(**{"With the source": SELECTED, "Without it": source}).mean()
            names = {"Withheld": source, "Patients": group}
            rows.append({**names, **counts, "Observed": observed, **means.row(0, named=True)})
    note = "Out-of-fold models score each chart as the service would. Means are of those scored."
    return Table("Mean risk of the patients affected", rows, note)


def _patients(part: CohortStudy) -> Iterator[ReportBlock]:
    yield flow_table({"Development": part.cohort.flow} | part.flows)
    sets = {"Development": part.stays.table} | {name: part.held_out[name] for name in part.flows}
    for name, stays in sets.items():
        yield Table(f"Patients: {name}", plos_table(stays).to_dicts(), TESTS)


def _every_model(part: CohortStudy, resamples: int) -> Iterator[ReportBlock]:
    table = part.first_repeat
    added = [c for c in table.columns if c not in (*part.stays.table.columns, "fold")]
    yield Text("Every model on the same folds: the first repeat, grouped by patient.")
    models = {column: _NAMES.get(column, column) for column in added}
    yield from account(Validation(table, PROLONGED, models, resamples=resamples))
    if APACHE_DAYS in table.columns:
        both = table.drop_nulls(APACHE_DAYS)
        ours, theirs = (metrics.auroc(both[PROLONGED], both[c]) for c in (SELECTED, APACHE_DAYS))
        yield Text(
            f"On the {len(both):,} stays for which APACHE IVa predicts the days in ICU, its AUROC "
            f"is {theirs:.3f} and the chosen model's is {ours:.3f}."
        )


def _protocol(part: CohortStudy, study: PlosStudy) -> Iterator[ReportBlock]:
    fitted = part.paper_models
    source = "chosen by five-fold grid search" if study.design.grid_search else "the paper's"
    yield Text(
        f"The paper's models are fitted on 70 % of the patients, and their settings are {source}. "
        "The chosen model is fitted on all of them. No external set is fitted on."
    )
    for name, table in part.held_out.items():
        models = {column: label for column, label in _NAMES.items() if column in table.columns}
        validation = Validation(table, PROLONGED, models, resamples=study.design.resamples)
        yield Table(name, validation.rows((*BRIEF, "eci")), validation.size())
        if validation.has_curves:
            yield figures.calibration_plot(
                f"Calibration: {name}", validation.events, validation.risks()
            )
    formula = "{:.2f} {:+.3f} S {:+.2f} ln(S + 1)".format(*fitted.saps.coefficients)
    settings = {paper.LABELS[name]: fitted.settings(name) for name in paper.METHODS}
    settings[paper.LABELS[paper.SAPS]] = f"logit = {formula}"
    yield Table("Settings", [{"Model": model, "Settings": s} for model, s in settings.items()])
    ranked = zip(fitted.importance().items(), paper.saps_ii_ranking().items(), strict=True)
    yield Table(
        "Variable importance in the GBDT and in SAPS II",
        [
            {"Rank": rank, "GBDT": name, "Share": share, "SAPS II": other, "Most points": points}
            for rank, ((name, share), (other, points)) in enumerate(ranked, 1)
        ],
        "The paper's top five are PaO2/FiO2, GCS, urea nitrogen, systolic pressure and white cells "
        "in the GBDT; and GCS, age, chronic disease, systolic pressure and white cells in SAPS II.",
    )
