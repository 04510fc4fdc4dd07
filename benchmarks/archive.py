"""Search and rules on bank calls against their human transcripts, and the index's speed in a large directory."""

import random
import re
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path

from corpora import loaders
from rolecall import Transcriber
from rolecall.archive import (
    ArchiveIndex,
    DirectoryArchive,
    Filters,
    IndexInput,
    Outcome,
    Rule,
    check_rules,
)
from rolecall.formats import read_transcript, render
from rolecall.formats.conversion import build_transcript
from rolecall.presentation import format_transcript
from rolecall.scoring import normalize_words

CORPUS = "bank-calls"
RULES = (
    Rule("bank's name", "agent", says=("Harper Valley National Bank",), within_first=20),
    Rule("offer of help", "agent", says=("how can I help you",), within_first=30),
    Rule("anything else", "agent", says=("anything else I can help you with",), within_last=30),
    Rule("thanks", "agent", says=("thank you for calling", "thanks for calling"), within_last=20),
    Rule("farewell", "agent", says=("have a great day", "have a good day", "have a nice day"), within_last=20),
)
_SPLIT_VALUE = re.compile(r"(?<=\d) (?=\d\b)|(?<=\$) |(?<=\b[ap]) (?=m\b)")
"""The spaces that WER normalisation leaves inside a number, so that a query could be half of one."""
TIMED_QUERIES = (
    ("thank you", Filters()),
    ("Harper Valley", Filters(role="agent")),
    ("is there anything else I can help you with", Filters()),
    ("replacement debit card", Filters(since=datetime(2025, 3, 1).date(), until=datetime(2025, 3, 31).date())),
    ("119-257-1833", Filters()),
    ("$121", Filters()),
    ("82", Filters()),
    ("valley hello", Filters()),
    ("zeppelin", Filters()),
)


def add_arguments(parser):
    parser.add_argument("--part", choices=("tune", "report"), default="report")
    parser.add_argument("--transcripts", type=Path, help="a directory of SESSION.json; the default transcribes them")
    parser.add_argument("--query-count", type=int, default=200)
    parser.add_argument("--scale", type=int, metavar="CALLS", help="instead, time a directory of this many copies")
    parser.add_argument("--show-errors", action="store_true")


def run_benchmark(part, transcripts, query_count, scale, show_errors):
    hypotheses = load_hypotheses(part, transcripts)
    if scale:
        measure_speed(list(hypotheses.values()), scale)
    else:
        measure_search(hypotheses, query_count, show_errors)
        measure_rules(hypotheses, show_errors)


def load_hypotheses(part, directory):
    sessions = loaders.list_sessions(CORPUS, part)
    if directory is None:
        directory = loaders.WORK_DIRECTORY / "archive"
        directory.mkdir(parents=True, exist_ok=True)
        transcriber = Transcriber()
        for session in sessions:
            if not (path := directory / f"{session}.json").exists():
                transcript = transcriber.transcribe(loaders.get_audio_path(CORPUS, session))
                path.write_text(render(transcript, "json"), encoding="utf-8")
    paths = {session: directory / f"{session}.json" for session in sessions}
    return {session: format_transcript(read_transcript(path)) for session, path in paths.items() if path.exists()}


def normalize_turns(segments):
    """Return the words of each run of one speaker's segments, normalised as for WER and so not by the archive."""
    runs = groupby(segments, key=lambda segment: segment.speaker)
    texts = (" ".join(normalize_words(" ".join(segment.text for segment in run))) for _, run in runs)
    return [_SPLIT_VALUE.sub("", text).replace("o clock", "o'clock").split() for text in texts]


def contains_phrase(turns, phrase):
    return any(f" {phrase} " in f" {' '.join(words)} " for words in turns)


def draw_queries(references, query_count):
    """Return distinct phrases of 1 to 3 words from random positions, each with a number or a word of 4 letters."""
    generator, queries = random.Random(0), {}
    positions = [(words, index) for turns in references.values() for words in turns for index in range(len(words))]
    while len(queries) < query_count:
        words, index = generator.choice(positions)
        if re.search(r"\w{4}|\d\d", query := " ".join(words[index : index + generator.randint(1, 3)])):
            queries[query] = None
    return list(queries)


def measure_search(hypotheses, query_count, show_errors):
    """Count (query, call) pairs. A call is relevant if its human transcript contains the query."""
    references = {session: normalize_turns(loaders.load_reference(CORPUS, session)) for session in hypotheses}
    best_paths = {session: normalize_turns(transcript.segments()) for session, transcript in hypotheses.items()}
    results = {}
    with tempfile.TemporaryDirectory() as directory:
        index = ArchiveIndex(Path(directory, "index.sqlite"))
        index.put_many(IndexInput(session, transcript) for session, transcript in hypotheses.items())
        for query in draw_queries(references, query_count):
            relevant = {session for session, turns in references.items() if contains_phrase(turns, query)}
            hits = index.search(query, limit=None).hits
            methods = {
                "grep of the normalised text": {
                    key for key, turns in best_paths.items() if contains_phrase(turns, query)
                },
                "search, best path only": {hit.key for hit in hits if hit.is_exact},
                "search": {hit.key for hit in hits},
            }
            for method, found in methods.items():
                results.setdefault(method, []).append((len(found & relevant), len(relevant), len(found)))
            if show_errors:
                for session in sorted(relevant - methods["search"]):
                    print(f"missed {query!r} in {session}")
                for hit in hits:
                    if hit.key not in relevant:
                        print(f"false {query!r} in {hit.key}: {hit.text!r} {hit.score} {hit.is_exact}")
    print(f"{len(hypotheses)} calls, {query_count} queries: recall, precision; the same as means over queries")
    for method, rows in results.items():
        correct, relevant_count, found_count = map(sum, zip(*rows, strict=True))
        mean_recall = statistics.mean(row[0] / row[1] for row in rows)
        mean_precision = statistics.mean(row[0] / row[2] for row in rows if row[2])
        pooled = f"{correct / relevant_count:.1%} {correct / found_count:.1%}"
        print(f"{method:30} {pooled}; {mean_recall:.1%} {mean_precision:.1%}")


def grep_rule(transcript, rule):
    """The rule as a plain search of the role's text, without its time limit."""
    text = " ".join(re.findall(r"[\w']+", " ".join(turn.text for turn in transcript.turns if turn.role == rule.role)))
    return any(phrase.lower() in text.lower() for phrase in rule.says)


def measure_rules(hypotheses, show_errors):
    counts = Counter()
    for session, hypothesis in hypotheses.items():
        reference = build_transcript(session, loaders.load_reference(CORPUS, session), ["en"])
        reference = replace(reference, duration=hypothesis.duration)
        for rule, expected, actual in zip(
            RULES, check_rules(reference, RULES), check_rules(hypothesis, RULES), strict=True
        ):
            counts[rule.name, "passed"] += expected.outcome is Outcome.PASSED
            counts[rule.name, "rules"] += expected.outcome is actual.outcome
            counts[rule.name, "grep"] += grep_rule(reference, rule) == grep_rule(hypothesis, rule)
            if show_errors and expected.outcome is not actual.outcome:
                print(f"{session}: expected {expected}, actual {actual}")
    print("rule: passed on the human transcripts, agreement, agreement of grep")
    for rule in RULES:
        print(
            f"{rule.name:30}",
            *(f"{counts[rule.name, key] / len(hypotheses):.1%}" for key in ("passed", "rules", "grep")),
        )


def measure_speed(transcripts, call_count):
    """Print CPU seconds. The calls are copies with their own names and dates, spread over two years."""
    generator, placeholder = random.Random(0), "call-name"
    documents = [render(replace(transcript, name=placeholder, recorded_at=None), "json") for transcript in transcripts]
    with tempfile.TemporaryDirectory() as directory:
        archive, file_count, indexing_seconds = DirectoryArchive(directory), 0, 0.0
        for target_count in (call_count // 100, call_count // 10, call_count):
            for number in range(file_count, target_count):
                name = f"{datetime(2025, 1, 1) + timedelta(generator.uniform(0, 730)):%Y-%m-%d_%H-%M-%S}_{number}"
                document = documents[number % len(documents)].replace(placeholder, name)
                Path(directory, f"{name}.json").write_text(document, encoding="utf-8")
            file_count = target_count
            indexing_seconds += measure_cpu_seconds(archive.update_index)
            size = archive.index.path.stat().st_size / file_count
            print(
                f"{file_count} calls: {1000 * indexing_seconds / file_count:.2f} ms and {size:.0f} bytes a call",
                flush=True,
            )
        print(f"scan without changes: {measure_cpu_seconds(archive.update_index):.2f} s")
        for query, filters in TIMED_QUERIES:
            print(f"{query:45} {measure_cpu_seconds(archive.search, query, filters):.3f} s")
        print(f"one page of recordings: {measure_cpu_seconds(archive.index.list_recordings, Filters('agent')):.3f} s")
        replacement = IndexInput(f"{name}.json", transcripts[0])
        print(f"one replacement: {measure_cpu_seconds(archive.index.put, replacement):.3f} s")


def measure_cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start
