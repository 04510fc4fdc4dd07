"""Distinguishing background talk, such as a television or the next desk, from quiet participants.

Background is quieter than the conversation and in other voices. Level and voice alone would also remove a soft caller
or a distant participant, so timing decides the rest: participants take turns, while background continues regardless.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.audio.levels import dilate_mask
from rolecall.utils.arrays import Bools, Floats


@dataclass(frozen=True, slots=True)
class BackgroundConfig:
    min_attenuation_db: float = 9.0
    """Speech that is less far under the loudest voice of its channel is never background."""
    faint_attenuation_db: float = 25.0
    """Another voice that is this far under the loudest is background, whatever its timing."""
    same_voice_similarity: float = 0.3
    similarity_per_db: float = 0.01
    """Quiet speech is the loud speaker's own if its cosine exceeds `same_voice_similarity` plus this for each dB."""
    mixing_similarity: float = 0.2
    """Continuous background is also in the loud speaker's embedding, and may raise their cosine by this much."""
    min_voice_seconds: float = 2.0
    """A shorter cluster does not set the level of the conversation."""
    min_timing_seconds: float = 4.0
    """With less speech, the timing of a cluster is not evidence."""
    max_overlap_ratio: float = 0.35
    """A participant's activity while another channel talks, over that while it does not, is lower than this."""
    min_indifferent_ratio: float = 0.8
    min_indifferent_attenuation_db: float = 2.0
    """A voice with this ratio ignores the other side altogether, and is background from this attenuation."""
    stray_attenuation_db: float = 18.0
    stray_similarity: float = 0.5
    """A lone segment this far under every participant, and less similar than this to each, is background."""
    margin_frames: int = 6
    min_margin_occupancy: float = 0.5
    """In one channel, background fills this fraction of the `margin_frames` around the louder speech."""
    min_level_step_db: float = 5.0
    """In one channel, background is at least this far under the quietest participant."""
    max_turn_gap_seconds: float = 3.0
    min_turn_taking_fraction: float = 0.2
    """A participant has this fraction of their speech within `max_turn_gap_seconds` of another's."""
    min_monologue_fraction: float = 0.05
    """A voice with this fraction of all the speech need not take turns."""


@dataclass(frozen=True, slots=True)
class VoiceCluster:
    active: Bools
    """(frame count,)"""
    core: Bools
    """The frames of the segments that formed the cluster, without the stray frames that it attracts."""
    level_db: float
    centroid: Floats
    """The unit embedding."""

    @property
    def seconds(self) -> float:
        return FRAME_SECONDS * int(self.active.sum())


def find_background(
    clusters: Sequence[VoiceCluster],
    other_channels_active: Bools | None,
    distance_scale: float,
    config: BackgroundConfig,
) -> Bools:
    """Return (clusters,): which clusters of one channel are background.

    `other_channels_active` is where any other channel has speech, or None if this is the only channel.
    """
    substantial = [cluster for cluster in clusters if cluster.seconds >= config.min_voice_seconds] or clusters
    by_level = sorted(substantial, key=lambda cluster: -cluster.level_db)

    attenuations = by_level[0].level_db - np.array([cluster.level_db for cluster in clusters])
    distances = np.array([1 - cluster.centroid @ by_level[0].centroid for cluster in clusters]) * distance_scale
    excess_similarity = 1 - distances - config.same_voice_similarity - config.similarity_per_db * attenuations
    is_other_voice, is_quiet = excess_similarity < 0, attenuations >= config.min_attenuation_db
    is_candidate = is_other_voice & is_quiet
    may_be_mixed = is_quiet & (excess_similarity < config.mixing_similarity)
    if other_channels_active is not None:
        ratios = np.array(
            [_measure_overlap_ratio(voice, by_level[0], other_channels_active, config) for voice in clusters]
        )
        is_brief = np.array([cluster.seconds < config.min_timing_seconds for cluster in clusters])
        takes_turns = (ratios < config.max_overlap_ratio) & (attenuations < config.faint_attenuation_db) & ~is_brief
        is_indifferent = (ratios >= config.min_indifferent_ratio) & (
            attenuations >= config.min_indifferent_attenuation_db
        )
        return np.asarray(
            (is_candidate & ~takes_turns) | ((is_other_voice | may_be_mixed) & is_indifferent & ~is_brief)
        )
    is_detached = [_is_detached(cluster, clusters, by_level[:2], config) for cluster in clusters]
    return np.asarray((is_candidate & is_detached) | (may_be_mixed & _find_continuous(clusters, config)))


def find_stray_segments(
    levels_db: Floats,
    directions: Floats,
    participants: Sequence[VoiceCluster],
    distance_scale: float,
    config: BackgroundConfig,
) -> Bools:
    """Return (segments,): background that is too sparse to form a cluster. `directions` are unit embeddings."""
    attenuations = min(voice.level_db for voice in participants) - levels_db
    distances = (1 - directions @ np.array([voice.centroid for voice in participants]).T).min(axis=1) * distance_scale
    return np.asarray((attenuations >= config.stray_attenuation_db) & (1 - distances < config.stray_similarity))


def _measure_overlap_ratio(
    cluster: VoiceCluster, loudest: VoiceCluster, other_active: Bools, config: BackgroundConfig
) -> float:
    """Return a voice's activity while another channel talks over that while none does; 0 without enough of either.

    A second agent or a relative yields to the other side of the call. A television does not.
    """
    frames = np.flatnonzero(cluster.active)
    audible = np.zeros_like(cluster.active)
    audible[frames[0] : frames[-1] + 1] = True
    audible &= ~loudest.active
    during, between = cluster.active[audible & other_active], cluster.active[audible & ~other_active]
    if FRAME_SECONDS * len(during) < config.min_voice_seconds or not len(between):
        return 0.0
    return float(during.mean() / max(between.mean(), 1e-3))


def _is_detached(
    cluster: VoiceCluster,
    clusters: Sequence[VoiceCluster],
    loudest_two: Sequence[VoiceCluster],
    config: BackgroundConfig,
) -> bool:
    """Whether a voice under the two loudest is faint, brief, or nearly always far from any other speaker's turn."""
    attenuation = loudest_two[-1].level_db - cluster.level_db
    if attenuation < config.min_level_step_db:
        return False
    is_faint = loudest_two[0].level_db - cluster.level_db >= config.faint_attenuation_db
    is_brief = cluster.seconds < config.min_timing_seconds
    others_active = np.logical_or.reduce([other.core for other in clusters if other is not cluster])
    near_others = dilate_mask(others_active, *[round(config.max_turn_gap_seconds / FRAME_SECONDS)] * 2)
    is_minor = cluster.seconds < config.min_monologue_fraction * sum(voice.seconds for voice in clusters)
    is_isolated = is_minor and near_others[cluster.core].mean() < config.min_turn_taking_fraction
    return bool(is_isolated or ((is_faint or is_brief) and attenuation >= config.min_attenuation_db))


def _find_continuous(clusters: Sequence[VoiceCluster], config: BackgroundConfig) -> Bools:
    """Return the smallest set of quietest clusters that fills the short pauses of the louder speech, if any."""
    levels = np.array([cluster.level_db for cluster in clusters])
    active = np.array([cluster.active for cluster in clusters])
    for level in np.sort(levels)[:-1]:
        is_quiet = levels <= level
        if is_quiet.all() or levels[~is_quiet].min() - level < config.min_level_step_db:
            continue
        if is_quiet.sum() > 1 and (~is_quiet).sum() < 2:  # together, the replies to one loud speaker are continuous
            continue
        quiet, louder = active[is_quiet].any(axis=0), active[~is_quiet].any(axis=0)
        margin = dilate_mask(louder, config.margin_frames, config.margin_frames) & ~louder
        if margin.any() and quiet[margin].mean() >= config.min_margin_occupancy:
            return np.asarray(is_quiet)
    return np.zeros(len(clusters), np.bool_)
