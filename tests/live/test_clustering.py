from itertools import count

import numpy as np

from rolecall import Speaker, Transcript, Turn
from rolecall.live.clustering import ChannelClustering, OnlineClusteringConfig, SpeakerVote, VoiceSegment
from rolecall.live.labels import align_speaker_labels


def cluster_voices(voices, max_count=10, **settings):
    """Add one second of each of `voices` in turn. Return the clustering, and each segment's first and last speaker."""
    random, numbers = np.random.default_rng(0), count(1)
    clustering = ChannelClustering(OnlineClusteringConfig(**settings), is_calibrated=True)
    votes, first_speakers = [], []
    for index, voice in enumerate(voices):
        vector = np.eye(32)[voice] + random.normal(0, 0.02, 32)
        votes.append(SpeakerVote(1.0))
        segment = VoiceSegment(np.array([index]), np.append(vector, 1), vector, 0, (voice, voice), votes[-1])
        clustering.add_segments([segment], numbers.__next__, max_count, is_side=False)
        first_speakers.append(votes[-1].speaker)
    return clustering, first_speakers, [vote.speaker for vote in votes]


def test_a_new_voice_is_revised_once_it_has_enough_speech_and_the_first_keeps_its_number():
    _, first_speakers, last_speakers = cluster_voices([0, 0, 1, 1, 1, 1, 0, 2, 2, 1])
    assert first_speakers == [1, 1, 1, 2, 2, 2, 1, first_speakers[7], 3, 2]
    assert last_speakers == [1, 1, 2, 2, 2, 2, 1, 3, 3, 2]


def test_speaker_count_is_bounded():
    assert set(cluster_voices([0, 0, 1, 1, 2, 2, 2], max_count=2)[2]) == {1, 2}


def test_memory_is_bounded_and_a_long_silent_speaker_is_remembered():
    clustering, _, speakers = cluster_voices([0] * 3 + [1] * 25 + [0], max_speaker_segments=6)
    assert speakers == [1] * 3 + [2] * 25 + [1]
    assert len(clustering.segments) == 4 + 6


def test_closed_transcript_keeps_the_live_labels():
    labels = ["Speaker 1", "Speaker 2", "Speaker 3", "Maria"]
    turns = tuple(Turn(label, index, index + 1, ()) for index, label in enumerate(labels))
    live_turns = [Turn("Speaker 2", 1, 2, ()), Turn("Speaker 1", 2, 3, ()), Turn("Speaker 3", 3, 4, ())]
    aligned = align_speaker_labels(Transcript("call", 4, turns, tuple(map(Speaker, labels))), live_turns)
    expected = ["Speaker 4", "Speaker 2", "Speaker 1", "Maria"]
    assert [turn.speaker for turn in aligned.turns] == [speaker.name for speaker in aligned.speakers] == expected
