"""Lattice rescoring with a pack's language models.

The background model approximates the recogniser's internal language model, so a path's score changes by
LM_SCALE * log P_role(words) - BACKGROUND_SCALE * log P_background(words) + WORD_BONUS per word.
"""

from collections.abc import Sequence

import numpy as np

from rolecall.language import Mixture, NgramModel, estimate_weights, interpolate
from rolecall.language.automaton import Automaton
from rolecall.language.background import load_background_model
from rolecall.language.corpus_lm import compute_log_ratios, tokenize_word
from rolecall.language.words import normalize
from rolecall.lattice import (
    EPSILON,
    Lattice,
    RescoredPath,
    best_words,
    get_best_path_words,
    prune,
    rescore,
    rescored_paths,
)
from rolecall.lattice.expansion import Expansion
from rolecall.lattice.rescoring import build_expanded_lattice
from rolecall.roles.features import center_scores
from rolecall.roles.mixtures import RoleLanguageModels
from rolecall.roles.pack import is_english
from rolecall.roles.scorer import subtract_scorer
from rolecall.utils.arrays import Bools, Floats

LM_SCALE, BACKGROUND_SCALE, WORD_BONUS = 0.25, 0.175, 0.375
EXTRA_SCALE, EXTRA_WORD_BONUS = 0.45, 0.4  # the bonus keeps deletions level
MAX_EXTRA_WEIGHT = 0.9
"""The total weight of learned models at which the two values above apply in full."""
_DOMAIN_LM_SCALE = 0.4  # applied after a domain redecode
_MAX_BACKGROUND_WEIGHT = 0.25  # in the G+ of a domain that qualifies for a redecode
# In-domain text must gain this many nats per word over the background. Short texts gain more by chance.
_GAIN_WORD_COUNTS, _MIN_GAINS = (100, 500), (0.5, 0.25)
_MIN_DOMAIN_WEIGHT = 1 / 3  # a few numbers or stock phrases alone can give a large gain
# A redecode requires that out-of-domain words are few enough to be recognition errors.
_REDECODE_CONFIDENCES, _REDECODE_MIN_WEIGHTS = (0.8, 0.95), (0.4, 0.85)
_GAIN_SMOOTHING_WORDS = 5
_PRUNING_BEAM = 8.0  # nats
ExtraModels = Sequence[tuple[NgramModel, float]]
"""Learned open-vocabulary models, with their weights against the background. The weights must sum to less than 1."""


def adapt_mixture(
    models: RoleLanguageModels, weights: Floats, texts: Sequence[str], min_domain_weight: float = _MIN_DOMAIN_WEIGHT
) -> Mixture | None:
    """Interpolate the mixture of `weights`, (components,), with the background, by EM on first-pass `texts`.

    Returns None if the gain over the background is negligible or the mixture's weight is below `min_domain_weight`,
    because rescoring could then only add errors.
    """
    sentences = [words for words in map(normalize, texts) if words]
    if not is_english(sentences):
        return None
    background_weights = np.eye(len(weights))[0]
    candidates = np.stack([background_weights, weights])
    scores = interpolate(models.generic.score_components(sentences), candidates)
    candidate_weights = estimate_weights(scores)
    gain = (interpolate(scores, candidate_weights) - scores[0]).sum() / (scores.shape[1] + _GAIN_SMOOTHING_WORDS)
    min_gain = np.interp(scores.shape[1], _GAIN_WORD_COUNTS, _MIN_GAINS)
    is_in_domain = gain >= min_gain and candidate_weights[1] >= min_domain_weight
    return models.create_mixture(candidate_weights @ candidates) if is_in_domain else None


def rescore_turns(lattices: Sequence[Lattice], role_model: Mixture | None, extras: ExtraModels = ()) -> list[Lattice]:
    """Rescore turns of one speaker in one role. The first component of `role_model` is the background.

    The role model keeps only the weight that `extras` leave, since both predict the same stock phrases.
    """
    if role_model is not None:
        weight = 1 - sum(weight for _, weight in extras)
        internal_lm = Mixture(role_model.models, np.eye(len(role_model.models))[0])
        internal_lm.vocabulary = role_model.vocabulary
        scale, bonus, subtract_scale = weight * LM_SCALE, weight * WORD_BONUS, weight * BACKGROUND_SCALE
        lattices = [
            rescore(lattice, role_model, scale=scale, bonus=bonus, subtract=internal_lm, subtract_scale=subtract_scale)
            for lattice in lattices
        ]
    return [_rescore_with_extras(lattice, extras) if extras else lattice for lattice in lattices]


def _rescore_with_extras(lattice: Lattice, extras: ExtraModels) -> Lattice:
    """Add the scaled log ratio of the mixture of `extras` and the background, to the background alone.

    The scale grows with the weights, so speech that the models predict badly is hardly changed.
    """
    background, (models, weights) = load_background_model(), zip(*extras, strict=True)
    expansion = Expansion(lattice, [background, *models], tokenize_word)
    _, background_scores = expansion.get_token_scores(background)
    log_ratios = [compute_log_ratios(model, *expansion.get_token_scores(model), background_scores) for model in models]
    mixed = interpolate(np.array([0 * background_scores, *log_ratios]), np.array([1 - sum(weights), *weights]))
    token_scores = sum(weights) / MAX_EXTRA_WEIGHT * (EXTRA_SCALE * mixed + EXTRA_WORD_BONUS)
    scores = expansion.sum_by_arc(token_scores)
    # The background gives a repeated word almost no probability, so the ratio would reward a duplicate.
    scores[_find_repeats(lattice, expansion) & (scores > 0)] = 0
    return build_expanded_lattice(lattice, expansion, scores)


def _find_repeats(lattice: Lattice, expansion: Expansion) -> Bools:
    """Return (expansion arcs,): whether an arc begins with the word that precedes it."""
    tokenized = [*map(tokenize_word, lattice.words), ()]  # the last is for epsilon, and for the sentence end
    word_indices = np.append(lattice.word, EPSILON)[expansion.origin].tolist()
    previous: dict[int, tuple[str, ...]] = {0: ()}
    is_repeat = []
    for source, target, index in zip(expansion.source.tolist(), expansion.target.tolist(), word_indices, strict=True):
        is_repeat.append(bool(tokenized[index]) and tokenized[index][:1] == previous[source])
        previous[target] = tokenized[index][-1:] or previous[source]
    return np.array(is_repeat, np.bool_)


def rescore_for_roles(lattice: Lattice, mixtures: Sequence[Mixture], models: RoleLanguageModels) -> list[RescoredPath]:
    """Return the lattice's best path after rescoring with each of `mixtures`, which are over `models`."""
    return rescored_paths(
        lattice, mixtures, scale=LM_SCALE, bonus=WORD_BONUS, subtract=models.background, subtract_scale=BACKGROUND_SCALE
    )


def score_lattices(lattices: Sequence[Lattice], models: RoleLanguageModels) -> Floats:
    """Return (turns, roles) log likelihoods summed over each lattice's paths, on the scale of log P(words)."""
    totals = [[path.total for path in rescore_for_roles(lattice, models.by_role, models)] for lattice in lattices]
    return center_scores(np.array(totals)) / LM_SCALE


def needs_domain_redecode(models: RoleLanguageModels, lattices: Sequence[Lattice]) -> bool:
    """Return whether `lattices` match a domain so far from the background that decoding may have pruned its words."""
    if models.generic_weights[0] > _MAX_BACKGROUND_WEIGHT:
        return False
    confidences = [word.confidence for lattice in lattices for word in best_words(lattice)]
    min_domain_weight = float(np.interp(np.mean(confidences or [1.0]), _REDECODE_CONFIDENCES, _REDECODE_MIN_WEIGHTS))
    return adapt_mixture(models, models.generic_weights, _get_best_texts(lattices), min_domain_weight) is not None


def rescore_generic(lattices: Sequence[Lattice], models: RoleLanguageModels, scorer: Automaton) -> list[Lattice]:
    """Replace the token `scorer`'s scores with exact word scores under G+. Role rescoring is applied afterwards."""
    model = adapt_mixture(models, models.generic_weights, _get_best_texts(lattices)) or models.background
    unbiased = (subtract_scorer(lattice, scorer) for lattice in lattices)
    rescored = (rescore(lattice, model, scale=_DOMAIN_LM_SCALE, subtract=models.background) for lattice in unbiased)
    return [prune(lattice, _PRUNING_BEAM) for lattice in rescored]


def _get_best_texts(lattices: Sequence[Lattice]) -> list[str]:
    return [" ".join(get_best_path_words(lattice)) for lattice in lattices]
