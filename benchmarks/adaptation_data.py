"""The recordings of the adaptation benchmark: decoded once, cached with their encoder outputs, and scored by voice."""

import pickle
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import numpy as np

from corpora import loaders
from corpora.evaluation import normalize_spelling
from rolecall.audio import SAMPLE_RATE
from rolecall.pipeline.drafts import embed_speakers
from rolecall.pipeline.profiles import load_speaker_models
from rolecall.pipeline.speech import recognize_speech
from rolecall.pipeline.window_sources import find_speaker_windows
from rolecall.scoring import word_errors
from rolecall.transcript import Segment
from rolecall.utils.spill import SpilledArray

CACHE_DIRECTORY = loaders.WORK_DIRECTORY / "adaptation"
TEAM_MEETINGS = ("IS1001a", "IS1001c", "IS1001d")
_READER_PART_SECONDS = 120
_BOOTSTRAP_SAMPLES = 2000


@dataclass(frozen=True)
class MemoryArray:
    """Stands in for a `SpilledArray`, whose file is closed after decoding."""

    array: np.ndarray

    def read(self):
        return self.array


class CachePickler(pickle.Pickler):
    def reducer_override(self, value):
        return (MemoryArray, (value.read(),)) if isinstance(value, SpilledArray) else NotImplemented


@dataclass(frozen=True)
class DecodedRecording:
    name: str
    reference: list
    """SegLST entries, timed from the start of this recording."""
    outline: object
    diarization: object
    speech: object
    embeddings: dict

    def map_voices(self, speech):
        """Map each label of `speech` to the reference speaker whom it overlaps most, on its channel."""
        overlaps = defaultdict(Counter)
        for span in speech.spans:
            for entry in self.reference:
                overlap = min(span.end, entry["end_time"]) - max(span.start, entry["start_time"])
                if entry.get("channel", 0) == span.channel:
                    overlaps[span.speaker][entry["speaker"]] += max(overlap, 0)
        return {label: seconds.most_common(1)[0][0] for label, seconds in overlaps.items()}

    def list_segments(self, voice):
        entries = [entry for entry in self.reference if entry["speaker"] == voice and entry["words"]]
        return [Segment("", voice, entry["words"], entry["start_time"], entry["end_time"]) for entry in entries]

    def count_errors(self, texts_by_voice):
        """Return the `WordErrors` of each reference speaker."""
        return {
            voice: word_errors(
                normalize_spelling(" ".join(segment.text for segment in self.list_segments(voice))),
                normalize_spelling(" ".join(texts_by_voice.get(voice, ()))),
            )
            for voice in sorted({entry["speaker"] for entry in self.reference})
        }


def list_recordings(name, part, max_reader_minutes):
    """Return (name, reference entries, a function that loads the audio) triples, in order of recording time."""
    if name == "readers":
        sessions = loaders.list_sessions("common-voice", "report")
        parts = [list(_split_reader(session, max_reader_minutes)) for session in sessions]
        return [reader[index] for index in range(max(map(len, parts))) for reader in parts if index < len(reader)]
    corpus, sessions = "ami-meetings", TEAM_MEETINGS
    if name == "calls":
        corpus, selected = "bank-calls", set(loaders.list_sessions("bank-calls", part))
        sessions = [call["session_id"] for call in loaders.load_calls() if call["session_id"] in selected]
    entries = loaders.load_entries(corpus)
    return [(session, entries[session], lambda s=session: loaders.get_audio_path(corpus, s)) for session in sessions]


def _split_reader(session, max_minutes):
    """Treat each two minutes of a reader's file as a recording."""
    parts = defaultdict(list)
    for entry in loaders.load_entries("common-voice")[session]:
        if entry["start_time"] < 60 * max_minutes:
            parts[int(entry["start_time"] // _READER_PART_SECONDS)].append(entry)
    for index, entries in parts.items():
        start, end = entries[0]["start_time"], entries[-1]["end_time"]
        bounds = slice(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
        shifted = [e | {"start_time": e["start_time"] - start, "end_time": e["end_time"] - start} for e in entries]
        path = loaders.get_audio_path("common-voice", session)
        yield f"{session}-{index}", shifted, lambda path=path, bounds=bounds: loaders.load_audio(path)[bounds]


def load_recording(transcriber, name, reference, load_audio):
    """Return the recording after diarization and an unadapted search."""
    path = CACHE_DIRECTORY / f"{name}.pickle"
    if not path.exists():
        with transcriber.open_context(load_audio(), transcriber.options, name) as context:
            diarization = find_speaker_windows(context)
            speech = recognize_speech(context, diarization, load_speaker_models(context, diarization, {}))
            embeddings, outline = embed_speakers(context, diarization, speech), context.recording.create_outline()
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.with_suffix(".partial").open("wb") as file:
                CachePickler(file).dump((outline, replace(diarization, windows=()), speech, embeddings))
        path.with_suffix(".partial").rename(path)
    return DecodedRecording(name, reference, *pickle.loads(path.read_bytes()))


def format_change(baseline, adapted):
    """Format the WER and its relative change, with a 95% bootstrap interval over the paired `WordErrors`."""
    rows = np.array(
        [(old.errors, new.errors, new.length, new.deletions) for old, new in zip(baseline, adapted, strict=True)]
    )
    samples = rows[np.random.default_rng(0).integers(len(rows), size=(_BOOTSTRAP_SAMPLES, len(rows)))].sum(axis=1)
    low, high = np.percentile(100 * (samples[:, 1] / np.maximum(samples[:, 0], 1) - 1), (2.5, 97.5))
    old_count, new_count, word_count, deletion_count = rows.sum(axis=0)
    return (
        f"WER {100 * new_count / word_count:.2f} ({new_count} of {word_count}, {deletion_count} deletions),"
        f" {100 * (new_count / max(old_count, 1) - 1):+.0f}% [{low:+.0f}, {high:+.0f}]"
    )
