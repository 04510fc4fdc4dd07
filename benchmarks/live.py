"""Live transcription of the bank calls.

`accuracy` runs faster than real time. `latency` plays calls at their own pace, and needs an idle machine.
`memory` streams calls end to end, by default for two hours of audio.
"""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from benchmarks.conversations import transcribe_set
from corpora import loaders
from corpora.evaluation import SETS, score_transcript
from rolecall import Transcriber
from rolecall.asr import FRAME_SECONDS
from rolecall.audio import SAMPLE_RATE
from rolecall.formats import read_transcript, render
from rolecall.live import Endpoint, Final, Partial, Revision, SpeechStart, serialize_event
from rolecall.live.endpointing import EndpointConfig
from rolecall.live.ingest import BLOCK_SAMPLES
from rolecall.utils.intervals import merge_intervals

_ROLE_DEADLINE_SECONDS = 15
_PADDING_SECONDS = EndpointConfig().padding_frames * FRAME_SECONDS
_PIECE_SAMPLES = SAMPLE_RATE // 50
_LATENCY_SCENARIOS = ((6, False, 55), (2, True, 40), (4, True, 35))
"""(concurrent calls, partials, seconds)"""


def load_call(session, is_mono=False):
    """Return (samples, channels)."""
    audio = loaders.load_audio(loaders.get_audio_path("bank-calls", session), "stereo").T
    return audio.mean(axis=1, keepdims=True) if is_mono else audio


def stream_audio(stream, audio, piece_samples):
    pieces = np.split(audio, range(piece_samples, len(audio), piece_samples))
    return [event for piece in pieces for event in stream.push(piece)] + stream.flush()


def measure_role_delay(events, reference):
    """Return the seconds of reference speech after which both roles are right for good, or infinity."""

    def find_true_role(turn):
        overlaps = Counter()
        for segment in reference:
            overlaps[segment.role] += max(min(turn.end, segment.end) - max(turn.start, segment.start), 0)
        return overlaps.most_common(1)[0][0]

    turns, settled_time = {}, None
    for event in events:
        if isinstance(event, Final | Revision):
            turns[event.index] = event.turn
        elif isinstance(event, Endpoint):
            votes = {role: Counter() for role in loaders.CALL_ROLES}
            is_stereo = any(turn.channel for turn in turns.values())
            for turn in turns.values():
                true_role = loaders.CALL_ROLES[turn.channel] if is_stereo else find_true_role(turn)
                votes[true_role][turn.role] += len(turn.words)
            is_right = all(counts and counts.most_common(1)[0][0] == role for role, counts in votes.items())
            settled_time = (settled_time or event.time) if is_right else None
    if settled_time is None:
        return np.inf
    speech = merge_intervals((segment.start, segment.end) for segment in reference)
    return sum(max(min(end, settled_time) - start, 0) for start, end in speech)


def measure_accuracy(transcriber, part, count, is_mono, offline_directory, closed_count):
    set_name = "mono-calls" if is_mono else "stereo-calls"
    sessions = loaders.list_sessions("bank-calls", part)[:count]
    if offline_directory:
        offline = [read_transcript(offline_directory / f"{session}.json") for session in sessions]
    else:
        offline = transcribe_set(transcriber, set_name, sessions, reuse=True)
    output_directory = loaders.WORK_DIRECTORY / "live" / set_name
    output_directory.mkdir(parents=True, exist_ok=True)
    totals, role_delays, counts = {}, [], Counter()

    def add_scores(label, transcript):
        scores = score_transcript(SETS[set_name], transcript)
        for metric in ("WER", "WER by role"):
            key = label, metric
            totals[key] = totals[key] + scores[metric] if key in totals else scores[metric]

    for index, (session, offline_transcript) in enumerate(zip(sessions, offline, strict=True)):
        audio = load_call(session, is_mono)
        arguments = {"channels": audio.shape[1], "partials": False, "name": session}
        with transcriber.stream(**arguments) as stream:
            start_time = time.process_time()
            events = stream_audio(stream, audio, 5 * SAMPLE_RATE)
            counts["CPU seconds"] += time.process_time() - start_time
            live = stream.get_transcript()
            if index < closed_count:
                add_scores("closed", stream.close())
                add_scores("offline, on the closed calls", offline_transcript)
                with transcriber.stream(**arguments) as other:
                    counts["same events in 20 ms pieces"] += stream_audio(other, audio, _PIECE_SAMPLES) == events
        (output_directory / f"{session}.jsonl").write_text("\n".join(map(json.dumps, map(serialize_event, events))))
        (output_directory / f"{session}.txt").write_text(render(live, "txt"), "utf-8")
        add_scores("live", live)
        add_scores("offline", offline_transcript)
        role_delays.append(measure_role_delay(events, loaders.load_reference("bank-calls", session)))
        counts["audio seconds"] += live.duration
        counts["endpoints"] += sum(isinstance(event, Endpoint) for event in events)
        counts["two speakers"] += len(live.speakers) == 2
    for (label, metric), errors in totals.items():
        parts = f"S {errors.substitutions}, D {errors.deletions}, I {errors.insertions} of {errors.length}"
        print(f"{label}: {metric} {100 * errors.rate:.2f} ({parts})")
    in_time = sum(delay <= _ROLE_DEADLINE_SECONDS for delay in role_delays)
    print(f"both roles right within {_ROLE_DEADLINE_SECONDS} s of speech: {in_time} of {len(sessions)} calls")
    print("  seconds of speech:", " ".join(f"{delay:.0f}" for delay in role_delays))
    print(", ".join(f"{name} {value:.0f}" for name, value in counts.items()))


def play_call(transcriber, audio, partials, start_time):
    """Push 20 ms pieces when they are due. Return lists of delays in seconds, by kind."""
    delays, speech_starts, last_word_end = {"endpoint": [], "last word": [], "first partial": []}, {}, None
    with transcriber.stream(channels=2, partials=partials) as stream:
        for first in range(0, len(audio), _PIECE_SAMPLES):
            time.sleep(max(start_time + (first + _PIECE_SAMPLES) / SAMPLE_RATE - time.monotonic(), 0))
            events = stream.push(audio[first : first + _PIECE_SAMPLES])
            now = time.monotonic() - start_time
            for event in events:
                match event:
                    case SpeechStart():
                        speech_starts[event.channel] = event.time + _PADDING_SECONDS
                    case Partial() | Final() if (channel := getattr(event, "turn", event).channel) in speech_starts:
                        delays["first partial"].append(now - speech_starts.pop(channel))
                if isinstance(event, Final):
                    last_word_end = event.turn.end
                elif isinstance(event, Endpoint) and last_word_end is not None:
                    delays["endpoint"].append(now - event.time)
                    delays["last word"].append(now - last_word_end)
                    last_word_end = None
    return delays


def measure_latency(transcriber, part, scenarios):
    """A turn without any partial counts with the time of its final."""
    sessions = iter(loaders.list_sessions("bank-calls", part))
    with transcriber.stream(channels=2) as stream:
        stream_audio(stream, load_call(next(sessions))[: 20 * SAMPLE_RATE], SAMPLE_RATE)
    for stream_count, partials, seconds in scenarios:
        calls = []
        for _ in range(stream_count):  # a call that ends is followed at once by another
            audio = np.concatenate([load_call(next(sessions)) for _ in range(2)])
            calls.append(audio[: seconds * SAMPLE_RATE])
        start_times = time.monotonic() + 0.5 + np.linspace(0, 2, stream_count)
        start_cpu_seconds = time.process_time()
        with ThreadPoolExecutor(stream_count) as pool:
            futures = [
                pool.submit(play_call, transcriber, audio, partials, start_time)
                for audio, start_time in zip(calls, start_times, strict=True)
            ]
        load = (time.process_time() - start_cpu_seconds) / seconds
        print(f"{stream_count} calls for {seconds} s, partials {'on' if partials else 'off'}: {load:.2f} cores")
        for kind, bound in (("endpoint", 1.0), ("last word", 1.0), ("first partial", 1.5))[: 2 + partials]:
            delays = np.array([delay for future in futures for delay in future.result()[kind]])
            median, high = np.quantile(delays, (0.5, 0.9))
            label = kind if kind == "first partial" else f"final after the {kind}"
            fraction = f"{100 * (delays <= bound).mean():.0f}% of {len(delays)} within {bound} s"
            print(f"  {label}: median {median:.2f} s, 90th percentile {high:.2f} s, {fraction}")


def measure_memory(transcriber, part, count, total_minutes):
    calls = [load_call(session) for session in loaders.list_sessions("bank-calls", part)[:count]]
    calls = cycle(audio[: len(audio) // BLOCK_SAMPLES * BLOCK_SAMPLES] for audio in calls)
    with transcriber.stream(channels=2, partials=False) as stream:
        for minutes in np.linspace(0, total_minutes, 7)[1:]:
            start_cpu_seconds, start_duration = time.process_time(), stream.duration
            while stream.duration < 60 * minutes:
                stream.push(next(calls))
            load = (time.process_time() - start_cpu_seconds) / (stream.duration - start_duration)
            resident = psutil.Process().memory_info().rss / 1e6
            print(f"{minutes:g} min: {resident:.0f} MB, {load:.3f} CPU seconds per second", flush=True)


def add_arguments(parser):
    parser.add_argument("mode", choices=("accuracy", "latency", "memory"))
    parser.add_argument("--part", choices=("tune", "report"), default="report")
    parser.add_argument("--count", type=int, default=40, help="the number of calls, for accuracy and memory")
    parser.add_argument("--minutes", type=float, default=120, help="of audio, for memory")
    parser.add_argument("--mono", action="store_true", help="mix each call to one channel, for accuracy")
    parser.add_argument("--offline", type=Path, help="a directory of the offline transcripts, as SESSION.json")
    parser.add_argument(
        "--closed", type=int, default=5, help="how many calls also to close, and to repeat in 20 ms pieces"
    )
    parser.add_argument(
        "--scenario",
        nargs=3,
        type=int,
        action="append",
        metavar=("CALLS", "PARTIALS", "SECONDS"),
        help="for latency, such as 6 0 55; it may be repeated",
    )


def run_benchmark(mode, part, count, mono, offline, closed, minutes, scenario):
    transcriber = Transcriber()
    if mode == "accuracy":
        measure_accuracy(transcriber, part, count, mono, offline, closed)
    elif mode == "latency":
        measure_latency(transcriber, part, scenario or _LATENCY_SCENARIOS)
    else:
        measure_memory(transcriber, part, count, minutes)
