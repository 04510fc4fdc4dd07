"""The model outputs that diarization works from. Recognition then continues from the same lower-block outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rolecall.asr import AsrModel
from rolecall.audio import Recording
from rolecall.audio.levels import dilate_mask
from rolecall.diarization.embedding import EmbeddingModel, compute_speech_weights
from rolecall.diarization.frames import compute_frame_power, find_candidate_frames, split_into_windows, to_timeline
from rolecall.diarization.segmentation import Segmentation, segment_channel
from rolecall.utils.arrays import Floats, Ints
from rolecall.utils.spill import SpilledArray, SpillFile


@dataclass(frozen=True, slots=True)
class AnalysisConfig:
    chunk_hop_frames: int = 63
    """The largest step between segmentation chunks. Half a chunk gives every frame two estimates."""
    min_speaker_count: float = 0.4
    """The expected number of active speakers from which a frame is encoded."""
    padding_frames: int = 3
    """Encoded on each side of speech. At a tight edge the recogniser drops or invents words."""
    max_window_frames: int = 340


@dataclass(frozen=True, slots=True)
class ChannelAnalysis:
    """One channel's speech, in windows that mix its speakers. The encoder separates voices best when it has both."""

    recognizer: AsrModel
    embedding_model: EmbeddingModel
    recording: Recording
    channel: int
    power: Floats
    """(frame count,)"""
    segmentation: Segmentation
    segments: Sequence[Ints]
    """The frames of each single-speaker segment, in time order."""
    frames: Ints
    """The frames that were encoded, ascending. The arrays below have one row for each."""
    window_indices: Ints
    """Into `lower_outputs`."""
    embeddings: Floats
    fine_embeddings: Floats
    """(frames, dimensions) each, in float16, from `EmbeddingModel.embed_frames`."""
    speech_weights: Floats
    lower_outputs: Sequence[SpilledArray]
    """(window length, ENCODER_DIM) for each window."""
    is_contextual: bool
    """Whether an embedding depends on the other speech in its window."""

    def find_rows(self, frames: Ints) -> Ints:
        """Map encoded `frames` to their rows."""
        return np.searchsorted(self.frames, frames)

    def embed_separately(self, turns: Sequence[Ints]) -> ChannelAnalysis:
        """Return a copy in which each of `turns`, an array of encoded frames, is embedded in a window of its own."""

        def embed_turn(frames: Ints) -> tuple[Floats, Floats]:
            samples = self.recording.read_window(self.channel, to_timeline(frames)).samples
            return self.embedding_model.embed_frames(
                self.recognizer.encode_samples(samples), samples, np.zeros(0, np.intp)
            )

        coarse, fine = self.embeddings.copy(), self.fine_embeddings.copy()
        for frames, embeddings in zip(turns, self.recognizer.map_parallel(embed_turn, turns), strict=True):
            rows = self.find_rows(frames)
            coarse[rows], fine[rows] = embeddings
        return replace(self, embeddings=coarse, fine_embeddings=fine, is_contextual=False)

    def read_lower_output(self, frames: Ints) -> Floats:
        """Return (frames, ENCODER_DIM) for ascending, encoded `frames`."""
        rows = self.find_rows(frames)
        windows = self.window_indices[rows]
        offsets = rows - np.searchsorted(self.window_indices, windows)
        outputs = [self.lower_outputs[index].read()[offsets[windows == index]] for index in sorted({*windows.tolist()})]
        return np.concatenate(outputs)


def analyze_recording(
    recognizer: AsrModel,
    recording: Recording,
    embedding_model: EmbeddingModel,
    spill: SpillFile,
    on_progress: Callable[[float], None] = lambda _: None,
    config: AnalysisConfig = AnalysisConfig(),
) -> list[ChannelAnalysis]:
    """Segment and embed each channel that has speech.

    The lower-block outputs go to `spill`, which must stay open. `on_progress` receives the completed fraction.
    """
    analyses = []
    for index, channel in enumerate(recording.channels):

        def report_progress(fraction: float, index: int = index) -> None:
            on_progress((index + fraction) / len(recording.channels))

        if analysis := _analyze_channel(
            recognizer, recording, channel, embedding_model, spill, report_progress, config
        ):
            analyses.append(analysis)
    return analyses


def _analyze_channel(
    recognizer: AsrModel,
    recording: Recording,
    channel: int,
    embedding_model: EmbeddingModel,
    spill: SpillFile,
    on_progress: Callable[[float], None],
    config: AnalysisConfig,
) -> ChannelAnalysis | None:
    power = compute_frame_power(recording, channel)
    candidates = find_candidate_frames(recording, channel, config.padding_frames)
    if not len(candidates):
        return None
    segmentation = segment_channel(
        recording, channel, candidates, len(power), config.chunk_hop_frames, recognizer.map_parallel
    ).remove_masked_speakers(power)
    segments = segmentation.find_single_speaker_segments()
    if not segments:
        return None
    is_speech = segmentation.count_speakers() > config.min_speaker_count
    frames = np.flatnonzero(dilate_mask(is_speech, config.padding_frames, config.padding_frames))
    windows = split_into_windows(frames, power, config.max_window_frames)
    segment_starts = np.array([segment[0] for segment in segments])

    def embed_window(window: Ints) -> tuple[SpilledArray, Floats, Floats, Floats]:
        samples = recording.read_window(channel, to_timeline(window)).samples
        intermediate = recognizer.encode_samples(samples)
        coarse, fine = embedding_model.embed_frames(
            intermediate, samples, np.flatnonzero(np.isin(window, segment_starts))
        )
        weights = compute_speech_weights(samples, len(window))
        return spill.put(intermediate.astype(np.float16)), coarse.astype(np.float16), fine.astype(np.float16), weights

    results = []
    for result in recognizer.map_parallel(embed_window, windows):
        results.append(result)
        on_progress(len(results) / len(windows))
    lower_outputs, embeddings, fine_embeddings, weights = zip(*results, strict=True)
    return ChannelAnalysis(
        recognizer,
        embedding_model,
        recording,
        channel,
        power,
        segmentation,
        segments,
        frames,
        window_indices=np.repeat(np.arange(len(windows)), [len(window) for window in windows]),
        embeddings=np.concatenate(embeddings),
        fine_embeddings=np.concatenate(fine_embeddings),
        speech_weights=np.concatenate(weights),
        lower_outputs=lower_outputs,
        is_contextual=embedding_model.is_calibrated,
    )
