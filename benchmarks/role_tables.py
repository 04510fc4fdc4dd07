"""The three tables of Flemotomos et al. (ICASSP 2019), from real audio in one channel.

As in the paper, each reference turn is recognised on its own. Rolecall's clusters are those of the transcripts that
the `conversations` benchmark caches, and BIC-HAC is given the number of speakers. No pack has seen these conversations.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.conversations import train_held_out_pack, transcribe_set
from benchmarks.text_roles import print_table
from corpora import loaders
from corpora.evaluation import SETS, count_role_errors, get_turn_length, normalize_spelling
from rolecall import Transcriber
from rolecall.audio import open_recording
from rolecall.diarization.bic import cluster_by_bic, compute_cepstra
from rolecall.language.words import normalize
from rolecall.lattice import best_path, concatenate, get_path_words
from rolecall.pipeline.recognition import RecognitionConfig, recognize_windows
from rolecall.roles import assign_roles, assign_turn_roles, load_pack
from rolecall.roles.paper import paper_roles
from rolecall.roles.rescoring import rescore_for_roles
from rolecall.scoring import WordErrors, word_errors
from rolecall.utils.spill import SpillFile

SESSION_LIMITS = {"meetings": None, "mono-calls": 30, "consultations": 2}


def add_times(reference, transcript):
    """Time the turns of an untimed reference by the transcript's words that align with them."""
    expected = [(word, index) for index, turn in enumerate(reference) for word in normalize(turn.text)]
    timed_words = sorted(transcript.words, key=lambda word: word.start)
    recognized = [(text, word) for word in timed_words for text in normalize(word.text)]
    aligned = defaultdict(list)
    for step in Levenshtein.opcodes([word for word, _ in expected], [text for text, _ in recognized]):
        pairs = zip(expected[step.src_start : step.src_end], recognized[step.dest_start : step.dest_end], strict=False)
        for (_, index), (_, word) in pairs:
            aligned[index].append(word)
    return [replace(reference[index], start=words[0].start, end=words[-1].end) for index, words in aligned.items()]


def recognize_turns(recognizer, recording, turns):
    """Return one lattice for each turn."""
    timelines = [recording.split_interval(0, turn.start, turn.end) for turn in turns]
    with SpillFile() as spill:
        windows = (recording.read_window(0, timeline) for turn_timelines in timelines for timeline in turn_timelines)
        lower_outputs = list(recognizer.encode_lower(windows, spill))
        decoded = iter(recognize_windows(recognizer, lower_outputs, spill, RecognitionConfig(language="en"))[0])
    return [concatenate([next(decoded).lattice for _ in turn_timelines]) for turn_timelines in timelines]


def list_clusterings(recording, turns, transcript):
    intervals = transcript.list_speaker_intervals()

    def find_speaker(turn):
        overlaps = Counter()
        for interval in intervals:
            overlaps[interval.speaker] += max(min(interval.end, turn.end) - max(interval.start, turn.start), 0)
        return overlaps.most_common(1)[0][0]

    features = [compute_cepstra(recording.read(0, turn.start, turn.end)) for turn in turns]
    return {
        "true": [turn.speaker for turn in turns],
        "BIC-HAC": [str(label) for label in cluster_by_bic(features, len({turn.speaker for turn in turns}))],
        "Rolecall's": [find_speaker(turn) for turn in turns],
    }


def get_best_text(lattice, model=None, models=None):
    arcs = best_path(lattice) if model is None else rescore_for_roles(lattice, [model], models)[0].arcs
    return " ".join(get_path_words(lattice, arcs))


def replace_fields(turns, field_name, values):
    return [replace(turn, **{field_name: value}) for turn, value in zip(turns, values, strict=True)]


def count_word_errors(turns, texts):
    pairs = zip(turns, texts, strict=True)
    return sum(
        (word_errors(normalize_spelling(turn.text), normalize_spelling(text)) for turn, text in pairs), WordErrors()
    )


def assign_majority_roles(turns, speakers):
    """Give each cluster the role that holds most of its time."""
    seconds = defaultdict(Counter)
    for turn, speaker in zip(turns, speakers, strict=True):
        seconds[speaker][turn.role] += get_turn_length(turn)
    return [seconds[speaker].most_common(1)[0][0] for speaker in speakers]


def compute_rows(turns, lattices, clusterings, pack):
    """Return every row of the three tables, for one conversation."""
    models = pack.models.language
    generic = replace_fields(turns, "text", [get_best_text(lattice, models.generic, models) for lattice in lattices])
    first_pass = replace_fields(turns, "text", map(get_best_text, lattices))
    turn_roles = paper_roles(generic, pack, lattices, by_speaker=False)
    rows = {
        "turn MR: rescoring": count_role_errors(turns, turn_roles),
        "turn MR: no rescoring": count_role_errors(turns, paper_roles(generic, pack, by_speaker=False)),
        "turn MR: majority class": count_role_errors(turns, assign_majority_roles(turns, [""] * len(turns))),
        "turn MR: Rolecall": count_role_errors(turns, assign_turn_roles(first_pass, pack, lattices)),
    }
    for name, speakers in clusterings.items():
        paper_input, default_input = (
            replace_fields(segments, "speaker", speakers) for segments in (generic, first_pass)
        )
        decisions = {
            "rescoring": paper_roles(paper_input, pack, lattices, by_speaker=True),
            "no rescoring": paper_roles(paper_input, pack, by_speaker=True),
            "clustering alone": assign_majority_roles(turns, speakers),
            "Rolecall": assign_roles(default_input, pack, lattices).roles,
        }
        rows |= {
            f"speaker MR, {name} clusters: {method}": count_role_errors(turns, roles)
            for method, roles in decisions.items()
        }
    for level, roles in (("turn", turn_roles), ("speaker", paper_roles(generic, pack, lattices, by_speaker=True))):
        role_models = (models.by_role[pack.find_role(role)] for role in roles)
        texts = [get_best_text(lattice, model, models) for lattice, model in zip(lattices, role_models, strict=True)]
        rows[f"WER: rescoring, {level} level"] = count_word_errors(turns, texts)
    rows["WER: generic"] = count_word_errors(turns, [turn.text for turn in generic])
    rows["WER: no pack"] = count_word_errors(turns, [turn.text for turn in first_pass])
    rows["WER: Rolecall"] = count_word_errors(
        turns, map(get_best_text, assign_roles(first_pass, pack, lattices).lattices)
    )
    return rows


def add_arguments(parser):
    parser.add_argument("sets", nargs="*", choices=SESSION_LIMITS)


def run_benchmark(sets):
    transcriber = Transcriber()
    for name in sets or SESSION_LIMITS:
        test_set, rows = SETS[name], []
        pack = load_pack("service" if test_set.pack == "service" else str(train_held_out_pack(test_set)))
        sessions = loaders.list_sessions(test_set.corpus, "report")[: SESSION_LIMITS[name]]
        for transcript in transcribe_set(transcriber, name, sessions, reuse=True):
            turns = loaders.load_reference(test_set.corpus, transcript.name)
            turns = add_times(turns, transcript) if turns[0].start is None else turns
            samples = np.mean(
                loaders.load_audio(loaders.get_audio_path(test_set.corpus, transcript.name), "stereo"), axis=0
            )
            with open_recording(samples) as recording:
                turns = sorted(
                    (turn for turn in turns if recording.split_interval(0, turn.start, turn.end)),
                    key=lambda turn: turn.start,
                )
                lattices = recognize_turns(transcriber.recognizer, recording, turns)
                rows.append(compute_rows(turns, lattices, list_clusterings(recording, turns, transcript), pack))
        print_table(name, rows)
