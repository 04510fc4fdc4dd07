"""Where tasks run: the `Backend` protocol, and its local implementation."""

from typing import IO, Protocol

from rolecall.batch.job import Job
from rolecall.batch.task import ProgressCallback, Task, TaskResult, run_task
from rolecall.pipeline.transcriber import Transcriber
from rolecall.utils.cpu import get_cpu_count

MAX_LOCAL_CONCURRENCY = 8


class Backend(Protocol):
    concurrency: int
    """The number of tasks to run at once."""

    def sync_library(self) -> None:
        """Make the library's current state visible to later tasks. Called while no task is running."""

    def run_task(self, task: Task, audio: IO[bytes], on_progress: ProgressCallback) -> TaskResult: ...


class LocalBackend:
    """Threads that share one model. While one recording is read or post-processed, the others keep the cores busy."""

    def __init__(self, job: Job) -> None:
        self.concurrency = min((job.thread_count or get_cpu_count()) + 1, MAX_LOCAL_CONCURRENCY)
        self._transcriber = Transcriber(job.model, threads=job.thread_count)
        self._transcriber.options = job.options

    def sync_library(self) -> None:
        """Local tasks read the library directly."""

    def run_task(self, task: Task, audio: IO[bytes], on_progress: ProgressCallback) -> TaskResult:
        return run_task(self._transcriber, task, audio, on_progress)


def create_backend(job: Job, cluster: str | None) -> Backend:
    """Connect to the Ray cluster whose HOST:PORT is `cluster`, or run locally if that is None."""
    if cluster is None:
        return LocalBackend(job)

    from rolecall.batch.cluster import connect_cluster

    return connect_cluster(cluster, job)
