"""The role paper's language models: a background G, one R_i per role, and their mixtures G+ and R_i+."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolecall.language import Mixture, NgramModel, Sentences, estimate_weights, interpolate
from rolecall.utils.arrays import Floats, Ints

_MIN_WEIGHT = 0.01


@dataclass(frozen=True, eq=False)
class RoleLanguageModels:
    """Every mixture is over the same components, [G, R_1, ..., R_N], and so over one vocabulary."""

    components: Sequence[NgramModel]
    role_weights: Floats
    """(roles, components)"""
    generic_weights: Floats
    """(components,)"""

    @cached_property
    def generic(self) -> Mixture:
        """G+ = w_g G + (1 - w_g) R~, where R~ is the mean of the role models."""
        return Mixture(self.components, self.generic_weights)

    @cached_property
    def by_role(self) -> list[Mixture]:
        """R_i+ = w_g G + w_r R_i + (1 - w_g - w_r) R~_i, where R~_i is the mean of the other roles' models."""
        return [self.create_mixture(weights) for weights in self.role_weights]

    @cached_property
    def background(self) -> Mixture:
        """G over the mixtures' vocabulary."""
        return self.create_mixture(np.eye(len(self.components))[0])

    def create_mixture(self, weights: Floats) -> Mixture:
        """Interpolate the components by `weights`, (components,)."""
        mixture = Mixture(self.components, weights)
        mixture.vocabulary = self.generic.vocabulary  # takes milliseconds to build
        return mixture

    def score_words(self, sentences: Sentences) -> Floats:
        """Return log P under each R_i+, (words and sentence ends, roles)."""
        return interpolate(self.generic.score_components(sentences), self.role_weights).T


def tune_mixture_weights(scores: Floats, role: Ints) -> tuple[Floats, Floats]:
    """Return `role_weights` and `generic_weights` that minimise perplexity: R_i+ on role i's words, G+ on all words.

    `scores` are the components' log probabilities of held-out words, (components, words); `role` is (words,).
    """
    role_count = len(scores) - 1
    background, *role_rows = np.eye(role_count + 1)
    all_roles = np.sum(role_rows, axis=0)
    role_weights = [
        _tune_groups(
            scores[:, role == i], np.stack([background, role_rows[i], (all_roles - role_rows[i]) / (role_count - 1)])
        )
        for i in range(role_count)
    ]
    return np.stack(role_weights), _tune_groups(scores, np.stack([background, all_roles / role_count]))


def _tune_groups(scores: Floats, groups: Floats) -> Floats:
    """Return the (components,) weights of the best interpolation of fixed mixtures `groups`, (groups, components)."""
    weights = np.maximum(estimate_weights(interpolate(scores, groups)), _MIN_WEIGHT)
    mixed: Floats = weights / weights.sum() @ groups
    return mixed
