"""Automatic selection of a built-in pack.

A pack must pass two tests: the conversation must be in its domain, and two speakers must match different roles.
The second test rejects casual conversation about a doctor or a bank.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from rolecall.roles.conversation import TokenizedConversation
from rolecall.roles.features import TurnScores
from rolecall.roles.pack import (
    BUILT_IN_PACKS,
    DATA_DIRECTORY,
    Pack,
    is_english,
    load_built_in_pack,
    phrases_from_arrays,
    read_arrays,
)
from rolecall.roles.phrases import Documents, PhraseModel
from rolecall.roles.speakers import compute_speaker_features
from rolecall.transcript import Segment
from rolecall.utils.arrays import Floats

_DOMAIN_SCORE_RANGE = (0.3, 0.55)  # the minimum accepted score, and a confident one
# Nats of role contrast required at each end of that range. Anyone who asks questions partly matches the doctor role.
_MIN_CONTRASTS = {"service": (5.0, 1.5), "clinical": (11.0, 3.0), "meeting": (5.0, 1.5)}
PASSAGE_WORDS = 150
_OPENING_PASSAGES = 4
_MIN_SPEAKER_WORDS = 4
# Transcribers and recognisers keep or drop these inconsistently, in every domain.
_FILLERS = frozenset(("uh", "um", "er", "ah", "mm", "hmm", "huh", "oh"))


def choose_pack(turns: Sequence[Segment]) -> Pack | None:
    """Select the built-in pack for one conversation. None for a monologue, another domain or another language."""
    # Each turn with no speaker counts as a distinct speaker.
    conversation = TokenizedConversation.from_segments(
        [replace(turn, speaker=turn.speaker or f"\0{n}") for n, turn in enumerate(turns)]
    )
    speaker_count = np.count_nonzero(np.bincount(conversation.speaker, conversation.lengths) >= _MIN_SPEAKER_WORDS)
    if speaker_count < 2 or not is_english(conversation.words):
        return None
    domain_scores = score_domains(conversation, _load_domain_classifier())
    if domain_scores.max() < _DOMAIN_SCORE_RANGE[0]:
        return None
    pack = load_built_in_pack(BUILT_IN_PACKS[int(domain_scores.argmax())])
    return (
        pack
        if compute_role_contrast(conversation, pack)
        >= np.interp(domain_scores.max(), _DOMAIN_SCORE_RANGE, _MIN_CONTRASTS[pack.name])
        else None
    )


def split_passages(conversation: TokenizedConversation) -> Documents:
    """Group the turns into passages of about PASSAGE_WORDS words, without fillers."""
    word_count = max(int(conversation.lengths.sum()), 1)
    passage = np.floor(conversation.positions / (word_count + 1) * max(round(word_count / PASSAGE_WORDS), 1))
    document_index = np.unique(passage, return_inverse=True)[1]
    sentences = [[word for word in words if word not in _FILLERS] for words in conversation.words]
    return Documents(sentences, document_index, np.ones(len(document_index)), int(document_index.max()) + 1)


def score_domains(conversation: TokenizedConversation, classifier: PhraseModel) -> Floats:
    """Return (built-in packs,) scores: about 1 in domain and 0 out of it. Early passages have the most weight."""
    scores = classifier.score_documents(split_passages(conversation))
    mean: Floats = np.average(scores, axis=0, weights=np.exp(-np.arange(len(scores)) / _OPENING_PASSAGES) + 0.05)
    return mean


def compute_role_contrast(conversation: TokenizedConversation, pack: Pack) -> float:
    """Return the log odds against swapping the roles of the two most dissimilar speakers."""
    features = compute_speaker_features(TurnScores.compute(conversation, pack.models), conversation.speaker)
    scores = features @ pack.speaker_weights.features
    log_odds = scores[:, :, None] - scores[:, None, :]  # each speaker's, for one role over another
    return float((log_odds.max(axis=0) - log_odds.min(axis=0)).max())


@cache
def _load_domain_classifier() -> PhraseModel:
    return phrases_from_arrays(read_arrays((DATA_DIRECTORY / "kinds.npz").read_bytes()), "kinds")
