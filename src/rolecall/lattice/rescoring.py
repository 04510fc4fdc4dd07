"""Exact rescoring with n-gram models. A lattice is treated as one sentence, from `<s>` to `</s>`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rolecall.language.words import normalize_word
from rolecall.lattice.building import add_epsilon_arcs, select_arcs
from rolecall.lattice.expansion import Expansion, LanguageModel
from rolecall.lattice.forward_backward import run_forward_backward
from rolecall.lattice.graph import Lattice
from rolecall.lattice.paths import Tokenizer, get_arc_scores
from rolecall.utils.arrays import Floats, Ints


class RescoredPath(NamedTuple):
    """The best path after rescoring."""

    arcs: Ints
    """Indices into the input lattice."""
    score: float
    language_cost: float
    """-log P of its words and `</s>` under the model alone, unscaled: the role paper's c_j(x)."""
    total: float
    """The log-sum of all paths' scores."""


def rescore(
    lattice: Lattice,
    model: LanguageModel,
    *,
    scale: float = 1.0,
    bonus: float = 0.0,
    subtract: LanguageModel | None = None,
    subtract_scale: float | None = None,
    tokenize: Tokenizer = normalize_word,
) -> Lattice:
    """Add scale log P(words) - subtract_scale log P'(words) + bonus |words| to each path's `language` score.

    P is `model` and P' is `subtract`; `subtract_scale` defaults to `scale`. The words are the output of `tokenize`.
    """
    expansion = Expansion(lattice, [model] if subtract is None else [model, subtract], tokenize)
    added = scale * expansion.log_probabilities(model)
    added += _compute_shared_scores(expansion, bonus, subtract, scale if subtract_scale is None else subtract_scale)
    return build_expanded_lattice(lattice, expansion, added)


def build_expanded_lattice(lattice: Lattice, expansion: Expansion, added: Floats) -> Lattice:
    """Return the `expansion` of `lattice`, with `added`, (expansion arcs,), added to the `language` scores."""
    end = np.array([lattice.node_count])
    closed = add_epsilon_arcs(lattice, end - 1, end, float(lattice.end.max(initial=0)), np.zeros(1))
    order = np.argsort(expansion.source, kind="stable")
    expanded = select_arcs(closed, expansion.origin[order])
    return replace(
        expanded,
        node_count=expansion.node_count,
        source=expansion.source[order],
        target=expansion.target[order],
        language=expanded.language + added[order],
    )


def rescored_paths(
    lattice: Lattice,
    models: Sequence[LanguageModel],
    *,
    scale: float = 1.0,
    bonus: float = 0.0,
    subtract: LanguageModel | None = None,
    subtract_scale: float | None = None,
    tokenize: Tokenizer = normalize_word,
) -> list[RescoredPath]:
    """Return, for each of `models`, the best path of `rescore`'s lattice, without building that lattice.

    A component shared by several mixtures is scored only once.
    """
    expansion = Expansion(lattice, models if subtract is None else [*models, subtract], tokenize)
    shared = np.append(get_arc_scores(lattice), 0)[expansion.origin]
    shared += _compute_shared_scores(expansion, bonus, subtract, scale if subtract_scale is None else subtract_scale)
    graph = (expansion.node_count, expansion.source, expansion.target)
    paths = []
    for model in models:
        language = expansion.log_probabilities(model)
        scores = shared + scale * language
        forward, _, path = run_forward_backward(*graph, scores)
        total = run_forward_backward(*graph, scores, log_sum=True).forward[-1]
        paths.append(
            RescoredPath(expansion.origin[path[:-1]], float(forward[-1]), -float(language[path].sum()), float(total))
        )
    return paths


def _compute_shared_scores(expansion: Expansion, bonus: float, subtract: LanguageModel | None, scale: float) -> Floats:
    """Return the (arcs,) scores that do not depend on the rescoring model."""
    scores: Floats = np.where(expansion.target == expansion.node_count - 1, 0.0, bonus * expansion.token_counts)
    return scores if subtract is None else scores - scale * expansion.log_probabilities(subtract)
