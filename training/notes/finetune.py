"""Fine-tuning a sequence classifier on a site's notes, by default with the paper's recipe."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from transformers import (
    AutoModelForSequenceClassification,
    DataCollatorWithPadding,
    Trainer,
    TrainingArguments,
)

from scoring.assessment import NoteModelKind
from scoring.errors import InputError
from scoring.model_folder import fingerprint
from scoring.notes.classifier import chunk_tokens, first_line, load_tokenizer
from scoring.notes.folder import NOTE_MODEL_FILE, Manifest, write_manifest
from scoring.notes.text import PAPER_SECTIONS
from training.models.provenance import list_stays_seen
from training.notes.examples import by_chunk, counts, stay_means, with_chunks, with_only
from training.notes.linking import fit_link, held_out_figures, scores
from training.notes.recipe import Recipe
from training.stats import metrics
from training.stats.regression import Floats, expit
from training.tables import cohorts, splits
from training.tables.columns import DIED, deaths

CHECKPOINTS_PER_RUN = 10
FEWEST_DEATHS = 5


def check_base(base: str) -> None:
    """Reading a whole database is slow, so a base that cannot be had is reported before it."""
    load_tokenizer(base, _base_model(base).config.vocab_size)


def fine_tune(table: pl.DataFrame, recipe: Recipe, out: Path) -> dict[str, Any]:
    """Write a `site` model into a folder, and return its provenance.

    The validation patients choose the learning rate and fit the link; the test patients are used
    for the figures alone. Run again with the same data and recipe, it resumes where it stopped.
    """
    training, validation, test = split_patients(table, recipe)
    checkpoints = out / f"checkpoints-{fingerprint((recipe, by_chunk(training).rows()))}"
    aurocs: dict[float, float] = {}
    for rate in recipe.learning_rates:
        run = _Run(recipe, rate, checkpoints / f"{rate:g}")
        run.train(training)
        risks = run.predict(validation)
        aurocs[rate] = metrics.auroc(deaths(validation), risks)
        if rate == max(aurocs, key=aurocs.__getitem__):
            best, link = run, fit_link(validation, risks)
    risks = best.predict(test)
    provenance = {
        "command": "icu-risk train notes",
        "data": sorted(set(table["dataset"])),
        "recipe": recipe,
        "validation_auroc": {f"{rate:g}": auroc for rate, auroc in aurocs.items()},
        "learning_rate": best.trainer.args.learning_rate,
        "trained_on": counts(training),
        "linked_on": counts(validation),
        "measured_on": counts(test),
        "figures": held_out_figures(test, risks, scores(link, risks)),
    }
    if recipe.each_section:
        rate = best.trainer.args.learning_rate
        provenance["sections"] = _rank_sections(training, test, recipe, rate, checkpoints)
    if best.trainer.is_world_process_zero():
        # The manifest goes first: weights without one would be served under the paper's link.
        write_manifest(out, Manifest(kind=NoteModelKind.SITE, link=link), provenance)
        list_stays_seen(out / NOTE_MODEL_FILE, [*training["digest"], *validation["digest"]])
        best.trainer.model.save_pretrained(out)
        best.trainer.processing_class.save_pretrained(out)
        shutil.rmtree(checkpoints)
    return provenance


def _rank_sections(
    training: pl.DataFrame, test: pl.DataFrame, recipe: Recipe, rate: float, checkpoints: Path
) -> dict[str, dict[str, Any]]:
    """Return the test AUROC of a model fine-tuned on each section alone, the best first.

    A section is left out if too few of the stays that have it ended in death or in survival.
    """
    found: dict[str, dict[str, Any]] = {}
    for section in PAPER_SECTIONS:
        parts = with_only(training, section), with_only(test, section)
        if all(
            min(deaths(part).sum(), (1 - deaths(part)).sum()) >= FEWEST_DEATHS for part in parts
        ):
            learned, measured = parts
            run = _Run(recipe, rate, checkpoints / section.name)
            run.train(learned)
            figures = metrics.bootstrap(
                deaths(measured), run.predict(measured), patients=measured["patient"]
            )
            found[section.value] = counts(measured) | {"auroc": figures["auroc"]}
    return dict(sorted(found.items(), key=lambda item: -item[1]["auroc"].value))


def split_patients(table: pl.DataFrame, recipe: Recipe) -> tuple[pl.DataFrame, ...]:
    """Patients, 80/10/10. Only GRACE-ICU's cohort is ever validated or tested on.

    The study draws by the same lots, so the tenth that it holds out is not trained on here.
    """
    table = cohorts.select(table, cohorts.apart_from(table)).table
    if recipe.temporal_from:
        table = splits.seen_only_before(table, recipe.temporal_from)
    training, held_out = splits.random_split(with_chunks(table), 0.2)
    validation, test = splits.random_split(held_out.filter("in_cohort"), 0.5)
    parts = {
        "training": training if recipe.all_stays else training.filter("in_cohort"),
        "validation": validation,
        "test": test,
    }
    for name, part in parts.items():
        if (died := counts(part)["deaths"]) < FEWEST_DEATHS:
            raise InputError(f"the {name} set has {died} deaths; it needs {FEWEST_DEATHS}")
    return tuple(parts.values())


class _Run:
    """Fine-tuning at one learning rate."""

    def __init__(self, recipe: Recipe, rate: float, folder: Path) -> None:
        arguments = _arguments(recipe, rate, folder)
        torch.manual_seed(arguments.seed)  # for the new head
        model = _base_model(recipe.base)
        tokenizer = load_tokenizer(recipe.base, model.config.vocab_size)
        self._tokens = chunk_tokens(tokenizer, model.config)
        self.trainer = Trainer(
            model, arguments, DataCollatorWithPadding(tokenizer), processing_class=tokenizer
        )

    def train(self, examples: pl.DataFrame) -> None:
        self.trainer.train_dataset = self._dataset(by_chunk(examples))
        self.trainer.train(_last_whole_checkpoint(Path(self.trainer.args.output_dir)))

    def predict(self, examples: pl.DataFrame) -> Floats:
        rows = by_chunk(examples)
        logits = self.trainer.predict(self._dataset(rows)).predictions
        if not np.isfinite(logits).all():
            raise InputError(f"training diverged at a rate of {self.trainer.args.learning_rate:g}")
        return stay_means(rows, expit(logits[:, 1] - logits[:, 0]))

    def _dataset(self, rows: pl.DataFrame) -> list[dict[str, Any]]:
        return [
            {"input_ids": self._tokens.ids(text), "label": int(died)}
            for text, died in rows.select("text", DIED).iter_rows()
        ]


def _arguments(recipe: Recipe, rate: float, folder: Path) -> Any:
    arguments = TrainingArguments(
        output_dir=str(folder),
        learning_rate=rate,
        lr_scheduler_type="linear",
        num_train_epochs=recipe.epochs,
        max_grad_norm=1,
        logging_steps=1 / CHECKPOINTS_PER_RUN,
        save_steps=1 / CHECKPOINTS_PER_RUN,
        save_total_limit=1,
        dataloader_pin_memory=torch.cuda.is_available(),
    )
    # The batch is shared among the GPUs, so that their number does not change the recipe.
    devices = arguments.world_size * max(arguments.n_gpu, 1)
    if recipe.batch_size % devices:
        raise InputError(f"a batch of {recipe.batch_size} cannot be shared among {devices} GPUs")
    arguments.per_device_train_batch_size = recipe.batch_size // devices
    return arguments


def _base_model(base: str) -> Any:
    try:
        return AutoModelForSequenceClassification.from_pretrained(
            base,
            id2label={0: "survival", 1: "death"},
            label2id={"survival": 0, "death": 1},
            dtype=torch.float32,
            trust_remote_code=False,
        )
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{base} cannot be fine-tuned: {first_line(error)}") from error


def _last_whole_checkpoint(folder: Path) -> str | None:
    """The Trainer writes its state last, so a checkpoint without one was cut short."""
    whole = [state.parent for state in folder.glob("checkpoint-*/trainer_state.json")]
    return str(max(whole, key=lambda path: int(path.name.split("-")[1]))) if whole else None
