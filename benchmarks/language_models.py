"""The supervised perplexities of Wallace et al. (2009), Tables 3 to 5, on Switchboard's transcripts.

The 62 callers with most words are the speakers: half tune the weights and half are reported. The other callers are
split into the background and two pools. Eight calls whose caller ids seem swapped are excluded.
"""

import hashlib
from collections import defaultdict
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from corpora.loaders import load_entries
from rolecall.language import Mixture, Vocabulary, estimate_weights, train
from rolecall.language.analysis import (
    compare_speaker_perplexities,
    compute_in_vocabulary_perplexity,
    compute_oov_rate,
    count_promoted_ngrams,
)
from rolecall.language.tfidf import TfidfIndex
from rolecall.language.words import normalize

SWAPPED_CALLERS = {"sw2039", "sw2265", "sw2372", "sw2486", "sw2684", "sw2934", "sw3047", "sw3405"}
SPEAKER_COUNT = 62
TEST_SIDE_COUNT = 2  # of about 13, as the paper's 10 minutes are of 70
SOURCE_PROPORTIONS = {"background": 272, "small": 62, "large": 210}
ALL_SOURCES = tuple(SOURCE_PROPORTIONS)
MIN_COUNTS = (1, 1, 2)  # the paper's background lists about as many trigrams as bigrams, so rare ones were dropped

# The sources, the order of the speaker's model (0 for none), and the paper's perplexity.
TABLE_3 = [
    (("background",), 0, 97.0),
    (("background",), 3, 90.6),
    (("background",), 2, None),
    (("background",), 1, None),
    (("background", "small"), 0, 89.3),
    (("background", "small"), 3, 87.9),
    (("background", "large"), 0, 86.5),
    (ALL_SOURCES, 0, 85.1),
    (ALL_SOURCES, 3, 84.0),
    (ALL_SOURCES, 2, None),
    (ALL_SOURCES, 1, None),
]
# Hours selected, index order, pool width, and the paper's perplexity.
TABLE_4 = [(3, 3, 1, 84.1), (3, 3, 3, 84.3), (20, 3, 3, 84.7), (3, 2, 3, 84.3), (3, 1, 3, 84.6), (3, 2, 5, 84.4)]


class Side(NamedTuple):
    """One caller's half of one call."""

    call: str
    caller: str
    topic: str
    utterances: list


class Speaker(NamedTuple):
    adaptation: list
    test: list


def count_words(utterances):
    return sum(map(len, utterances))


def join_utterances(sides):
    return [utterance for side in sides for utterance in side.utterances]


def hash_name(name):
    return hashlib.sha256(name.encode()).digest()


def load_sides_by_caller():
    callers = defaultdict(list)
    for call, entries in load_entries("text/switchboard/all").items():
        if call not in SWAPPED_CALLERS:
            for caller in sorted({entry["speaker"] for entry in entries}):
                utterances = (normalize(entry["words"]) for entry in entries if entry["speaker"] == caller)
                callers[caller].append(Side(call, caller, entries[0]["topic"], list(filter(None, utterances))))
    return callers


def split_callers():
    """The speakers, most talkative first, and the other callers' sides by source.

    No model sees either side of a test call, and no speaker adapts on a topic of their test calls.
    """
    callers = load_sides_by_caller()
    chosen = sorted(callers, key=lambda caller: -count_words(join_utterances(callers[caller])))[:SPEAKER_COUNT]
    seen = [side.call for caller in chosen for side in callers[caller]]
    tests = {  # calls with another of the speakers come last, since that one would lose adaptation text
        caller: sorted(callers[caller], key=lambda side: (seen.count(side.call), hash_name(side.call)))[
            :TEST_SIDE_COUNT
        ]
        for caller in chosen
    }
    test_calls = {side.call for sides in tests.values() for side in sides}
    usable = {caller: [side for side in sides if side.call not in test_calls] for caller, sides in callers.items()}
    speakers = []
    for caller, test in tests.items():
        topics = {side.topic for side in test}
        speakers.append(
            Speaker(join_utterances(side for side in usable[caller] if side.topic not in topics), join_utterances(test))
        )
    sources = {name: [] for name in SOURCE_PROPORTIONS}
    relative_sizes = dict.fromkeys(SOURCE_PROPORTIONS, 0)
    for caller in sorted(callers.keys() - chosen, key=hash_name):
        smallest_source = min(relative_sizes, key=relative_sizes.get)
        sources[smallest_source] += usable[caller]
        relative_sizes[smallest_source] += (
            count_words(join_utterances(usable[caller])) / SOURCE_PROPORTIONS[smallest_source]
        )
    return speakers, sources


class Experiment:
    """Every model has the background's vocabulary. Even speakers tune the weights, and odd ones are reported."""

    def __init__(self, speakers, sources, smoothing):
        self.speakers, self.smoothing = speakers, smoothing
        self.vocabulary = Vocabulary.from_sentences(join_utterances(sources["background"]))
        self.sources = {name: self.train(join_utterances(sides)) for name, sides in sources.items()}
        self.tests = [speaker.test for speaker in speakers[1::2]]

    def train(self, text, order=3):
        return train(text, order, self.vocabulary, self.smoothing, MIN_COUNTS)

    def train_speaker_models(self, order):
        return [self.train(speaker.adaptation, order) for speaker in self.speakers] if order else None

    def build_mixtures(self, sources, speaker_models):
        """One for each reported speaker, all with the weights that suit the tuning speakers."""
        shared = [self.sources[name] for name in sources]
        parts = [[*shared, model] for model in speaker_models] if speaker_models else [shared] * len(self.speakers)
        scores = []
        for models, speaker in zip(parts[::2], self.speakers[::2], strict=True):
            known = self.vocabulary.encode(speaker.test)[0] != self.vocabulary.unknown
            scores.append(Mixture(models, np.ones(len(models))).score_components(speaker.test)[:, known])
        weights = estimate_weights(np.hstack(scores))
        return [Mixture(models, weights) for models in parts[1::2]]

    def format_perplexity(self, sources, speaker_models):
        mixtures = self.build_mixtures(sources, speaker_models)
        return f"{np.mean(list(map(compute_in_vocabulary_perplexity, mixtures, self.tests, strict=True))):.1f}"


def print_row(*cells):
    print("|", " | ".join("" if cell is None else str(cell) for cell in cells), "|")


def print_heading(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_interpolation_table(experiments):
    print_heading("Sources", "Speaker's model", "Paper", "Katz", "Kneser-Ney")
    for sources, order, published in TABLE_3:
        perplexities = [
            experiment.format_perplexity(sources, experiment.train_speaker_models(order)) for experiment in experiments
        ]
        print_row(" + ".join(sources), f"{order}-gram" if order else "none", published, *perplexities)


def print_expansion_table(experiments, speakers, sources):
    """A speaker's adaptation text stands for the paper's one hour."""
    conversations = [side.utterances for side in chain(*sources.values())]
    index = cache(lambda order, width: TfidfIndex(conversations, order, width))
    print_heading("Hours selected", "Index order", "Pool width", "Paper", "Katz", "Kneser-Ney")
    for hours, order, width, published in TABLE_4:
        texts = [
            adaptation + index(order, width).expand(adaptation, hours * count_words(adaptation))
            for adaptation, _ in speakers
        ]
        perplexities = [
            experiment.format_perplexity(ALL_SOURCES, list(map(experiment.train, texts))) for experiment in experiments
        ]
        print_row(hours, ", ".join(map(str, range(1, order + 1))), width, published, *perplexities)


def print_speaker_table(experiments):
    print_heading("Model", "Smoothing", "Own", "Best other", "Own is best for")
    for name, sources, published in (
        ("speaker", (), (97.1, 107.1)),
        ("background + speaker", ALL_SOURCES[:1], (90.6, 93.7)),
    ):
        print_row(name, "paper", *published, "31 of 31")
        for experiment in experiments:
            matched, mismatched = compare_speaker_perplexities(
                experiment.build_mixtures(sources, experiment.train_speaker_models(3)), experiment.tests
            )
            print_row(
                name,
                experiment.smoothing,
                f"{matched.mean():.1f}",
                f"{mismatched.mean():.1f}",
                f"{sum(matched < mismatched)} of {len(matched)}",
            )


def print_new_ngrams(speakers, sources):
    def train_katz(text):
        return train(text, 3, smoothing="katz", min_counts=MIN_COUNTS)

    background = train_katz(join_utterances(sources["background"]))
    print_heading("Added to the background", "New 1-grams", "2-grams", "3-grams", "Paper")
    speaker_counts = np.mean(
        [count_promoted_ngrams(background, train_katz(speaker.adaptation)) for speaker in speakers], axis=0
    )
    print_row("speaker", *(f"{count:,.0f}" for count in speaker_counts), "30, 650, 38")
    print_row(
        "small",
        *(f"{count:,}" for count in count_promoted_ngrams(background, train_katz(join_utterances(sources["small"])))),
        "1.4k, 39.6k, 5.2k",
    )


def print_oov_rates(speakers, sources):
    print_heading("Words of", "Out of vocabulary %", "With the speaker's %")
    for names in (ALL_SOURCES[:1], ALL_SOURCES):
        shared = Vocabulary.from_sentences(chain(*(join_utterances(sources[name]) for name in names)))
        baseline_rate = np.mean([compute_oov_rate(shared, test) for _, test in speakers])
        adapted_rate = np.mean(
            [compute_oov_rate(Vocabulary(chain(shared.words, *adaptation)), test) for adaptation, test in speakers]
        )
        print_row(" + ".join(names), f"{100 * baseline_rate:.2f}", f"{100 * adapted_rate:.2f}")


def run_benchmark():
    speakers, sources = split_callers()
    for name, sides in sources.items():
        print(
            f"{name}: {count_words(join_utterances(sides)):,} words from {len({side.caller for side in sides})} callers"
        )
    adaptation, test = np.mean([(count_words(own), count_words(test)) for own, test in speakers], axis=0)
    print(f"a speaker: {adaptation:,.0f} words to adapt on, {test:,.0f} to test on")
    experiments = [Experiment(speakers, sources, smoothing) for smoothing in ("katz", "kneser-ney")]
    print_interpolation_table(experiments)
    print_expansion_table(experiments, speakers, sources)
    print_speaker_table(experiments)
    print_new_ngrams(speakers[1::2], sources)
    print_oov_rates(speakers[1::2], sources)
