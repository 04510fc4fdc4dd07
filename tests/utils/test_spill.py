from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np

from rolecall.audio.signals import SpilledSignal
from rolecall.utils.spill import SpillFile


def test_arrays_round_trip_from_concurrent_threads():
    arrays = [
        np.arange(3 * rows, dtype=dtype).reshape(3, rows).T for rows in range(40) for dtype in (np.float16, np.float32)
    ]
    with SpillFile() as spill, ThreadPoolExecutor(4) as pool:
        for actual, expected in zip(pool.map(lambda array: spill.put(array).read(), arrays), arrays, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_signal_is_zero_padded_and_can_grow_after_a_read():
    with ExitStack() as exit_stack:
        signal = SpilledSignal(exit_stack)
        signal.append(np.array([1.0, 2.0]))
        assert signal.read(-1, 1).tolist() == [0, 1]
        signal.append(np.array([3.0]))
        assert signal.read(0, 4).tolist() == [1, 2, 3, 0]
