"""`rolecall search`, and the options that it shares with `rolecall report`."""

import json
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rolecall.cli.reporting import reporter
from rolecall.errors import UsageError
from rolecall.transcript import normalize_role

if TYPE_CHECKING:
    from rolecall.archive import ArchiveIndex, DirectoryArchive, Filters, Hit

logger = logging.getLogger(__name__)

DirectoryArgument = Annotated[Path, typer.Argument(help="A directory of transcripts in any format, read recursively.")]
SinceOption = Annotated[str | None, typer.Option(metavar="DATE", help="Only recordings from this day or month on.")]
UntilOption = Annotated[str | None, typer.Option(metavar="DATE", help="Only recordings up to and including it.")]

_MAX_LISTED_NAMES = 10
_CONTROL_CHARACTER = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def search(
    query: Annotated[str, typer.Argument(help="A word, phrase or number. Case and punctuation are ignored.")],
    directory: DirectoryArgument,
    role: Annotated[str | None, typer.Option(metavar="NAME", help="Only speech in this role.")] = None,
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="Only this speaker's speech.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="The most hits to print; 0 for all.")] = 1000,
    as_json: Annotated[bool, typer.Option("--json", help="Print the hits as a JSON array.")] = False,
) -> None:
    """Find a phrase in a directory of transcripts, also where the recogniser narrowly preferred another word."""
    if not directory.exists() and len(query) < 256 and Path(query).is_dir():
        raise UsageError(f"{directory}: not a directory; give the query first, in quotes, and then the directory")
    filters = create_filters(role, speaker, since, until)
    with open_archive(directory) as archive:
        result = archive.search(query, filters, limit or None)
    if as_json:
        typer.echo(json.dumps([_serialize_hit(hit) for hit in result.hits], indent=1))
    elif result.hits:
        typer.echo("\n".join(map(_format_hit, result.hits)))
    if result.has_more:
        logger.warning("only the newest %d hits are shown; `limit=0` shows all", limit)
    if not result.hits:
        warn_of_unknown_labels(archive.index, [role], [speaker])
        logger.info("No hits")


def create_filters(role: str | None, speaker: str | None, since: str | None, until: str | None) -> Filters:
    from rolecall.archive import Filters, parse_date

    first_day = None if since is None else parse_date(since, "since")
    return Filters(role, speaker, first_day, None if until is None else parse_date(until, "until"))


@contextmanager
def open_archive(directory: Path) -> Iterator[DirectoryArchive]:
    """Yield the archive, with a progress bar while it indexes."""
    from rolecall.archive import DirectoryArchive

    with reporter.show_progress() as update_progress:
        yield DirectoryArchive(directory, lambda fraction: update_progress("Indexing", fraction))


def warn_of_unknown_labels(index: ArchiveIndex, roles: list[str | None], speakers: list[str | None]) -> None:
    """A misspelt role or speaker would otherwise look like a clean result."""
    for kind, names, list_known in (("role", roles, index.list_roles), ("speaker", speakers, index.list_speakers)):
        known = list_known() if any(names) else []
        for name in dict.fromkeys(names):
            if name and normalize_role(name) not in map(normalize_role, known):
                listed = ", ".join(known[:_MAX_LISTED_NAMES]) + ", ..." * (len(known) > _MAX_LISTED_NAMES)
                logger.warning("no transcript has the %s %r; they have: %s", kind, name, listed or "none")


def _serialize_hit(hit: Hit) -> dict[str, object]:
    return {
        "recording": hit.recording,
        "file": hit.key.partition("//")[0],
        "date": hit.recorded_at.isoformat(),
        "time": hit.start,
        "end": hit.end,
        "speaker": hit.speaker,
        "role": hit.role,
        "text": " ".join(filter(None, (hit.before, hit.text, hit.after))),
        "match": hit.text,
        "score": hit.score,
        "exact": hit.is_exact,
    }


def _format_hit(hit: Hit) -> str:
    from rolecall.archive.records import is_named
    from rolecall.formats.labels import format_timestamp

    label = f"{hit.speaker} ({hit.role})" if hit.role and is_named(hit.speaker, hit.role) else hit.role or hit.speaker
    time = "" if hit.start is None else f" [{format_timestamp(hit.start, 1, hours=hit.start >= 3600)}]"
    directory, separator, _ = hit.key.partition("//")[0].rpartition("/")
    head = f"{hit.recorded_at.date()} {directory}{separator}{hit.recording}{time} {label}:"
    parts = [_CONTROL_CHARACTER.sub("\ufffd", part) for part in (head, hit.before, hit.text, hit.after)]
    parts[2] = (
        typer.style(parts[2], bold=True, fg="red" if hit.is_exact else "yellow") if sys.stdout.isatty() else parts[2]
    )
    return " ".join(filter(None, [*parts, "" if hit.is_exact else f"(possible match, {hit.score:.0%})"]))
