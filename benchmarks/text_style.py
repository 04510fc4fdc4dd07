"""Number formatting against the bank calls' true values, and the fillers and backchannels that verbatim keeps.

Transcripts are those of the `conversations` benchmark, and are made if they are not cached.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

from benchmarks.conversations import transcribe_set
from corpora import loaders
from corpora.evaluation import SETS
from rolecall import Transcriber
from rolecall.formats import read_transcript
from rolecall.language.words import normalize
from rolecall.presentation import format_transcript
from rolecall.presentation.disfluency import is_backchannel
from rolecall.scoring import word_errors
from rolecall.scoring.words import WordErrors, normalize_words

_CLASSES = {
    "<filler>": r"u+h+m*|u+m+|erm?|ah",
    "<mm-hmm>": r"(?:m+|u[hm])[ -]?(?:h+m+|huh|hum)|mm+|h+m+",
}


def list_task_values(task):
    """Return the (kind, conventional form) of each value in a call's `task`."""
    values = []
    for key, value in task.items():
        if key == "phone":
            values.append(("telephone", value))
        elif key.endswith(("amount", "balance")):
            values.append(("amount", f"${value:,}"))
        elif key.endswith("address"):
            values.append(("postal code", value[-5:]))
        elif key in ("time", "branch hours"):
            values += [
                ("time", f"{clock} {half.lower()}.m.") for clock, half in re.findall(r"(\d+:\d\d) ([apAP])", value)
            ]
    return values


def score_numbers(transcripts):
    """A value counts as recognised in each turn whose normalised words contain it, however it is written."""
    tasks = {call["session_id"]: call["task"] for call in loaders.load_calls()}
    recognized, formatted, errors = Counter(), Counter(), defaultdict(WordErrors)
    for transcript in transcripts:
        versions = {"as saved": transcript} | {
            form: format_transcript(transcript, numbers=form) for form in ("digits", "spoken")
        }
        for kind, value in list_task_values(tasks[transcript.name]):
            key = "".join(normalize_words(value)).lstrip("$")
            for saved, turn in zip(transcript.turns, versions["digits"].turns, strict=True):
                words = normalize_words(re.sub(r"(?i)\b(?:oh|o)\b(?!')", "zero", saved.text))
                if re.search(rf"(?<!\d){'[$]' * (kind == 'amount')}{key}(?!\d)", "".join(words)):
                    recognized[kind] += 1
                    formatted[kind] += (
                        is_formatted := bool(re.search(rf"(?<![\d-]){re.escape(value)}(?!\d)", turn.text))
                    )
                    if not is_formatted:
                        print(f"  {transcript.name}: {value} is {turn.text!r}")
        reference = loaders.load_entries("bank-calls")[transcript.name]
        for name, version in versions.items():
            for channel in (0, 1):
                expected = " ".join(entry["words"] for entry in reference if entry["channel"] == channel)
                errors[name] += word_errors(
                    expected, " ".join(turn.text for turn in version.turns if turn.channel == channel)
                )
    for kind, count in recognized.items():
        print(f"{kind}: {formatted[kind]} of {count} in the conventional form")
    print("word errors: " + ", ".join(f"{name} {count.errors} ({count.rate:.2%})" for name, count in errors.items()))


def tokenize_turn(text):
    """Return (token, kind) pairs. The spellings of one sound share a token."""
    for token, pattern in _CLASSES.items():
        text = re.sub(rf"(?i)\b(?:{pattern})\b(?!-h| huh)", f" x{token.strip('<>').replace('-', '')} ", text)
    kinds = {"xfiller": "fillers", "xmmhmm": "mm-hmm"}
    return [(token, kinds.get(token, "words")) for token in normalize(text)]


def group_tokens(segments):
    tokens = defaultdict(list)
    for segment in segments:
        other_kind = "yeah, okay" if is_backchannel(segment.text.split()) else "words"
        tokens[segment.speaker] += [
            (token, other_kind if kind == "words" else kind) for token, kind in tokenize_turn(segment.text)
        ]
    return list(tokens.values())


def count_fillers(reference, hypothesis):
    """Align each reference speaker with one hypothesis speaker, and count (kind, "total" | "kept" | "inserted")."""
    references, hypotheses = group_tokens(reference), group_tokens(hypothesis)
    speaker_count = max(len(references), len(hypotheses))
    references, hypotheses = (side + [[]] * (speaker_count - len(side)) for side in (references, hypotheses))

    def align_speakers(expected, actual):
        return Levenshtein.editops([token for token, _ in expected], [token for token, _ in actual])

    costs = np.array([[len(align_speakers(expected, actual)) for actual in hypotheses] for expected in references])
    counts = Counter()
    for row, column in zip(*linear_sum_assignment(costs), strict=True):
        expected, actual = references[row], hypotheses[column]
        edits = align_speakers(expected, actual)
        lost = {edit.src_pos for edit in edits if edit.tag != "insert"}
        for index, (_, kind) in enumerate(expected):
            counts[kind, "total"] += 1
            counts[kind, "kept"] += index not in lost
        counts.update((actual[edit.dest_pos][1], "inserted") for edit in edits if edit.tag == "insert")
        counts["all", "errors"] += len(edits)
    return counts


def format_filler_counts(counts):
    kinds = ("fillers", "mm-hmm", "yeah, okay", "words")
    cells = [f"{kind} {counts[kind, 'kept']}/{counts[kind, 'total']} (+{counts[kind, 'inserted']})" for kind in kinds]
    return f"{'; '.join(cells)}; errors {counts['all', 'errors']}"


def add_arguments(parser):
    parser.add_argument("sets", nargs="*", choices=SETS)
    parser.add_argument("--part", choices=("tune", "report"), default="report")
    parser.add_argument("--directory", type=Path, help="score the JSON transcripts here, instead of the cached ones")


def run_benchmark(sets, part, directory):
    for name in sets or ("stereo-calls", "consultations", "meetings"):
        corpus = SETS[name].corpus
        sessions = loaders.list_sessions(corpus, part)
        if directory:
            transcripts = [read_transcript(path) for session in sessions for path in directory.glob(f"{session}.json")]
        else:
            transcripts = transcribe_set(Transcriber(), name, sessions, reuse=True)
        counts = Counter()
        for transcript in transcripts:
            counts += count_fillers(loaders.load_reference(corpus, transcript.name), transcript.segments())
        print(f"{name}, {len(transcripts)} recordings, kept/total (+inserted): {format_filler_counts(counts)}")
        if name == "stereo-calls":
            score_numbers(transcripts)
