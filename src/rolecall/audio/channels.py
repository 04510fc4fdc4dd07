"""Selection of a recording's distinct speech channels, and removal of the crosstalk between them."""

from contextlib import ExitStack
from dataclasses import dataclass

from rolecall.audio import crosstalk
from rolecall.audio.levels import Levels, compute_quantile, measure_levels
from rolecall.audio.muting import MutedSignal, find_crosstalk_frames
from rolecall.audio.signals import Signal
from rolecall.audio.suppression import suppress_crosstalk
from rolecall.audio.unmixing import unmix_channels
from rolecall.audio.vad import find_speech
from rolecall.utils.arrays import Bools

# The minimum change between talkers in two channels' level difference, for the channels to count as distinct.
# Crosstalk of -6 dB in both directions gives 12 dB.
_MIN_SPREAD_DB, _MIN_ROOM_SPREAD_DB = 4.5, 9.0
# Thresholds on the fraction of a crosstalk path's power that remains after unmixing.
_CANCELLED_RESIDUAL, _ROOM_RESIDUAL, _UNCHANGED_RESIDUAL = 0.02, 0.1, 0.5
_LOUDER_POWER_RATIO = 4.0

_Signals = dict[int, Signal]
_Levels = dict[int, Levels]


@dataclass(frozen=True, slots=True)
class Channel:
    signal: Signal
    levels: Levels
    speech: Bools


def separate_channels(source_signals: list[Signal], frame_count: int, exit_stack: ExitStack) -> dict[int, Channel]:
    """Drop duplicate channels, remove crosstalk, and return the channels that contain speech, by source index."""
    signals = dict(enumerate(source_signals))
    levels = {index: measure_levels(signal, frame_count) for index, signal in signals.items()}
    signals, levels = _remove_crosstalk(signals, _drop_duplicates(signals, levels, _MIN_SPREAD_DB), exit_stack)
    speech = {index: find_speech(signals[index], levels[index]) for index in levels}
    return {index: Channel(signals[index], levels[index], mask) for index, mask in speech.items() if mask.any()}


def _remove_crosstalk(signals: _Signals, levels: _Levels, exit_stack: ExitStack) -> tuple[_Signals, _Levels]:
    """Unmix, suppress, then mute. Similar channels that do not unmix are microphones in one room: keep one."""
    if len(levels) < 2:
        return signals, levels
    paths = crosstalk.find_crosstalk_paths(levels)
    if not paths:
        return _mute_crosstalk(signals, levels, paths)
    unmixed, unmixed_levels = _replace_signals(signals, levels, unmix_channels(signals, paths, exit_stack))
    residual_paths = crosstalk.find_residual_paths(paths, unmixed_levels)
    residuals = {
        pair: _measure_residual(path, levels[pair[1]], unmixed_levels[pair[1]]) for pair, path in residual_paths.items()
    }
    if max(residuals.values(), default=0) > _ROOM_RESIDUAL:
        distinct = _drop_duplicates(signals, levels, _MIN_ROOM_SPREAD_DB)
        if len(distinct) < len(levels):
            return _remove_crosstalk(signals, distinct, exit_stack)
    if all(residuals.get(pair, 0) > _UNCHANGED_RESIDUAL for pair in paths):
        unmixed, unmixed_levels = signals, levels
    uncancelled = {pair: path for pair, path in residual_paths.items() if residuals[pair] > _CANCELLED_RESIDUAL}
    suppressed = suppress_crosstalk(unmixed, uncancelled, exit_stack)
    return _mute_crosstalk(*_replace_signals(unmixed, unmixed_levels, suppressed), paths)


def _mute_crosstalk(signals: _Signals, levels: _Levels, paths: crosstalk.CrosstalkPaths) -> tuple[_Signals, _Levels]:
    masks = find_crosstalk_frames(levels, paths)
    muted: _Signals = {index: MutedSignal(signals[index], masks[index], levels[index]) for index in levels}
    return muted, {index: levels[index].mute_frames(masks[index]) for index in levels}


def _replace_signals(signals: _Signals, levels: _Levels, new: _Signals) -> tuple[_Signals, _Levels]:
    new_levels = {index: measure_levels(signal, len(levels[index].power)) for index, signal in new.items()}
    return signals | new, levels | new_levels


def _measure_residual(path: crosstalk.CrosstalkPath, before: Levels, after: Levels) -> float:
    """Return the median fraction of the target's power that remains in the louder crosstalk frames."""
    frames = path.get_target_frames(len(before.power))
    louder = frames[before.power[frames] >= compute_quantile(before.power[frames], 0.5)]
    return compute_quantile(after.power[louder] / before.power[louder], 0.5)


def _drop_duplicates(signals: _Signals, levels: _Levels, min_spread_db: float) -> _Levels:
    """Of channels with the same talkers keep the first, unless another has _LOUDER_POWER_RATIO times its power."""

    def is_duplicate(candidate: int, kept: int) -> bool:
        exclusive = crosstalk.find_exclusive_frames(levels[kept], levels[candidate], min_spread_db)
        power = levels[candidate].power
        return exclusive is not None and not find_speech(signals[candidate], Levels(power, exclusive)).any()

    powers = {index: level.speech_power for index, level in levels.items() if level.active.any()}
    max_power = max(powers.values(), default=0)
    kept: list[int] = []
    for index in sorted(powers, key=lambda index: -min(powers[index], max_power / _LOUDER_POWER_RATIO)):
        if not any(is_duplicate(index, other) for other in kept):
            kept = [*(other for other in kept if not is_duplicate(other, index)), index]
    return {index: levels[index] for index in sorted(kept)}
