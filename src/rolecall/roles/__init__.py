"""Speaker role recognition and role-dependent lattice rescoring."""

from rolecall.roles.labelling import RoleAssignment, assign_roles, assign_turn_roles, compute_role_scores
from rolecall.roles.pack import BUILT_IN_PACKS, Pack, load_pack, save_pack
from rolecall.roles.selection import choose_pack

__all__ = [
    "BUILT_IN_PACKS",
    "Pack",
    "RoleAssignment",
    "assign_roles",
    "assign_turn_roles",
    "choose_pack",
    "compute_role_scores",
    "load_pack",
    "save_pack",
]
