"""Kaldi text lattice archives and word tables. Files store costs: negated natural logs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from rolecall.errors import FormatError
from rolecall.formats.model_files import LineReader, write_lines
from rolecall.lattice import Arc, Lattice, arcs_of, from_arcs, from_words
from rolecall.lattice.forward_backward import run_forward_backward
from rolecall.lattice.stored import EPSILON_WORDS, StoredLattice

FRAME_SHIFT = 0.01
"""Seconds per transition id, in models without frame subsampling."""
_MAX_FRAME_COUNT = 10_000_000  # each frame is written as one transition id
_FINAL_NODE = -1  # the single end node, the successor of every final state


def read_word_table(path: Path) -> dict[int, str]:
    """Return the words by id of a `words.txt`, which has one word and its id per line."""
    reader = LineReader(path, "give the words.txt that the lattices were made with")
    words: dict[int, str] = {}
    for fields in filter(None, map(str.split, reader)):
        if len(fields) != 2:
            raise reader.make_error("expected a word and its id")
        if words.setdefault(reader.parse_int(fields[1]), fields[0]) != fields[0]:
            raise reader.make_error(f"two words have the id {fields[1]}")
    return words


def write_word_table(words: Mapping[int, str], path: Path) -> None:
    write_lines(path, (f"{word} {word_id}" for word_id, word in sorted(words.items())))


def build_word_table(lattices: Sequence[StoredLattice]) -> dict[int, str]:
    """Return a word table that covers `lattices`, with <eps> as id 0."""
    return dict(enumerate(["<eps>", *sorted({word for stored in lattices for word in stored.lattice.words})]))


def read_kaldi(
    path: Path, words: Mapping[int, str] | None = None, frame_shift: float = FRAME_SHIFT
) -> list[StoredLattice]:
    """Read compact or plain lattices. `words` is optional if the file has words in place of ids.

    Times are transition id counts times `frame_shift` seconds, so they are word boundaries only after Kaldi's
    `lattice-align-words`.
    """
    reader = LineReader(path, "write the lattices again with `lattice-copy ... ark,t:FILE`")
    lattices = []
    for block in (block for is_nonempty, block in groupby(reader, bool) if is_nonempty):
        name, *rest = next(block).split()
        if rest:
            raise reader.make_error(
                "expected a lattice's name alone on its line, as the first line or after an empty one"
            )
        name_line = reader.line_number
        arcs = [_parse_arc(reader, line.split(), words) for line in block]
        finite_arcs = [arc for arc in arcs if arc.acoustic + arc.language > -np.inf]
        try:
            lattice = from_arcs(finite_arcs, arcs[0].source, _FINAL_NODE) if arcs else from_words(())
        except ValueError as error:
            raise reader.make_error(f"in {name}, {error}", name_line) from error
        lattices.append(StoredLattice(name, _assign_times(lattice, frame_shift)))
    labels = {word for stored in lattices for word in stored.lattice.words}
    if words is None and labels and all(map(str.isdecimal, labels)):
        raise FormatError(f"{path}: the lattices have word ids, not words; set `words` to their words.txt")
    if not any(stored.lattice.node_count > 1 for stored in lattices):
        raise reader.make_error("there is no lattice in the file", 1)
    return lattices


def _parse_arc(reader: LineReader, fields: list[str], words: Mapping[int, str] | None) -> Arc:
    """`state [weight]`, `source target word [weight]` or `source target transition-id word [weight]`."""
    has_weight = len(fields) in (2, 5) or (len(fields) == 4 and "," in fields[-1])
    weight = fields.pop().split(",") if has_weight else ["0", "0"]
    if len(fields) not in (1, 3, 4) or len(weight) not in (2, 3):
        raise reader.make_error("expected `source target word graph,acoustic,transition-ids` or a final state")
    graph, acoustic = (
        np.inf if cost.lower() in ("inf", "infinity") else reader.parse_float(cost) for cost in weight[:2]
    )
    ids = fields[2:-1] + (weight[2].split("_") if len(weight) == 3 and weight[2] else [])
    tokens = tuple(filter(None, reader.parse_ints(ids)))
    target, word = (
        (reader.parse_int(fields[1]), _resolve_word(reader, fields[-1], words))
        if len(fields) > 1
        else (_FINAL_NODE, None)
    )
    return Arc(reader.parse_int(fields[0]), target, word, acoustic=-acoustic, language=-graph, tokens=tokens)


def _resolve_word(reader: LineReader, label: str, words: Mapping[int, str] | None) -> str | None:
    if label == "0":
        return None
    if words is not None and label.isdecimal():
        if reader.parse_int(label) not in words:
            location = f"{reader.path}, line {reader.line_number}"
            raise FormatError(f"{location}: no word has the id {label}; set `words` to the matching words.txt")
        label = words[int(label)]
    return None if label.lower() in EPSILON_WORDS else label


def _assign_times(lattice: Lattice, frame_shift: float) -> Lattice:
    durations = np.diff(lattice.offsets) * frame_shift
    times = run_forward_backward(lattice.node_count, lattice.source, lattice.target, durations).forward
    return replace(lattice, start=times[lattice.source], end=times[lattice.target])


def write_kaldi(
    lattices: Sequence[StoredLattice], path: Path, words: Mapping[int, str], frame_shift: float = FRAME_SHIFT
) -> None:
    """Write compact lattices that preserve the path ranking when Kaldi's scales are 1. `frame_shift` is in seconds.

    The format stores no scale, so acoustic costs are divided by it and the word bonus is added to the graph cost.
    An arc without transition ids gets one dummy id per frame, which preserves its times.
    """
    ids = {word: word_id for word_id, word in words.items()}
    for stored in lattices:
        if stored.scale <= 0:
            raise FormatError(f"{path}: `lm_scale` must be above 0 for a Kaldi archive, not {stored.scale:g}")
        if stored.lattice.end.max(initial=0) > _MAX_FRAME_COUNT * frame_shift:
            raise FormatError(
                f"{path}: {stored.name} lasts over {_MAX_FRAME_COUNT:,} frames; give its times in seconds"
            )
        for text in (stored.name, *stored.lattice.words):
            if len(text.split()) != 1:
                raise FormatError(f"{path}: Kaldi cannot store the name or word {text!r}; remove its whitespace")
        if missing := set(stored.lattice.words) - ids.keys():
            raise FormatError(f"{path}: the word table lacks {min(missing)!r}; add it, or omit `words`")
    write_lines(path, (line for stored in lattices for line in _format_lines(stored, ids, frame_shift)))


def _format_lines(stored: StoredLattice, ids: Mapping[str, int], frame_shift: float) -> Iterator[str]:
    lattice = stored.apply_weights()
    frames = np.rint(stored.compute_node_times() / frame_shift).astype(int).tolist()
    yield f"{stored.name} "
    for arc in arcs_of(lattice):
        frame_count = frames[arc.target] - frames[arc.source]
        tokens = "_".join(map(str, arc.tokens) if len(arc.tokens) == frame_count else "1" * frame_count)
        graph, acoustic = 0 - arc.language / stored.scale, 0 - arc.acoustic / stored.scale
        label = 0 if arc.word is None else ids[arc.word]
        yield f"{arc.source}\t{arc.target}\t{label}\t{graph:.8g},{acoustic:.8g},{tokens}"
    yield f"{lattice.node_count - 1}\t0,0,\n"
