"""Tiny note models with random weights, in the folders that real ones have."""

import html
from pathlib import Path

from scoring.chart import Note, Section
from scoring.errors import InputError
from scoring.notes import load_note_model
from tests.ehr import HOOK, SEPTIC_SHOCK, hook_call, prefetch_of, record_of, service_client
from tests.parts import require

CHECKPOINT = Path(__file__).parent / "training/notes/longformer-transformers-4.30.pt"
"""Random weights, saved whole by `torch.save` under transformers 4.30.2, with CUDA storage tags."""

SICK = Note(
    {
        Section.CHIEF_COMPLAINT: "Fever and confusion",
        Section.PHYSICAL_EXAM: "Drowsy, mottled knees",
    },
    ("DocumentReference/1",),
)


def starter():
    try:
        return load_note_model("starter")
    except InputError as error:
        require(False, f"needs the starter's encoder, from huggingface.co: {error}")


def explanation(note_model, scratch):
    """The page behind the card that a hook gives a synthetic patient who has a note."""
    call = hook_call(SEPTIC_SHOCK, prefetch=prefetch_of(record_of(SEPTIC_SHOCK)))
    with service_client(scratch, no_auth=True, note_model=str(note_model)) as client:
        [link] = client.post(HOOK, json=call).json["cards"][0]["links"]
        return html.unescape(client.get(link["url"], follow_redirects=True).text)


def save_tokenizer(folder):
    """RoBERTa's kind, with a token for each byte."""
    from tokenizers.pre_tokenizers import ByteLevel
    from transformers import RobertaTokenizer

    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(ByteLevel.alphabet()), "<mask>"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    RobertaTokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)
    return folder


def save_classifier(folder, kind="roberta", *, head=True, seed=0, **settings):
    import torch
    from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

    tiny = {
        "vocab_size": 261,
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "intermediate_size": 64,
        "max_position_embeddings": 514,
        "initializer_range": 0.2,
        "pad_token_id": 1,
    }
    torch.manual_seed(seed)
    maker = AutoModelForSequenceClassification if head else AutoModel
    maker.from_config(AutoConfig.for_model(kind, **tiny | settings)).save_pretrained(folder)
    return save_tokenizer(folder)
