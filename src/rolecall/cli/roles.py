"""`rolecall roles`: train a pack, label a transcript, list packs."""

import logging
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import typer

from rolecall.cli.reporting import ReportingGroup
from rolecall.errors import FormatError
from rolecall.transcript import Segment
from rolecall.utils.files import check_overwrite

app = typer.Typer(
    help="Train role packs, and label existing transcripts with them.", cls=ReportingGroup, no_args_is_help=True
)
logger = logging.getLogger(__name__)
_MIN_RECOMMENDED_WORDS = 500
_MAX_LISTED_FILES = 10


class Level(StrEnum):
    speaker = "speaker"
    turn = "turn"


class Method(StrEnum):
    full = "full"
    paper = "paper"


@app.command()
def train(
    transcripts: Annotated[
        list[Path], typer.Argument(help="Files or directories, with roles or speakers named by role.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PACK", help="The pack file to write.")],
    dev: Annotated[
        list[Path] | None,
        typer.Option(metavar="TRANSCRIPT", help="Tune mixture weights on this, instead of on held-out training text."),
    ] = None,
    order: Annotated[int, typer.Option(min=1, max=6, metavar="N", help="The n-gram order of the role models.")] = 3,
) -> None:
    """Train a role pack from your own transcripts."""
    from rolecall.roles.pack import is_pack, save_pack
    from rolecall.roles.training import train_pack
    from rolecall.roles.training_data import count_words_by_role

    check_overwrite(output, "a role pack", is_pack, [*transcripts, *(dev or ())])
    conversations = _read_conversations(transcripts)
    pack = train_pack(output.stem, conversations, _read_conversations(dev or []), order)
    save_pack(pack, output)
    logger.info("%s: %s", output, pack.description)
    for role, word_count in count_words_by_role(conversations).items():
        hint = " (few: add transcripts, or check that this is a role)" if word_count < _MIN_RECOMMENDED_WORDS else ""
        logger.info("  %s: %s words%s", role, f"{word_count:,}", hint)


def _read_conversations(paths: list[Path]) -> list[list[Segment]]:
    """Read the labelled conversations, and log every file, conversation and turn that is not used."""
    from rolecall.formats.directories import read_transcript_files
    from rolecall.roles.training_data import NO_ROLES_REMEDY, extract_labelled_conversations

    conversations = []
    for path in paths:
        files = read_transcript_files(path)
        labelled = {file: extract_labelled_conversations(segments) for file, segments in files.segments.items()}
        has_words = any(segment.text.strip() for segments in files.segments.values() for segment in segments)
        if has_words and not any(labelled.values()):
            raise FormatError(f"{path}: no turn has both words and a role; {NO_ROLES_REMEDY}")
        for file, segments in files.segments.items():
            if copies := files.unused_copies.get(file):
                logger.info("%s: used instead of %s", file, ", ".join(copy.name for copy in copies))
            _report_skipped_turns(file, segments, labelled[file])
            conversations += labelled[file]
        for suffix, group in groupby(sorted(files.skipped, key=attrgetter("suffix")), attrgetter("suffix")):
            names = [str(file.relative_to(path)) for file in group]
            listed = ", ".join(names[:_MAX_LISTED_FILES]) + (", ..." if len(names) > _MAX_LISTED_FILES else "")
            logger.info("%s: skipped %d %s file(s), not read as transcripts: %s", path, len(names), suffix, listed)
    return conversations


def _report_skipped_turns(file: Path, segments: list[Segment], conversations: list[list[Segment]]) -> None:
    turns = [segment for segment in segments if segment.text.strip()]
    sessions = {conversation[0].session for conversation in conversations}
    if not turns:
        logger.warning("%s: no words in it, so it is skipped", file)
    elif skipped_count := len({segment.session for segment in segments} - sessions):
        logger.warning("%s: %d conversation(s) have no roles or no words, and are skipped", file, skipped_count)
    if skipped_count := sum(turn.session in sessions for turn in turns) - sum(map(len, conversations)):
        logger.info("%s: %d turn(s) have no role or no words, and are skipped", file, skipped_count)


@app.command()
def assign(
    transcript: Annotated[Path, typer.Argument(help="A transcript in any format that Rolecall reads.")],
    roles: Annotated[str, typer.Option(metavar="PACK", help="A built-in pack, a pack's path, or auto.")] = "auto",
    level: Annotated[Level, typer.Option(help="Decide per speaker, or per turn ignoring speakers.")] = Level.speaker,
    method: Annotated[
        Method, typer.Option(help="paper: language-model costs and the greedy rule alone.")
    ] = Method.full,
) -> None:
    """Print a transcript as SegLST, with each segment's role. Needs no audio."""
    from rolecall.formats import read_segments
    from rolecall.formats.seglst import render_segments
    from rolecall.roles import load_pack
    from rolecall.roles.segments import label_segments

    pack = None if roles.casefold() == "auto" else load_pack(roles)
    segments = label_segments(
        read_segments(transcript), pack, by_speaker=level is Level.speaker, as_paper=method is Method.paper
    )
    if unlabelled := {segment.session for segment in segments if segment.role is None}:
        logger.warning(
            "%s: no built-in pack fits %d conversation(s); name one with --roles", transcript, len(unlabelled)
        )
    typer.echo(render_segments(segments).encode(), nl=False)


@app.command("list")
def list_packs(
    packs: Annotated[list[str] | None, typer.Argument(help="Packs to describe, instead of the built-in ones.")] = None,
) -> None:
    """List the built-in packs and their roles."""
    from rolecall.roles import BUILT_IN_PACKS, load_pack

    for pack in map(load_pack, packs or BUILT_IN_PACKS):
        typer.echo(f"{pack.name}: {', '.join(pack.roles)}\n  {pack.description}")
