"""Recording where a voice speaks, and loading those clips for fine-tuning."""

import base64
import hashlib
import io
import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rolecall.asr.parakeet.features import HOP_SAMPLES, compute_log_mel
from rolecall.asr.utterance import Utterance
from rolecall.audio import SAMPLE_RATE, Recording, open_recording
from rolecall.errors import AudioError
from rolecall.library.excerpts import MAX_FEATURE_SECONDS
from rolecall.library.records import Excerpt, SpeechReference
from rolecall.library.refinements import RefinementStore
from rolecall.utils.arrays import Floats

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

FEATURE_RATE = SAMPLE_RATE // HOP_SAMPLES
"""Feature frames per second."""
_MIN_CLIP_SECONDS = 0.8
MAX_CLIP_SECONDS = 31.0
"""With its context, a clip must fit one window of the encoder."""
_QUANTIZATION_STEPS = 24
"""Stored features are int8, with this many steps per standard deviation."""
_SALT_BYTES = 16


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    reference: SpeechReference
    start: float
    features: Floats
    """(time, MEL_COUNT), in float16."""
    text: str
    """The reference words, or ""."""

    @property
    def language(self) -> str | None:
        return self.reference.excerpt.language

    @property
    def seconds(self) -> float:
        return len(self.features) / FEATURE_RATE


def build_excerpt(
    speech: Sequence[Utterance],
    recording: Recording,
    language: str | None,
    keep_features: bool,
    texts: Sequence[str] = (),
    path: str | None = None,
) -> Excerpt:
    """Index the clips of `speech`. Its reference `texts` are stored only if the recording has a file at `path`."""
    indices = [
        index
        for index, utterance in enumerate(speech)
        if _MIN_CLIP_SECONDS <= utterance.end - utterance.start <= MAX_CLIP_SECONDS
    ]
    intervals = [
        (speech[i].encoder_output.channel, round(speech[i].start, 3), round(speech[i].end, 3)) for i in indices
    ]
    clip_texts = [texts[index] if texts else "" for index in indices]
    excerpt = Excerpt(tuple(intervals), language, _encrypt_texts(clip_texts, Path(path)) if texts and path else None)
    return (
        replace(excerpt, features=_serialize_features(excerpt, recording, clip_texts))
        if keep_features and indices
        else excerpt
    )


def load_clips(reference: SpeechReference, refinements: RefinementStore) -> Iterator[Clip]:
    """Yield clips from the recording's file, or else from stored features. Raises AudioError if neither exists."""
    try:
        yield from _load_file_clips(reference)
    except AudioError:
        stored_features = refinements.load_features(reference)
        if stored_features is None:
            raise
        arrays = np.load(io.BytesIO(stored_features))
        for index, ((_, start, _), text) in enumerate(zip(reference.excerpt.intervals, arrays["texts"], strict=False)):
            yield Clip(reference, start, (arrays[f"arr_{index}"] / _QUANTIZATION_STEPS).astype(np.float16), str(text))


def _load_file_clips(reference: SpeechReference) -> Iterator[Clip]:
    if reference.path is None:
        raise AudioError(
            f"{reference.name}: it was not read from a file; `voices add --keep-features` keeps such speech"
        )
    path, excerpt = Path(reference.path), reference.excerpt
    if not path.is_file():
        raise AudioError(f"{path}: no longer there; if it has moved, `voices add` it from its new path")
    with open_recording(path) as recording:
        texts = (
            _decrypt_texts(excerpt.encrypted_text, path) if excerpt.encrypted_text else [""] * len(excerpt.intervals)
        )
        if recording.digest != reference.recording or texts is None:
            raise AudioError(f"{path}: changed since it was learned; `voices add` it again")
        for interval, text in zip(excerpt.intervals, texts, strict=True):
            if (features := _compute_features(recording, *interval)) is not None:
                yield Clip(reference, interval[1], features.astype(np.float16), text)


def _compute_features(recording: Recording, channel: int, start: float, end: float) -> Floats | None:
    pieces = [window.samples for window in recording.read_interval_windows(channel, start, end)]
    return compute_log_mel(np.concatenate(pieces)) if pieces else None


def _serialize_features(excerpt: Excerpt, recording: Recording, texts: list[str]) -> bytes:
    arrays, seconds = [], 0.0
    for channel, start, end in excerpt.intervals:
        seconds += end - start
        if seconds > MAX_FEATURE_SECONDS or (features := _compute_features(recording, channel, start, end)) is None:
            break
        arrays.append(np.rint(features * _QUANTIZATION_STEPS).clip(-127, 127).astype(np.int8))
    file = io.BytesIO()
    np.savez(file, *arrays, texts=np.array(texts[: len(arrays)]))
    return file.getvalue()


def _encrypt_texts(texts: list[str], path: Path) -> bytes:
    """Encrypt reference texts, which hold names and numbers, with a key derived from the recording's file.

    Only a holder of the audio can decrypt them, and nobody can once the file is deleted.
    """
    salt = secrets.token_bytes(_SALT_BYTES)
    return salt + _derive_cipher(path, salt).encrypt(json.dumps(texts).encode())


def _decrypt_texts(data: bytes, path: Path) -> list[str] | None:
    """Return None if the file at `path` has changed."""
    from cryptography.fernet import InvalidToken

    try:
        return list(json.loads(_derive_cipher(path, data[:_SALT_BYTES]).decrypt(data[_SALT_BYTES:])))
    except InvalidToken:
        return None


def _derive_cipher(path: Path, salt: bytes) -> Fernet:
    """The key is a salted hash of the file, and is not stored."""
    from cryptography.fernet import Fernet

    with path.open("rb") as file:
        key = hashlib.file_digest(file, lambda: hashlib.blake2b(digest_size=32, salt=salt)).digest()
    return Fernet(base64.urlsafe_b64encode(key))
