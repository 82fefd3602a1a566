"""Tokenise text for CLIP, with the vocabulary that open_clip ships. Importing open_clip itself would take seconds."""

import gzip
import html
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, pre_tokenizers

VOCABULARY, MERGES = "bpe_simple_vocab_16e6.txt.gz", 48_894
WORDS = r"'(?i:[stmd]|re|ve|ll)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
WORD_END = "</w>"


@cache
def _tokenizer() -> Tokenizer:
    package = find_spec("open_clip")
    assert package and package.origin
    with gzip.open(Path(package.origin).with_name(VOCABULARY), "rt", encoding="utf-8") as file:
        merges = [(first, second) for first, second in map(str.split, islice(file, 1, 1 + MERGES))]
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    pieces = [*letters, *(letter + WORD_END for letter in letters), *map("".join, merges)]
    numbers = {piece: number for number, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(numbers, merges, end_of_word_suffix=WORD_END))
    words = pre_tokenizers.Split(Regex(WORDS), "removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    return tokenizer


def _clean(text: str) -> str:
    if not (text.isascii() and text.isprintable()) or "&" in text:  # ftfy leaves any other text as it is
        import ftfy

        text = html.unescape(html.unescape(ftfy.fix_text(text)))
    return " ".join(text.split()).lower()


def tokenise(text: str) -> tuple[int, ...]:
    """Return the tokens between the start and end marks. A text that spells those marks out stays text."""
    start = 2 * 256 + MERGES
    return start, *_tokenizer().encode(_clean(text)).ids, start + 1
