"""Role assignment for an existing transcript, which may have many conversations and turns with no speaker."""

from collections.abc import Sequence
from dataclasses import replace

from rolecall.roles.labelling import assign_roles, assign_turn_roles
from rolecall.roles.pack import Pack
from rolecall.roles.paper import paper_roles
from rolecall.roles.selection import choose_pack
from rolecall.roles.training_data import group_by_session
from rolecall.transcript import Segment


def label_segments(
    segments: Sequence[Segment], pack: Pack | None, *, by_speaker: bool = True, as_paper: bool = False
) -> list[Segment]:
    """Return `segments` with new roles. If `pack` is None, a built-in pack is selected per conversation, if any fits.

    `by_speaker=False` ignores speakers; `as_paper` uses the published decision rules.
    """
    roles: dict[int, str | None] = {}
    for indices in group_by_session(segments):
        turns = [segments[index] if by_speaker else replace(segments[index], speaker="") for index in indices]
        if selected_pack := pack or choose_pack(turns):
            roles.update(zip(indices, _assign_conversation_roles(turns, selected_pack, as_paper), strict=True))
    return [replace(segment, role=roles.get(index)) for index, segment in enumerate(segments)]


def _assign_conversation_roles(turns: Sequence[Segment], pack: Pack, as_paper: bool) -> list[str | None]:
    """Use speaker-level decisions for turns with a speaker, and turn-level decisions for the others."""
    attributed = [turn for turn in turns if turn.speaker]
    by_speaker: Sequence[str | None] = ()
    by_turn = [""] * len(turns)
    if attributed:
        by_speaker = (
            paper_roles(attributed, pack, by_speaker=True) if as_paper else assign_roles(attributed, pack).roles
        )
    if len(attributed) < len(turns):
        by_turn = paper_roles(turns, pack, by_speaker=False) if as_paper else assign_turn_roles(turns, pack)
    remaining = iter(by_speaker)
    return [next(remaining) if turn.speaker else turn_role for turn, turn_role in zip(turns, by_turn, strict=True)]
