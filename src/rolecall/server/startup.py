"""Starting the server from the options of `rolecall serve`."""

import hashlib
import math
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import cast

from platformdirs import user_data_path
from rich.console import Console
from rich.text import Text

from rolecall.asr import ParakeetModel
from rolecall.library import Library
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.transcriber import Transcriber
from rolecall.refinement.idle import IdleRefiner
from rolecall.refinement.refiner import validate_request
from rolecall.server.access import AccessPolicy, generate_token
from rolecall.server.admission import Limits
from rolecall.server.app import bind_socket, create_server
from rolecall.server.service import Service
from rolecall.server.store import RecordingStore, StoreInUseError, create_private_file


def run_server(
    transcriber: Transcriber,
    policy: AccessPolicy,
    port: int,
    limits: Limits,
    data_directory: Path | None,
    library_directory: Path | None,
    import_directories: Sequence[Path] = (),
    *,
    refine: bool = False,
    model_directory: Path | None = None,
) -> None:
    """Serve until interrupted. The options, port, store and library are checked before the recogniser loads.

    `data_directory` defaults to one in the user's data directory, and `library_directory` to "library" inside it.
    `refine` fine-tunes the voices in idle time, from the recogniser in `model_directory`.
    """
    PipelineConfig.load(transcriber.options, "")
    if refine:
        validate_request(math.inf)
    os.umask(0o077)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Uvicorn shuts down gracefully, then re-raises the signal
    with bind_socket(policy.host, port) as listener:
        if data_directory:
            store = RecordingStore(data_directory.expanduser())
        else:
            store = _open_default_store(library_directory)
        voice_library = Library(library_directory or store.directory.with_name("library"))
        voice_library.voices()  # raises LibraryError if it is unreadable
        service = Service(transcriber, store, voice_library, limits)
        if transcriber.options.roles != "auto" and service.pack.is_default:
            service.pack.set_default(False)
        with Console(stderr=True).status("") as status:
            for description in service.prepare_store(import_directories):
                status.update(Text(description))
        transcriber.recognizer  # noqa: B018 (loads the model)
        policy = replace(policy, token=_load_token(store.directory / "token"))
        server = create_server(service, policy)
        host = f"[{policy.host}]" if ":" in policy.host else policy.host
        query = "" if policy.api_key else f"/?token={policy.token}"
        print(f"Rolecall is at http://{host}:{listener.getsockname()[1]}{query}", file=sys.stderr)
        print(f"  recordings: {store.directory}\n  voices: {voice_library.directory}", file=sys.stderr)
        with _refine_while_idle(service, model_directory) if refine else nullcontext():
            server.run([listener])


@contextmanager
def _refine_while_idle(service: Service, model_directory: Path | None) -> Iterator[None]:
    recognizer = cast("ParakeetModel", service.transcriber.recognizer)
    refiner = IdleRefiner(recognizer, service.library, service.transcriber.options, service.is_idle, model_directory)
    refiner.start()
    try:
        yield
    finally:
        refiner.stop()


def _load_token(path: Path) -> str:
    """Return the token in `path`, which is generated once, so that open pages keep working after a restart."""
    if not path.exists() or not path.read_bytes().strip():
        with create_private_file(path) as file:
            file.write(generate_token().encode())
    return path.read_text("ascii", errors="ignore").strip()


def _open_default_store(library_directory: Path | None) -> RecordingStore:
    """Open a store in the user's data directory: one per library, and one per concurrently running server.

    It is outside the library's directory, which users copy and share, and which must contain no audio.
    """
    name = "server"
    if library_directory is not None:
        name += f"-{hashlib.sha256(bytes(library_directory.expanduser().resolve())).hexdigest()[:12]}"
    suffixes = count(2)
    directory = user_data_path("rolecall", appauthor=False) / name
    while True:
        try:
            return RecordingStore(directory)
        except StoreInUseError:
            print(f"rolecall: {directory} is locked by another server; using a separate directory", file=sys.stderr)
            directory = directory.with_name(f"{name}-{next(suffixes)}")
