"""The incremental window source: from blocks of audio to complete utterances."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from rolecall.audio.levels import dilate_mask, find_runs, smooth_frames, to_decibels
from rolecall.diarization.frames import measure_level_db
from rolecall.live.activity import CrosstalkDetector, VoiceDetector, measure_power
from rolecall.live.clips import FRAME_SAMPLES, FrameClip
from rolecall.live.ingest import BLOCK_FRAMES, BLOCK_SAMPLES
from rolecall.utils.arrays import Bools, Floats


@dataclass(frozen=True, slots=True)
class EndpointConfig:
    silence_frames: int = 6
    """A pause this long is an endpoint."""
    long_utterance_frames: int = 56
    """From this length, half of `silence_frames` is enough."""
    max_utterance_frames: int = 150
    """An utterance without any pause is cut at the power minimum of its last third."""
    padding_frames: int = 3
    min_speech_frames: int = 2
    min_frame_probability: float = 0.15
    min_peak_probability: float = 0.5
    """The VAD model is late for short words and accepts some music, so only an utterance's peak must be confident."""
    level_frames: int = 150
    """A channel's level is measured over this many of its latest frames with `min_peak_probability`."""
    max_attenuation_db: float = 30.0
    """A frame this far under its channel's level is not speech."""
    max_side_attenuation_db: float = 18.0
    """Where each side of a call has a channel, speech is also within `padding_frames` of a frame above this limit."""
    min_background_attenuation_db: float = 15.0
    min_background_overlap: float = 0.5
    """An utterance this far under the other channel's level, with this fraction overlapped, is background talk."""


class _ChannelBuffer:
    """The frames of one channel that belong to no complete utterance yet."""

    def __init__(self, channel: int, config: EndpointConfig) -> None:
        self.config, self.detector = config, VoiceDetector()
        self.clip = FrameClip(channel, np.zeros(0, np.intp), np.zeros((0, FRAME_SAMPLES), np.float32), np.zeros(0))
        self.probabilities: Floats = np.zeros(0)
        self.is_overlapped = np.zeros(0, np.bool_)
        self.level_db: float | None = None
        self.open_run: tuple[int, int] | None = None
        """The rows of the speech that has not reached an endpoint."""
        self._level_powers: deque[float] = deque(maxlen=config.level_frames)

    def append(self, block: FrameClip, probabilities: Floats, *, is_overlapped: bool) -> None:
        self.clip = FrameClip.concatenate([self.clip, block])
        self.probabilities = np.append(self.probabilities, probabilities)
        self.is_overlapped = np.append(self.is_overlapped, np.full(len(block), is_overlapped))
        if not len(powers := block.power[probabilities > self.config.min_peak_probability]):
            return
        if is_overlapped and self.level_db is not None:
            # Faint talk that ignores the other side never lowers the level. A quiet participant, who takes turns, does.
            level = 10 ** (self.level_db / 10)
            powers = np.where(to_decibels(powers / level) < -self.config.max_side_attenuation_db, level, powers)
        self._level_powers.extend(powers.tolist())
        self.level_db = measure_level_db(np.array(self._level_powers))

    def pop_utterances(self, other_level_db: float | None, *, is_forced: bool) -> list[FrameClip]:
        """Remove and return the complete utterances. All buffered frames are classified with the current level."""
        config, utterances, consumed = self.config, [], 0
        self.open_run = None
        for start, end in find_runs(self._classify_frames(other_level_db is not None), config.silence_frames - 1):
            is_long = end - start >= config.long_utterance_frames
            required_silence = max(config.silence_frames // (2 if is_long else 1), config.padding_frames)
            is_complete = is_forced or len(self.clip) - end >= required_silence
            stop = end + config.padding_frames
            if not is_complete:
                if end - start < config.max_utterance_frames:
                    self.open_run = start, end
                    break
                earliest = start + 2 * (end - start) // 3
                stop = earliest + int(smooth_frames(to_decibels(self.clip.power), 3)[earliest : end - 2].argmin())
                self.open_run = stop, end
            if self.is_foreground(start, end, other_level_db):
                utterances.append(self.clip[max(start - config.padding_frames, consumed) : stop])
            consumed = stop
        next_start = self.open_run[0] if self.open_run else len(self.clip) - BLOCK_FRAMES
        self._drop_rows(len(self.clip) if is_forced else max(consumed, next_start - config.padding_frames, 0))
        return utterances

    def is_foreground(self, start: int, end: int, other_level_db: float | None) -> bool:
        config = self.config
        if end - start < config.min_speech_frames or self.probabilities[start:end].max() <= config.min_peak_probability:
            return False
        if other_level_db is None or self.is_overlapped[start:end].mean() < config.min_background_overlap:
            return True
        return other_level_db - measure_level_db(self.clip.power[start:end]) < config.min_background_attenuation_db

    def _classify_frames(self, is_one_side: bool) -> Bools:
        is_voiced = self.probabilities > self.config.min_frame_probability
        if self.level_db is None or not is_voiced.any():
            return is_voiced
        config, attenuations_db = self.config, self.level_db - to_decibels(self.clip.power)
        is_speech: Bools = is_voiced & (attenuations_db < config.max_attenuation_db)
        if is_one_side:
            is_loud = is_voiced & (attenuations_db < config.max_side_attenuation_db)
            is_speech &= dilate_mask(is_loud, config.padding_frames, config.padding_frames)
        return is_speech

    def _drop_rows(self, count: int) -> None:
        self.clip = self.clip[count:]
        self.probabilities, self.is_overlapped = self.probabilities[count:], self.is_overlapped[count:]
        if self.open_run:
            self.open_run = self.open_run[0] - count, self.open_run[1] - count


class Endpointer:
    """Holds at most one utterance of audio for each channel."""

    def __init__(self, channel_count: int, config: EndpointConfig) -> None:
        self.frame_count = 0
        self._buffers = [_ChannelBuffer(channel, config) for channel in range(channel_count)]
        self._crosstalk_detector = CrosstalkDetector() if channel_count == 2 else None

    def add_block(self, block: Floats) -> list[FrameClip]:
        """Take (channels, BLOCK_SAMPLES), and return the padded utterances that it completes."""
        self._append_block(block)
        return self._pop_utterances(is_forced=False)

    def flush(self, remainder: Floats) -> list[FrameClip]:
        """End all utterances after `remainder`, an incomplete block. The next block starts where `remainder` does."""
        self._append_block(np.pad(remainder, ((0, 0), (0, BLOCK_SAMPLES - remainder.shape[1]))))
        self.frame_count -= BLOCK_FRAMES
        return self._pop_utterances(is_forced=True)

    def get_open_utterance(self, channel: int) -> FrameClip | None:
        """Return the audio so far of the utterance on `channel`, if one is in progress."""
        buffer = self._buffers[channel]
        if buffer.open_run is None or not buffer.is_foreground(*buffer.open_run, self.get_other_level_db(channel)):
            return None
        return buffer.clip

    def is_pausing(self, channel: int) -> bool:
        """Return whether `channel` has had no speech in the last block."""
        buffer = self._buffers[channel]
        return buffer.open_run is None or len(buffer.clip) - buffer.open_run[1] >= BLOCK_FRAMES

    def get_other_level_db(self, channel: int) -> float | None:
        """Return the speech level of the other channel, or None if only `channel` has had speech."""
        return self._buffers[1 - channel].level_db if len(self._buffers) == 2 else None

    def _append_block(self, block: Floats) -> None:
        power = measure_power(block)
        pairs = zip(self._buffers, block, strict=True)
        probabilities = np.array([buffer.detector.compute_probabilities(samples) for buffer, samples in pairs])
        if self._crosstalk_detector:
            probabilities[self._crosstalk_detector.detect_crosstalk(power)] = 0
        frames = self.frame_count + np.arange(BLOCK_FRAMES)
        self.frame_count += BLOCK_FRAMES
        is_speaking = [not self.is_pausing(channel) for channel in range(len(block))]
        for channel, buffer in enumerate(self._buffers):
            frame_power = power[channel].reshape(BLOCK_FRAMES, -1).mean(axis=1)
            clip = FrameClip(channel, frames, block[channel].reshape(BLOCK_FRAMES, -1), frame_power)
            buffer.append(clip, probabilities[channel], is_overlapped=sum(is_speaking) > is_speaking[channel])

    def _pop_utterances(self, *, is_forced: bool) -> list[FrameClip]:
        utterances = [
            utterance
            for channel, buffer in enumerate(self._buffers)
            for utterance in buffer.pop_utterances(self.get_other_level_db(channel), is_forced=is_forced)
        ]
        return sorted(utterances, key=lambda utterance: utterance.start)
