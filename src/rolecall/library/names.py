"""Voice names: validation, normalisation and lookup."""

import re
import unicodedata
from sqlite3 import Connection

from rolecall.errors import UsageError

_MAX_NAME_LENGTH = 100
_ANONYMOUS_PATTERN = re.compile(r"(speaker|voice) \d+|background")


def normalize_name(name: str) -> str:
    """Return a lookup key that ignores case, Unicode form, spacing and the underscores that RTTM requires."""
    return " ".join(replace_surrogates(unicodedata.normalize("NFKC", name)).casefold().replace("_", " ").split())


def is_anonymous(name: str) -> bool:
    """Return whether `name` is a generated label, such as "Speaker 2" or "Voice 12"."""
    return _ANONYMOUS_PATTERN.fullmatch(normalize_name(name)) is not None


def validate_name(name: str) -> str:
    """Return a user's `name` in NFC with single spaces, or raise UsageError."""
    name = " ".join(unicodedata.normalize("NFC", name).split())
    is_printable = all(unicodedata.category(character) not in ("Cc", "Cs") for character in name)
    if not normalize_name(name) or len(name) > _MAX_NAME_LENGTH or not is_printable:
        raise UsageError(
            f"{name[:_MAX_NAME_LENGTH]!r} cannot be a voice's name; use 1 to {_MAX_NAME_LENGTH} printable characters"
        )
    if is_anonymous(name):
        raise UsageError(f"{name!r} is reserved for unnamed speakers; choose another name")
    return name


def replace_surrogates(text: str) -> str:
    """A file name may contain undecodable bytes, which SQLite rejects."""
    return text.encode(errors="replace").decode()


def find_voice_id(connection: Connection, name: str) -> int | None:
    row = connection.execute("SELECT id FROM voices WHERE key = ?", (normalize_name(name),)).fetchone()
    return int(row[0]) if row else None


def create_voice(connection: Connection, name: str | None) -> int:
    """Insert a voice, unnamed if `name` is None, and return its id."""
    voice_id = connection.execute("INSERT INTO voices (named) VALUES (0)").lastrowid or 0
    set_name(connection, voice_id, f"Voice {voice_id}" if name is None else validate_name(name))
    return voice_id


def set_name(connection: Connection, voice_id: int, name: str) -> None:
    relabel_contributions(connection, voice_id, name)
    values = (name, normalize_name(name), not is_anonymous(name), voice_id)
    connection.execute("UPDATE voices SET name = ?, key = ?, named = ? WHERE id = ?", values)


def relabel_contributions(connection: Connection, voice_id: int, name: str) -> None:
    """Set the speaker label to `name` in the contributions that carry the voice's current name."""
    query = "UPDATE contributions SET speaker = ? WHERE voice = ? AND speaker = (SELECT name FROM voices WHERE id = ?)"
    connection.execute(query, (name, voice_id, voice_id))
