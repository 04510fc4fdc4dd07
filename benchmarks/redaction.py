"""Redaction: the private values that remain in the text and the audio, and the other words that are masked.

`calls` uses real bank calls, whose scripts give the true values; `audio` transcribes their redacted WAV files again.
`text` puts names from many countries (Faker) in place of those in the PriMock57 consultations, and `speech` has Piper
voices say such names on a simulated telephone line.
"""

import io
import random
import re
import time
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path

from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from corpora import loaders
from rolecall import Transcriber
from rolecall.formats import read_transcript, render
from rolecall.formats.playback import write_wav
from rolecall.redaction import RedactionConfig, find_private_words, load_redaction_model, redact
from rolecall.redaction.numerals import split_number_parts, to_digits
from rolecall.redaction.wordlists import FUNCTION_WORDS, to_word_set
from rolecall.transcript import Transcript, Turn, Word

DIGIT_WORDS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
LOCALES = (
    "en_US en_IN en_IE en_NG en_KE en_PK yo_NG ig_NG zu_ZA es_MX pt_BR fr_FR de_DE it_IT nl_NL pl_PL cs_CZ ro_RO "  # noqa: SIM905
    "sv_SE fi_FI tr_TR id_ID vi_VN zh_CN ja_JP".split()
)
# Model-labelled: the people's names in PriMock57.
CONSULTATION_NAMES = to_word_set(
    "Adam Adriana Alex Amanda Anthony Armani Atan Ayrton Barbara Ben Bloggs Brian Bullock Carter Chapman Choudhry Cole "
    "Dan Daniel Dean Deen Doe Doris Edward Geraghty Gohil Gohill Gowers Grey Irvine Irving Itha Jack Jackson Jacob "
    "Jane Jeremy Jessica Jim Jo Joe John Jonathan Jones Katherine Kim Kumar Kyle Laura Leonard Lewin Lizzy Lloyd Lou "
    "Maria Mary Matt Mendoza Mesa Michael Mirza Oscar Patrick Peter Peterson Polly Resor Richards Robert Roberto "
    "Sandra Sarah Sloane Smith Susan Tim Tina Traba Trabalotsa Tracy Valerie Vincent Warren"
)
# Model-written. The last five have no phrase that announces a name.
SENTENCES = (
    "Hi, my name is {first} {last}. I lost my debit card.",
    "Good morning, this is {first} {last} calling about my order.",
    "Can I take your name, please? Yes, it's {first} {last}.",
    "Thank you, {first}. I have updated your account.",
    "I have an appointment with Doctor {last} on Friday.",
    "The account belongs to {first} {last}.",
    "Please send fifty dollars to {first} {last} tomorrow.",
    "I told {first} that the parcel was late.",
    "{first} {last} called about the refund yesterday.",
    "Could you ask {first} {last} to call me back?",
)
TIME_TOLERANCE_SECONDS = 0.5
MAX_VALUE_PAUSE_SECONDS = 3.0


def add_arguments(parser):
    parser.add_argument("task", choices=("calls", "audio", "text", "speech"))
    parser.add_argument("--part", choices=("tune", "report"), default="report")
    parser.add_argument("--mono", action="store_true", help="mix the channels of the calls")
    parser.add_argument("--limit", type=int, help="the number of calls or sentences")
    parser.add_argument("--transcripts", type=Path, help="a directory of the calls' unredacted JSON transcripts")


def run_benchmark(task, part, mono, limit, transcripts):
    load_redaction_model()
    counts = Counter()
    if task == "text":
        measure_text(part, counts)
    elif task == "speech":
        measure_speech(part, limit or 100, counts)
    else:
        calls = {call["session_id"]: call for call in loaders.load_calls()}
        sessions = loaders.list_sessions("bank-calls", part)
        if task == "audio":  # calls with an address or a phone number first
            sessions.sort(key=lambda session: set(list_values(calls[session])) == {"name"})
        directory = transcripts or loaders.WORK_DIRECTORY / "redaction" / ("mono" if mono else "stereo")
        for session in sessions[:limit]:
            path = directory / f"{session}.json"
            if not transcripts or path.exists():
                transcript = transcribe_once(path, lambda session=session: load_call_audio(session, mono))
                counts["calls", "all"] += 1
                (measure_call if task == "calls" else measure_audio)(calls[session], transcript, mono, counts)
    for kind in dict.fromkeys(kind for kind, _ in counts):
        total, hits = counts[kind, "all"], counts[kind, "hit"]
        print(f"{kind}: {hits} of {total} ({hits / total:.1%})" if (kind, "hit") in counts else f"{kind}: {total:.4g}")


def count_outcome(counts, kind, is_hit):
    counts[kind, "all"] += 1
    counts[kind, "hit"] += bool(is_hit)


@cache
def load_transcriber():
    return Transcriber()


def transcribe_once(path, load_audio):
    if not path.exists():
        transcript = load_transcriber().transcribe(load_audio())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render(transcript, "json"), "utf-8")
    return read_transcript(path)


def load_call_audio(session, mono):
    path = loaders.get_audio_path("bank-calls", session)
    return loaders.load_audio(path) if mono else path


def split_spoken(text):
    """Return the lower-case words of `text`, with each digit as a word."""
    text = re.sub(r"\$(\d+)", r"\1 dollars", text)
    parts = re.findall(r"\d|[^\W\d_]+", re.sub(r"'s\b", "", text.lower()))
    return [DIGIT_WORDS[int(part)] if part.isdigit() else part for part in parts]


def list_values(call):
    values = {"name": f"{call['agent_name']} {call['customer_name']}"}
    return values | {
        key.split()[-1]: value for key, value in call["task"].items() if key.endswith(("address", "phone"))
    }


def label_words(words, values):
    """Return the kind of each of the spoken `words` that is part of one of `values`, and None for the others."""
    labels = [None] * len(words)
    for kind, value in values.items():
        value_words = set(re.findall(r"[a-z]+", value.lower()))
        for index, word in enumerate(words):
            is_bank = word in ("harper", "valley") and not {"national", "bank", "nation"}.isdisjoint(
                words[index : index + 4]
            )
            if word in value_words and not is_bank and (word != "first" or "street" in words[index : index + 3]):
                labels[index] = kind
        digit_groups = re.findall(r"\d+", value.replace("-", ""))
        for is_number, group in groupby(range(len(words)), key=lambda index: bool(split_number_parts(words[index]))):
            run = list(group)
            while (
                len(run) > 1
                and words[run[-1]] == "oh"
                and to_digits([words[index] for index in run[-4:]]) not in "".join(digit_groups)
            ):
                run.pop()  # an interjection
            digits = to_digits([words[index] for index in run]) if is_number else ""
            following = words[run[-1] + 1 : run[-1] + 2]
            if (
                len(digits) >= 3
                and following != ["dollars"]
                and any(fuzz.partial_ratio(digits, other) >= 75 for other in digit_groups)
            ):
                labels[run[0] : run[-1] + 1] = [kind] * len(run)
    return labels


def align_values(reference, labels, words):
    """Yield each run of one label in `reference`, with the indices of the (index, text) `words` aligned to it."""
    parts = [(index, part) for index, text in words for part in split_spoken(text)]
    aligned = [set() for _ in reference]
    for _, start, stop, first, last in Levenshtein.opcodes(reference, [part for _, part in parts]):
        if start < stop and first < last:
            for offset in range(stop - start):
                aligned[start + offset].add(parts[first + offset][0])
        elif 0 < start < len(labels) and labels[start - 1] == labels[start]:  # an insertion inside a value
            aligned[start].update(index for index, _ in parts[first:last])
    for label, group in groupby(range(len(reference)), key=labels.__getitem__):
        run = list(group)
        if label:
            yield label, " ".join(reference[run[0] : run[-1] + 1]), set().union(*(aligned[index] for index in run))


def count_masks(transcript, values, counts):
    """Count the (kind, text, word indices) `values` that are masked whole, and the other words that are masked."""
    start = time.process_time()
    masked = find_private_words(transcript, RedactionConfig())
    counts["CPU seconds of redaction", "all"] += time.process_time() - start
    words, private = transcript.words, set()
    for kind, text, indices in values:
        private |= indices
        count_outcome(counts, f"{kind} masked", indices <= masked.keys())
        visible = {part for index in indices - masked.keys() for part in split_spoken(words[index].text)}
        count_outcome(counts, f"{kind} masked but for function words", visible <= FUNCTION_WORDS)
        if missed := sorted(indices - masked.keys()):
            context = " ".join(word.text for word in words[max(missed[0] - 5, 0) : missed[-1] + 4])
            print(f"missed {[words[index].text for index in missed]} of {text!r} in {transcript.name}: {context}")
    for index in set(range(len(words))) - private:
        count_outcome(counts, "other words masked", index in masked)
    if extra := [words[index].text for index in sorted(masked.keys() - private)]:
        print(f"also masked in {transcript.name}: {' '.join(extra)}")


def measure_call(call, transcript, mono, counts):
    channels = [turn.channel for turn in transcript.turns for _ in turn.words]
    values = []
    for channel in range(len(loaders.CALL_ROLES)):
        entries = [
            entry for entry in loaders.load_entries("bank-calls")[call["session_id"]] if entry["channel"] == channel
        ]
        intervals = [
            (entry["start_time"] - TIME_TOLERANCE_SECONDS, entry["end_time"] + TIME_TOLERANCE_SECONDS)
            for entry in entries
        ]
        words = [
            (index, word.text)
            for index, word in enumerate(transcript.words)
            if (mono or channels[index] == channel) and any(start <= word.start <= end for start, end in intervals)
        ]
        reference, previous_end = [], 0.0
        for entry in entries:
            reference += ["<pause>"] * (entry["start_time"] - previous_end > MAX_VALUE_PAUSE_SECONDS)
            reference += split_spoken(re.sub(r"[\[<]\S+[\]>]", "", entry["words"]))
            previous_end = entry["end_time"]
        values += align_values(reference, label_words(reference, list_values(call)), words)
    count_masks(transcript, values, counts)


def measure_audio(call, transcript, mono, counts):
    """Count the spoken values of which any word is recognised in the redacted audio."""
    write_wav(redact(transcript), load_call_audio(call["session_id"], mono), audio := io.BytesIO())
    audio.seek(0)
    turns = load_transcriber().transcribe(audio).turns
    values = list_values(call)
    recovered = {label for turn in turns for label in label_words(split_spoken(turn.text), values)}
    for kind in values:
        count_outcome(counts, f"calls with {kind} recovered", kind in recovered)
    if recovered - {None}:
        print(f"recovered in {transcript.name}: {values}: {' | '.join(turn.text for turn in turns)}")


def generate_names(part):
    """Yield (first, last) names in Latin letters, from each of LOCALES in turn."""
    from faker import Faker  # only in the `benchmarks` dependency group

    fakers = [Faker(locale) for locale in LOCALES]
    for faker in fakers:
        faker.seed_instance(part)
    while True:
        for faker in fakers:
            if hasattr(faker, "first_romanized_name"):
                yield faker.first_romanized_name(), faker.last_romanized_name()
            else:
                yield faker.first_name(), faker.last_name()


def measure_text(part, counts):
    names = generate_names(part)
    for split in ("train",) if part == "tune" else ("dev", "test") * 3:
        for segments in loaders.load_conversations(f"text/primock57/{split}"):
            transcript, values = replace_names(segments, names)
            count_masks(transcript, values, counts)


def replace_names(segments, names):
    """Return the transcript with a new name for each of CONSULTATION_NAMES, and the values for `count_masks`."""
    replacements, turns, values, index = {}, [], [], 0
    for segment in segments:
        words = []
        for text in segment.text.split():
            name = re.match(r"[A-Za-z]*", text)[0]
            if name in CONSULTATION_NAMES:
                if name not in replacements:
                    is_last = bool(values) and index - 1 in values[-1][2]
                    replacements[name] = next(names)[is_last]
                text = replacements[name] + text.removeprefix(name)
                values.append(("name", text, set(range(index, index + len(text.split())))))
            for piece in text.split():
                words.append(Word(piece, 0.3 * index, 0.3 * (index + 1)))
                index += 1
        if words:
            turns.append(Turn(segment.speaker, words[0].start, words[-1].end, tuple(words)))
    return Transcript(segments[0].session, turns[-1].end, tuple(turns), (), "en"), values


def measure_speech(part, sentence_count, counts):
    """Each sentence is redacted alone, so no repetition helps."""
    from corpora.synthesis import VOICES, synthesize_speech

    names, rng = generate_names(part), random.Random(part)
    for index in range(sentence_count):
        (first, last), template, voice = next(names), rng.choice(SENTENCES), rng.choice(sorted(VOICES))
        text = template.format(first=first, last=last)
        transcript = transcribe_once(
            loaders.WORK_DIRECTORY / "redaction" / "speech" / f"{part}-{index}.json",
            lambda text=text, voice=voice: loaders.simulate_telephone_line(synthesize_speech(text, voice)),
        )
        transcript = replace(transcript, name=str(index))
        reference, name_words = split_spoken(text), set(split_spoken(f"{first} {last}"))
        labels = ["name" if word in name_words else None for word in reference]
        words = list(enumerate(word.text for word in transcript.words))
        count_masks(transcript, align_values(reference, labels, words), counts)
