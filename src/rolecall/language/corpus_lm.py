"""Training a language model on the text of all speakers without exposing any one of them.

An n-gram is kept only if MIN_SOURCES voices said it, in as many recordings: within one recording the other party often
repeats a name. The models have an open vocabulary: `<unk>` stands for names, numbers and all other omitted words, and
`compute_log_ratios` lets the background model choose among those.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import cycle
from typing import NamedTuple

import numpy as np

from rolecall.language import NgramModel, Vocabulary, train
from rolecall.language.background import load_background_model
from rolecall.language.model import select_ngrams
from rolecall.language.vocabulary import BEGIN, END, UNKNOWN
from rolecall.language.words import normalize, normalize_word
from rolecall.utils.arrays import Floats, Ints

GAP = "<gap>"
"""Replaces a run of omitted words in training text, so that no n-gram joins their neighbours."""
ORDER = 3
MIN_SOURCES = 3
MAX_CORPUS_WORDS = 100_000
"""The corpus LM is trained on this many of the most recent words."""
_GAP_LENGTHS = (2, 3, 1)
"""Stored text does not show a gap's length. Training cycles through these, so that no length is penalised."""
_FILLERS = frozenset({"uh", "um", "er", "ah", "hmm", "mm"})
"""They can occur anywhere, so the models skip them. Otherwise rescoring would delete them."""
_MIN_UNKNOWN_MASS = 0.01
_MAX_STOP_WORDS = 200
_MIN_KEYWORD_LOG_RATIO = 4.0
"""A keyword is this many nats more frequent in the corpus than in the background model."""
_RARE_WORD_LOG_PROBABILITY = -14.0
"""Assumed for a word outside the background vocabulary."""
_MIN_KEYWORD_LETTERS = 4
_MAX_KEYWORDS = 200

type Ngram = tuple[str, ...]


class SpeakerText(NamedTuple):
    """One voice's normalised words in one recording, one turn per line."""

    voice: int | None
    """None if the speaker could not be compared with the others."""
    recording: str
    text: str


class CorpusDocument(NamedTuple):
    text: str
    """One recording's text, restricted to the corpus vocabulary."""
    keywords: str
    """`text` without stop words, which carry no topic and would slow retrieval."""


@dataclass(frozen=True)
class CorpusLm:
    model: NgramModel
    documents: dict[str, CorpusDocument]
    """By recording."""

    @cached_property
    def keywords(self) -> tuple[str, ...]:
        """The most frequent of the words that are characteristic of the corpus, in alphabetical order."""
        counts = Counter(" ".join(document.text for document in self.documents.values()).split())
        background, word_count = load_background_model(), counts.total()

        def is_keyword(word: str) -> bool:
            label = background.vocabulary.index.get(word)
            expected = _RARE_WORD_LOG_PROBABILITY if label is None else background.automaton.score[label]
            is_characteristic = math.log(counts[word] / word_count) - expected >= _MIN_KEYWORD_LOG_RATIO
            return bool(is_characteristic) and len(word) >= _MIN_KEYWORD_LETTERS and word in self.model.vocabulary

        return tuple(sorted([word for word, _ in counts.most_common() if is_keyword(word)][:_MAX_KEYWORDS]))


def split_sentences(text: str) -> list[list[str]]:
    return [line.split() for line in text.splitlines() if line]


@lru_cache(maxsize=1 << 16)
def tokenize_word(written: str) -> tuple[str, ...]:
    """Return the words that this module's models score for one lattice word."""
    return tuple(word for word in normalize_word(written) if word not in _FILLERS)


def build_corpus_lm(texts: Sequence[SpeakerText]) -> CorpusLm | None:
    """Train on the n-grams that MIN_SOURCES voices said in as many recordings. Return None if no word qualifies."""
    vocabulary = _build_vocabulary(_find_shared((source, source.text.split()) for source in texts))
    if not vocabulary.unknown:
        return None
    gap_lengths = cycle(_GAP_LENGTHS)
    sentences = [_encode_text(source.text, vocabulary, gap_lengths) for source in texts]
    shared = _find_shared(zip(texts, map(_iterate_ngrams, sentences), strict=True))
    tables = train([words for text in sentences for words in text], ORDER, vocabulary).to_tables()
    keep_masks = []
    ngrams: list[Ngram] = [()]
    for table in tables:
        rows = zip(table.context.tolist(), table.word.tolist(), strict=True)
        ngrams = [(*ngrams[context], vocabulary.words[word]) for context, word in rows]
        keep_masks.append(np.array([len(ngram) == 1 or ngram in shared for ngram in ngrams], np.bool_))
    model = NgramModel.from_tables(vocabulary, select_ngrams(tables, keep_masks))
    return CorpusLm(model, _build_documents(texts, vocabulary))


@lru_cache(maxsize=8)
def train_gapped_lm(text: str, base_model: NgramModel | None = None) -> NgramModel:
    """Train on `text`, which may contain `GAP`. With `base_model`, keep only its vocabulary and its n-grams."""
    vocabulary = base_model.vocabulary if base_model else _build_vocabulary(text.split())
    model = train(_encode_text(text, vocabulary, cycle(_GAP_LENGTHS)), ORDER, vocabulary)
    if base_model is None:
        return model
    tables, size = model.to_tables(), len(vocabulary)
    keep_masks = [np.ones(size, np.bool_)]
    base_rows: Ints = np.arange(size)  # of the n-grams one order lower, or -1
    for table, base_table in zip(tables[1:], base_model.to_tables()[1:], strict=True):
        keys, base_keys = base_rows[table.context] * size + table.word, base_table.context * size + base_table.word
        keep_masks.append(np.isin(keys, base_keys))
        base_rows = np.where(keep_masks[-1], np.searchsorted(base_keys, keys), -1)
    return NgramModel.from_tables(vocabulary, select_ngrams(tables, keep_masks))


def compute_log_ratios(model: NgramModel, labels: Ints, scores: Floats, background_scores: Floats) -> Floats:
    """Return log(P(word | history) / P_background(word | history)), given each word's label and score in `model`.

    The words outside the model's vocabulary share its P(<unk> | history) in proportion to P_background.
    """
    return scores - np.where(labels == model.vocabulary.unknown, _compute_unknown_log_mass(model), background_scores)


@lru_cache(maxsize=16)
def _compute_unknown_log_mass(model: NgramModel) -> float:
    """Return the background model's log unigram probability of all words outside the vocabulary of `model`."""
    background = load_background_model()
    labels = background.vocabulary.get_labels(model.vocabulary.words)
    known_mass = np.exp(background.automaton.score[labels[labels != background.vocabulary.unknown]]).sum()
    return math.log(max(1 - float(known_mass), _MIN_UNKNOWN_MASS))


@cache
def _list_excluded_words() -> frozenset[str]:
    """Runs of numbers are never stored, so a model with number words would penalise every digit string."""
    number_words = set(normalize(" ".join(map(str, range(100))) + " hundred thousand")) - {"one"}
    return frozenset({GAP, *_FILLERS, *number_words})


def _build_vocabulary(words: Iterable[str]) -> Vocabulary:
    return Vocabulary(sorted(set(words) - _list_excluded_words()))


def _encode_text(text: str, vocabulary: Vocabulary, gap_lengths: Iterator[int]) -> list[list[str]]:
    return [
        [
            word if word in vocabulary else UNKNOWN
            for word in words
            if word not in _FILLERS
            for _ in range(next(gap_lengths) if word == GAP else 1)
        ]
        for words in split_sentences(text)
    ]


def _find_shared[Item](occurrences: Iterable[tuple[SpeakerText, Iterable[Item]]]) -> set[Item]:
    """Return the items that occur for MIN_SOURCES voices and in MIN_SOURCES recordings."""
    sources = defaultdict(list)
    for source, items in occurrences:
        for item in set(items):
            sources[item].append(source)
    return {item for item, found in sources.items() if len(found) >= MIN_SOURCES and _are_independent(found)}


def _are_independent(sources: Sequence[SpeakerText]) -> bool:
    """Speakers who could not be compared may all be one person, so they count for nothing here."""
    identified = [source for source in sources if source.voice is not None]
    voice_count, recording_count = len({s.voice for s in identified}), len({s.recording for s in identified})
    return min(voice_count, recording_count) >= MIN_SOURCES


def _iterate_ngrams(sentences: Sequence[Sequence[str]]) -> Iterator[Ngram]:
    for sentence in sentences:
        words = [BEGIN, *sentence, END]
        for length in range(2, ORDER + 1):
            yield from zip(*(words[shift:] for shift in range(length)), strict=False)


def _build_documents(texts: Sequence[SpeakerText], vocabulary: Vocabulary) -> dict[str, CorpusDocument]:
    lines = defaultdict(list)
    for source in texts:
        for words in split_sentences(source.text):
            kept = (word if word in vocabulary else GAP for word in words if word not in _FILLERS)
            lines[source.recording].append(" ".join(kept))
    masked_texts = {recording: "\n".join(recording_lines) for recording, recording_lines in lines.items()}
    counts = Counter(" ".join(masked_texts.values()).split())
    stop_words = {GAP, *(word for word, _ in counts.most_common(min(_MAX_STOP_WORDS, len(counts) // 10)))}
    return {
        recording: CorpusDocument(text, " ".join(word for word in text.split() if word not in stop_words))
        for recording, text in masked_texts.items()
    }
