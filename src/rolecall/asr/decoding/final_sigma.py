# ruff: noqa: RUF001
"""Restoring the Greek final sigma where the model omits it.

The vocabulary has no ς. In some windows the model emits <unk> for it, which `Tokenizer.decode` restores. In others it
emits a blank, but <unk> is still far more probable there than after a word that ends in a vowel.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rolecall.asr.dimensions import STATE_DIM
from rolecall.asr.protocols import Transducer
from rolecall.asr.tokenizer import GREEK_VOWELS
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.lattice.paths import best_path
from rolecall.utils.arrays import Floats, Ints

_MIN_LOG_PROBABILITY = -7.5
"""Of <unk> after a word, from which the word gets a ς."""
_MIN_EXPECTED_LOG_PROBABILITY = -20.0
"""The same, where `_EXPECTS_SIGMA` matches the previous and the current word."""
_EXPECTS_SIGMA = re.compile(r"(?i).* (?:[σμ]α|ε[μσ](?:εί|ά)|όμω|χωρί|ίσω|χθε|πώ)|ο \w{2,}[οόηήαά]|.*[οό]ς \w{4,}[οό]")
"""Common words that hardly occur without ς, and a noun after a masculine nominative article or adjective."""
_VOWEL_FINAL = re.compile(rf"(\w*[{GREEK_VOWELS}])(\W*)")
_MAX_SIGMA_FRAMES = 6
"""How long after a word's last token its ς may be said."""


def restore_final_sigmas(transducer: Transducer, lattice: Lattice, frames: Floats) -> Lattice:
    """Add ς to words of the best path, and to their other arcs. `frames` is the window's (frames, JOINT_DIM)."""
    matches = [_VOWEL_FINAL.fullmatch(word) for word in lattice.words]
    if not any(matches):
        return lattice
    word_ids, previous_text = lattice.word.copy(), ""
    words = {word: index for index, word in enumerate(lattice.words)}
    for arc, log_probability in _score_unknown_token(transducer, lattice, frames):
        text = lattice.words[lattice.word[arc]]
        if match := matches[lattice.word[arc]]:
            is_expected = _EXPECTS_SIGMA.fullmatch(f"{previous_text} {match[1]}")
            if log_probability >= (_MIN_EXPECTED_LOG_PROBABILITY if is_expected else _MIN_LOG_PROBABILITY):
                text = f"{match[1]}ς{match[2]}"
                overlaps = (lattice.start < lattice.end[arc]) & (lattice.end > lattice.start[arc])
                for other in np.flatnonzero(overlaps & (lattice.word != EPSILON)):
                    if (variant := matches[lattice.word[other]]) and variant[1].lower() == match[1].lower():
                        word_ids[other] = words.setdefault(f"{variant[1]}ς{variant[2]}", len(words))
        previous_text = text
    return replace(lattice, words=tuple(words), word=word_ids)


def _score_unknown_token(transducer: Transducer, lattice: Lattice, frames: Floats) -> Iterator[tuple[int, float]]:
    """Yield each word arc of the best path, with the highest log probability of <unk> before the next word."""
    tokenizer = transducer.tokenizer

    def advance_state(state: Floats, tokens: Ints) -> Floats:
        for token in tokens:
            state = transducer.predict(np.array([token], np.int64), state)
        return state

    state = advance_state(np.zeros((1, STATE_DIM), np.float32), np.array([tokenizer.blank]))
    arcs = [arc for arc in best_path(lattice).tolist() if lattice.word[arc] != EPSILON]
    next_frames = [*lattice.frames[lattice.offsets[arcs[1:]]], len(frames)]
    for arc, next_frame in zip(arcs, next_frames, strict=False):
        first, stop = lattice.offsets[arc : arc + 2]
        last_spoken = max(index for index in range(first, stop) if tokenizer.is_spoken[lattice.tokens[index]])
        state = advance_state(state, lattice.tokens[first : last_spoken + 1])
        frame = lattice.frames[last_spoken]
        following = frames[frame : np.clip(next_frame, frame, frame + _MAX_SIGMA_FRAMES) + 1].astype(np.float32)
        scores, _ = transducer.join(following + state[:, : frames.shape[1]], tokenizer.get_logit_mask(None))
        yield arc, float(scores[:, tokenizer.pieces.index("<unk>")].max())
        state = advance_state(state, lattice.tokens[last_spoken + 1 : stop])
