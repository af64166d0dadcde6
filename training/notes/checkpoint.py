"""The authors' checkpoint, a pickle of a whole transformers 4 model, as a safetensors folder.

None of the pickle's code runs. torch's restricted reader rebuilds the tensors, and each class that
the file names is replaced by one that only holds attributes.
"""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from transformers import LongformerConfig, LongformerForSequenceClassification

from scoring.assessment import NoteModelKind
from scoring.errors import InputError
from scoring.notes.classifier import first_line, load_tokenizer
from scoring.notes.folder import Manifest, write_manifest
from scoring.notes.link import PublishedLink

EXPECTED_NAMES = ("transformers.", "torch.nn.", "torch._C._nn.gelu")
SETTINGS = (
    "vocab_size",
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "intermediate_size",
    "hidden_act",
    "max_position_embeddings",
    "type_vocab_size",
    "layer_norm_eps",
    "attention_window",
    "pad_token_id",
    "id2label",
)


class _Attributes:
    """Stands in for every class and function that the pickle names."""


def import_checkpoint(checkpoint: Path, tokenizer_name: str, out: Path) -> None:
    model = _rebuild(checkpoint, _read(checkpoint))
    tokenizer = load_tokenizer(tokenizer_name, model.config.vocab_size)
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    write_manifest(
        out,
        Manifest(kind=NoteModelKind.GRACE_ICU, link=PublishedLink()),
        {"checkpoint": checkpoint.name, "tokenizer": tokenizer_name},
    )


def _read(checkpoint: Path) -> Any:
    try:
        names = torch.serialization.get_unsafe_globals_in_checkpoint(checkpoint)
        if foreign := sorted(name for name in names if not name.startswith(EXPECTED_NAMES)):
            raise InputError(f"{checkpoint} calls for {foreign[0]}, which is no part of a model")
        with torch.serialization.safe_globals([(_Attributes, name) for name in names]):
            return torch.load(checkpoint, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        ValueError,
        RuntimeError,
        TypeError,
        OSError,
        EOFError,
    ) as error:
        raise InputError(f"{checkpoint} is not a whole model saved by torch.save") from error


def _rebuild(checkpoint: Path, saved: Any) -> Any:
    try:
        saved = saved._modules.get("module", saved)  # a model trained on several GPUs is wrapped
        config = LongformerConfig(**{name: getattr(saved.config, name) for name in SETTINGS})
        with torch.device("meta"):
            model = LongformerForSequenceClassification(config)
        model.load_state_dict(dict(_parameters(saved)), assign=True)
    except (AttributeError, RuntimeError) as error:
        raise InputError(
            f"{checkpoint} is not a whole Longformer sequence classifier: {first_line(error)}"
        ) from error
    if config.num_labels != 2:
        raise InputError(f"{checkpoint} has {config.num_labels} labels; a note model has two")
    return model


def _parameters(module: Any, prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    yield from ((prefix + name, value) for name, value in module._parameters.items())
    for name, child in module._modules.items():
        yield from _parameters(child, f"{prefix}{name}.")
