import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolecall.audio.timeline import Timeline
from rolecall.diarization.frames import split_into_windows, to_intervals, to_mask, to_timeline
from rolecall.utils.intervals import subtract_intervals

masks = st.lists(st.booleans(), min_size=1, max_size=60).filter(any).map(np.array)


@given(masks)
def test_each_frame_maps_to_its_recording_time_and_back(mask):
    frames = np.flatnonzero(mask)
    timeline, offsets = to_timeline(frames), 0.08 * (np.arange(len(frames)) + 0.5)
    assert timeline.duration == pytest.approx(0.08 * len(frames))
    assert timeline.to_times(offsets) == pytest.approx(0.08 * (frames + 0.5))
    assert timeline.to_offsets(0.08 * (frames + 0.5)) == pytest.approx(offsets)


def test_a_word_that_runs_over_a_splice_stays_in_the_interval_where_it_begins():
    starts, ends = Timeline(((1.0, 3.0), (10.0, 12.0))).to_spans(np.array([1.6, 1.92]), np.array([2.6, 2.4]))
    assert (starts, ends) == (pytest.approx([2.6, 10.0]), pytest.approx([3.0, 10.4]))


@given(masks, masks)
def test_subtracting_intervals_agrees_with_masks(kept, removed):
    kept, removed = (np.resize(mask, 60) for mask in (kept, removed))
    assert subtract_intervals(to_intervals(kept), to_intervals(removed)) == to_intervals(kept & ~removed)
    assert (to_mask(to_intervals(kept), 60) == kept).all()


@given(masks)
def test_windows_partition_the_frames(mask):
    frames = np.flatnonzero(mask)
    windows = split_into_windows(frames, np.ones(len(mask)), max_frames=9)
    assert np.concatenate(windows).tolist() == frames.tolist()
    assert max(map(len, windows)) <= 9


def test_a_window_ends_at_a_splice():
    frames = np.r_[0:70, 100:170]
    assert [window[-1] for window in split_into_windows(frames, np.ones(170), max_frames=110)] == [69, 169]
