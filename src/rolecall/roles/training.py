"""Pack training. Every weight is fitted on conversations held out from the underlying models."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np

from rolecall.errors import FormatError
from rolecall.language import Vocabulary, train
from rolecall.language.background import load_background_model
from rolecall.roles.conversation import TokenizedConversation
from rolecall.roles.features import PackModels, TurnScores
from rolecall.roles.mixtures import RoleLanguageModels, tune_mixture_weights
from rolecall.roles.pack import Pack
from rolecall.roles.phrases import Documents, PhraseModel, train_phrase_model
from rolecall.roles.speakers import SpeakerWeights, fit_speaker_weights, fit_switch_penalty
from rolecall.roles.training_data import count_words_by_role, get_role_names
from rolecall.roles.turns import TurnWeights, compute_lexical_scores, fit_turn_weights
from rolecall.transcript import Segment, normalize_role
from rolecall.utils.arrays import Floats, Ints

FOLD_COUNT = 4
_PHRASE_CUTOFF_WORDS = 50_000  # above this, singleton phrases are dropped
_TRIGRAM_CUTOFF_WORDS = 200_000  # above this, singleton trigrams are dropped
_SINGLE_FOLD_WORDS = 1_000_000  # above this, one held-out tenth is enough to fit every weight
_BLOCK_COUNT = 200
_MAX_TURN_ROLE_PAIRS = 120_000  # enough to fit the turn weights
_MAX_SPEAKER_CONVERSATIONS = 300
_EXCERPT_TURNS = (3, 8, 30)
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+")
Turns = Sequence[Segment]


class LabelledConversation(NamedTuple):
    """A conversation with the role of each turn."""

    segments: Turns
    conversation: TokenizedConversation
    role: Ints

    @classmethod
    def from_segments(cls, segments: Turns, roles: Sequence[str]) -> LabelledConversation:
        role_indices = {normalize_role(role): index for index, role in enumerate(roles)}
        role = np.array([role_indices[normalize_role(segment.role)] for segment in segments])
        return cls(segments, TokenizedConversation.from_segments(segments), role)


class ValidationFold(NamedTuple):
    train: Sequence[LabelledConversation]
    held_out: Sequence[LabelledConversation]


def train_pack(name: str, conversations: Sequence[Turns], dev: Sequence[Turns] = (), order: int = 3) -> Pack:
    """Train `order`-gram models on `conversations`, whose turns all have a `role`. `dev` tunes the mixture weights."""
    roles = get_role_names(conversations)
    dev_roles = {normalize_role(turn.role) for turns in dev for turn in turns}
    if unknown_roles := dev_roles - set(map(normalize_role, roles)):
        raise FormatError(f"`dev` has the role {min(unknown_roles)!r}, which the training text lacks; add it there")
    examples = [LabelledConversation.from_segments(turns, roles) for turns in conversations]
    word_count = sum(count_words_by_role(conversations).values())
    parts = examples if len(examples) >= FOLD_COUNT else [*_split_conversations(examples, roles)]
    description = f"Trained on {word_count:,} words in {len(examples):,} conversation{'s' * (len(examples) > 1)}."
    dev_examples = [LabelledConversation.from_segments(turns, roles) for turns in dev]
    return fit_pack(name, description, roles, examples, _create_folds(parts, word_count), dev_examples, order)


def fit_pack(
    name: str,
    description: str,
    roles: Sequence[str],
    examples: Sequence[LabelledConversation],
    folds: Sequence[ValidationFold],
    dev: Sequence[LabelledConversation] = (),
    order: int = 3,
) -> Pack:
    """Estimate the models from `examples`, and their weights by cross-validation over `folds`."""
    final = _estimate_models(examples, len(roles), order)
    fold_models = [(_estimate_models(fold.train, len(roles), order), fold.held_out) for fold in folds]
    weights = _fit_mixture_weights([(final, dev)] if dev else fold_models)

    def apply_weights(models: PackModels) -> PackModels:
        return replace(models, language=RoleLanguageModels(models.language.components, *weights))

    held_out = []
    for models, fold_examples in [*fold_models, (final, dev)]:
        models = apply_weights(models)
        held_out += [(models, example) for example in fold_examples]
    shuffled = [held_out[index] for index in np.random.default_rng(0).permutation(len(held_out))]
    turn_weights = _fit_turn_weights(shuffled, roles)
    speaker_weights = _fit_speaker_weights(shuffled[:_MAX_SPEAKER_CONVERSATIONS], roles, turn_weights)
    return Pack(name, tuple(roles), description, apply_weights(final), turn_weights, speaker_weights)


def _create_folds(examples: Sequence[LabelledConversation], word_count: int) -> list[ValidationFold]:
    """Hold out contiguous blocks, because adjacent conversations often share speakers or a source."""
    if word_count > _SINGLE_FOLD_WORDS and len(examples) >= _BLOCK_COUNT:
        block = np.arange(len(examples)) * _BLOCK_COUNT // len(examples)
        masks = [block % 10 == 5]
    else:
        bounds = np.unique(np.linspace(0, len(examples), FOLD_COUNT + 1).astype(int))
        masks = [np.isin(np.arange(len(examples)), range(low, high)) for low, high in pairwise(bounds)]
    return [ValidationFold([*compress(examples, ~held_out)], [*compress(examples, held_out)]) for held_out in masks]


def _split_conversations(
    examples: Sequence[LabelledConversation], roles: Sequence[str]
) -> Iterator[LabelledConversation]:
    """Split each conversation into FOLD_COUNT parts, for when there are too few to hold one out."""
    for example in examples:
        size = -(-len(example.segments) // FOLD_COUNT)
        for first in range(0, len(example.segments), size):
            yield LabelledConversation.from_segments(example.segments[first : first + size], roles)


def _estimate_models(examples: Sequence[LabelledConversation], role_count: int, order: int) -> PackModels:
    """Estimate the models, with uniform mixture weights."""
    sentences = [words for example in examples for words in example.conversation.words]
    role = np.concatenate([example.role for example in examples])
    lengths = np.concatenate([example.conversation.lengths for example in examples])
    vocabulary = Vocabulary.from_sentences(sentences)
    min_counts = (1, 1, 2) if lengths.sum() > _TRIGRAM_CUTOFF_WORDS else ()
    components = [load_background_model()]
    for index in range(role_count):
        role_sentences = [sentences[turn] for turn in np.flatnonzero(role == index)]
        components.append(train(role_sentences, order, vocabulary, min_counts=min_counts))
    uniform = np.full((role_count, role_count + 1), 1 / (role_count + 1))
    min_documents = 1 if lengths.sum() < _PHRASE_CUTOFF_WORDS else 2
    turns = Documents.from_sentences([tokens for example in examples for tokens in example.conversation.tokens])
    sample_weights = np.sqrt(lengths + 1)
    sample_weights /= sample_weights.mean()
    return PackModels(
        RoleLanguageModels(components, uniform, uniform[0]),
        train_phrase_model(turns, _compute_targets(role, role_count, sample_weights), sample_weights, min_documents),
        _train_speaker_phrases(examples, role_count, 2 * min_documents - 1),
    )


def _train_speaker_phrases(
    examples: Sequence[LabelledConversation], role_count: int, min_documents: int
) -> PhraseModel:
    """Train on one document per conversation, speaker and role."""
    document_indices, weights, labels = [], [], list[int]()
    for example in examples:
        pair_id = example.conversation.speaker * role_count + example.role
        pair_ids, document_index = np.unique(pair_id, return_inverse=True)
        document_indices.append(document_index + len(labels))
        weights.append(example.conversation.group_documents(document_index).weight)
        labels.extend(pair_ids % role_count)
    sentences = [tokens for example in examples for tokens in example.conversation.tokens]
    documents = Documents(sentences, np.concatenate(document_indices), np.concatenate(weights), len(labels))
    sample_weights = np.full(len(labels), 2.0)
    targets = _compute_targets(np.array(labels), role_count, sample_weights)
    return train_phrase_model(documents, targets, sample_weights, min_documents)


def _compute_targets(role: Ints, role_count: int, sample_weights: Floats) -> Floats:
    """Return mean-centred one-hot rows, so that phrase weights do not model the role prior."""
    rows = np.eye(role_count)[role]
    targets: Floats = rows - np.average(rows, axis=0, weights=sample_weights)
    return targets


def _fit_mixture_weights(
    fold_models: Sequence[tuple[PackModels, Sequence[LabelledConversation]]],
) -> tuple[Floats, Floats]:
    scores, word_roles = [], []
    for models, examples in fold_models:
        sentences = [words for example in examples for words in example.conversation.words]
        scores.append(models.language.generic.score_components(sentences))
        word_roles += [np.repeat(example.role, example.conversation.lengths + 1) for example in examples]
    return tune_mixture_weights(np.hstack(scores), np.concatenate(word_roles))


def _fit_turn_weights(held_out: Sequence[tuple[PackModels, LabelledConversation]], roles: Sequence[str]) -> TurnWeights:
    """Augment some conversations by removing times or splitting into sentences, as other transcript formats do."""
    turn_scores, references = [], []
    remaining_turns = _MAX_TURN_ROLE_PAIRS // len(roles)
    for index, (models, example) in enumerate(held_out):
        variants = [example.segments]
        if index % 8 == 3:
            variants.append([replace(segment, start=None, end=None) for segment in example.segments])
        if index % 8 == 7:
            variants.append(_split_sentences(example.segments))
        for segments in variants:
            if remaining_turns > 0:
                variant = LabelledConversation.from_segments(segments[:remaining_turns], roles)
                turn_scores.append(TurnScores.compute(variant.conversation, models))
                references.append(variant.role)
                remaining_turns -= len(segments)
    return fit_turn_weights(turn_scores, references)


def _split_sentences(segments: Turns) -> Turns:
    return [
        replace(segment, text=sentence, start=None, end=None)
        for segment in segments
        for sentence in _SENTENCE_END.split(segment.text)
    ]


def _fit_speaker_weights(
    held_out: Sequence[tuple[PackModels, LabelledConversation]], roles: Sequence[str], turn_weights: TurnWeights
) -> SpeakerWeights:
    """Add a short excerpt of each conversation, so that confidence is also calibrated for few words."""
    rng = np.random.default_rng(0)
    turn_scores, references, speaker_scores = [], [], []
    for models, example in held_out:
        whole = TurnScores.compute(example.conversation, models)
        size = int(rng.choice(_EXCERPT_TURNS))
        first = int(rng.integers(max(len(example.segments) - size, 1)))
        excerpt = LabelledConversation.from_segments(example.segments[first : first + size], roles)
        turn_scores += [whole, TurnScores.compute(excerpt.conversation, models)]
        references += [example.role, excerpt.role]
        lexical_scores = compute_lexical_scores(whole, turn_weights)
        pair_id = example.conversation.speaker * len(roles) + example.role
        speaker_scores += [lexical_scores[pair_id == index] for index in np.unique(pair_id)]
    return SpeakerWeights(*fit_speaker_weights(turn_scores, references), fit_switch_penalty(speaker_scores))
