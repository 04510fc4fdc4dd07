"""The timing error of typed words, against the recogniser's own times for the same words, on bank calls."""

import random
from contextlib import closing

import numpy as np

from corpora.loaders import get_audio_path, list_sessions
from rolecall import Transcriber, Word
from rolecall.formats import read_transcript
from rolecall.server.clips import ClipReader
from rolecall.server.realignment import CONTEXT_SECONDS, Clip, align_words

CONTEXT_WORD_COUNT = 2
CONTEXT_TOLERANCE_SECONDS = 0.2
TYPED_WORD_COUNT = 4
TOLERANCE_SECONDS = 0.2


def add_arguments(parser):
    parser.add_argument("--part", choices=("tune", "report"), default="report")
    parser.add_argument("--calls", type=int, default=20)
    parser.add_argument("--transcripts", help="a directory of SESSION.json files, to skip recognition")


def build_request(words, first, stop):
    """Return the words that the editor sends after `words[first:stop]` are typed, with their bounds as times."""

    def widen(word):
        return Word(word.text, word.start - CONTEXT_TOLERANCE_SECONDS, word.end + CONTEXT_TOLERANCE_SECONDS)

    typed = [Word(word.text, words[first - 1].start, words[stop].end) for word in words[first:stop]]
    before, after = words[first - CONTEXT_WORD_COUNT : first], words[stop : stop + CONTEXT_WORD_COUNT]
    return [*map(widen, before), *typed, *map(widen, after)]


def estimate_intervals(words):
    """Divide the interval of `words` in proportion to their lengths, as the editor does until they are aligned."""
    lengths = np.cumsum([0, *(len(word.text) for word in words)])
    edges = np.interp(lengths, lengths[[0, -1]], (words[0].start, words[-1].end))
    return np.stack([edges[:-1], edges[1:]], axis=1)


def run_benchmark(part, calls, transcripts):
    transcriber, generator = Transcriber(), random.Random(0)
    errors = {"estimated": [], "aligned": []}
    with closing(ClipReader()) as reader:
        for session in list_sessions("bank-calls", part)[:calls]:
            path = get_audio_path("bank-calls", session)
            transcript = (
                read_transcript(f"{transcripts}/{session}.json") if transcripts else transcriber.transcribe(path)
            )
            turns = [turn for turn in transcript.turns if len(turn.words) >= TYPED_WORD_COUNT + 2 * CONTEXT_WORD_COUNT]
            for turn in generator.sample(turns, min(len(turns), 2)):
                first = generator.randint(CONTEXT_WORD_COUNT, len(turn.words) - CONTEXT_WORD_COUNT - TYPED_WORD_COUNT)
                typed = turn.words[first : first + TYPED_WORD_COUNT]
                request = build_request(turn.words, first, first + TYPED_WORD_COUNT)
                start = max(request[0].start - CONTEXT_SECONDS, 0)
                clip = Clip(start, reader.read_samples(path, turn.channel, start, request[-1].end + CONTEXT_SECONDS))
                aligned = align_words(transcriber.recognizer, clip, request)[CONTEXT_WORD_COUNT:-CONTEXT_WORD_COUNT]
                expected = np.array([(word.start, word.end) for word in typed])
                errors["aligned"].append(np.abs(aligned - expected))
                errors["estimated"].append(np.abs(estimate_intervals(typed) - expected))
    for name, values in errors.items():
        seconds = np.concatenate(values).ravel()
        print(
            f"{name}: {len(seconds)} word boundaries, mean error {seconds.mean():.3f} s, maximum {seconds.max():.2f} s,"
            f" {np.mean(seconds <= TOLERANCE_SECONDS):.1%} within {TOLERANCE_SECONDS} s"
        )
