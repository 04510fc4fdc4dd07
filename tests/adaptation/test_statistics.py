import io

import numpy as np
import pytest

from rolecall.adaptation import Statistics, statistics
from rolecall.adaptation.gaussians import FEATURE_DIM
from rolecall.errors import FormatError


def generate_frames(seed, count=300):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 50, count), 3 * rng.normal(size=(count, FEATURE_DIM))


def make_statistics(tokens, features, model_id="test"):
    lattice_posteriors = np.append(tokens, tokens + 7), np.repeat([0.8, 0.2], len(tokens))
    return Statistics.from_frames(
        model_id, tokens, features, len(tokens) * np.array([200, 1, 50]), -features, lattice_posteriors
    )


def test_sum_is_independent_of_frame_order():
    tokens, features = generate_frames(0)
    assert make_statistics(tokens[:100], features[:100]) + make_statistics(
        tokens[100:], features[100:]
    ) == make_statistics(tokens[::-1], features[::-1])


def test_subtraction_is_exact():
    first, second = make_statistics(*generate_frames(0, 20)), make_statistics(*generate_frames(1))
    assert first + second - second == first
    assert first - first == Statistics.empty("test")
    with pytest.raises(ValueError, match="never added"):
        first - second


def test_different_model_ids_cannot_be_added():
    with pytest.raises(ValueError, match="cannot combine"):
        make_statistics(*generate_frames(0)) + make_statistics(*generate_frames(0), model_id="other")


def test_serialization_is_lossless_and_bounded_in_size():
    total = minute = make_statistics(*generate_frames(0))
    for _ in range(16):
        total += total
    assert total.seconds == 60 * 2**16
    assert total.uncertainty == pytest.approx(0.05)
    assert len(total.to_bytes()) <= 4 * len(minute.to_bytes())
    for original in (total, minute, Statistics.empty("test")):
        assert Statistics.from_bytes(original.to_bytes()) == original


@pytest.mark.parametrize(
    "corrupt", [lambda _: b"", lambda data: data[:-30], lambda data: data[:999] + b"?!" + data[1001:]]
)
def test_corrupt_bytes_are_rejected(corrupt):
    with pytest.raises(FormatError, match="damaged"):
        Statistics.from_bytes(corrupt(make_statistics(*generate_frames(0)).to_bytes()))


def test_version_1_is_read():
    tokens, features = generate_frames(0)
    current, buffer = Statistics.from_frames("test", tokens, features, np.arange(3)), io.BytesIO()
    names = ("tokens", "counts", "sums", "squares", "totals")
    np.savez(buffer, version=1, models=current.model_id, **{name: getattr(current, name) for name in names})
    assert Statistics.from_bytes(buffer.getvalue()) == current


def test_newer_version_is_rejected(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(statistics, "VERSION", statistics.VERSION + 1)
        data = make_statistics(*generate_frames(0)).to_bytes()
    with pytest.raises(FormatError, match="upgrade"):
        Statistics.from_bytes(data)
