"""A second analysis of the channels with much background talk, with that talk gated out.

Continuous background is in every window of the first analysis. It blurs the speakers' embeddings, and the recogniser
may follow it in place of the speaker.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.diarization import ChannelAnalysis, SpeakerTrack, analyze_recording
from rolecall.diarization.frames import measure_level_db, to_intervals, to_mask
from rolecall.utils.spill import SpillFile


@dataclass(frozen=True, slots=True)
class SuppressionConfig:
    min_background_fraction: float = 0.25
    """Of a channel's encoded frames."""
    gate_margin_db: float = 3.0
    """The gate's threshold over the level of the background's typical syllable."""
    min_headroom_db: float = 12.0
    """The threshold stays this far under the quietest speaker, or else the channel is left as it is."""


def suppress_background(
    analysis: ChannelAnalysis,
    tracks: Sequence[SpeakerTrack],
    spill: SpillFile,
    config: SuppressionConfig = SuppressionConfig(),
) -> ChannelAnalysis:
    """Return a new analysis of the gated channel, or `analysis` itself if its background in `tracks` is harmless."""
    masks = {
        track.speaker: to_mask(track.intervals, len(analysis.power))
        for track in tracks
        if track.channel == analysis.channel
    }
    background = masks.pop(None, None)
    if background is None or not masks or background[analysis.frames].mean() < config.min_background_fraction:
        return analysis
    foreground = np.logical_or.reduce(list(masks.values()))
    background_db = measure_level_db(analysis.power[background & ~foreground])
    max_threshold_db = min(measure_level_db(analysis.power[mask]) for mask in masks.values()) - config.min_headroom_db
    if background_db > max_threshold_db:
        return analysis
    threshold_db = min(background_db + config.gate_margin_db, max_threshold_db)
    gated = analysis.recording.gate(analysis.channel, to_intervals(foreground), 10 ** (threshold_db / 10))
    return next(iter(analyze_recording(analysis.recognizer, gated, analysis.embedding_model, spill)), analysis)
