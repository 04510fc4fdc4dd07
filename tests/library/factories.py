"""Synthetic lessons. Run as a script, this is the writer process of test_processes.py."""

import sys
import zlib

import numpy as np

from rolecall.adaptation import Statistics
from rolecall.library import Contribution, Lesson, Library, ModelIdentities, Supervision

MODELS = ModelIdentities("embedder", "recognizer")


def make_rng(*seed_values):
    return np.random.default_rng(zlib.crc32(repr(seed_values).encode()))


def make_embedding(person, seconds=60.0):
    return np.append(make_rng(person).normal(size=128) * seconds, seconds).astype(np.float32)


def make_statistics(*seed_values):
    rng = make_rng(*seed_values)
    return Statistics.from_frames(
        "recognizer", rng.integers(0, 300, 200), rng.normal(size=(200, 32)), np.array([6e4, 99, 5], int)
    )


def make_contribution(person, recording, text="", supervision=Supervision.NAMED, **changes):
    fields = {
        "voice": person,
        "speaker": person,
        "supervision": supervision,
        "embedding": make_embedding(person),
        "text": text,
    }
    return Contribution(
        **fields | {"adaptation_statistics": make_statistics(person, recording, int(supervision)).to_bytes()} | changes
    )


def make_lesson(recording, *contributions, complete=False):
    return Lesson(f"{zlib.crc32(recording.encode()):08x}" * 8, recording, None, MODELS, contributions, complete)


def store_contribution(library, person, recording, text="", supervision=Supervision.NAMED, **changes):
    library.store(make_lesson(recording, make_contribution(person, recording, text, supervision, **changes)))


if __name__ == "__main__":
    directory, prefix, count = sys.argv[1:]
    print("ready", flush=True)
    sys.stdin.readline()
    for number in range(int(count)):
        name = f"{prefix}{number}"
        Library(directory).store(
            make_lesson(name, make_contribution("Ada", name, "good day"), make_contribution("Ben", name, "good day"))
        )
        print(name, flush=True)
