"""The model's subword vocabulary."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rolecall.utils.arrays import Floats

ASCII = "ASCII"
"""A pseudo-script: unaccented Latin, as used for English."""
GREEK_VOWELS = "αεηιουωάέήίόύώϊϋΐΰ"
_SPACE = "▁"
_UNKNOWN = "<unk>"
_PUNCTUATION = " .,?!:;-'¿¡"
_UNKNOWN_AS_SIGMA = re.compile(rf"(?<=[{GREEK_VOWELS}]){_UNKNOWN}(?!\w)")
_CONTROL_TOKEN = re.compile(r"<.+>")


class Tokenizer:
    """Token ids index `pieces`, and the blank is `len(pieces)`. `path` is the tokenizer.json that `encode` loads."""

    def __init__(self, pieces: Sequence[str], path: Path) -> None:
        self.pieces = pieces
        self.blank = len(pieces)
        self._surface_forms = [piece.replace(_SPACE, " ") for piece in pieces]
        self.starts_word = [*(piece.startswith(_SPACE) for piece in pieces), False]
        self.is_spoken = [piece != _UNKNOWN and bool(piece.strip(_PUNCTUATION)) for piece in self._surface_forms]
        self._path = path
        self._masks: dict[str | None, Floats] = {}

    def encode(self, text: str) -> list[int]:
        return list(self._encoder.encode(text).ids)

    def decode(self, tokens: Iterable[int]) -> str:
        """The vocabulary has no Greek final sigma, and the model emits <unk> for it. Any other <unk> is dropped."""
        text = "".join([self._surface_forms[token] for token in tokens])
        if _UNKNOWN in text:
            text = _UNKNOWN_AS_SIGMA.sub("ς", text).replace(_UNKNOWN, "")
        return text.strip()

    def get_logit_mask(self, script: str | None) -> Floats:
        """Return an additive mask (tokens + blank,) that excludes control tokens and scripts other than `script`.

        Latin is always allowed, because every language writes names and abbreviations in it.
        """
        if script not in self._masks:
            letters = {letter for letter in set("".join(self.pieces)) if letter.isalpha()}
            excluded_letters = {letter for letter in letters if script and get_script(letter) not in (script, "LATIN")}
            if script == ASCII:
                excluded_letters = {letter for letter in letters if not letter.isascii()} | set("¿¡")
            is_masked = [
                not excluded_letters.isdisjoint(piece) or (piece != _UNKNOWN and bool(_CONTROL_TOKEN.fullmatch(piece)))
                for piece in self.pieces
            ]
            self._masks[script] = np.where([*is_masked, False], -1e4, 0).astype(np.float32)
        return self._masks[script]

    @cached_property
    def _encoder(self) -> Any:
        import tokenizers

        return tokenizers.Tokenizer.from_file(str(self._path))


def get_script(letter: str) -> str:
    """Return the Unicode script of `letter`, such as "LATIN", "CYRILLIC" or "GREEK"."""
    return unicodedata.name(letter, "LATIN").split()[0]
