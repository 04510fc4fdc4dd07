"""The named-entity model: DistilBERT fine-tuned on CoNLL-2003, run as an int8 graph in ONNX Runtime."""

import hashlib
import json
import os
import string
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from rolecall.asr.sessions import create_session_options
from rolecall.errors import ModelError, RolecallError
from rolecall.redaction.entities import EntityScores
from rolecall.utils.cached_directory import build_directory_once, get_cache_directory
from rolecall.utils.hub import fetch_hub_files

REPOSITORY = "dslim/distilbert-NER"
REVISION = "dfa2838a127384aabb82ed7719e16dab84c42a2a"
DIRECTORY_VARIABLE = "ROLECALL_NER_MODEL"

_FILES = ["config.json", "tokenizer.json", "model.safetensors"]
_GRAPH_FILE = "entities.onnx"
_GRAPH_VERSION = 1
"""Increment with any change to the converted graph."""
_MAX_WORD_TOKENS = 6
"""A word is truncated to this many tokens, so that 80 words fit the model's 512 positions."""
_CACHED_CHUNKS = 2048
"""An ongoing conversation is redacted again after each turn."""


class EntityModel:
    def __init__(self, checkpoint: Path) -> None:
        config = json.loads((checkpoint / "config.json").read_bytes())
        labels = [config["id2label"][str(index)] for index in range(len(config["id2label"]))]
        self._is_person = np.array([label.endswith("PER") for label in labels])
        self._is_other = np.array([label.endswith(("ORG", "MISC")) for label in labels])
        self._tokenizer = Tokenizer.from_file(str(checkpoint / "tokenizer.json"))
        self._tokenizer.no_padding()
        graph = _get_converted_directory(checkpoint) / _GRAPH_FILE
        self._session = onnxruntime.InferenceSession(graph, create_session_options(1), ["CPUExecutionProvider"])
        self.score_words = lru_cache(_CACHED_CHUNKS)(self._score_words)

    def restore_case(self, word: str, has_case: bool) -> str:
        """Capitalise a lower-case `word` that the vocabulary has only capitalised or, unless `has_case`, not at all."""
        text = word.strip(string.punctuation)
        if not text.islower() or self._has_token(text):
            return word
        return word.capitalize() if self._has_token(text.capitalize()) or not has_case else word

    def _has_token(self, text: str) -> bool:
        return self._tokenizer.token_to_id(text) is not None

    def _score_words(self, words: tuple[str, ...]) -> list[EntityScores]:
        """Score `words`, which have their punctuation."""
        pieces = [self._tokenizer.encode(word, add_special_tokens=False).ids[:_MAX_WORD_TOKENS] for word in words]
        start, end = self._tokenizer.encode("").ids
        ids = np.array([start, *(token for piece in pieces for token in piece), end])
        probabilities = np.asarray(self._session.run(None, {"ids": ids})[0])
        person, other = probabilities[:, self._is_person].sum(axis=1), probabilities[:, self._is_other].sum(axis=1)
        scores, offset = [], 1
        for word, piece in zip(words, pieces, strict=True):
            text = word.strip(string.punctuation)
            is_in_vocabulary = self._has_token(text) or self._has_token(text.lower())
            tokens = slice(offset, offset + max(len(piece) - (text != word), 1))  # without final punctuation
            scores.append(EntityScores(float(person[tokens].max(initial=0)), float(other[offset]), is_in_vocabulary))
            offset += len(piece)
        return scores


def load_entity_model() -> EntityModel:
    """Load the model from DIRECTORY_VARIABLE, or else from the hub. It is downloaded and converted on first use."""
    return _load_model(os.environ.get(DIRECTORY_VARIABLE, ""))


@lru_cache(maxsize=1)
def _load_model(directory: str) -> EntityModel:
    checkpoint = (
        Path(directory).expanduser() if directory else fetch_hub_files(REPOSITORY, _FILES, DIRECTORY_VARIABLE, REVISION)
    )
    try:
        return EntityModel(checkpoint)
    except RolecallError:
        raise
    except Exception as error:  # the errors of ONNX Runtime, tokenizers and safetensors share no base class
        cause = " ".join(str(error).split())[-120:]
        remedy = f"set {DIRECTORY_VARIABLE} to a directory with {', '.join(_FILES)} of {REPOSITORY}"
        raise ModelError(f"{checkpoint}: cannot load the named-entity model ({cause}); {remedy}") from error


def _get_converted_directory(checkpoint: Path) -> Path:
    weights = (checkpoint / "model.safetensors").resolve()
    key = repr((_GRAPH_VERSION, str(weights), weights.stat().st_size, weights.stat().st_mtime_ns))

    def convert(directory: Path) -> None:
        from rolecall.redaction.entity_graph import convert_distilbert  # slow to import

        convert_distilbert(checkpoint, directory / _GRAPH_FILE)

    return build_directory_once(
        get_cache_directory() / f"entities-{hashlib.sha256(key.encode()).hexdigest()[:16]}", convert
    )
