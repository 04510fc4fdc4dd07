"""Features, encoder, predictor and joint against transformers' implementation of the same weights."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

from corpora.loaders import load_audio
from rolecall.asr.dimensions import ENCODER_DIM, JOINT_DIM, STATE_DIM
from rolecall.asr.parakeet import convert, graphs, steering
from rolecall.asr.parakeet.checkpoint import WEIGHTS_FILE, fetch_checkpoint
from rolecall.asr.parakeet.features import compute_log_mel
from rolecall.asr.sessions import load_session

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

EXAMPLE = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"


@pytest.fixture(scope="module")
def model():
    """The reference model, with the three steered biases."""
    with torch.inference_mode():
        model = transformers.ParakeetForTDT.from_pretrained(fetch_checkpoint()).eval()
        for name, (_, shift) in np.load(steering.SHIFTS_PATH).items():
            model.get_parameter(name).add_(torch.tensor(shift))
        yield model


@pytest.fixture(scope="module")
def speech():
    return load_audio(EXAMPLE)[:97_531]


def compute_reference_features(samples):
    batch = transformers.ParakeetFeatureExtractor(feature_size=128)(samples, sampling_rate=16000, return_tensors="pt")
    return batch["input_features"][:, : batch["attention_mask"].sum()]


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected.numpy()) / np.linalg.norm(expected.numpy())


@pytest.mark.parametrize("length", [1600, 16_000, 97_531])
def test_log_mel_features_match(speech, length):
    np.testing.assert_allclose(
        compute_log_mel(speech[-length:]), compute_reference_features(speech[-length:])[0], atol=5e-3
    )


def test_float_graphs_match(model, speech, tmp_path):
    """The GPU runs these graphs. Packed windows must not affect each other."""
    weights = steering.apply_steering(partial(convert.read_tensor, fetch_checkpoint() / WEIGHTS_FILE))
    graphs.build_lower(weights, tmp_path / "lower.onnx", int8=False)
    graphs.build_upper(weights, tmp_path / "upper.onnx", int8=False)
    lower, upper = (load_session(tmp_path / f"{name}.onnx", threads=2) for name in ("lower", "upper"))
    clips = [speech[:40_000], speech[40_000:43_000], speech[43_000:]]
    intermediates = [lower.run(["block6"], {"features": compute_log_mel(clip)})[0] for clip in clips]
    window = np.repeat(np.arange(len(clips)), [len(intermediate) for intermediate in intermediates])
    (packed,) = upper.run(None, {"hidden": np.concatenate(intermediates), "window": window})
    for path in tmp_path.glob("*.weights"):
        path.unlink()
    for index, clip in enumerate(clips):
        assert (
            compute_relative_error(
                packed[window == index], model.get_audio_features(compute_reference_features(clip)).pooler_output[0]
            )
            < 1e-3
        )


def test_steering_applies_only_to_weights_near_the_published_ones():
    name, (published, shift) = next(iter(np.load(steering.SHIFTS_PATH).items()))
    np.testing.assert_allclose(steering.apply_steering(lambda _: 1.01 * published)(name), 1.01 * published + shift)
    np.testing.assert_array_equal(steering.apply_steering(lambda _: published[::-1])(name), published[::-1])


def test_int8_encoder_is_close(model, recognizer, speech):
    actual = recognizer.run_upper_blocks(recognizer.encode_samples(speech))
    assert (
        compute_relative_error(actual, model.get_audio_features(compute_reference_features(speech)).pooler_output[0])
        < 0.15
    )


def test_adapter_output_matches(model, recognizer, speech):
    rng = np.random.default_rng(0)
    block = model.encoder.layers[23]
    down, up = (rng.normal(0, 0.08, shape).astype(np.float32) for shape in [(ENCODER_DIM, 16), (16, ENCODER_DIM)])
    shift = rng.normal(0, 0.02, ENCODER_DIM).astype(np.float32)
    adapter = {
        "encoder.layers.23.adapter.down": down,
        "encoder.layers.23.adapter.up": up,
        "encoder.layers.23.norm_out.bias": block.norm_out.bias.numpy() + shift,
    }
    shifted = model.encoder(compute_reference_features(speech)).last_hidden_state[0] + torch.tensor(shift)
    expected = model.encoder_projector(shifted + shifted @ torch.tensor(down @ up))
    intermediate = recognizer.encode_samples(speech)
    assert (
        compute_relative_error(recognizer.run_upper_blocks(intermediate, adapter), expected)
        < 0.15
        < 0.5
        < compute_relative_error(recognizer.run_upper_blocks(intermediate), expected)
    )


def test_predictor_and_joint_match(model, recognizer, speech):
    tokens = [recognizer.tokenizer.blank, *recognizer.tokenizer.encode("Thank you for calling.")]
    states = [np.zeros((1, STATE_DIM), np.float32)]
    for token in tokens:
        states.append(recognizer.predict(np.array([token]), states[-1]))
    actual = np.concatenate(states[1:])[:, :JOINT_DIM]
    expected = model.decoder(torch.tensor([tokens]))[0]
    assert compute_relative_error(actual, expected) < 0.05

    frames = recognizer.run_upper_blocks(recognizer.encode_samples(speech))[10 : 10 + len(tokens)]
    scores, durations = recognizer.join(frames + actual, np.zeros(recognizer.tokenizer.blank + 1, np.float32))
    logits = model.joint(expected, torch.tensor(frames))
    for actual_scores, expected_logits in [(scores, logits[:, :-5]), (durations, logits[:, -5:])]:
        divergence = (
            expected_logits.softmax(-1) * (expected_logits.log_softmax(-1) - torch.tensor(actual_scores))
        ).sum(-1)
        assert 0 <= divergence.mean() < 0.02
