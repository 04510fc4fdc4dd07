"""Tables 1 to 3 of Wallace et al. (2009): each returning speaker's first 60% of recordings adapt to the rest."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate as accumulate_sums
from itertools import product
from operator import add

from benchmarks.adaptation_data import format_change
from rolecall.adaptation import accumulate, accumulate_corrected
from rolecall.adaptation.cascade import estimate
from rolecall.adaptation.methods import GlobalMllr, Map, TreeMllr
from rolecall.adaptation.rescoring import apply, independent
from rolecall.errors import FormatError
from rolecall.language.corpus_lm import train_gapped_lm
from rolecall.lattice import best_words, get_best_path_words
from rolecall.personalization.adapted_lm import estimate_model_weights
from rolecall.personalization.training_text import TrainingTextFilter
from rolecall.roles.rescoring import rescore_turns
from rolecall.teaching import build_untimed_turns
from rolecall.transcript import Segment, Transcript, Turn

METHODS = {
    "Unadapted Gaussians": [],
    "Global MLLR": [GlobalMllr()],
    "Tree MLLR": [TreeMllr()],
    "MAP": [Map()],
    "Global + tree": [GlobalMllr(), TreeMllr()],
    "Global + tree + MAP": [GlobalMllr(), TreeMllr(), Map()],
}
SUPERVISED = "supervised"
_MIN_RECORDINGS = 20
_ADAPTATION_FRACTION = 0.6
_MINUTES = (1, 3)


@dataclass(frozen=True, eq=False)
class Side:
    """One voice's speech in one recording."""

    recording: object
    voice: str
    utterances: list

    @property
    def minutes(self):
        return sum(part.end - part.start for part in self.utterances) / 60

    def count_errors(self, lattices):
        texts = [" ".join(get_best_path_words(lattice)) for lattice in lattices]
        return self.recording.count_errors({self.voice: texts})[self.voice]


def build_reference_text(entries, voice):
    """Return the filter of a voice's reference, with consecutive segments joined into turns."""
    segments, is_continued = [], False
    for entry in entries:
        if entry["speaker"] == voice:
            prefix = segments.pop().text if is_continued else ""
            segments.append(Segment("", voice, f"{prefix} {entry['words']}"))
        is_continued = entry["speaker"] == voice
    return TrainingTextFilter(Transcript("", 0, build_untimed_turns(segments, voice), (), "en"))


def split_sides(recordings):
    """Return the adaptation sides and the test sides, each by voice."""
    sides = defaultdict(list)
    for recording in recordings:
        voices = recording.map_voices(recording.speech)
        for voice in set(voices.values()):
            utterances = [part for part in recording.speech.utterances if voices.get(part.speaker) == voice]
            sides[voice].append(Side(recording, voice, utterances))
    counts = {
        voice: round(_ADAPTATION_FRACTION * len(own)) for voice, own in sides.items() if len(own) >= _MIN_RECORDINGS
    }
    return tuple(
        {
            voice: sides[voice][:count] if is_training else sides[voice][count:]
            for voice, count in sorted(counts.items())
        }
        for is_training in (True, False)
    )


def print_tables(model, recordings):
    training, test = split_sides(recordings)
    baseline = [side.count_errors(part.lattice for part in side.utterances) for own in test.values() for side in own]
    print("  minutes of adaptation:", {voice: round(sum(s.minutes for s in own), 1) for voice, own in training.items()})
    print(f"  First pass: {format_change(baseline, baseline)}")

    @cache
    def get_statistics(side, labels):
        """`labels` is SUPERVISED, or the confidence threshold."""
        if labels != SUPERVISED:
            return accumulate(model, side.utterances, labels)
        with suppress(FormatError):
            return accumulate_corrected(model, side.utterances, side.recording.list_segments(side.voice))
        return accumulate(model, [])

    def select_sides(voice, source, minutes=None):
        sides = [side for other, own in training.items() if (other == voice) == (source == "own") for side in own]
        totals = accumulate_sums((side.minutes for side in sides), initial=0)
        return [side for side, total in zip(sides, totals, strict=False) if minutes is None or total < minutes]

    def print_acoustic_row(method, labels, minutes=None, source="own"):
        counts = []
        for voice, sides in test.items():
            statistics = reduce(add, (get_statistics(side, labels) for side in select_sides(voice, source, minutes)))
            speech = [part for side in sides for part in side.utterances]
            adapted = iter(apply(estimate(independent(speech, statistics), statistics, METHODS[method]), speech))
            counts += [side.count_errors([next(adapted).lattice for _ in side.utterances]) for side in sides]
        print(f"  {method}, {labels}, {minutes or 'all'} min, {source}: {format_change(baseline, counts)}", flush=True)

    @cache
    def get_text(side, labels):
        if labels == SUPERVISED:
            return build_reference_text(side.recording.reference, side.voice).build_text([side.voice])
        turns = tuple(Turn("", part.start, part.end, tuple(best_words(part.lattice))) for part in side.utterances)
        return TrainingTextFilter(Transcript("", 0, turns, (), "en")).build_text([""])

    def print_language_row(labels, sources):
        counts = []
        for voice, sides in test.items():
            texts = ("\n".join(get_text(side, labels) for side in select_sides(voice, source)) for source in sources)
            models = [train_gapped_lm(text) for text in texts]
            for side in sides:
                lattices = [part.lattice for part in side.utterances]
                extras = estimate_model_weights(models, [" ".join(get_best_path_words(part)) for part in lattices])
                counts.append(side.count_errors(rescore_turns(lattices, None, extras)))
        print(f"  LM of {' + '.join(sources)}, {labels}: {format_change(baseline, counts)}", flush=True)

    cascades, label_kinds = ("Global MLLR", "Global + tree", "Global + tree + MAP"), (SUPERVISED, 0.0)
    for method, labels in product(METHODS, label_kinds):
        print_acoustic_row(method, labels)
    for labels in label_kinds:
        print_acoustic_row(cascades[-1], labels, source="others")
    for sources, labels in product((["own"], ["others"], ["own", "others"]), label_kinds):
        print_language_row(labels, sources)
    for method, minutes, labels in product(reversed(cascades), _MINUTES, label_kinds):
        print_acoustic_row(method, labels, minutes)
    for method, threshold in product(cascades[1:], (0.5, 0.8)):
        print_acoustic_row(method, threshold)
