"""The server's archive: how far a named voice reaches, the review queue's order, and requests over many recordings."""

import secrets
import statistics
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched
from pathlib import Path

from fastapi.testclient import TestClient

from corpora import loaders
from rolecall import Transcriber
from rolecall.formats import read_transcript, render
from rolecall.library import Library
from rolecall.scoring import word_errors
from rolecall.server.access import AccessPolicy
from rolecall.server.admission import MEGABYTE, Limits
from rolecall.server.app import create_app
from rolecall.server.records import Lookup
from rolecall.server.service import Service
from rolecall.server.store import RecordingStore, create_record

CORPUS = "bank-calls"
REVIEWED_FRACTION = 0.2
SCALE_TURN_COUNT = 1
TIMED_PATHS = (
    "state",
    "archive",
    "archive?offset=90000",
    "archive?sort=name&role=agent&review=unreviewed",
    "archive?name=call+777",
    "archive/facets",
    "archive/search?q=how+can+I+help",
    "archive/review?limit=10",
)


def add_arguments(parser):
    parser.add_argument("--transcripts", type=Path, help="a directory of SESSION.json; the default transcribes them")
    parser.add_argument("--calls", type=int, default=60, help="the number of report calls")
    parser.add_argument("--scale", type=int, metavar="RECORDINGS", help="instead, time this many one-turn recordings")


def run_benchmark(transcripts, calls, scale):
    transcriber, sessions = Transcriber(), loaders.list_sessions(CORPUS, "report")[:calls]
    by_session = {
        session: read_transcript(transcripts / f"{session}.json")
        if transcripts
        else transcriber.transcribe(loaders.get_audio_path(CORPUS, session))
        for session in sessions
    }
    with tempfile.TemporaryDirectory() as directory:
        if scale:
            time_requests(Path(directory), transcriber, list(by_session.values()), scale)
            return
        (output_directory := Path(directory) / "calls").mkdir()
        for session, transcript in by_session.items():
            (output_directory / f"{session}.json").write_text(render(transcript, "json"), "utf-8")
            audio_path = loaders.get_audio_path(CORPUS, session)
            (output_directory / audio_path.name).symlink_to(audio_path.resolve())
        with open_server(Path(directory), transcriber, [output_directory]) as (service, client):
            score_review_queue(client, by_session)
            score_naming(service, client, by_session)


@contextmanager
def open_server(directory, transcriber, import_directories=()):
    service = Service(transcriber, RecordingStore(directory), Library(directory / "library"), Limits(MEGABYTE, 1))
    list(service.prepare_store(import_directories))
    policy = AccessPolicy()
    headers = {"authorization": f"Bearer {policy.token}"}
    with TestClient(create_app(service, policy), "http://localhost/api/", headers=headers) as client:
        yield service, client


def score_review_queue(client, transcripts):
    errors = {}
    for session, transcript in transcripts.items():
        entries = loaders.load_reference(CORPUS, session)
        errors[session] = sum(
            word_errors(
                " ".join(entry.text for entry in entries if entry.role == role),
                " ".join(turn.text for turn in transcript.turns if turn.channel == channel),
            ).errors
            for channel, role in enumerate(loaders.CALL_ROLES)
        )
    queue = [row["name"] for row in client.get("archive/review?limit=1000").json()["recordings"]]
    longest = sorted(transcripts, key=lambda session: -transcripts[session].duration)
    count = round(REVIEWED_FRACTION * len(queue))
    for label, order in (
        ("queue", queue),
        ("longest first", longest),
        ("oracle", sorted(errors, key=errors.get)[::-1]),
    ):
        fraction = sum(errors[session] for session in order[:count]) / sum(errors.values())
        print(f"{label}: the first {count} of {len(queue)} calls hold {fraction:.0%} of {sum(errors.values())} errors")


def score_naming(service, client, transcripts):
    """Name each of the three most frequent people in one call, and count the outcomes for all other speakers."""
    calls = {call["session_id"]: call for call in loaders.load_calls()}
    ids = {record.name: record.id for record in service.store.list_records()}
    sides = [(session, channel) for session in transcripts for channel in range(len(loaders.CALL_ROLES))]
    people = {(session, channel): f"Person {calls[session][loaders.CALL_ROLES[channel]]}" for session, channel in sides}
    named_sides = {}
    for person, _ in Counter(people.values()).most_common(3):
        used_sessions = {session for session, _ in named_sides.values()}
        session, channel = next(side for side in sides if people[side] == person and side[0] not in used_sessions)
        named_sides[person] = session, channel
        stored = client.get(f"recordings/{ids[session]}/transcript").json()
        turns, speakers = stored["transcript"]["turns"], stored["transcript"]["speakers"]
        label = get_main_speaker(transcripts[session], channel)
        body = {"base": stored["revision"], "revision": secrets.token_hex(8), "start": 0, "stop": len(turns)}
        body["turns"] = [turn | {"speaker": person} if turn["speaker"] == label else turn for turn in turns]
        body["speakers"] = [speaker | {"name": person} if speaker["name"] == label else speaker for speaker in speakers]
        client.patch(f"recordings/{ids[session]}/transcript", json=body).raise_for_status()
    idle_count = 0
    while idle_count < 3:
        time.sleep(1)
        is_pending = any(map(service.store.count_records, (Lookup.UPDATE_PENDING, Lookup.MATCH_PENDING)))
        idle_count = 0 if is_pending or not service.is_idle() else idle_count + 1
    outcomes = Counter()
    for session, channel in set(sides) - set(named_sides.values()):
        name = get_main_speaker(service.store.read_transcript(ids[session])[1], channel)
        suggestions = client.get(f"recordings/{ids[session]}").json()["suggestions"]
        suggested = next((entry["voice"] for entry in suggestions if entry["speaker"] == name), None)
        action, guess = ("named", name) if name in named_sides else ("suggested", suggested)
        person = people[session, channel]
        outcome = f"{action} {'correctly' if guess == person else 'wrongly'}" if guess else "left unnamed"
        outcomes["enrolled" if person in named_sides else "other", outcome] += 1
    for (group, outcome), count in sorted(outcomes.items()):
        print(f"{group} people's sides {outcome}: {count}")


def get_main_speaker(transcript, channel):
    speakers = Counter(turn.speaker for turn in transcript.turns if turn.channel == channel for _ in turn.words)
    return max(speakers, key=speakers.get, default=None)


def time_requests(directory, transcriber, transcripts, recording_count):
    transcripts = [replace(transcript, turns=transcript.turns[:SCALE_TURN_COUNT]) for transcript in transcripts]
    store = RecordingStore(directory)
    for indices in batched(range(recording_count), 5000, strict=False):
        store.save_records(
            (
                create_record(f"call-{index}.wav", {"redact": False}, modified_at=1.7e9 + 600 * index),
                replace(transcripts[index % len(transcripts)], name=f"call-{index}"),
            )
            for index in indices
        )
    store.close()
    with open_server(directory, transcriber):  # builds the index
        pass
    start = time.process_time()
    with open_server(directory, transcriber) as (service, client):
        print(f"start: {time.process_time() - start:.1f} s of CPU")
        for path in (*TIMED_PATHS, f"recordings/{service.store.list_records()[0].id}/transcript"):
            seconds = []
            for _ in range(3):
                start = time.process_time()
                client.get(path).raise_for_status()
                seconds.append(time.process_time() - start)
            print(f"{path}: {1000 * statistics.median(seconds):.0f} ms of CPU", flush=True)
