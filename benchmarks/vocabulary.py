"""Missed and falsely output terms, without and with a vocabulary.

`calls` and `consultations` are whole real recordings through the default pipeline, and the other sets are single
utterances. Transcripts and encoder outputs are cached in ROLECALL_WORK/vocabulary. `read` is Common Voice speech, and
`drugs` (sentences of the consultation corpora) and `radio` are Piper voices on a simulated telephone line.
"""

import pickle
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

from corpora import loaders, radio
from corpora.evaluation import normalize_spelling
from corpora.synthesis import VOICES, synthesize_speech
from rolecall import Transcriber
from rolecall.asr import EncoderOutput, SearchOptions
from rolecall.asr.decoding.biasing import fold_text
from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.audio.timeline import Timeline
from rolecall.formats import read_transcript, render
from rolecall.lattice import best_words
from rolecall.scoring import WordErrors, word_errors
from rolecall.utils.spill import SpillFile
from rolecall.vocabulary import get_term_list, respell_terms
from rolecall.vocabulary.word_frequency import is_known_word

DRUGS = """Tylenol ibuprofen metformin lisinopril Advil paracetamol Norvasc ramipril meloxicam Ventolin albuterol Lasix
amoxicillin Motrin Protonix doxycycline Crestor amlodipine methotrexate prednisone clindamycin hydrochlorothiazide
salbutamol Clenil metoprolol omeprazole EpiPen Prozac Aleve spironolactone Synthroid MiraLAX atorvastatin rosuvastatin
Reactine hydrocortisone Implanon carvedilol gabapentin Brilinta melatonin Wixela Spiriva Ultram furosemide Lipitor
Alvesco Bentyl Claritin thyroxine Toprol Keppra lidocaine Singulair Flexeril Elidel sumatriptan tramadol Zoloft Lexapro
Zyrtec Zofran Shingrix Dioralyte Imitrex allopurinol dexamethasone torsemide Prilosec Bumex Flomax Aldactone Tegretol
fentanyl Elavil naltrexone tretinoin hydromorphone Pneumovax acetaminophen tamsulosin naproxen Piriton digoxin Symbicort
Pepcid Unithroid Celestone finasteride Vicodin oxycodone Naprosyn Fosamax atenolol Robaxin Citrucel Jardiance Nexium
Excedrin Microgynon loratadine trimethoprim sertraline codeine mebeverine Effexor Neurontin Lortab methylprednisolone
Percocet clobetasol Robitussin Coumadin simvastatin colchicine Coreg Reglan Xeljanz"""
"""Model-selected from the rare words of the consultation corpora."""
_SETS = ("calls", "consultations", "drugs", "radio", "read")
_CALL_COUNT = 50
_CLIP_COUNTS = {"read": 90, "radio": 40}
_MAX_SENTENCE_WORDS = 18
_LINE_SNR_DB = 15.0
_PARTS = ("tune", "report")


@dataclass
class TermErrors:
    spoken: int = 0
    missed: int = 0
    false: int = 0
    words: WordErrors = WordErrors()  # noqa: RUF009 (immutable)

    def __str__(self):
        return f"missed {self.missed} of {self.spoken}, false {self.false}, WER {self.words.rate:.2%}"


def count_term_errors(references, hypotheses, terms):
    """Compare each term's count in each pair of texts. A term is one word."""
    folded, errors = set(map(fold_text, terms)), TermErrors()
    for pair in zip(references, hypotheses, strict=True):
        expected, actual = (Counter(word for word in fold_text(text).split() if word in folded) for text in pair)
        errors.spoken += expected.total()
        errors.missed += (expected - actual).total()
        errors.false += (actual - expected).total()
        errors.words += word_errors(*map(normalize_spelling, pair))
    return errors


@cache
def get_transcriber():
    return Transcriber(threads=1)


def find_rare_words(text):
    return [word for word in re.findall(r"\b[A-Za-z]{4,}\b(?!'t)", text) if not is_known_word(word.lower())]


def list_drug_sentences(part):
    """Return one short sentence for every second drug."""
    corpora = ("aci-bench/all", "osce/train", "primock57/train")
    turns = [turn for name in corpora for turns in loaders.load_conversations(f"text/{name}") for turn in turns]
    sentences = [text for turn in turns for text in re.split(r"(?<=[.?]) ", re.sub(r" (?=[.,?]|n?')", "", turn.text))]
    sentences = [text for text in sentences if 4 < len(text.split()) <= _MAX_SENTENCE_WORDS]
    drugs = DRUGS.lower().split()[_PARTS.index(part) :: 2]
    return list(dict.fromkeys(filter(None, (next((s for s in sentences if d in s.lower()), "") for d in drugs))))


def generate_clips(name, part):
    """Yield the reference text and the samples of each utterance."""
    if name == "read":
        sessions = sorted(session for session in loaders.load_entries("common-voice") if session.startswith("short"))
        clips = (
            (entry["words"], samples)
            for session in sessions[_PARTS.index(part) :: 2]
            for entry, samples in loaders.load_utterance_samples("common-voice", session)
            if find_rare_words(entry["words"])
        )
        yield from (clip for _, clip in zip(range(_CLIP_COUNTS[name]), clips, strict=False))
        return
    if name == "drugs":
        texts = list_drug_sentences(part)
    else:
        texts = [turn.text for turn in radio.generate_radio_turns(part, 1000)[: _CLIP_COUNTS[name]]]
    for seed, text in enumerate(texts):
        samples = synthesize_speech(text, list(VOICES)[seed % len(VOICES)])
        yield text, loaders.simulate_telephone_line(samples, _LINE_SNR_DB, seed)


def load_clips(name, part):
    """Return the reference texts and their encoder outputs."""
    path = loaders.WORK_DIRECTORY / "vocabulary" / f"{name}-{part}.pickle"
    if not path.exists():
        model = get_transcriber().recognizer
        clips = [
            (text, model.run_upper_blocks(model.encode_samples(audio))) for text, audio in generate_clips(name, part)
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(clips))
    return tuple(zip(*pickle.loads(path.read_bytes()), strict=True))


def list_clip_terms(name, texts):
    if name == "drugs":
        return DRUGS.split()
    return radio.TERMS if name == "radio" else sorted({word for text in texts for word in find_rare_words(text)})


def decode_clips(encoded_clips, terms):
    model, term_list = get_transcriber().recognizer, get_term_list(terms)
    options = SearchOptions(biasing_trie=term_list.get_biasing_trie(model.tokenizer.pieces), script="LATIN")
    with SpillFile() as spill:
        windows = [
            EncoderOutput(0, Timeline(((0, len(frames) * FRAME_SECONDS),)), stored := spill.put(frames), stored)
            for frames in encoded_clips
        ]
        lattices = [window.lattice for window in model.decode(windows, options)]
    return [" ".join(word.text for word in respell_terms(best_words(lattice), term_list)) for lattice in lattices]


def list_recordings(name, part):
    """Return the corpus, sessions and terms of a set of whole recordings. Only consultations that name a drug count."""
    if name == "calls":
        names = {word for call in loaders.load_calls() for word in call["customer_name"].split()}
        return "bank-calls", loaders.list_sessions("bank-calls", part)[:_CALL_COUNT], [*sorted(names), "Harper"]
    drugs = set(DRUGS.lower().split())
    sessions = loaders.list_sessions(name, part)
    sessions = [session for session in sessions if drugs & set(fold_text(load_text(name, session)).split())]
    return name, sessions, DRUGS.split()


def load_text(corpus, session):
    return " ".join(segment.text for segment in loaders.load_reference(corpus, session))


def transcribe_session(corpus, session, terms):
    path = loaders.WORK_DIRECTORY / "vocabulary" / f"{session}-{len(terms)}-terms.json"
    if not path.exists():
        transcript = get_transcriber().transcribe(loaders.get_audio_path(corpus, session), vocabulary=terms or None)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(render(transcript, "json"), "utf-8")
    return read_transcript(path).text


def add_arguments(parser):
    parser.add_argument("sets", nargs="*", choices=_SETS)
    parser.add_argument("--part", choices=_PARTS, default="report")


def run_benchmark(sets, part):
    for name in sets or _SETS:
        if name in ("calls", "consultations"):
            corpus, sessions, terms = list_recordings(name, part)
            texts = [load_text(corpus, session) for session in sessions]
            outputs = ([transcribe_session(corpus, session, listed) for session in sessions] for listed in ([], terms))
        else:
            texts, encoded_clips = load_clips(name, part)
            terms = list_clip_terms(name, texts)
            outputs = (decode_clips(encoded_clips, listed) for listed in ([], terms))
        for label, hypotheses in zip(("no vocabulary", f"{len(terms)} terms"), outputs, strict=True):
            print(f"{name}, {label}: {count_term_errors(texts, hypotheses, terms)}", flush=True)
