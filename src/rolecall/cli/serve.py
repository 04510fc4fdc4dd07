"""`rolecall serve`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from rolecall.errors import UsageError

_REQUIRED_MODULES = ("fastapi", "fastapi_offline", "python_multipart", "uvicorn", "websockets")


def serve(
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but a loopback address needs an API key.")] = "127.0.0.1",
    api_key: Annotated[
        str | None, Option(metavar="KEY", envvar="ROLECALL_API_KEY", help="What clients must send as a bearer token.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A host name that clients use, such as a proxy's.")
    ] = None,
    library: Annotated[
        Path | None,
        Option(metavar="DIR", envvar="ROLECALL_LIBRARY", help="The voice library.  [default: beside the recordings]"),
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Where recordings are kept.  [default: in your data directory]")
    ] = None,
    import_directories: Annotated[
        list[Path] | None, Option("--import", metavar="DIR", help="An output directory whose transcripts to add.")
    ] = None,
    max_upload: Annotated[int, Option(min=1, metavar="MB", help="The largest upload.")] = 2000,
    max_queue: Annotated[int, Option(min=1, metavar="N", help="How many recordings may wait.")] = 64,
    max_streams: Annotated[
        int | None, Option(min=1, metavar="N", help="How many live streams may run.  [default: 4 per core]")
    ] = None,
    twilio_token: Annotated[
        str | None, Option(metavar="TOKEN", envvar="TWILIO_AUTH_TOKEN", help="Accept Twilio's media streams.")
    ] = None,
    roles: Annotated[str, Option(metavar="PACK", help="The role pack for uploads that choose none.")] = "auto",
    vocabulary: Annotated[Path | None, Option(metavar="FILE", help="Terms to boost, one on each line.")] = None,
    redact: Annotated[bool, Option("--redact", help="Redact every transcript, stored ones too.")] = False,
    redact_only: Annotated[str | None, Option(metavar="KINDS", help="As for transcribe.")] = None,
    redact_terms: Annotated[Path | None, Option(metavar="FILE", help="As for transcribe.")] = None,
    no_adapt: Annotated[bool, Option("--no-adapt", help="Transcribe each recording independently.")] = False,
    refine: Annotated[bool, Option("--refine", help="Fine-tune the voices in idle time.")] = False,
    threads: Annotated[int | None, Option(min=1, metavar="N", help="As for transcribe.")] = None,
    model: Annotated[Path | None, Option(metavar="DIR", help="The directory of the ASR model.")] = None,
    voice_model: Annotated[str | None, Option(metavar="MODEL", help="As for transcribe.")] = None,
) -> None:
    """Serve a page for correcting, and OpenAI's transcription API."""
    if not all(map(find_spec, _REQUIRED_MODULES)):
        raise UsageError("serve needs the serve extra; run pip install '.[serve]' in the checkout")

    from rolecall.server.access import AccessPolicy

    access = AccessPolicy(host, api_key, allow_host or (), twilio_token or None)

    from rolecall.pipeline.transcriber import Transcriber
    from rolecall.server.admission import MEGABYTE, Limits
    from rolecall.server.startup import run_server

    transcriber = Transcriber(
        model,
        threads=threads,
        adapt=not no_adapt,
        roles=roles,
        vocabulary=vocabulary,
        redact=redact,
        redact_only=redact_only,
        redact_terms=redact_terms,
        voice_model=voice_model,
    )
    limits = Limits(max_upload * MEGABYTE, max_queue, max_streams=max_streams)
    run_server(
        transcriber, access, port, limits, data, library, import_directories or (), refine=refine, model_directory=model
    )
