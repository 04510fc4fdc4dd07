"""Role assignment for the speakers and turns of one conversation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from rolecall.language import Mixture
from rolecall.lattice import Lattice
from rolecall.roles.assignment import compute_max_marginals, solve_assignment
from rolecall.roles.conversation import TokenizedConversation, get_speaker_names
from rolecall.roles.explanation import find_top_phrases
from rolecall.roles.features import TurnScores
from rolecall.roles.pack import Pack
from rolecall.roles.rescoring import ExtraModels, adapt_mixture, rescore_turns, score_lattices
from rolecall.roles.speakers import compute_speaker_features, find_role_segments
from rolecall.roles.turns import compute_lexical_scores, compute_turn_probabilities
from rolecall.transcript import Segment, Speaker
from rolecall.utils.arrays import Bools, Floats, Ints

_FIXED_ROLE_BONUS = 1e4  # nats
_UNIFORM_PRIOR_WEIGHT = 0.05  # the probability that a speaker's past roles are uninformative
_MAX_CONFIDENCE = 0.999


@dataclass(frozen=True, slots=True)
class RoleAssignment:
    roles: tuple[str | None, ...]
    """One per turn."""
    speakers: tuple[Speaker, ...]
    """In order of first appearance."""
    lattices: tuple[Lattice, ...] = ()
    """One per turn, rescored for its role; empty if no lattices were given."""


def assign_roles(
    turns: Sequence[Segment],
    pack: Pack | None,
    lattices: Sequence[Lattice] = (),
    *,
    fixed: Mapping[str, str] | None = None,
    past: Mapping[str, Mapping[str, float]] | None = None,
    extras: Mapping[str, ExtraModels] | None = None,
) -> RoleAssignment:
    """Assign roles to one conversation's ordered `turns`, ignoring their existing `role`.

    With `lattices`, one per turn, a turn's text must be its first-pass best path. The mappings are keyed by speaker:
    `fixed` roles (which need not be in the pack), counts of `past` roles, and `extras` to interpolate with the
    speaker's language model. If `pack` is None, only fixed roles are assigned.
    """
    fixed = fixed or {}
    if pack is None or not turns:
        assignment = RoleAssignment(tuple(None for _ in turns), tuple(map(Speaker, get_speaker_names(turns))))
    else:
        assignment = _infer_roles(turns, pack, lattices, fixed, past or {})
    roles = tuple(fixed.get(turn.speaker, role) for turn, role in zip(turns, assignment.roles, strict=True))
    speakers = tuple(Speaker(s.name, fixed[s.name], 1.0) if s.name in fixed else s for s in assignment.speakers)
    return RoleAssignment(
        roles, speakers, _rescore_by_role(turns, roles, lattices, pack, extras or {}) if lattices else ()
    )


def assign_turn_roles(turns: Sequence[Segment], pack: Pack, lattices: Sequence[Lattice] = ()) -> list[str]:
    """Assign a role to each of one conversation's `turns`, ignoring their speakers."""
    if not turns:
        return []
    probabilities = compute_turn_probabilities(_score_turns(turns, pack, lattices), pack.turn_weights)
    return [pack.roles[role] for role in probabilities.argmax(axis=1)]


def compute_role_scores(texts: Sequence[str], pack: Pack) -> Floats:
    """Return the (texts, roles) log probabilities of `pack.roles`, scoring each text independently."""
    if not texts:
        return np.zeros((0, len(pack.roles)))
    return compute_lexical_scores(_score_turns([Segment("", "", text) for text in texts], pack), pack.turn_weights)


def _score_turns(turns: Sequence[Segment], pack: Pack, lattices: Sequence[Lattice] = ()) -> TurnScores:
    turn_scores = TurnScores.compute(TokenizedConversation.from_segments(turns), pack.models)
    if not lattices:
        return turn_scores
    has_words = turn_scores.conversation.lengths[:, None] > 0
    return replace(turn_scores, language=score_lattices(lattices, pack.models.language) * has_words)


def _infer_roles(
    turns: Sequence[Segment],
    pack: Pack,
    lattices: Sequence[Lattice],
    fixed: Mapping[str, str],
    past: Mapping[str, Mapping[str, float]],
) -> RoleAssignment:
    turn_scores = _score_turns(turns, pack, lattices)
    names, speaker, weights = get_speaker_names(turns), turn_scores.conversation.speaker, pack.speaker_weights
    segment = find_role_segments(
        compute_lexical_scores(turn_scores, pack.turn_weights), speaker, weights.switch_penalty
    )
    priors = np.array([_compute_log_prior(pack, fixed.get(name), past.get(name, {})) for name in names])
    segment_speaker = speaker[np.unique(segment, return_index=True)[1]]
    scores = compute_speaker_features(turn_scores, segment) @ weights.features + priors[segment_speaker]
    # A speaker whose fixed role is not in the pack is excluded from the joint assignment.
    is_included = np.array([name not in fixed or pack.find_role(fixed[name]) is not None for name in names])
    role, confidence = _assign_role_segments(scores, segment, segment_speaker, is_included, weights.sharing_penalty)

    segment_words, turn_roles = np.bincount(segment, turn_scores.conversation.lengths + 1), role[segment]
    speakers = []
    for index, name in enumerate(names):
        word_counts = segment_words * (segment_speaker == index)
        main_role = int(np.bincount(role, word_counts).argmax())
        main_confidence = min(float(confidence[np.argmax(word_counts * (role == main_role))]), _MAX_CONFIDENCE)
        main_turns = np.flatnonzero((speaker == index) & (turn_roles == main_role))
        phrases = find_top_phrases(turn_scores, main_turns, main_role)
        speakers.append(Speaker(name, pack.roles[main_role], main_confidence, phrases))
    return RoleAssignment(tuple(pack.roles[index] for index in turn_roles), tuple(speakers))


def _compute_log_prior(pack: Pack, fixed: str | None, past: Mapping[str, float]) -> Floats:
    """Return a speaker's (roles,) log prior from its `fixed` role and `past` role counts."""
    counts = np.full(len(pack.roles), 0.5)
    for role, count in past.items():
        if (index := pack.find_role(role)) is not None:
            counts[index] += count
    prior: Floats = np.log((1 - _UNIFORM_PRIOR_WEIGHT) * counts / counts.sum() + _UNIFORM_PRIOR_WEIGHT / len(counts))
    if fixed is not None and (index := pack.find_role(fixed)) is not None:
        prior[index] += _FIXED_ROLE_BONUS
    return prior


def _assign_role_segments(
    scores: Floats, segment: Ints, segment_speaker: Ints, is_included: Bools, sharing_penalty: float
) -> tuple[Ints, Floats]:
    """Return each role segment's role and probability, solved jointly with the segments active at its middle turn."""
    turn_counts = np.bincount(segment)
    turn_order, offsets = np.argsort(segment, kind="stable"), np.cumsum(turn_counts) - turn_counts
    first_turns, middle_turns = turn_order[offsets], turn_order[offsets + turn_counts // 2]
    first_segments = np.searchsorted(segment_speaker, np.arange(len(is_included)))
    # The active segments change only at a role switch, so each interval between switches is solved once.
    interval = np.searchsorted(np.sort(np.delete(first_turns, first_segments)), middle_turns, side="right")
    interval[~is_included[segment_speaker]] = -1
    roles, confidences = np.zeros(len(scores), np.int64), np.zeros(len(scores))
    for index in np.unique(interval[interval >= 0]):
        members = np.flatnonzero(interval == index)
        started = np.flatnonzero(first_turns <= middle_turns[members[0]])
        active = first_segments.copy()
        np.maximum.at(active, segment_speaker[started], started)
        active = active[is_included]
        rows = np.searchsorted(active, members)
        roles[members] = solve_assignment(scores[active], sharing_penalty)[rows]
        probabilities = scipy.special.softmax(compute_max_marginals(scores[active], sharing_penalty, rows), axis=1)
        confidences[members] = probabilities[np.arange(len(rows)), roles[members]]
    return roles, confidences


def _rescore_by_role(
    turns: Sequence[Segment],
    roles: Sequence[str | None],
    lattices: Sequence[Lattice],
    pack: Pack | None,
    extras: Mapping[str, ExtraModels],
) -> tuple[Lattice, ...]:
    groups = defaultdict(list)
    for index, (turn, role) in enumerate(zip(turns, roles, strict=True)):
        groups[turn.speaker, role].append(index)
    rescored: dict[int, Lattice] = {}
    for (speaker, role), indices in groups.items():
        model = None if pack is None else _adapt_role_model(pack, str(role), [turns[index].text for index in indices])
        group_lattices = rescore_turns([lattices[index] for index in indices], model, extras.get(speaker, ()))
        rescored.update(zip(indices, group_lattices, strict=True))
    return tuple(rescored[index] for index in range(len(turns)))


def _adapt_role_model(pack: Pack, role: str, texts: Sequence[str]) -> Mixture | None:
    models, index = pack.models.language, pack.find_role(role)
    return adapt_mixture(models, models.generic_weights if index is None else models.role_weights[index], texts)
