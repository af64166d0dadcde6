"""Any Hugging Face sequence classifier with two labels, of which the second is death."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from scoring.errors import InputError
from scoring.notes.encoder import best_device
from scoring.notes.longformer import DenseLongformer
from scoring.notes.model import Network
from scoring.notes.text import CHUNK_TOKENS
from scoring.notes.tokens import Ids, TextTokenizer

logging.disable_progress_bar()


def classifier_network(folder: Path) -> Network:
    model, tokenizer = load_classifier(folder)
    model.to(best_device())
    tokens = chunk_tokens(tokenizer, model.config)
    log_odds: Callable[[Ids], float]
    if model.config.model_type == "longformer" and model.config.hidden_act == "gelu":
        log_odds = DenseLongformer(model.state_dict(), model.config)
    else:
        log_odds = partial(_log_odds, model)
    return lambda chunks: [log_odds(tokens.ids(chunk)) for chunk in chunks]


def load_classifier(folder: Path) -> tuple[Any, Any]:
    """The model in 32-bit floats and its tokenizer, unless either would score by chance."""
    try:
        model, report = AutoModelForSequenceClassification.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # each file has its own reader, with errors of its own
        raise InputError(f"{folder} is not a sequence classifier: {first_line(error)}") from error
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"{folder} has no trained weights for {missing[0]}: "
            "fine-tune it with `icu-risk train notes`"
        )
    if model.config.num_labels != 2:
        raise InputError(
            f"{folder} has {model.config.num_labels} labels; a note model has two: survival, death"
        )
    return model, load_tokenizer(folder, model.config.vocab_size)


def load_tokenizer(name_or_folder: str | Path, vocabulary: int) -> Any:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name_or_folder, trust_remote_code=False)
    except Exception as error:  # as for the model
        raise InputError(f"{name_or_folder} gives no tokenizer: {first_line(error)}") from error
    # Without its files, transformers makes a tokenizer that reads every word as unknown.
    if not vocabulary / 2 < len(tokenizer) <= vocabulary:
        raise InputError(
            f"the tokenizer of {name_or_folder} is missing, or is another model's: "
            f"it has {len(tokenizer):,} tokens, and the model {vocabulary:,}"
        )
    return tokenizer


def chunk_tokens(tokenizer: Any, config: Any) -> TextTokenizer:
    positions = getattr(config, "max_position_embeddings", CHUNK_TOKENS)
    limit = min(CHUNK_TOKENS, positions, tokenizer.model_max_length)
    return TextTokenizer(tokenizer.backend_tokenizer, limit)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@torch.inference_mode()
def _log_odds(model: Any, ids: Ids) -> float:
    survival, death = model(input_ids=torch.tensor([ids], device=model.device)).logits[0]
    return float(death - survival)
