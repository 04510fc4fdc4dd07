"""Naming returning callers: ten voices are enrolled from their first two calls, and later calls follow in time order.

The library learns as it goes, as it does by default. Where a call's other speaker belongs to the other part of the
split, only one channel is transcribed. Speakers who are not enrolled must stay unnamed.
"""

import tempfile
from collections import Counter, defaultdict

from corpora import loaders
from rolecall import Transcriber, teaching
from rolecall.library.names import is_anonymous

VOICE_COUNT, ENROLLMENT_CALLS = 10, 2


def enroll_voices(transcriber, library, sides):
    """Enroll the most frequent speakers. Returns their names, and the calls that were used."""
    names = [speaker for speaker, _ in Counter(speaker for _, _, speaker in sides).most_common(VOICE_COUNT)]
    used_sessions = set()
    for name in names:
        for call, channel, _ in [side for side in sides if side[2] == name][:ENROLLMENT_CALLS]:
            audio = loaders.get_audio_path("bank-calls", call["session_id"])
            teaching.add(transcriber, library, name, audio, channel=channel)
            used_sessions.add(call["session_id"])
    return names, used_sessions


def add_arguments(parser):
    parser.add_argument("--part", choices=("tune", "report"), default="report")
    parser.add_argument("--sides", dest="max_side_count", type=int, default=300, help="stop after this many sides")


def run_benchmark(part, max_side_count):
    transcriber, sides, outcomes = Transcriber(), loaders.list_call_sides(part), Counter()
    with tempfile.TemporaryDirectory() as library:
        names, used_sessions = enroll_voices(transcriber, library, sides)
        calls = defaultdict(dict)
        for call, channel, speaker in sides:
            if call["session_id"] not in used_sessions:
                calls[call["session_id"]][channel] = speaker
        for session, speakers in calls.items():
            samples = loaders.load_audio(loaders.get_audio_path("bank-calls", session), "stereo")
            transcript = transcriber.transcribe(samples[list(speakers)], name=session, library=library)
            for index, speaker in enumerate(speakers.values()):
                assigned_names = {
                    turn.speaker
                    for turn in transcript.turns
                    if turn.channel == index and not is_anonymous(turn.speaker)
                }
                outcome = "wrong name" if assigned_names - {speaker} else "named" if assigned_names else "unnamed"
                outcomes["enrolled" if speaker in names else "not enrolled", outcome] += 1
                if outcome == "wrong name":
                    print(f"{session}: {speaker} was named {', '.join(assigned_names)}", flush=True)
            if outcomes.total() >= max_side_count:
                break
    for (group, outcome), count in sorted(outcomes.items()):
        print(f"{group}, {outcome}: {count}")
