"""A fake transcriber and an in-process server. Run as a module, it serves a data directory and prints its port."""

import shutil
import sys
import threading
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from rolecall import Speaker, Transcriber, Transcript, Turn, Word
from rolecall.diarization import SpeakerEmbedding
from rolecall.formats import render
from rolecall.library import Library
from rolecall.server.access import AccessPolicy
from rolecall.server.admission import MEGABYTE, Limits
from rolecall.server.app import bind_socket, create_server
from rolecall.server.service import Service
from rolecall.server.store import RecordingStore
from tests.library.factories import make_embedding

EXAMPLE_AUDIO = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
TOKEN = "0123456789abcdef"
RULES = '[[rule]]\nname = "Offer"\nrole = "agent"\nsays = ["can I help you"]\n'
LINES = (
    "Good morning, you have reached the travel desk. How can I help you?",
    "Hi. I booked a train for Friday, and I need to change it.",
    "Of course. Would you like to leave in the morning?",
    "Yes, please. I am meeting Zoë at the café.",
)
SPEAKERS = (
    Speaker("Speaker 1", "agent", 0.97, ("can i help", "of course")),
    Speaker("Speaker 2", "customer", 0.93, ("i booked",)),
)


def build_transcript(name="call", turn_count=4):
    """Turns start every 7 s and words every 0.5 s. "train" is the only low-confidence word."""

    def build_word(text, start):
        posterior = (0.55, ("plane", "tram")) if text == "train" else (0.99, ())
        return Word(text, start, start + 0.45, *posterior)

    def build_turn(turn_index):
        words = tuple(
            build_word(text, 7 * turn_index + index / 2) for index, text in enumerate(LINES[turn_index % 4].split())
        )
        speaker = SPEAKERS[turn_index % 2]
        return Turn(speaker.name, words[0].start, words[-1].end, words, speaker.role, turn_index % 2)

    return Transcript(name, 7.0 * turn_count + 1, tuple(map(build_turn, range(turn_count))), SPEAKERS, "en", "service")


def write_output_directory(directory, count):
    """Write call-0.json and so on, a day apart from 1 January 2026. Only the first has audio."""
    directory.mkdir()
    for index in range(count):
        recorded_at = (datetime(2026, 1, 1, 9) + timedelta(index)).isoformat()
        transcript = replace(build_transcript(f"call-{index}"), recorded_at=recorded_at)
        (directory / f"call-{index}.json").write_text(render(transcript, "json"), "utf-8")
    shutil.copy(EXAMPLE_AUDIO, directory / "call-0.opus")
    return directory


def make_similar_embedding(person, cosine):
    """Return an embedding with this `cosine` to that of the library's synthetic `person`."""
    direction, other = make_embedding(person)[:-1], make_embedding("somebody else")[:-1]
    other -= direction * (other @ direction) / (direction @ direction)
    vector = cosine * direction / np.linalg.norm(direction) + (1 - cosine**2) ** 0.5 * other / np.linalg.norm(other)
    return SpeakerEmbedding("embedder", np.append(vector, 60).astype(np.float32))


@dataclass
class FakeDraft:
    transcript: Transcript
    embeddings: dict
    lesson: None = None


class FakeTranscriber(Transcriber):
    """Blocks while `unblocked` is clear. `calls` has the (name, content, options) of each transcription started."""

    recognizer = SimpleNamespace(tokenizer=SimpleNamespace(encode=lambda text: list(text.encode())))

    def __init__(self, transcript_factory=build_transcript, **options):
        super().__init__(**options)
        self.transcript_factory, self.calls, self.unblocked = transcript_factory, [], threading.Event()
        self.embeddings = {}
        """By (transcript name, speaker)."""
        self.unblocked.set()

    def embed_speakers(self, transcript, speakers):
        return {name: self.embeddings[key] for name in speakers if (key := (transcript.name, name)) in self.embeddings}

    def create_draft(self, audio, **arguments):
        transcript = self.transcribe(audio, **arguments)
        return FakeDraft(transcript, self.embed_speakers(transcript, [speaker.name for speaker in transcript.speakers]))

    def revise(self, draft, corpus_lm, **options):
        return draft.transcript

    def transcribe(self, audio, *, name, progress=lambda fraction: None, cancellation=None, corpus_lm=None, **options):
        self.corpus_lm = corpus_lm
        content = audio.read_bytes() if isinstance(audio, Path) else audio.read()
        self.calls.append((name, content, options))
        progress(0.5)
        while not self.unblocked.wait(0.01):
            progress(0.5)
            if cancellation and cancellation.is_set():
                raise CancelledError
        return self.transcript_factory(name)


class ServerThread:
    """A server on a free loopback port, in a thread."""

    def __init__(self, directory, transcriber, policy=None, port=0, imports=(), **limits):
        self.transcriber, self.library = transcriber, Library(directory / "library")
        self.recordings_directory = directory / "recordings"
        limits = Limits(**{"max_upload_bytes": 50 * MEGABYTE, "max_jobs": 64} | limits)
        self.service = service = Service(transcriber, RecordingStore(directory), self.library, limits)
        list(service.prepare_store(imports))
        self._server = create_server(service, policy or AccessPolicy(token=TOKEN))
        listener = bind_socket("127.0.0.1", port)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.thread = threading.Thread(target=self._server.run, args=([listener],))
        self.thread.start()

    def stop(self):
        self._server.should_exit = True
        self.thread.join()


if __name__ == "__main__":
    blocked = FakeTranscriber()
    blocked.unblocked.clear()
    server = ServerThread(Path(sys.argv[1]), blocked)
    print(server.port, flush=True)
    server.thread.join()
