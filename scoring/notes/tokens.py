"""Text as token ids."""

from collections.abc import Sequence

from tokenizers import Tokenizer

Ids = Sequence[int]


class TextTokenizer:
    def __init__(self, tokenizer: Tokenizer, limit: int) -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(limit)
        tokenizer.encode_special_tokens = True  # "<s>" in a note is text, not an instruction
        self._tokenizer = tokenizer

    def ids(self, text: str) -> list[int]:
        ids: list[int] = self._tokenizer.encode(text).ids
        return ids
