"""The worker side of a cluster. Every file is sent with the task, since a worker may share no disk with the driver."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from itertools import count, islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rolecall.batch.inputs import spool_blocks
from rolecall.batch.task import Task, TaskResult, run_task
from rolecall.errors import ModelError
from rolecall.pipeline.options import Options
from rolecall.pipeline.transcriber import Transcriber
from rolecall.utils.cached_directory import get_cache_directory
from rolecall.utils.files import replace_atomically, translate_storage_errors

Chunk = Any
"""Part of a file, as a uint8 array: Ray shares arrays between a node's workers without copying them."""


@dataclass(frozen=True, slots=True)
class FileBundle:
    """The file or directory that one option names."""

    option: str
    name: str
    chunk_counts: Mapping[str, int]
    """By file path, relative to the parent of `name`."""
    signature: str | None = None
    """Set for a model, which a node caches. Any other bundle is private, and deleted after the task."""


@dataclass(frozen=True, slots=True)
class RemoteTask:
    task: Task
    label: str
    options: Options
    bundles: Sequence[FileBundle]
    driver_version: str


def run_remote_task(remote_task: RemoteTask, *chunks: Chunk) -> TaskResult:
    """Run on a worker. `chunks` are those of each bundle in order, followed by those of the recording."""
    if (worker_version := version("rolecall")) != remote_task.driver_version:
        cause = f"a worker has Rolecall {worker_version}, not {remote_task.driver_version}"
        raise ModelError(f"{cause}; install the same version on every node")
    remaining_chunks = iter(chunks)
    with _acquire_private_directory() as directory:
        paths: dict[str, Any] = {
            bundle.option: _unpack_bundle(bundle, remaining_chunks, directory) for bundle in remote_task.bundles
        }
        transcriber = _get_transcriber(paths.pop("model", None))
        transcriber.options = replace(remote_task.options, **paths)
        with spool_blocks(remaining_chunks, remote_task.label) as audio:
            return run_task(transcriber, remote_task.task, audio)


@cache
def _get_transcriber(model: Path | None) -> Transcriber:
    """Ray reuses a worker process, for one task at a time, so each process loads the model once."""
    return Transcriber(model, threads=1)


def _unpack_bundle(bundle: FileBundle, chunks: Iterator[Chunk], private_directory: Path) -> Path:
    parent = private_directory.parent / bundle.signature if bundle.signature else private_directory / bundle.option
    with translate_storage_errors(parent), FileLock(parent.with_suffix(".lock")):
        for name, chunk_count in bundle.chunk_counts.items():
            file_chunks = list(islice(chunks, chunk_count))
            if not (parent / name).exists():
                with replace_atomically(parent / name) as temporary_path, temporary_path.open("wb") as file:
                    file.writelines(file_chunks)
    return parent / bundle.name


@contextmanager
def _acquire_private_directory() -> Iterator[Path]:
    """Lock the first directory that no live worker holds, so that the next task deletes a killed worker's files."""
    root = get_cache_directory() / "cluster"
    with translate_storage_errors(root):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for index in count():
            directory = root / f"worker-{index}"
            lock = FileLock(directory.with_suffix(".lock"))
            try:
                lock.acquire(blocking=False)
                break
            except Timeout:
                continue
    try:
        shutil.rmtree(directory, ignore_errors=True)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        lock.release()
