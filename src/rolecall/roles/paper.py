"""The decision rules of Flemotomos et al. (ICASSP 2019), as published. Costs are negative log probabilities."""

from collections.abc import Sequence

import numpy as np

from rolecall.lattice import Lattice
from rolecall.roles.conversation import TokenizedConversation
from rolecall.roles.mixtures import RoleLanguageModels
from rolecall.roles.pack import Pack
from rolecall.roles.phrases import sum_rows
from rolecall.roles.rescoring import rescore_for_roles
from rolecall.transcript import Segment
from rolecall.utils.arrays import Floats, Ints


def paper_roles(
    turns: Sequence[Segment], pack: Pack, lattices: Sequence[Lattice] = (), *, by_speaker: bool
) -> list[str]:
    """Return each turn's role: the paper's "rescoring" with `lattices` (one per turn), else its "no rescoring".

    `by_speaker` selects speaker-level instead of turn-level decisions.
    """
    conversation, models = TokenizedConversation.from_segments(turns), pack.models.language
    costs = compute_lattice_costs(lattices, models) if lattices else compute_text_costs(conversation, models)
    speaker = conversation.speaker
    roles = (
        assign_roles_greedily(sum_rows(costs, speaker, speaker.max() + 1))[speaker]
        if by_speaker
        else costs.argmin(axis=1)
    )
    return [pack.roles[role] for role in roles]


def compute_text_costs(conversation: TokenizedConversation, models: RoleLanguageModels) -> Floats:
    """Return the (turns, roles) cost of each turn's words under each R_j+."""
    turn = np.repeat(np.arange(len(conversation)), conversation.lengths + 1)
    return -sum_rows(models.score_words(conversation.words), turn, len(conversation))


def compute_lattice_costs(lattices: Sequence[Lattice], models: RoleLanguageModels) -> Floats:
    """Return c_j(x), (turns, roles): the language model cost of turn x's best path after rescoring with R_j+."""
    return np.array(
        [[path.language_cost for path in rescore_for_roles(lattice, models.by_role, models)] for lattice in lattices]
    )


def assign_roles_greedily(costs: Floats) -> Ints:
    """Assign (speakers,) roles from c(S_i | R_j), (speakers, roles), in order of the largest margin among free roles.

    The paper has as many speakers as roles. With more speakers, all roles become free again once all are assigned.
    """
    roles = np.zeros(len(costs), np.int64)
    unassigned, free = list(range(len(costs))), list[int]()
    while unassigned:
        free = free or list(range(costs.shape[1]))
        remaining = costs[np.ix_(unassigned, free)]
        ranked = np.sort(remaining, axis=1)
        margins = ranked[:, 1] - ranked[:, 0] if len(free) > 1 else -ranked[:, 0]
        most_confident = int(margins.argmax())
        roles[unassigned.pop(most_confident)] = free.pop(int(remaining[most_confident].argmin()))
    return roles
