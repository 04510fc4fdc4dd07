from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from rolecall.diarization.background import BackgroundConfig, VoiceCluster, find_background, find_stray_segments
from rolecall.diarization.clustering import (
    ClusteringConfig,
    Partition,
    SegmentEmbeddings,
    build_hierarchy,
    select_partition,
    select_partition_with_pair_prior,
)


def make_segments(labels):
    """Return segments of 2 s whose cosines are like real speech's: about 0.8 within a speaker and 0.4 between."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=80) + rng.normal(size=(labels.max() + 1, 80))[labels]
    vectors += 0.7 * rng.normal(size=vectors.shape)
    statistics = 2 * np.column_stack([vectors, np.ones(len(labels))])
    chunks = np.arange(len(labels))[:, None] // 5
    local_speakers = (3 * chunks + labels[:, None] % 3).repeat(2, axis=1)
    window_indices = np.arange(len(labels)) // 12
    return SegmentEmbeddings(
        statistics, vectors, window_indices, local_speakers, is_contextual=True, is_calibrated=True
    )


@pytest.mark.parametrize(("speaker_count", "segment_count"), [(1, 15), (1, 6_000), (2, 15), (4, 6_000), (12, 1_500)])
def test_the_count_is_correct_from_seconds_to_hours_with_uneven_talk_time(speaker_count, segment_count):
    fractions = np.geomspace(1, 0.1 if segment_count > 100 else 0.5, speaker_count)
    labels = np.random.default_rng(1).choice(speaker_count, segment_count, p=fractions / fractions.sum())
    hierarchy = build_hierarchy(make_segments(labels), ClusteringConfig())
    assert adjusted_rand_score(labels, hierarchy[select_partition(hierarchy)].labels) == 1


def test_a_cluster_under_the_minimum_duration_is_no_speaker():
    segments = make_segments(np.repeat([0, 1, 2], [30, 30, 3]))
    hierarchies = (build_hierarchy(segments, ClusteringConfig(), seconds) for seconds in (2, 10))
    assert [hierarchy[select_partition(hierarchy)].cluster_count for hierarchy in hierarchies] == [3, 2]


def test_segmentation_votes_decide_between_similar_clusters():
    segments = make_segments(np.random.default_rng(2).integers(2, size=300))
    segments.statistics[:, :-1] += 5 * np.random.default_rng(3).normal(size=80)
    segments = replace(segments, fine_sums=segments.statistics[:, :-1])
    joined = replace(segments, local_speakers=segments.local_speakers // 3 * 3)
    two, one = (build_hierarchy(variant, ClusteringConfig())[1].log_odds for variant in (segments, joined))
    assert two > 0 > one


def test_the_hierarchy_has_every_count_up_to_the_minimum():
    hierarchy = build_hierarchy(make_segments(np.zeros(200, int)), ClusteringConfig(), min_count=40)
    assert [partition.cluster_count for partition in hierarchy[:40]] == list(range(1, 41))


def make_voice(level_db, phase, length, direction):
    """Return a voice that speaks for `length` frames from `phase`, in every 100."""
    active = (np.arange(1_000) - phase) % 100 < length
    return VoiceCluster(active, active, level_db, np.eye(4)[direction])


@pytest.mark.parametrize(
    ("quiet_voice", "expected"),
    [
        (make_voice(-18, 0, 90, 2), True),
        (make_voice(-18, 75, 15, 2), False),
        (make_voice(-18, 0, 90, 0), False),
        (make_voice(-30, 75, 15, 2), True),
        (make_voice(-1, 0, 90, 2), False),
    ],
    ids=["television", "distant participant", "the loud speaker's own voice", "faint", "nearly as loud"],
)
@pytest.mark.parametrize("channel_count", [1, 2])
def test_background_is_decided_by_level_voice_and_timing(quiet_voice, expected, channel_count):
    first, second = make_voice(0, 0, 25, 0), make_voice(-2, 35, 25, 1)
    if channel_count == 1:
        actual = find_background([quiet_voice, first, second], None, 1.0, BackgroundConfig())
    else:
        actual = find_background([quiet_voice, first], second.active, 1.0, BackgroundConfig())
    assert actual[0] == expected
    assert not actual[1:].any()


def test_a_voice_that_talks_through_the_other_side_is_background_even_if_nearly_as_loud():
    voices, other_side = [make_voice(-4, 0, 90, 2), make_voice(0, 0, 25, 0)], make_voice(0, 35, 25, 1).active
    assert find_background(voices, other_side, 1.0, BackgroundConfig()).tolist() == [True, False]


def test_only_a_faint_segment_in_another_voice_is_stray():
    levels_db, directions = np.array([-26, -26, -10]), np.eye(4)[[2, 0, 2]]
    actual = find_stray_segments(levels_db, directions, [make_voice(0, 0, 25, 0)], 1.0, BackgroundConfig())
    assert actual.tolist() == [True, False, False]


def test_the_quiet_replies_to_one_loud_speaker_are_not_background():
    voices = [make_voice(0, 0, 40, 0), make_voice(-12, 35, 35, 1), make_voice(-13, 70, 35, 2)]
    assert not find_background(voices, None, 1.0, BackgroundConfig()).any()


@pytest.mark.parametrize(
    ("log_odds", "expected_count"),
    [((9, 0.8, -2), 2), ((9, 3, 0.5), 4), ((-0.1, -4), 1), ((-3, -4), 1), ((9, 0.5, 2), 4), ((), 1)],
)
def test_two_speakers_win_only_against_weak_evidence(log_odds, expected_count):
    hierarchy = [Partition(np.arange(count), value) for count, value in enumerate((np.inf, *log_odds), 1)]
    assert hierarchy[select_partition_with_pair_prior(hierarchy, 1.5)].cluster_count == expected_count
