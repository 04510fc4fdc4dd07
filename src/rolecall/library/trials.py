"""The `trials` table: how each kind of adaptation did on each contribution, before it was learned."""

from dataclasses import astuple, fields
from sqlite3 import Connection

from rolecall.library.records import Trial


def insert_trial(connection: Connection, contribution_id: int, trial: Trial) -> None:
    connection.execute("INSERT INTO trials VALUES (?, ?, ?, ?, ?, ?, ?)", (contribution_id, *astuple(trial)))


def sum_trials(connection: Connection, voice_id: int | None) -> Trial:
    """Sum one voice's trials, or the whole library's for None."""
    totals = ", ".join(f"coalesce(sum({field.name}), 0)" for field in fields(Trial))
    query = f"SELECT {totals} FROM trials JOIN contributions USING (id) WHERE voice = coalesce(?, voice)"
    return Trial(*connection.execute(query, (voice_id,)).fetchone())
