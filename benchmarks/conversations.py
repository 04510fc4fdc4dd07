"""Error rates on whole real recordings, with default options.

Transcripts are cached in ROLECALL_WORK/conversations. Meetings and consultations use packs trained without them,
since the built-in packs have seen their text.
"""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from corpora import loaders
from corpora.evaluation import SETS, score_transcript
from rolecall import Transcriber
from rolecall.formats import read_transcript, render
from rolecall.roles import choose_pack, save_pack
from rolecall.roles.training import train_pack
from rolecall.scoring.speakers import DiarizationErrors

_TRAINING_TEXT = {
    "meeting": ("text/ami/train", "text/ami/dev"),
    "clinical": ("text/primock57/train", "text/osce/train"),
}


@cache
def train_held_out_pack(test_set):
    """Return the path of a pack trained without any recorded conversation of `test_set`, or the same team's others."""
    path = loaders.WORK_DIRECTORY / "conversations" / f"held-out-{test_set.pack}.pack"
    if not path.exists():

        def get_group(session):
            return session[:-1] if test_set.pack == "meeting" else session

        recorded = {get_group(session) for session in loaders.load_entries(test_set.corpus)}
        conversations = [turns for name in _TRAINING_TEXT[test_set.pack] for turns in loaders.load_conversations(name)]
        unseen = [turns for turns in conversations if get_group(turns[0].session) not in recorded]
        path.parent.mkdir(parents=True, exist_ok=True)
        save_pack(train_pack(f"held-out {test_set.pack}", unseen), path)
    return path


def transcribe_set(transcriber, name, sessions, reuse):
    test_set = SETS[name]
    roles = train_held_out_pack(test_set) if test_set.pack in _TRAINING_TEXT else "auto"
    output_directory = loaders.WORK_DIRECTORY / "conversations" / f"{name}-{transcriber.options.diarizer}"
    output_directory.mkdir(parents=True, exist_ok=True)

    def transcribe_session(session):
        path = output_directory / f"{session}.json"
        if not (reuse and path.exists()):
            audio = loaders.get_audio_path(test_set.corpus, session)
            audio = loaders.load_audio(audio, "stereo").mean(axis=0) if test_set.is_mono_mix else audio
            transcript = transcriber.transcribe(audio, name=session, roles=roles)
            path.write_text(render(transcript, "json"), "utf-8")
            path.with_suffix(".txt").write_text(render(transcript, "txt"), "utf-8")
        return read_transcript(path)

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(transcribe_session, sessions))


def format_counts(counts):
    cells = []
    for metric, errors in counts.items():
        cell = f"{metric} {100 * errors.rate:.2f}"
        if metric == "WER":
            cell += f" (S {errors.substitutions}, D {errors.deletions}, I {errors.insertions} of {errors.length})"
        if isinstance(errors, DiarizationErrors):
            parts = (100 * value / errors.length for value in (errors.missed, errors.false_alarm, errors.confusion))
            cell += " (missed {:.1f}, false alarm {:.1f}, confusion {:.1f})".format(*parts)
        cells.append(cell)
    return ", ".join(cells)


def print_results(name, transcripts):
    test_set, totals, correct_counts = SETS[name], {}, Counter()
    for transcript in transcripts:
        counts = score_transcript(test_set, transcript)
        totals |= {metric: totals[metric] + value if metric in totals else value for metric, value in counts.items()}
        expected_count = len({segment.speaker for segment in loaders.load_reference(test_set.corpus, transcript.name)})
        correct_counts["count"] += len(transcript.speakers) == expected_count
        correct_counts["pack"] += getattr(choose_pack(transcript.segments()), "name", None) == test_set.pack
        if len(transcripts) < 10:
            print(f"  {transcript.name}: {len(transcript.speakers)} speakers, {format_counts(counts)}")
    print(f"{name}: {format_counts(totals)}")
    print("  of {}: speaker count right in {count}, `auto` right in {pack}".format(len(transcripts), **correct_counts))


def add_arguments(parser):
    parser.add_argument("sets", nargs="*", choices=SETS)
    parser.add_argument("--part", choices=("tune", "report"), default="report")
    parser.add_argument("--quick", action="store_true", help="only the first few recordings of each set")
    parser.add_argument("--reuse", action="store_true", help="score the cached transcripts")
    parser.add_argument("--diarizer", default="neural")


def run_benchmark(sets, part, quick, reuse, diarizer):
    transcriber = Transcriber(diarizer=diarizer)
    for name in sets or SETS:
        sessions = loaders.list_sessions(SETS[name].corpus, part)[: SETS[name].quick_count if quick else None]
        start_time = time.perf_counter()
        transcripts = transcribe_set(transcriber, name, sessions, reuse)
        elapsed = time.perf_counter() - start_time
        print_results(name, transcripts)
        print(f"  {sum(transcript.duration for transcript in transcripts) / 60:.0f} min of audio in {elapsed:.0f} s")
