"""Tracking voices from outside the library, as the server does for its transcripts.

A tracking token is a random string that follows a voice through renames and merges, and survives its deletion. It
contains no name and, unlike a voice id, matches nothing in another library.
"""

import secrets

from rolecall.library.database import read_transaction, write_transaction
from rolecall.library.names import normalize_name
from rolecall.library.store import Library


def add_tracking_token(library: Library, name: str) -> None:
    """Attach a new token to the voice called `name`, if it exists."""
    if library.find_voice_id(name) is not None:
        with write_transaction(library.directory) as connection:
            query = "INSERT INTO marks SELECT ?, id FROM voices WHERE key = ?"
            connection.execute(query, (secrets.token_hex(16), normalize_name(name)))


def resolve_tracking_tokens(library: Library) -> dict[str, str | None]:
    """Map each token to its voice's current name, or to None after `forget`. Withdrawn voices are omitted."""
    with read_transaction(library.directory) as connection:
        return dict(connection.execute("SELECT mark, name FROM marks LEFT JOIN voices ON voice = voices.id"))
