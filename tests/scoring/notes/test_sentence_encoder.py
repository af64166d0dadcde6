import pytest
import torch
from transformers import BertModel, PreTrainedTokenizerFast

from scoring.notes.folder import ENCODER_FILES, model_folder
from scoring.notes.sentence_encoder import CLAUSE_TOKENS, TEXTS_AT_ONCE, SentenceEncoder
from tests.note_models import starter
from training.notes.starter import ENCODER

pytestmark = pytest.mark.slow

TEXTS = [
    "fever",
    "",
    "drowsy, with mottled knees and [PAD]",
    "Müller 38.5 °C",
    "septic shock " * 40,
]


def test_each_embedding_in_a_batch_equals_that_of_stock_transformers_for_the_text_alone():
    starter()
    folder = model_folder(ENCODER, ENCODER_FILES)
    stock = BertModel.from_pretrained(folder)
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), split_special_tokens=True
    )
    ours = SentenceEncoder(folder)(TEXTS * TEXTS_AT_ONCE)
    for number, text in enumerate(TEXTS):
        ids = tokenizer(text, truncation=True, max_length=CLAUSE_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            mean = stock(**ids).last_hidden_state[0].mean(0)
        assert abs(ours[number :: len(TEXTS)] - (mean / mean.norm()).numpy()).max() < 1e-5
