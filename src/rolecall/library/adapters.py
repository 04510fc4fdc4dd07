"""The `refinements` table: which adapter is active for each voice, and when an adapter must be deleted.

A voice has at most one row in each state: current, previous, and the checkpoint of an interrupted run. Voice NULL holds
the shared adapter. A row without parameters represents the pretrained recogniser.
"""

from collections.abc import Iterable
from sqlite3 import Connection

CHECKPOINT, CURRENT, PREVIOUS = "draft", "present", "previous"
STALE_ADAPTER_ID = -1
"""Matches no adapter, so `delete_stale_data` deletes the statistics of a voice that has it."""
_IS_ACTIVE = f"state = '{CURRENT}' AND parameters IS NOT NULL"
_EFFECTIVE_ID = (
    f"coalesce((SELECT id FROM refinements WHERE voice = voices.id AND {_IS_ACTIVE}),"
    f" (SELECT id FROM refinements WHERE voice IS NULL AND {_IS_ACTIVE}))"
)


def get_active_ids(connection: Connection) -> dict[int | None, int]:
    """Map each fine-tuned voice to its adapter id, and None to the shared adapter's."""
    return dict(connection.execute(f"SELECT voice, id FROM refinements WHERE {_IS_ACTIVE}"))


def get_effective_id(connection: Connection, voice_id: int) -> int | None:
    """Return the id of the voice's own adapter, or else of the shared one."""
    (adapter_id,) = connection.execute(f"SELECT {_EFFECTIVE_ID} FROM voices WHERE id = ?", (voice_id,)).fetchone()
    return None if adapter_id is None else int(adapter_id)


def replace_adapter(
    connection: Connection,
    voice_id: int | None,
    state: str,
    summary: str,
    parameters: bytes | None,
    sources: Iterable[tuple[int, str]],
) -> None:
    """Replace the voice's row in `state`. `sources` are the (voice id, recording digest) pairs of its training set."""
    delete_adapter(connection, voice_id, state)
    query = "INSERT INTO refinements (voice, state, summary, parameters) VALUES (?, ?, ?, ?)"
    adapter_id = connection.execute(query, (voice_id, state, summary, parameters)).lastrowid
    connection.executemany("INSERT INTO refined_from VALUES (?, ?, ?)", [(adapter_id, *source) for source in sources])


def delete_adapter(connection: Connection, voice_id: int | None, state: str) -> None:
    connection.execute("DELETE FROM refinements WHERE voice IS ? AND state = ?", (voice_id, state))


def swap_with_previous(connection: Connection, voice_id: int | None) -> None:
    connection.execute(
        "UPDATE refinements SET state = iif(state = :current, :previous, :current)"
        " WHERE voice IS :voice AND state != :checkpoint",
        {"voice": voice_id, "checkpoint": CHECKPOINT, "current": CURRENT, "previous": PREVIOUS},
    )


def delete_dependent_adapters(connection: Connection, contribution_id: int) -> None:
    """Delete the adapters that were trained on a contribution."""
    connection.execute(
        "DELETE FROM refinements WHERE id IN"
        " (SELECT refinement FROM refined_from JOIN contributions USING (voice, recording) WHERE id = ?)",
        (contribution_id,),
    )


def merge_adapters(connection: Connection, source_id: int, target_id: int) -> None:
    """The voice `target_id` inherits the adapters of `source_id` only if it has no active adapter of its own."""
    connection.execute("UPDATE refined_from SET voice = ? WHERE voice = ?", (target_id, source_id))
    if target_id not in (active_ids := get_active_ids(connection)) and source_id in active_ids:
        connection.execute("DELETE FROM refinements WHERE voice = ?", (target_id,))
        connection.execute("UPDATE refinements SET voice = ? WHERE voice = ?", (target_id, source_id))
    for voice_id in (source_id, target_id):
        set_statistics_adapter(connection, voice_id, get_effective_id(connection, target_id))


def delete_stale_data(connection: Connection) -> None:
    """Delete the adapters trained on a deleted voice, then the statistics accumulated with an inactive adapter."""
    connection.execute("DELETE FROM refinements WHERE id IN (SELECT refinement FROM refined_from WHERE voice IS NULL)")
    query = f"SELECT id, {_EFFECTIVE_ID} AS effective_id FROM voices WHERE basis IS NOT effective_id"
    for voice_id, adapter_id in connection.execute(query).fetchall():
        set_statistics_adapter(connection, voice_id, adapter_id)


def set_statistics_adapter(connection: Connection, voice_id: int, adapter_id: int | None) -> None:
    """Adaptation statistics are valid only for the adapter that produced them, so a change of adapter deletes them."""
    query = "UPDATE voices SET basis = ?1 WHERE id = ?2 AND basis IS NOT ?1"
    if connection.execute(query, (adapter_id, voice_id)).rowcount:
        for statement in (
            "DELETE FROM total_sounds WHERE voice = ?",
            "DELETE FROM sounds WHERE id IN (SELECT id FROM contributions WHERE voice = ?)",
            "UPDATE contributions SET folded = 0 WHERE voice = ? AND folded",
        ):
            connection.execute(statement, (voice_id,))
