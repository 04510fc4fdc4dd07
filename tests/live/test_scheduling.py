from types import SimpleNamespace

import pytest

from rolecall.live.scheduling import DecodeCounter, PartialScheduler


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


def try_partial(scheduler, clock, seconds=0.0, is_first=False):
    with scheduler.try_partial(is_first=is_first) as is_admitted:
        clock.now += seconds * is_admitted
    return is_admitted


def test_partial_is_dropped_while_another_stream_decodes_but_a_final_is_not(clock):
    counter = DecodeCounter(core_count=2)
    first, second = (PartialScheduler(counter, lambda: clock.now) for _ in range(2))
    with first.run_final():
        assert not try_partial(second, clock, is_first=True)
        with second.run_final():
            pass
    assert try_partial(second, clock)


def test_partial_is_dropped_until_the_backlog_has_been_pushed(clock):
    scheduler = PartialScheduler(DecodeCounter(2), lambda: clock.now)
    with scheduler.run_final():
        clock.now += 2
    scheduler.record_audio(1.0)
    assert not try_partial(scheduler, clock, is_first=True)
    scheduler.record_audio(1.0)
    assert try_partial(scheduler, clock)


def test_slow_partials_are_spaced_further_apart(clock):
    scheduler = PartialScheduler(DecodeCounter(2), lambda: clock.now)
    assert try_partial(scheduler, clock, seconds=1.0)
    scheduler.record_audio(5.0)
    clock.now += 1.9
    assert not try_partial(scheduler, clock)
    clock.now += 0.2
    assert try_partial(scheduler, clock)
