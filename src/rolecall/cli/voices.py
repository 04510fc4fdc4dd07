"""`rolecall voices`."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rolecall.cli.reporting import EXIT_INTERRUPTED, ReportingGroup, reporter
from rolecall.errors import AudioError, FormatError, LibraryError, UsageError

if TYPE_CHECKING:
    from rolecall.library import Library, Voice
    from rolecall.library.records import RecordingEntry, RefinementSummary
    from rolecall.transcript import Segment

app = typer.Typer(
    help="Name, refine, inspect and erase the voices in a library.", cls=ReportingGroup, no_args_is_help=True
)
logger = logging.getLogger(__name__)

LibraryOption = Annotated[
    Path | None,
    typer.Option("--library", envvar="ROLECALL_LIBRARY", metavar="DIR", help="The voice library's directory."),
]
NameArgument = Annotated[str, typer.Argument(help="A voice's name, as `list` shows it.")]
OptionalNameArgument = Annotated[
    str | None, typer.Argument(metavar="[NAME]", help="A voice's name, as `list` shows it.")
]
AllOption = Annotated[bool, typer.Option("--all", help="The one profile that all speakers share, in place of NAME.")]
ModelOption = Annotated[
    Path | None, typer.Option(envvar="ROLECALL_MODEL", metavar="DIR", help="The directory of the ASR model.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="A person, or with --group an accent, a ward or the like.")],
    audio: Annotated[list[Path], typer.Argument(help="Recordings in which they speak.")],
    directory: LibraryOption = None,
    transcript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A reference transcript in any format, or a directory of them.")
    ] = None,
    channel: Annotated[
        int | None, typer.Option(metavar="N", help="They speak on this channel, counted from 0.")
    ] = None,
    role: Annotated[
        str | None, typer.Option("--role", metavar="ROLE", help="They have this role, such as agent.")
    ] = None,
    roles: Annotated[str, typer.Option(metavar="PACK", help="The pack that --role belongs to.")] = "auto",
    group: Annotated[bool, typer.Option("--group", help="Learn everyone who speaks as one voice.")] = False,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="By default it is detected.")] = None,
    model: ModelOption = None,
    voice_model: Annotated[str | None, typer.Option(metavar="MODEL", help="As for `transcribe`.")] = None,
    keep_features: Annotated[
        bool, typer.Option("--keep-features", help="Keep the speech for 30 days, to refine once the files are gone.")
    ] = False,
) -> None:
    """Learn one person's voice from some recordings."""
    library = _open_library(directory, must_exist=False)

    from rolecall import teaching
    from rolecall.library import names
    from rolecall.pipeline.transcriber import Transcriber

    name = names.validate_name(name)
    transcriber = Transcriber(model, language=language, voice_model=voice_model, roles=roles)
    has_errors = False
    for path, segments in zip(audio, _read_references(transcript, audio), strict=True):
        try:
            seconds = teaching.add(
                transcriber,
                library,
                name,
                path,
                segments,
                keep_features=keep_features,
                channel=channel,
                role=role,
                group=group,
            )
        except (AudioError, FormatError) as error:
            reporter.report_error(error)
            has_errors = True
        else:
            logger.info(f"{name}: {seconds:.0f} s of speech in {path}")
    total_seconds = None if library.find_voice_id(name) is None else library.voice(name).seconds
    if total_seconds is not None and total_seconds < teaching.RECOMMENDED_ENROLLMENT_SECONDS:
        message = "%s has only %.0f s of speech, and will often not be recognised; add recordings to reach %.0f s"
        logger.warning(message, name, total_seconds, teaching.RECOMMENDED_ENROLLMENT_SECONDS)
    raise typer.Exit(int(has_errors))


@app.command()
def refine(
    name: OptionalNameArgument = None,
    directory: LibraryOption = None,
    is_shared: AllOption = False,
    minutes: Annotated[float, typer.Option(metavar="M", help="The time limit.")] = 30.0,
    roles: Annotated[str, typer.Option(metavar="PACK", help="The pack that you transcribe this voice with.")] = "auto",
    vocabulary: Annotated[str | None, typer.Option(metavar="FILE", help="As for `transcribe`.")] = None,
    model: ModelOption = None,
) -> None:
    """Train the recogniser on a voice's speech, and keep the result if it is better. Run it again to resume."""
    library, display_name = _resolve_target(directory, name, is_shared)

    from rolecall.asr import ParakeetModel
    from rolecall.cli.refinement_observer import ReportingObserver
    from rolecall.refinement.refiner import Refiner, validate_request

    validate_request(minutes)
    try:
        with reporter.show_progress(estimate_remaining=False) as update_progress:
            observer = ReportingObserver(update_progress)
            refiner = Refiner(ParakeetModel(model), model)
            result = refiner.refine(library, name, minutes, observer, roles=roles, vocabulary=vocabulary)
    except KeyboardInterrupt:
        logger.error("interrupted; run the same command to resume")
        raise typer.Exit(EXIT_INTERRUPTED) from None
    logger.info(f"{display_name} {'is refined' if result.kept else 'stays as it was'}: {result.reason}")


@app.command()
def restore(
    name: OptionalNameArgument = None,
    directory: LibraryOption = None,
    is_shared: AllOption = False,
    model: ModelOption = None,
) -> None:
    """Go back to the refinement before the last, or to none. Doing it again undoes that."""
    library, display_name = _resolve_target(directory, name, is_shared)

    from rolecall.asr import ParakeetModel
    from rolecall.refinement.refiner import Refiner

    refinement = Refiner(ParakeetModel(model), model).restore(library, name)
    logger.info(
        f"{display_name} " + (f"has its refinement of {refinement.made[:10]}" if refinement else "is no longer refined")
    )


@app.command("list")
def list_voices(directory: LibraryOption = None, as_json: JsonOption = False) -> None:
    """List the voices, with how much each has learned."""
    library = _open_library(directory, must_exist=False)
    voices, refined_ids = library.voices(), library.refinements.get_active_ids()
    if as_json:
        documents = [asdict(voice) | {"refined": voice.id in refined_ids} for voice in voices]
        typer.echo(json.dumps(documents, indent=2, ensure_ascii=False))
    elif voices:
        rows = [(*_format_voice_cells(voice), "yes" if voice.id in refined_ids else "no") for voice in voices]
        _print_table(("Name", "Minutes", "Recordings", "Corrected", "Last heard", "Refined"), rows)
        if shared_refinement := library.refinements.get_summary(None):
            typer.echo(f"The shared profile was refined on {_format_refinement(shared_refinement)}")
    else:
        logger.info(f"{directory} holds no voices; `rolecall voices add` names one")


@app.command()
def show(name: NameArgument, directory: LibraryOption = None, as_json: JsonOption = False) -> None:
    """Show what one voice has learned, from which recordings, and the estimated gain."""
    library = _open_library(directory)

    from rolecall.personalization.gain import describe_gain, estimate_removed_errors

    voice, entries = library.voice(name), library.entries(name)
    profile, refinement = library.load_profile(voice.id), library.refinements.get_summary(voice.id)
    roles, terms = (profile.role_counts, profile.terms) if profile else ({}, ())
    last_attempt = library.refinements.get_last_attempt(voice.id)
    if as_json:
        trials = library.sum_trials(voice.id)
        recordings = [asdict(entry) | {"source": entry.source.name.lower()} for entry in entries]
        document = asdict(voice) | {"roles": roles, "terms": terms, "entries": recordings}
        document["refinement"] = refinement and asdict(refinement)
        document["last_refinement_attempt"] = last_attempt
        document["gain"] = asdict(trials) | {"estimated_removed_errors": estimate_removed_errors(trials)}
        typer.echo(json.dumps(document, indent=2, ensure_ascii=False))
        return
    typer.echo(f"{voice.name}: {voice.seconds / 60:.1f} minutes from {voice.recordings} recording(s)")
    if roles:
        typer.echo(
            "Roles: "
            + ", ".join(f"{role} ({roles[role]})" for role in sorted(roles, key=roles.__getitem__, reverse=True))
        )
    if refinement:
        typer.echo(f"Refined on {_format_refinement(refinement)}")
    if last_attempt and not (refinement and refinement.check == last_attempt):
        typer.echo(f"Last refinement attempt: {last_attempt}")
    for line in describe_gain(library, voice.id):
        typer.echo(line)
    if terms:
        typer.echo("Words from corrections: " + ", ".join(terms))
    rows = [_format_entry_cells(entry) for entry in entries]
    _print_table(("Id", "Learned", "Seconds", "Words", "How", "Speaker", "Recording"), rows)


@app.command()
def rename(
    old: NameArgument, new: Annotated[str, typer.Argument(help="The new name.")], directory: LibraryOption = None
) -> None:
    """Rename a voice, or name a stored unknown speaker."""
    _open_library(directory).rename(old, new)
    logger.info(f"{old} is now {new}")


@app.command()
def merge(
    names: Annotated[list[str], typer.Argument(metavar="NAME... INTO", help="The last name is the one that stays.")],
    directory: LibraryOption = None,
) -> None:
    """Join voices that are one person."""
    *sources, into = names
    _open_library(directory).merge(sources, into)
    logger.info(f"Merged {', '.join(sources)} into {into}")


@app.command()
def forget(
    names: Annotated[list[str], typer.Argument(help="The voices to erase.")], directory: LibraryOption = None
) -> None:
    """Erase voices: their names, speaker embeddings, statistics and words. This cannot be undone."""
    library = _open_library(directory)
    with _report_deleted_refinements(library):
        library.forget(*names)
        logger.info(f"Erased {', '.join(names)}")


@app.command()
def withdraw(
    recording: Annotated[str, typer.Argument(help="Its path, its name, or the id that `show` prints.")],
    directory: LibraryOption = None,
    voice: Annotated[str | None, typer.Option(metavar="NAME", help="From this voice only.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also drop the statistics that it was compacted into.")
    ] = False,
) -> None:
    """Erase one recording's contribution."""
    library = _open_library(directory)
    with _report_deleted_refinements(library):
        names = library.withdraw(recording, voice, force=force)
        logger.info(f"Withdrew {recording} from {', '.join(names)}")


@contextmanager
def _report_deleted_refinements(library: Library) -> Iterator[None]:
    previous_ids = library.refinements.get_active_ids()
    yield
    deleted_ids = previous_ids.keys() - library.refinements.get_active_ids().keys()
    names = [voice.name for voice in library.voices() if voice.id in deleted_ids]
    for name in ["--all", *names] if None in deleted_ids else names:
        logger.info(f"A refinement trained on it is erased too; `voices refine {name}` makes another")


def _resolve_target(directory: Path | None, name: str | None, is_shared: bool) -> tuple[Library, str]:
    """Return the library, and the display name of the voice or the shared profile."""
    if (name is None) != is_shared:
        raise UsageError("name one voice, or give --all for the profile that all speakers share")
    library = _open_library(directory)
    return library, "The shared profile" if name is None else library.voice(name).name


def _format_refinement(refinement: RefinementSummary) -> str:
    return f"{refinement.made[:10]} from {refinement.seconds / 60:.1f} minutes; {refinement.check}"


def _open_library(directory: Path | None, *, must_exist: bool = True) -> Library:
    if directory is None:
        raise UsageError("no voice library is named; give --library DIR, or set ROLECALL_LIBRARY")

    from rolecall.library import Library

    library = Library(directory)
    if must_exist and not library.directory.exists():
        raise LibraryError(f"{directory}: no such library; check --library or ROLECALL_LIBRARY")
    library.delete_expired_features()
    return library


def _read_references(transcript: Path | None, audio: Sequence[Path]) -> list[list[Segment]]:
    """Return each recording's reference segments. All are validated before any recording is enrolled."""
    if transcript is None:
        return [[] for _ in audio]

    from rolecall.formats.directories import read_file_or_directory
    from rolecall.pipeline.segments import select_session

    segments = read_file_or_directory(transcript)
    if not segments:
        raise FormatError(f"{transcript}: the transcript is empty; give the reference words, or omit --transcript")
    references = [
        select_session(segments, path.stem, str(transcript), allow_other_name=len(audio) == 1) for path in audio
    ]
    for path, reference in zip(audio, references, strict=True):
        if not any(segment.text.strip() for segment in reference):
            raise FormatError(f"{transcript}: no words for {path.stem!r}; give a transcript, or omit --transcript")
    return references


def _format_voice_cells(voice: Voice) -> tuple[str, ...]:
    return voice.name, f"{voice.seconds / 60:.1f}", str(voice.recordings), str(voice.corrected), voice.last_heard[:10]


def _format_entry_cells(entry: RecordingEntry) -> tuple[str, ...]:
    supervision, location = entry.source.name.lower(), entry.path or entry.name
    amounts = f"{entry.seconds:.0f}", str(entry.word_count)
    return entry.recording[:12], entry.learned[:10], *amounts, supervision, entry.speaker, location


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        typer.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
