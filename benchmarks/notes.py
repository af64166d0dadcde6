"""Longformer note scoring, against stock transformers padded to 512 tokens as the authors ran it.

`python -m benchmarks.notes FOLDER` times the Longformer classifier in a folder. `make bench` times
one of the same size with random weights, which cost the same to multiply.
"""

import random
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoTokenizer, LongformerConfig, LongformerForSequenceClassification

from benchmarks.figures import Figure
from scoring.chart import Note, Section
from scoring.notes import find_note_model
from scoring.notes.classifier import load_classifier
from scoring.notes.encoder import best_device
from scoring.notes.folder import model_folder
from scoring.notes.model import ClassifierModel
from scoring.notes.text import CHUNK_TOKENS, chunks
from training.notes.reason_reader import written

TOKENS = 330


class Timing(NamedTuple):
    """Seconds for a chunk, by each way of scoring it."""

    stock: float
    exact: float


def longformer_seconds(folder: Path, count: int, clock: Callable[[], float]) -> Timing:
    """Fails unless the probabilities equal the stock ones."""
    stock, tokenizer = load_classifier(folder)
    stock.to(best_device())
    ours = find_note_model(folder)
    assert isinstance(ours, ClassifierModel)
    ours.warm_up()

    @torch.inference_mode()
    def stock_probability(text: str) -> float:
        padded = tokenizer(text, padding="max_length", max_length=CHUNK_TOKENS, return_tensors="pt")
        return float(stock(**padded.to(stock.device)).logits.softmax(1)[0, 1])

    stock_probability("warm up")
    spent = torch.zeros(2)
    for seed in range(count):
        note = _synthetic_note(seed, lambda text: len(tokenizer(text).input_ids))
        (text,) = chunks(note)
        times = [clock()]
        expected = stock_probability(text)
        times.append(clock())
        (exact,) = ours.probabilities([text])
        spent += torch.tensor([*times, clock()], dtype=torch.float64).diff()
        assert abs(exact - expected) < 1e-5
    return Timing(*(spent / count).tolist())


def random_longformer(folder: Path) -> Path:
    files = ("config.json", "tokenizer.json")
    tokenizer = AutoTokenizer.from_pretrained(model_folder("FacebookAI/roberta-base", files))
    torch.manual_seed(0)
    model = LongformerForSequenceClassification(LongformerConfig(vocab_size=len(tokenizer)))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _synthetic_note(seed: int, tokens_in: Callable[[str], int]) -> Note:
    """One chunk, of real length, from synthetic sentences."""
    sentences = random.Random(seed).sample(written("sentences"), 40)
    words = ". ".join(sentence.text for sentence in sentences).split()[:216]
    while tokens_in(chunks(note := Note({Section.PRESENT_ILLNESS: " ".join(words)}))[0]) > TOKENS:
        words.pop()
    return note


def figures(folder: Path, peer: str | None = None) -> Iterator[Figure]:
    yield from _both_clocks(random_longformer(folder), count=8)


def _both_clocks(folder: Path, count: int) -> Iterator[Figure]:
    work, threads = "Longformer-base, a chunk of real length, exact fp32", torch.get_num_threads()
    for method, clock, used in (
        ("CPU time on one thread", time.process_time, 1),
        (f"on the clock, with {threads} threads", time.perf_counter, threads),
    ):
        torch.set_num_threads(used)
        timing = longformer_seconds(folder, count, clock)
        yield Figure(f"{work}: {method}", timing.exact, "stock transformers", timing.stock, 3)


if __name__ == "__main__":
    print(*_both_clocks(Path(sys.argv[1]), count=24), sep="\n")
