"""Per-turn scores from a pack's models, and feature transforms."""

from dataclasses import dataclass

import numpy as np

from rolecall.roles.conversation import TokenizedConversation
from rolecall.roles.mixtures import RoleLanguageModels
from rolecall.roles.phrases import Documents, PhraseModel, sum_rows
from rolecall.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class PackModels:
    """The models estimated from the training text."""

    language: RoleLanguageModels
    turn_phrases: PhraseModel
    speaker_phrases: PhraseModel
    """Trained on one document per speaker and conversation."""


@dataclass(frozen=True, eq=False)
class TurnScores:
    """Scores are higher for more probable roles, and sum to 0 over the roles."""

    conversation: TokenizedConversation
    models: PackModels
    word_scores: Floats
    """(words and sentence ends, roles): log P under each role's mixture."""
    language: Floats
    """(turns, roles): `word_scores` summed per turn."""
    phrases: Floats
    """(turns, roles): the turn phrase classifier's scores."""

    @classmethod
    def compute(cls, conversation: TokenizedConversation, models: PackModels) -> TurnScores:
        word_scores = center_scores(models.language.score_words(conversation.words))
        turn = np.repeat(np.arange(len(conversation)), conversation.lengths + 1)
        language = sum_rows(word_scores, turn, len(conversation)) * (conversation.lengths > 0)[:, None]
        phrases = models.turn_phrases.score_documents(Documents.from_sentences(conversation.tokens))
        return cls(conversation, models, word_scores, language, phrases)

    @property
    def role_count(self) -> int:
        return int(self.language.shape[1])

    @property
    def additive(self) -> Floats:
        """(turns, roles * 2): the language and phrase scores, scaled so that they can be summed over turns."""
        return np.hstack([self.language, self.phrases * np.sqrt(self.conversation.lengths)[:, None]])


def center_scores(scores: Floats) -> Floats:
    shifted: Floats = scores - scores.mean(axis=-1, keepdims=True)
    return shifted


def pool_scores(sums: Floats, word_counts: Floats | Ints) -> Floats:
    """Map sums of `TurnScores.additive` to (groups, roles, 2), over sqrt(`word_counts`) as words are correlated."""
    scaled: Floats = sums / np.sqrt(word_counts + 10)[:, None]
    return scaled.reshape(len(sums), 2, -1).transpose(0, 2, 1)


def expand_per_role(values: Floats, role_count: int) -> Floats:
    """Map `values`, (items,), to (items, roles, roles) features, so that each role has a separate weight."""
    return values[:, None, None] * np.eye(role_count)
