"""Word confidences and alternatives from arc posteriors."""

import numpy as np

from rolecall.language.words import normalize_word
from rolecall.lattice.building import concatenate_ranges
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.lattice.paths import best_path, posteriors
from rolecall.transcript import Word
from rolecall.utils.arrays import Floats, Ints

_MAX_ALTERNATIVES = 3
_MIN_ALTERNATIVE_POSTERIOR = 0.01
_MIN_ARC_SECONDS = 0.002  # the duration given to zero-length arcs
_MIN_OVERLAP_SECONDS = 0.001  # less is rounding error


def best_words(lattice: Lattice, scale: float = 1.0) -> list[Word]:
    """Return the best path's words, with confidences and alternatives. `scale` is passed to `posteriors`.

    A word's confidence sums the posteriors of the overlapping arcs with the same normalised form, so that case and
    punctuation do not split it. Any other arc is an alternative to the word that it overlaps most.
    """
    path = best_path(lattice)
    path = path[lattice.word[path] != EPSILON]
    if not len(path):
        return []
    word_ids = get_normalized_word_ids(lattice)
    arcs, slots = _assign_slots(lattice, path, word_ids)
    mass = posteriors(lattice, scale)[arcs]
    matches = word_ids[arcs] == word_ids[path[slots]]
    confidence = np.minimum(np.bincount(slots[matches], mass[matches], len(path)), 1).tolist()
    alternatives = _rank_alternatives(lattice, arcs[~matches], slots[~matches], word_ids, mass[~matches])
    fields = zip(lattice.word[path].tolist(), lattice.start[path].tolist(), lattice.end[path].tolist(), strict=True)
    return [
        Word(lattice.words[word], start, end, confidence[slot], tuple(alternatives.get(slot, ())[:_MAX_ALTERNATIVES]))
        for slot, (word, start, end) in enumerate(fields)
    ]


def get_normalized_word_ids(lattice: Lattice) -> Ints:
    """Return (arcs,) ids that are equal where the normalised words are; EPSILON for epsilon arcs."""
    forms: dict[tuple[str, ...], int] = {}
    ids = [forms.setdefault(normalize_word(word), len(forms)) for word in lattice.words]
    return np.array([*ids, EPSILON])[lattice.word]


def _assign_slots(lattice: Lattice, path: Ints, word_ids: Ints) -> tuple[Ints, Ints]:
    """Return the word arcs that overlap a word of `path`, and each one's slot, an index into `path`."""
    start = lattice.start.astype(np.float64)
    end = np.maximum(lattice.end, start + _MIN_ARC_SECONDS)
    arcs = np.flatnonzero(lattice.word != EPSILON)
    low = np.searchsorted(np.maximum.accumulate(end[path]), start[arcs])
    high = np.searchsorted(np.minimum.accumulate(start[path][::-1])[::-1], end[arcs])
    lengths = np.maximum(high - low, 0)
    arcs, slots = arcs.repeat(lengths), concatenate_ranges(low, lengths)
    slot_arcs = path[slots]
    overlap = np.minimum(end[arcs], end[slot_arcs]) - np.maximum(start[arcs], start[slot_arcs])
    order = np.lexsort((-overlap, word_ids[arcs] != word_ids[slot_arcs], arcs != slot_arcs, arcs))
    order = order[overlap[order] > _MIN_OVERLAP_SECONDS]
    chosen = order[np.diff(arcs[order], prepend=-1) > 0]
    return arcs[chosen], slots[chosen]


def _rank_alternatives(lattice: Lattice, arcs: Ints, slots: Ints, word_ids: Ints, mass: Floats) -> dict[int, list[str]]:
    """Return each slot's alternatives by descending posterior, in the written form of their best arc."""
    order = np.argsort(-mass, kind="stable")
    arcs, slots = arcs[order], slots[order]
    keys = slots * len(lattice.words) + word_ids[arcs]
    _, best_arcs, group = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(group, mass[order])
    alternatives: dict[int, list[str]] = {}
    selected = best_arcs[np.argsort(-totals, kind="stable")[: np.count_nonzero(totals >= _MIN_ALTERNATIVE_POSTERIOR)]]
    for slot, word in zip(slots[selected].tolist(), lattice.word[arcs[selected]].tolist(), strict=True):
        alternatives.setdefault(slot, []).append(lattice.words[word])
    return alternatives
