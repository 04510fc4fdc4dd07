"""Selecting and weighting the learned language models for the speakers of one recording."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from rolecall.language import NgramModel, Sentences, estimate_weights, interpolate
from rolecall.language.background import load_background_model
from rolecall.language.corpus_lm import CorpusLm, compute_log_ratios, tokenize_word, train_gapped_lm
from rolecall.language.tfidf import TfidfIndex
from rolecall.language.words import normalize
from rolecall.roles.rescoring import MAX_EXTRA_WEIGHT, ExtraModels
from rolecall.transcript import Segment

_MIN_VOICE_WORDS = 50
"""A voice with less training text has no model."""
_RETRIEVED_WORDS = 5_000
_MIN_GAIN_NATS = 0.02
"""Per first-pass word, over the background model. With a smaller gain no model is used."""
_MIN_WEIGHT = 0.02


def build_speaker_lms(
    corpus_lms: Sequence[CorpusLm],
    recording_digest: str,
    turns: Sequence[Segment],
    training_texts: Mapping[str, str],
    *,
    retrieve_similar: bool = False,
) -> dict[str, ExtraModels]:
    """Return weighted models for each speaker in `training_texts` who has first-pass `turns`.

    Args:
        corpus_lms: The models that all speakers share.
        recording_digest: Identifies the recording of `turns`, whose own text is not retrieved.
        training_texts: Each speaker's own stored text, or "".
        retrieve_similar: Adds a model of the most similar recordings in each corpus.
    """
    first_pass = defaultdict(list)
    for turn in turns:
        first_pass[turn.speaker].append(turn.text)
    shared_models = [corpus_lm.model for corpus_lm in corpus_lms]
    all_sentences = [normalize(turn.text) for turn in turns] if retrieve_similar else []
    for corpus_lm in corpus_lms if retrieve_similar else ():
        if text := _retrieve_similar_text(corpus_lm, recording_digest, all_sentences):
            shared_models.append(train_gapped_lm(text, corpus_lm.model))
    speaker_lms = {}
    for speaker, text in training_texts.items():
        own_models = [train_gapped_lm(text)] if text.count(" ") >= _MIN_VOICE_WORDS else []
        speaker_lms[speaker] = estimate_model_weights([*shared_models, *own_models], first_pass[speaker])
    return speaker_lms


def estimate_model_weights(models: Sequence[NgramModel], texts: Sequence[str]) -> ExtraModels:
    """Weight `models` against the background model by how well they predict `texts`, which they have not seen."""
    sentences = [[word for written in text.split() for word in tokenize_word(written)] for text in texts]
    if not models or not any(sentences):
        return []
    background_scores = load_background_model().log_probabilities(sentences)
    log_ratios = np.zeros((1 + len(models), len(background_scores)))
    for row, model in zip(log_ratios[1:], models, strict=True):
        labels, offsets = model.vocabulary.encode(sentences)
        row[:] = compute_log_ratios(model, labels, model.score_labels(labels, offsets), background_scores)
    weights = estimate_weights(log_ratios)
    if interpolate(log_ratios, weights).mean() < _MIN_GAIN_NATS:
        return []
    weights = weights[1:] * min(MAX_EXTRA_WEIGHT / float(weights[1:].sum()), 1.0)
    return [(model, weight) for model, weight in zip(models, weights.tolist(), strict=True) if weight >= _MIN_WEIGHT]


def _retrieve_similar_text(corpus_lm: CorpusLm, excluded_digest: str, sentences: Sentences) -> str:
    """Return the text of the recordings most similar to `sentences`, or "" if that would be most of the corpus."""
    documents = [document for digest, document in corpus_lm.documents.items() if digest != excluded_digest]
    word_counts = np.array([document.text.count(" ") for document in documents])
    if word_counts.sum() < 2 * _RETRIEVED_WORDS:
        return ""
    index = TfidfIndex([[document.keywords.split()] for document in documents], order=1)
    similarity = index.similarity(sentences)
    ranking = np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity)]
    selected = ranking[: 1 + np.searchsorted(np.cumsum(word_counts[ranking]), _RETRIEVED_WORDS)]
    return "\n".join(documents[number].text for number in selected)
