"""The driver side of a Ray cluster. The driver sends out each recording, and is the only process that writes output."""

import io
import logging
import os
import socket
import sys
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

import numpy as np

from rolecall.batch.inputs import read_blocks
from rolecall.batch.job import Job, compute_signature
from rolecall.batch.remote import FileBundle, RemoteTask, run_remote_task
from rolecall.batch.task import ProgressCallback, Task, TaskResult
from rolecall.errors import AudioError, ModelError, RolecallError, UsageError
from rolecall.library.database import DATABASE_FILENAME

WORKER_MEMORY_BYTES = 2 * 1024**3
"""Ray reserves this for each worker, so that a node with many cores starts no more workers than fit in memory."""
_MAX_ATTEMPTS = 4
_CHUNK_BYTES = 32 * 1024**2
_MODEL_SUFFIXES = (".json", ".onnx", ".safetensors", ".yaml")
_CONNECT_TIMEOUT_SECONDS = 10
_POLL_INTERVAL_SECONDS = 0.5
_POLLS_PER_CAPACITY_CHECK = 120


class ClusterBackend:
    """One Ray task per recording. Retries are counted here, since Ray would retry out-of-memory kills without limit."""

    def __init__(self, job: Job, ray: Any) -> None:
        self._ray = ray
        self._job = job
        self._function = ray.remote(num_cpus=1, memory=WORKER_MEMORY_BYTES, max_retries=0)(run_remote_task)
        self.concurrency = 2 * self._count_workers()  # a worker's next recording is transferred while it works
        self._bundles: dict[str, tuple[FileBundle, list[Any]]] = {}
        for option, path in job.get_option_paths().items():
            self._upload_bundle(option, path)
        if job.model:
            self._upload_bundle("model", job.model)

    def sync_library(self) -> None:
        if library := self._job.library:
            chunk_refs = self._upload_file(io.BytesIO(library.create_snapshot()))
            bundle = FileBundle("library", "library", {f"library/{DATABASE_FILENAME}": len(chunk_refs)})
            self._bundles["library"] = bundle, chunk_refs

    def run_task(self, task: Task, audio: IO[bytes], on_progress: ProgressCallback) -> TaskResult:
        bundles = [bundle for bundle, _ in self._bundles.values()]
        chunk_refs = [ref for _, bundle_refs in self._bundles.values() for ref in bundle_refs]
        options = replace(self._job.options, segments=None)
        remote_task = RemoteTask(task, audio.name, options, bundles, version("rolecall"))
        chunk_refs += self._upload_file(audio)
        exceptions = self._ray.exceptions
        for _ in range(_MAX_ATTEMPTS):
            try:
                return self._wait_for_result(self._function.remote(remote_task, *chunk_refs), on_progress)
            except exceptions.RayTaskError as error:
                if isinstance(error.cause, exceptions.RaySystemError | ImportError):
                    raise ModelError("a worker cannot run Rolecall; install this version on every node") from None
                raise error.cause from None
            except exceptions.RayError as error:
                cause = f"every attempt on the cluster failed ({type(error).__name__})"
        raise AudioError(f"{audio.name}: {cause}; check Ray's logs, and retry")

    def _wait_for_result(self, result_ref: Any, on_progress: ProgressCallback) -> TaskResult:
        poll_counter = count(1)
        while not self._ray.wait([result_ref], timeout=_POLL_INTERVAL_SECONDS)[0]:
            on_progress(0.0)
            if next(poll_counter) % _POLLS_PER_CAPACITY_CHECK == 0:
                self._count_workers()
        result: TaskResult = self._ray.get(result_ref)
        return result

    def _count_workers(self) -> int:
        """Raise if the count is 0, since Ray waits indefinitely with a task that no live node can run."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        worker_count = sum(int(min(node.get("CPU", 0), node.get("memory", 0) / WORKER_MEMORY_BYTES)) for node in nodes)
        if not worker_count:
            raise RolecallError("no live node of the cluster has a core and 2 GiB of memory; add one that does")
        return worker_count

    def _upload_bundle(self, option: str, path: Path) -> None:
        files = [path] if path.is_file() else [file for file in path.glob("*") if file.suffix in _MODEL_SUFFIXES]
        if not files:
            raise ModelError(f"{path}: no model here; set `{option}` to a directory with the model's files")
        name = path.absolute().name
        chunk_counts, chunk_refs = {}, []
        for file in files:
            with file.open("rb") as stream:
                file_refs = self._upload_file(stream)
            chunk_counts[name if file == path else f"{name}/{file.name}"] = len(file_refs)
            chunk_refs += file_refs
        signature = compute_signature(path) if option in ("model", "voice_model") else None
        self._bundles[option] = FileBundle(option, name, chunk_counts, signature), chunk_refs

    def _upload_file(self, file: IO[bytes]) -> list[Any]:
        """Put the file in Ray's object store, and return a reference to each chunk."""
        return [self._ray.put(np.frombuffer(block, np.uint8)) for block in read_blocks(file, _CHUNK_BYTES)]


def _parse_address(cluster: str) -> tuple[str, int]:
    """Return the host and port. Ray's "local" would start a cluster, so it is rejected."""
    try:
        parts = urlsplit(cluster if cluster.startswith("ray://") else f"//{cluster}")
        if parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise UsageError(f"`cluster` {cluster} is not an address; give the head node's HOST:PORT, such as 10.0.0.5:6379")


def connect_cluster(cluster: str, job: Job) -> ClusterBackend:
    """Connect to the running cluster whose head node has the HOST:PORT `cluster`, until Python exits."""
    if find_spec("ray") is None:
        raise UsageError("`cluster` needs Ray; run pip install '.[cluster]' in the checkout")
    host, port = _parse_address(cluster)
    try:  # Ray would retry for many minutes
        socket.create_connection((host, port), _CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        cause = error.strerror or error
        raise RolecallError(f"{cluster}: no cluster responds ({cause}); start one, or check the address") from error
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if host in ("localhost", "127.0.0.1", "::1"):
        # Otherwise Ray replaces loopback with the external address, which it finds by connecting to a public one.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    sys.stdout = sys.stderr  # Ray prints events, such as a worker's death, to standard output at any time

    import ray

    try:
        ray.init(cluster, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:  # Ray's errors at this stage share no base class
        cause = " ".join(str(error).split())[:300]
        remedy = "run on one of its nodes, with the same Ray and Python versions"
        raise RolecallError(f"{cluster}: cannot join the cluster ({cause}); {remedy}") from error
    return ClusterBackend(job, ray)
