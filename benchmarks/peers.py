"""The open transcribers that Rolecall is measured against. Each loader returns a function from samples to text."""

import numpy as np

from corpora.loaders import WORK_DIRECTORY
from rolecall.asr.parakeet.checkpoint import REPOSITORY
from rolecall.audio.window import SAMPLE_RATE


def load_transformers_parakeet(chunk_seconds=30):
    """Load the same weights in float, greedy, without times. Chunks of `chunk_seconds` are its fastest mode."""
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(REPOSITORY)
    model = transformers.ParakeetForTDT.from_pretrained(REPOSITORY).eval()

    def transcribe(samples):
        texts = []
        for chunk in np.array_split(samples, -(-len(samples) // (chunk_seconds * SAMPLE_RATE))):
            with torch.inference_mode():
                output = model.generate(**processor(chunk, sampling_rate=SAMPLE_RATE, return_tensors="pt"))
            texts += processor.batch_decode(output.sequences, skip_special_tokens=True)
        return " ".join(texts)

    return transcribe


def load_faster_whisper_small(threads):
    """Load Whisper small in int8: batched, greedy, with word times."""
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model_directory = WORK_DIRECTORY / "whisper-small-int8"
    if not model_directory.is_dir():
        from ctranslate2.converters import TransformersConverter

        converter = TransformersConverter("openai/whisper-small", copy_files=["tokenizer.json"])
        converter.convert(str(model_directory), quantization="int8")
    model = BatchedInferencePipeline(
        WhisperModel(str(model_directory), "cpu", compute_type="int8", cpu_threads=threads)
    )

    def transcribe(samples):
        segments, _ = model.transcribe(samples, language="en", beam_size=1, word_timestamps=True)
        return " ".join(segment.text for segment in segments)

    return transcribe
