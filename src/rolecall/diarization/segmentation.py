"""Local speaker activity and overlap, from pyannote's segmentation-3.0 model (Plaquet and Bredin 2023)."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.asr.sessions import create_session_options
from rolecall.audio import SAMPLE_RATE, Window
from rolecall.audio.timeline import Timeline
from rolecall.diarization.frames import measure_level_db, to_timeline
from rolecall.errors import ModelError
from rolecall.utils.arrays import Floats, Ints
from rolecall.utils.cached_directory import get_cache_directory
from rolecall.utils.files import replace_atomically
from rolecall.utils.hub import fetch_hub_files

REPOSITORY = "onnx-community/pyannote-segmentation-3.0"
REVISION = "733a93b6473d019a773298e08cefa686894b1854"
DIRECTORY_VARIABLE = "ROLECALL_SEGMENTATION_MODEL"
"""The environment variable that names a local copy of REPOSITORY, for a machine with no network."""
_GRAPH = "onnx/model.onnx"

LOCAL_SPEAKERS = 3
CHUNK_FRAMES = 125
"""The model was trained on chunks of 10 s."""
_MIN_SAMPLES = 2 * SAMPLE_RATE
_OUTPUT_HOP, _OUTPUT_CENTER = 270, 495
"""Samples between the model's output frames, and to the center of the first one's receptive field."""
_SUBFRAMES = 5
MIN_CHANGE_VOTE = 0.3
"""The weighted fraction of chunks that must show a change of local speaker for a segment to end there."""
_MAX_PAUSE_FRAMES, _MAX_SEGMENT_FRAMES = 3, 25
_MASKING_DB, _MASKING_RADIUS_FRAMES = 12.0, 3
_MIN_LEVEL_FRAMES, _MAX_ALONE_FRACTION = 10, 0.5
_POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
"""(classes, LOCAL_SPEAKERS): the speakers that are active in each output class."""

ParallelMap = Callable[[Callable[[Ints], Floats], Iterable[Ints]], Iterable[Floats]]


@dataclass(frozen=True, slots=True)
class Segmentation:
    """Overlapping chunks of one channel's candidate speech. A local speaker's index holds only within its chunk."""

    frames: Ints
    """(chunks, chunk length): the frame indices of each chunk."""
    activity: Floats
    """(chunks, chunk length, LOCAL_SPEAKERS): the probability that each local speaker is active."""
    frame_count: int
    """The length of the whole channel."""

    def aggregate(self, values: Floats) -> Floats:
        """Average (chunks, chunk length, n) `values` to (frame_count, n), weighting each chunk's center the most."""
        weights = np.hamming(self.frames.shape[1]).astype(np.float32)[:, None]
        sums = np.zeros((self.frame_count, values.shape[2]), np.float32)
        total_weights = np.full((self.frame_count, 1), 1e-9, np.float32)
        for frames, chunk_values in zip(self.frames, values, strict=True):
            sums[frames] += weights * chunk_values
            total_weights[frames] += weights
        return sums / total_weights

    def count_speakers(self) -> Floats:
        """Return (frame_count,): the expected number of active speakers."""
        return self.aggregate(self.activity.sum(axis=2, keepdims=True))[:, 0]

    def remove_masked_speakers(self, power: Floats) -> Segmentation:
        """Return a copy without a local speaker's activity where a far louder one, who is seldom alone, covers it.

        Over a television, everything that a caller says is overlap, and would otherwise never be embedded.
        """
        padded = np.pad(power, _MASKING_RADIUS_FRAMES, "edge")
        peak_db = 10 * np.log10(sliding_window_view(padded, 2 * _MASKING_RADIUS_FRAMES + 1).max(axis=1))
        activity = self.activity.copy()
        for frames, chunk_activity in zip(self.frames, activity, strict=True):
            is_active = chunk_activity > 0.5
            is_alone = is_active & (is_active.sum(axis=1, keepdims=True) == 1)
            is_seldom_alone = is_alone.sum(axis=0) < _MAX_ALONE_FRACTION * is_active.sum(axis=0)
            for speaker in np.flatnonzero(is_alone.sum(axis=0) >= _MIN_LEVEL_FRAMES):
                level_db = measure_level_db(power[frames[is_alone[:, speaker]]])
                is_covered = is_active[:, is_seldom_alone & (np.arange(LOCAL_SPEAKERS) != speaker)].any(axis=1)
                chunk_activity[is_covered & (peak_db[frames] > level_db + _MASKING_DB), speaker] = 0
        return replace(self, activity=activity)

    def estimate_speaker_changes(self) -> Floats:
        """Return (frame_count,): the fraction of chunks in which a frame's only speaker differs from the last one."""
        is_single = np.abs(self.count_speakers() - 1) < 0.5
        votes = np.zeros((*self.frames.shape, 2), np.float32)
        for chunk_votes, chunk_frames, activity in zip(votes, self.frames, self.activity, strict=True):
            positions = np.flatnonzero(is_single[chunk_frames])
            chunk_votes[positions[1:], 0] = np.diff(activity[positions].argmax(axis=1)) != 0
            chunk_votes[positions[1:], 1] = 1
        change_votes, all_votes = self.aggregate(votes).T
        fractions: Floats = change_votes / (all_votes + 1e-9)
        return fractions

    def find_local_speakers(self, frames: Ints) -> tuple[int, int]:
        """Return the main speaker of `frames` in the first and last chunk with their middle frame.

        Each is numbered chunk * LOCAL_SPEAKERS + local index.
        """
        middle = frames[len(frames) // 2]
        chunks = np.searchsorted(self.frames[:, -1], middle), np.searchsorted(self.frames[:, 0], middle, "right") - 1
        first, last = (
            int(chunk * LOCAL_SPEAKERS + self.activity[chunk, np.isin(self.frames[chunk], frames)].sum(axis=0).argmax())
            for chunk in chunks
        )
        return first, last

    def find_single_speaker_segments(self) -> list[Ints]:
        """Split the frames with one active speaker at speaker changes and pauses, into short lists of frames."""
        frames = np.flatnonzero(np.abs(self.count_speakers() - 1) < 0.5)
        is_change = self.estimate_speaker_changes()[frames[1:]] > MIN_CHANGE_VOTE
        is_boundary = is_change | (np.diff(frames) > _MAX_PAUSE_FRAMES + 1)
        runs = np.split(frames, np.flatnonzero(is_boundary) + 1) if len(frames) else []
        return [segment for run in runs for segment in np.array_split(run, -(-len(run) // _MAX_SEGMENT_FRAMES))]


class WindowReader(Protocol):
    def read_window(self, channel: int, timeline: Timeline) -> Window:
        """See `Recording.read_window`."""


def segment_channel(
    recording: WindowReader, channel: int, frames: Ints, frame_count: int, hop_frames: int, parallel_map: ParallelMap
) -> Segmentation:
    """Run the model on the concatenation of ascending `frames`, in chunks that are at most `hop_frames` apart."""
    session = load_segmentation_model()
    chunk_length = min(CHUNK_FRAMES, len(frames))
    last_start = len(frames) - chunk_length
    starts = np.linspace(0, last_start, -(-last_start // hop_frames) + 1).round().astype(np.intp)
    chunks = frames[starts[:, None] + np.arange(chunk_length)]

    def compute_activity(chunk: Ints) -> Floats:
        samples = recording.read_window(channel, to_timeline(chunk)).samples
        samples = np.pad(samples, (0, max(_MIN_SAMPLES - len(samples), 0)))
        log_probabilities = session.run(None, {"input_values": samples[None, None]})[0][0]
        centers = (np.arange(len(chunk) * _SUBFRAMES) + 0.5) * (FRAME_SECONDS * SAMPLE_RATE / _SUBFRAMES)
        nearest = np.rint((centers - _OUTPUT_CENTER) / _OUTPUT_HOP).astype(np.intp)
        activity: Floats = (np.exp(log_probabilities) @ _POWERSET).take(nearest, axis=0, mode="clip")
        return activity.reshape(len(chunk), _SUBFRAMES, LOCAL_SPEAKERS).mean(axis=1)

    return Segmentation(chunks, np.stack(list(parallel_map(compute_activity, chunks))), frame_count)


def load_segmentation_model() -> onnxruntime.InferenceSession:
    """Load the model from DIRECTORY_VARIABLE if it is set, or else from the cache, downloading it once."""
    return _load_session(os.environ.get(DIRECTORY_VARIABLE))


def _fetch_graph() -> Path:
    """Return the copy beside the converted recogniser, so that later runs need not import the hub's client."""
    path = get_cache_directory() / f"segmentation-{REVISION[:16]}.onnx"
    if not path.exists():
        source = fetch_hub_files(REPOSITORY, [_GRAPH], DIRECTORY_VARIABLE, REVISION) / Path(_GRAPH).name
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(source.read_bytes())
    return path


@cache
def _load_session(directory: str | None) -> onnxruntime.InferenceSession:
    path = Path(directory) / _GRAPH if directory else _fetch_graph()
    try:
        return onnxruntime.InferenceSession(path, create_session_options(threads=1), ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        remedy = f"delete it to download it again, or set {DIRECTORY_VARIABLE} to a complete copy of {REPOSITORY}"
        raise ModelError(f"{path}: the segmentation model is missing or corrupt; {remedy}") from error
