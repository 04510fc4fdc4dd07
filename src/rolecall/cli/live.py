"""`rolecall live`."""

import logging
import os
import sys
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rolecall.cli.reporting import EXIT_INTERRUPTED
from rolecall.cli.transcribe import tune_process
from rolecall.errors import UsageError
from rolecall.formats import parse_formats

logger = logging.getLogger(__name__)


def live(
    source: Annotated[
        str | None,
        Argument(
            metavar="[SOURCE]", help="A file that is being written, or - for standard input.  [default: microphone]"
        ),
    ] = None,
    output_directory: Annotated[
        Path, Option("--output", "-o", metavar="DIR", readable=False, help="Where the transcript is saved.")
    ] = Path(),
    formats: Annotated[
        list[str] | None, Option("--format", "-f", metavar="LIST", help="As for transcribe.  [default: txt]")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print each event as a line of JSON.")] = False,
    partials: Annotated[bool, Option(help="Show provisional text during speech.")] = True,
    device: Annotated[str | None, Option(metavar="NAME", help="The microphone's index, or a part of its name.")] = None,
    raw: Annotated[
        str | None, Option(metavar="ENCODING", help="For audio with no header: s16le, f32le, mulaw or alaw.")
    ] = None,
    rate: Annotated[int | None, Option(metavar="HZ", min=4000, max=192000, help="The sample rate for --raw.")] = None,
    channels: Annotated[int, Option(metavar="N", min=1, max=2, help="Of the microphone, or for --raw.")] = 1,
    idle_timeout: Annotated[
        float, Option(metavar="SECONDS", min=0, help="A file that has not grown for this long is complete.")
    ] = 30,
    roles: Annotated[str, Option(metavar="PACK", help="As for transcribe, like the options below.")] = "auto",
    speakers: Annotated[int | None, Option(metavar="N")] = None,
    max_speakers: Annotated[int | None, Option(metavar="N")] = None,
    channel_roles: Annotated[str | None, Option(metavar="A,B")] = None,
    library: Annotated[str | None, Option(metavar="DIR", envvar="ROLECALL_LIBRARY")] = None,
    remember_strangers: Annotated[bool, Option("--remember-strangers")] = False,
    learn: bool = True,
    vocabulary: Annotated[str | None, Option(metavar="FILE")] = None,
    language: Annotated[str | None, Option(metavar="CODE")] = None,
    style: Annotated[str, Option(metavar="NAME")] = "verbatim",
    numbers: Annotated[str, Option(metavar="FORM")] = "digits",
    redact: Annotated[bool, Option("--redact")] = False,
    redact_only: Annotated[str | None, Option(metavar="KINDS")] = None,
    redact_terms: Annotated[str | None, Option(metavar="FILE")] = None,
    threads: Annotated[int | None, Option(metavar="N", min=1)] = None,
    model: Annotated[Path | None, Option(metavar="DIR", envvar="ROLECALL_MODEL")] = None,
    voice_model: Annotated[str | None, Option(metavar="MODEL")] = None,
) -> None:
    """Transcribe while people speak. Ctrl-C saves the transcript."""
    tune_process()

    from rolecall.batch.task import OUTPUT_EXTENSIONS
    from rolecall.cli.live_session import TranscriptFiles, transcribe_source
    from rolecall.live.sources import RAW_DEMUXERS, RawFormat, open_byte_source, open_microphone
    from rolecall.pipeline.transcriber import Transcriber

    if raw is not None and raw.lower() not in RAW_DEMUXERS:
        raise UsageError(f"`raw` {raw} is not one of {', '.join(RAW_DEMUXERS)}")
    if (raw is None) != (rate is None) or (raw and source is None):
        raise UsageError("`raw` and `rate` together describe a file or standard input; give both, and a source")
    if device is not None and source is not None:
        raise UsageError("`device` chooses a microphone; leave out either it or the source")
    transcriber = Transcriber(
        model,
        threads=threads,
        roles=roles,
        speakers=speakers,
        max_speakers=max_speakers,
        channel_roles=channel_roles,
        library=library or None,
        remember_strangers=remember_strangers,
        learn=learn,
        vocabulary=vocabulary,
        language=language,
        style=style.lower(),
        numbers=numbers.lower(),
        redact=redact,
        redact_only=redact_only,
        redact_terms=redact_terms,
        voice_model=voice_model,
    )
    path = None if source in (None, "-") else Path(str(source))
    name = path.stem if path else datetime.now().astimezone().strftime("live-%Y-%m-%d-%H%M%S")
    files = TranscriptFiles(output_directory, name, parse_formats(formats or ["txt"], OUTPUT_EXTENSIONS))
    try:
        with ExitStack() as exit_stack:
            if source is None:
                audio = exit_stack.enter_context(open_microphone(device, channels))
            else:
                raw_format = RawFormat(raw.lower(), rate, channels) if raw and rate else None
                audio = open_byte_source(path, raw_format, idle_timeout)
            shows_partials = partials and (as_json or sys.stdout.isatty())
            settings = {"sample_rate": audio.sample_rate, "channels": audio.channel_count, "partials": shows_partials}
            stream = exit_stack.enter_context(transcriber.stream(name=files.name, **settings))
            transcribe_source(audio, stream, files, as_json=as_json)
    except KeyboardInterrupt:
        saved = ", ".join(str(path) for path in files.paths.values() if path.exists())
        logger.error("interrupted; %s", f"the live text is in {saved}" if saved else "nothing was saved")
        os._exit(EXIT_INTERRUPTED)  # does not wait for the recogniser's threads
