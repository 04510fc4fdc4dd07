"""`rolecall transcribe`."""

import atexit
import gc
import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from rolecall.cli.reporting import EXIT_INTERRUPTED, get_exit_status, reporter
from rolecall.errors import RolecallError, StorageError, UsageError
from rolecall.formats import BINARY_MEDIA_TYPES, EXTENSIONS, parse_formats

if TYPE_CHECKING:
    from rolecall.batch.inputs import InputFile, InputListing
    from rolecall.batch.job import Job

logger = logging.getLogger(__name__)


class DashedFilenameCommand(TyperCommand):
    """Parses `-take 2.wav` as a path if that file exists, since `*.wav` can expand to such names."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def is_dashed_file(argument: str) -> bool:
            return argument.startswith("-") and "." in argument and os.path.isfile(argument)  # noqa: PTH113 (never raises)

        return super().parse_args(
            ctx, [f".{os.sep}{argument}" if is_dashed_file(argument) else argument for argument in args]
        )


def transcribe(
    audio: Annotated[
        list[str], Argument(metavar="AUDIO", help="Audio or video files, directories of them, or - for standard input.")
    ],
    output_directory: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", readable=False, help="Write files here, instead of printing."),
    ] = None,
    formats: Annotated[
        list[str] | None,
        Option(
            "--format", "-f", metavar="LIST", help=f"Any of {', '.join(EXTENSIONS)}, wav, with commas.  [default: txt]"
        ),
    ] = None,
    roles: Annotated[
        str, Option(metavar="PACK", help="service, clinical, meeting, a pack's path, none or auto.")
    ] = "auto",
    speakers: Annotated[int | None, Option(metavar="N", help="How many people speak, if you know.")] = None,
    min_speakers: Annotated[int | None, Option(metavar="N", help="At least this many people speak.")] = None,
    max_speakers: Annotated[int | None, Option(metavar="N", help="At most this many people speak.")] = None,
    keep_background: Annotated[
        bool, Option("--keep-background", help="Also print background speech, under its own label.")
    ] = False,
    diarizer: Annotated[str, Option(metavar="NAME", help="neural, or bic for the role paper's baseline.")] = "neural",
    channel_roles: Annotated[str | None, Option(metavar="A,B", help="The role on each channel, if you know.")] = None,
    segments: Annotated[
        str | None, Option(metavar="FILE", help="Take turns and speakers from RTTM, STM or SegLST.")
    ] = None,
    library: Annotated[
        str | None,
        Option(metavar="DIR", envvar="ROLECALL_LIBRARY", help="Recognise, adapt to and learn from returning voices."),
    ] = None,
    remember_strangers: Annotated[
        bool, Option("--remember-strangers", help="Let the library store unknown speakers.")
    ] = False,
    keep_features: Annotated[
        bool, Option("--keep-features", help="Keep known voices' speech as features for 30 days, for `voices refine`.")
    ] = False,
    similar_calls: Annotated[
        bool, Option("--similar-calls", help="Favour the words of the library's calls that are most like this one.")
    ] = False,
    adapt: Annotated[bool, Option(help="Adapt to each voice.")] = True,
    learn: Annotated[bool, Option(help="Let the library learn from these recordings.")] = True,
    vocabulary: Annotated[
        str | None, Option(metavar="FILE", help="Names and terms to boost, one on each line.")
    ] = None,
    language: Annotated[str | None, Option(metavar="CODE", help="Such as en or de.  [default: detected]")] = None,
    style: Annotated[str, Option(metavar="NAME", help="verbatim, or clean to drop fillers and repeats.")] = "verbatim",
    numbers: Annotated[str, Option(metavar="FORM", help="digits, or spoken for words.")] = "digits",
    show_pauses: Annotated[bool, Option("--show-pauses", help="Mark pauses and overlaps in the text formats.")] = False,
    redact: Annotated[
        bool, Option("--redact", help="Mask names, addresses, numbers and other private values.")
    ] = False,
    redact_only: Annotated[str | None, Option(metavar="KINDS", help="Mask only these, such as name,phone.")] = None,
    redact_terms: Annotated[str | None, Option(metavar="FILE", help="Also mask these terms, one on each line.")] = None,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="CPU threads.  [default: one for each core]")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="DIR", envvar="ROLECALL_MODEL", help="The directory of the ASR model.")
    ] = None,
    voice_model: Annotated[
        str | None, Option(metavar="MODEL", help="A WeSpeaker-style ONNX file, its directory or its name on the hub.")
    ] = None,
    redo: Annotated[bool, Option("--redo", help="Also transcribe what the output directory already has.")] = False,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Work on the Ray cluster at HOST:PORT.")] = None,
) -> None:
    """Transcribe recordings: who said what, in which role."""
    tune_process()

    from rolecall.batch.inputs import find_inputs
    from rolecall.pipeline.options import Options

    options = Options(
        roles=roles,
        speakers=speakers,
        min_speakers=min_speakers,
        max_speakers=max_speakers,
        keep_background=keep_background,
        diarizer=diarizer.lower(),
        channel_roles=channel_roles,
        segments=segments,
        vocabulary=vocabulary,
        language=language,
        voice_model=voice_model,
        library=library or None,
        remember_strangers=remember_strangers,
        keep_features=keep_features,
        similar_calls=similar_calls,
        adapt=adapt,
        learn=learn,
        redact=redact,
        redact_only=redact_only,
        redact_terms=redact_terms,
        numbers=numbers.lower(),
        style=style.lower(),
    )
    format_names = parse_formats(formats or ["txt"], choices=(*EXTENSIONS, "wav"))
    try:
        listing = find_inputs(audio)
        is_single_file = len(listing.files) == 1 and not listing.has_directory
        if output_directory is None and not (is_single_file and len(format_names) == 1):
            noun = "formats" if is_single_file else "recordings"
            raise UsageError(f"several {noun} cannot share standard output; add -o DIR to write a file for each")
        if output_directory is None and format_names[0] in (*BINARY_MEDIA_TYPES, "wav") and sys.stdout.isatty():
            raise UsageError(f"{format_names[0]} is not text; add -o DIR to write a file")

        from rolecall.batch.job import Job

        job = Job(options, format_names, model, threads, show_pauses)
        if output_directory is None:
            _print_transcript(job, listing.files[0], cluster)
            exit_status = 0
        else:
            redo = redo or (is_single_file and bool(library))  # the library may have a new speaker name
            exit_status = _write_transcripts(job, listing, output_directory, cluster, redo)
    except KeyboardInterrupt:
        logger.error("interrupted; %s", "run the same command to resume" if output_directory else "nothing was printed")
        os._exit(EXIT_INTERRUPTED)  # does not wait for running threads, none of which writes output
    except Exception as error:
        if not cluster:
            raise
        if not isinstance(error, RolecallError):
            sys.excepthook(type(error), error, error.__traceback__)
        reporter.report_error(error)
        exit_status = get_exit_status(error)
    if cluster:
        os._exit(exit_status)  # does not wait for Ray's threads
    raise typer.Exit(exit_status)


def _print_transcript(job: Job, input_file: InputFile, cluster: str | None) -> None:
    from rolecall.batch.runner import transcribe_file
    from rolecall.cli.summary import log_hints

    stdout = sys.stdout  # connecting to a cluster rebinds sys.stdout
    with reporter.show_progress() as update_progress:
        result = transcribe_file(job, input_file, cluster=cluster, on_progress=update_progress)
    try:
        stdout.buffer.writelines(result.outputs.values())
        stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stdout.fileno())  # otherwise Python flushes again at exit
        raise StorageError(f"standard output: cannot write ({error.strerror}); use -o to write a file") from error
    for note in result.notes:
        logger.warning("%s: %s", input_file.label, note)
    job.store_lesson(input_file, result)
    log_hints(job, int(result.lacks_roles))


def _write_transcripts(job: Job, listing: InputListing, output_directory: Path, cluster: str | None, redo: bool) -> int:
    """Return the exit status, which is 1 if any input failed."""
    from rolecall.batch.runner import transcribe_batch
    from rolecall.cli.summary import log_summary

    with reporter.show_progress() as on_progress:
        summary = transcribe_batch(job, listing, output_directory, cluster=cluster, redo=redo, on_progress=on_progress)
    log_summary(job, listing, summary)
    return 1 if summary.failed_labels or summary.unmasked_paths or listing.errors else 0


def tune_process() -> None:
    """Call before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, on cores that the encoder needs
    gc.set_threshold(100_000)  # imports create many objects and little garbage
    atexit.register(gc.freeze)  # skips the full garbage collections at exit
