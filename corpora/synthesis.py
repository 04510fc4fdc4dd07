"""Synthetic speech, from Piper voices that were trained on public-domain recordings."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from scipy import signal

from rolecall.audio.window import SAMPLE_RATE

VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
}


def synthesize_speech(text, voice):
    """Return `text` as float32 samples at 16 kHz. `voice` is a key of `VOICES`."""
    piper = _load_voice(voice)
    samples = np.concatenate([chunk.audio_float_array for chunk in piper.synthesize(text)])
    return signal.resample_poly(samples, SAMPLE_RATE, piper.config.sample_rate).astype(np.float32)


@cache
def _load_voice(voice):
    from piper import PiperConfig, PiperVoice  # only in the `benchmarks` dependency group

    model, config = (hf_hub_download("rhasspy/piper-voices", VOICES[voice] + suffix) for suffix in ("", ".json"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    settings = PiperConfig.from_dict(json.loads(Path(config).read_bytes()))
    return PiperVoice(onnxruntime.InferenceSession(model, options), settings)
