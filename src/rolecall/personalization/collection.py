"""The shared language of a set of transcripts, learned in memory and without a library."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from threading import Lock
from typing import NamedTuple

import numpy as np

from rolecall.diarization import SpeakerEmbedding
from rolecall.diarization.identification import MIN_SPEECH_SECONDS
from rolecall.diarization.reidentification import find_plausible_match
from rolecall.language.corpus_lm import MAX_CORPUS_WORDS, CorpusLm, SpeakerText, build_corpus_lm
from rolecall.personalization.training_text import TrainingTextFilter, is_english
from rolecall.transcript import BACKGROUND, Transcript
from rolecall.utils.arrays import Floats

_FOLD_COUNT = 8
"""A recording is rescored by a model trained without its fold, since its errors would otherwise confirm themselves."""
_REBUILD_GROWTH_FRACTION = 0.1


class _SpeakerEntry(NamedTuple):
    text: str
    embedding: SpeakerEmbedding | None


class Collection:
    """Holds the filtered text of the latest MAX_CORPUS_WORDS words of transcripts. It is thread-safe.

    The privacy rules are those of a library's corpus LM. Nothing is written to disk.
    """

    def __init__(self) -> None:
        self._entries: dict[str, list[_SpeakerEntry]] = {}
        self._word_counts: dict[str, int] = {}
        self._texts: list[SpeakerText] | None = None
        """The snapshot that `_models` are trained on."""
        self._models: dict[int | None, CorpusLm | None] = {}
        self._words_since_snapshot = 0
        self._lock = Lock()

    def add(self, key: str, transcript: Transcript, embeddings: Mapping[str, SpeakerEmbedding] | None = None) -> None:
        """Add or replace the transcript of the recording `key`.

        `embeddings`, by speaker name, show which speakers of different recordings are one voice. Without them, the
        text adds to the counts of shared phrases, but cannot make a phrase shared.
        """
        entries = []
        if is_english(transcript.language):
            text_filter = TrainingTextFilter(transcript)
            entries = [
                _SpeakerEntry(text, (embeddings or {}).get(speaker))
                for speaker in dict.fromkeys(turn.speaker for turn in transcript.turns)
                if speaker != BACKGROUND and (text := text_filter.build_text([speaker]))
            ]
        with self._lock:
            self._remove_entries(key)
            self._entries[key], self._word_counts[key] = entries, sum(len(entry.text.split()) for entry in entries)
            self._words_since_snapshot += self._word_counts[key]
            word_count = sum(self._word_counts.values())
            if self._words_since_snapshot > _REBUILD_GROWTH_FRACTION * word_count:
                self._texts = None
            while word_count - self._word_counts[oldest_key := next(iter(self._entries))] >= MAX_CORPUS_WORDS:
                del self._entries[oldest_key]
                word_count -= self._word_counts.pop(oldest_key)

    def remove(self, key: str) -> None:
        """Erase the recording `key`, if it is present, from all later models."""
        with self._lock:
            self._remove_entries(key)

    def build_lm(self, excluded_key: str | None = None) -> CorpusLm | None:
        """Return the model for a new recording, or for `excluded_key`. None means that no word is shared yet.

        Models are cached until a recording is replaced or removed, or the text has grown by a tenth.
        """
        fold = None if excluded_key is None else _get_fold(excluded_key)
        with self._lock:
            if self._texts is None:
                self._texts, self._models = list(_assign_voices(sorted(self._entries.items()))), {}
                self._words_since_snapshot = 0
            if fold not in self._models:
                self._models[fold] = build_corpus_lm([row for row in self._texts if _get_fold(row.recording) != fold])
            return self._models[fold]

    def _remove_entries(self, key: str) -> None:
        self._word_counts.pop(key, None)
        is_in_snapshot = any(row.recording == key for row in self._texts or ())  # even if it has been evicted
        if self._entries.pop(key, None) or is_in_snapshot:
            self._texts, self._models = None, {}


def _get_fold(key: str) -> int:
    return zlib.crc32(key.encode(errors="replace")) % _FOLD_COUNT


def _assign_voices(recordings: Iterable[tuple[str, list[_SpeakerEntry]]]) -> Iterator[SpeakerText]:
    """Cluster the speakers sequentially. Any plausible match joins a cluster, so that voices are not overcounted."""
    clusters: list[Floats] = []
    for key, entries in recordings:
        for text, embedding in entries:
            voice = None
            if embedding is not None and embedding.seconds >= MIN_SPEECH_SECONDS:
                if match := find_plausible_match(embedding, np.array(clusters)):
                    voice, clusters[match.index] = match.index, clusters[match.index] + embedding.statistics
                else:
                    voice = len(clusters)
                    clusters.append(embedding.statistics)
            yield SpeakerText(voice, key, text)
