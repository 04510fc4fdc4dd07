"""The compiled steps of a frame-synchronous beam search over a token-and-duration transducer.

A hypothesis is queued in the bucket of the next frame it reads. Hypotheses with the same frame, token context, scorer
state and match state are recombined: their probabilities add, and the best one's predictor state is kept. Every
expanded hypothesis is recorded as a node and every transition as an edge, so the search produces a token graph.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rolecall.asr.decoding.biasing import BiasingTrie, advance_match, get_lookahead_score, reset_on_zero_duration
from rolecall.asr.dimensions import DURATION_COUNT, MAX_FRAMES, STATE_DIM
from rolecall.language.automaton import Automaton, follow_label
from rolecall.utils.arrays import Floats, Ints, compiled

Records = NDArray[Any]

BEAM_WIDTH = 10
"""The maximum number of a window's hypotheses that are expanded in one step."""
_CONTEXT_TOKENS = 3
END_ID = -2
"""The `hypothesis_id` of an edge past the window's last frame."""
_TOKEN_BITS = 14
_BUCKET_SIZE = 64
_MAX_CANDIDATES = 8
_MAX_BIASED_CANDIDATES = 4
"""Additional candidate tokens, proposed by the biasing trie."""
_BIASING_TOKEN_THRESHOLD = 14.0
"""Tokens with a log probability below minus this are not matched against the trie."""
_UNBIASED_WIDTH = 4
"""This many of BEAM_WIDTH are selected by score alone, so that lookahead scores cannot displace the best path."""
_MAX_EXPANSIONS_PER_FRAME = 24
"""After this many expansions at one frame, duration 0 is disallowed."""
_SLOT_COUNT = DURATION_COUNT * (_MAX_EXPANSIONS_PER_FRAME + BEAM_WIDTH) + 1
"""Enough for every predictor state that a pending hypothesis can refer to."""
_MAX_NODES = MAX_FRAMES * (_MAX_EXPANSIONS_PER_FRAME + BEAM_WIDTH)

_HYPOTHESIS_DTYPE = np.dtype(
    [
        ("score", "f8"),  # summed over the merged paths
        ("best", "f8"),  # of the best incoming path
        ("context", "i8"),  # the last tokens, packed
        ("history", "i8"),  # a hash of all tokens on the best incoming path
        ("state", "i8"),  # of the scorer
        ("match", "i8"),  # of the biasing trie
        ("lookahead_score", "f8"),  # of that match
        ("slot", "i8"),  # the predictor state before `token`
        ("token", "i8"),
        ("hypothesis_id", "i8"),  # identifies it in edges until it becomes a node
    ]
)
_WINDOW_DTYPE = np.dtype(
    [(name, "i8") for name in ("offset", "frames", "frame", "expanded", "nodes", "edges")] + [("best_final", "f8")]
)
_SLOT_DTYPE = np.dtype([("history", "i8"), ("last_used", "i8")])
_ROW_DTYPE = np.dtype([(name, "i8") for name in ("window_index", "node", "frame", "slot", "parent", "token")])
_NODE_DTYPE = np.dtype([("frame", "i8"), ("context", "i8"), ("state", "i8")])
_EDGE_DTYPE = np.dtype(
    [(name, "i4") for name in ("source", "hypothesis_id", "token", "duration")] + [("score", "f4"), ("added", "f4")]
)


class Beam(NamedTuple):
    """The search state of a batch. Axis 0 is the window, except in `rows`, `selected_hypotheses` and `states`."""

    windows: Records
    pending: Records
    """(windows, DURATION_COUNT, _BUCKET_SIZE), by frame modulo DURATION_COUNT."""
    counts: Ints
    slots: Records
    states: Floats
    """(windows * _SLOT_COUNT, state): the predictor's state for each slot."""
    rows: Records
    """The network inputs of the current step. `parent` is -1 where the slot's state is cached."""
    selected_hypotheses: Records
    """The hypothesis of each row."""
    nodes: Records
    edges: Records
    """`score` is the transducer's log probability, and `added` is the scorer's score plus the boost."""
    node_by_hypothesis: Ints
    """The node of each `hypothesis_id`, or -1 if it was pruned."""


def create_beam(frames: list[int], blank: int, scorer: Automaton) -> Beam:
    """Start one empty hypothesis per window of `frames[i]` frames. Untouched pages of the arrays take no memory."""
    count, edges = len(frames), _MAX_NODES * (_MAX_CANDIDATES + _MAX_BIASED_CANDIDATES) * DURATION_COUNT
    beam = Beam(
        windows=np.zeros(count, _WINDOW_DTYPE),
        pending=np.zeros((count, DURATION_COUNT, _BUCKET_SIZE), _HYPOTHESIS_DTYPE),
        counts=np.zeros((count, DURATION_COUNT), np.int64),
        slots=np.zeros((count, _SLOT_COUNT), _SLOT_DTYPE),
        states=np.zeros((count * _SLOT_COUNT, STATE_DIM), np.float32),
        rows=np.zeros(count * BEAM_WIDTH, _ROW_DTYPE),
        selected_hypotheses=np.zeros(count * BEAM_WIDTH, _HYPOTHESIS_DTYPE),
        nodes=np.empty((count, _MAX_NODES), _NODE_DTYPE),
        edges=np.empty((count, edges), _EDGE_DTYPE),
        node_by_hypothesis=np.empty((count, edges + 1), np.int32),
    )
    beam.windows["frames"] = frames
    beam.windows["offset"] = np.cumsum([0, *frames[:-1]])
    beam.windows["best_final"] = -np.inf
    beam.counts[:, 0] = 1
    beam.slots["last_used"] = -1
    beam.slots["last_used"][:, 0] = 0  # slot 0 holds the zero state, whose first input is the blank
    first = beam.pending[:, 0, 0]
    first["history"], first["state"], first["token"], first["hypothesis_id"] = 1, scorer.start, blank, edges
    first["slot"] = np.arange(count) * _SLOT_COUNT
    return beam


@compiled
def select_hypotheses(beam: Beam, beam_threshold: float) -> int:
    """Fill `beam.rows` with each window's next hypotheses within `beam_threshold` of its best. Return the count."""
    count = 0
    for index in range(len(beam.windows)):
        window, first_row = beam.windows[index], count
        while count == first_row and window.frame < window.frames:
            bucket = window.frame % DURATION_COUNT
            pending = beam.pending[index, bucket, : beam.counts[index, bucket]]
            min_score = _get_best_score(beam, index) - beam_threshold
            while len(pending) and count - first_row < BEAM_WIDTH:
                best = pending[_argmax_score(pending, 1.0, 0.0)]
                if best.score < min_score or count - first_row >= _UNBIASED_WIDTH:
                    best = pending[_argmax_score(pending, 1.0, 1.0)]
                if best.score + best.lookahead_score < min_score:
                    break
                _add_row(beam, index, best, count)
                best.score = -np.inf
                count += 1
            beam.counts[index, bucket] = 0
            window.expanded += count - first_row
            if count == first_row:
                window.frame += 1
                window.expanded = 0
    return count


@compiled
def expand_hypotheses(
    beam: Beam,
    tokens: Floats,
    durations: Floats,
    scorer: Automaton,
    trie: BiasingTrie,
    beam_threshold: float,
    token_threshold: float,
) -> None:
    """Extend each row by its candidate tokens, given the log probabilities `tokens` and `durations` for each row.

    Tokens with a log probability below `-token_threshold` are not passed to `scorer`.
    """
    blank = tokens.shape[1] - 1
    candidates = np.empty((_MAX_CANDIDATES + _MAX_BIASED_CANDIDATES + 1, 2))
    best_score = -np.inf
    for row in range(len(tokens)):
        index, parent = beam.rows[row].window_index, beam.selected_hypotheses[row]
        window = beam.windows[index]
        if row == 0 or index != beam.rows[row - 1].window_index:
            best_score = _get_best_score(beam, index)
        count = _select_candidates(tokens[row], scorer, parent.state, token_threshold, candidates)
        if len(trie.nodes):
            count += _select_biased_candidates(
                tokens[row], trie, parent.match, candidates[:count, 1], candidates[count:]
            )
        for candidate in range(count):
            token = int(candidates[candidate, 1])
            fusion_score, state = (0.0, parent.state) if token == blank else follow_label(scorer, parent.state, token)
            next_match, boost = (parent.match, 0.0) if token == blank else advance_match(trie, parent.match, token)
            must_advance = token == blank or window.expanded >= _MAX_EXPANSIONS_PER_FRAME
            for duration in range(1 if must_advance else 0, DURATION_COUNT):
                score = tokens[row, token] + durations[row, duration]
                if must_advance and duration == 1:
                    score = tokens[row, token] + np.logaddexp(durations[row, 0], durations[row, 1])
                match = next_match if duration else reset_on_zero_duration(next_match)
                added, lookahead = fusion_score + boost, get_lookahead_score(trie, match)
                if window.frame + duration >= window.frames:  # the window's end is a word boundary too
                    added, lookahead = added + advance_match(trie, match, blank)[1], 0.0
                total = parent.score + score + added
                if total + lookahead < best_score - beam_threshold:
                    continue
                best_score = max(best_score, total)
                edge = beam.edges[index, window.edges]
                edge.source, edge.token, edge.duration = beam.rows[row].node, token, duration
                edge.score, edge.added = score, added
                label = -1 if token == blank else token
                edge.hypothesis_id = _add_successor(beam, row, label, duration, state, match, total, lookahead)
                window.edges += 1


@compiled
def _select_candidates(
    scores: Floats, scorer: Automaton, state: int, token_threshold: float, candidates: Floats
) -> int:
    """Fill `candidates` with (score, token) for the blank and the best tokens, best first. Return the count."""
    blank, count = len(scores) - 1, 0
    for token in range(blank + 1):
        if scores[token] < -token_threshold and token != blank:
            continue
        fusion_score = 0.0 if token == blank else follow_label(scorer, state, token)[0]
        _insert_candidate(candidates, count, scores[token] + fusion_score, token)
        count = min(count + 1, _MAX_CANDIDATES)
    return count


@compiled
def _select_biased_candidates(
    scores: Floats, trie: BiasingTrie, match: int, selected: Floats, candidates: Floats
) -> int:
    """Like `_select_candidates`, for tokens that extend or complete a match and are not in `selected`."""
    count = 0
    for token in range(len(scores) - 1):
        if scores[token] < -_BIASING_TOKEN_THRESHOLD:
            continue
        next_match, boost = advance_match(trie, match, token)
        gain = boost + get_lookahead_score(trie, next_match)
        if gain > 0 and token not in selected:
            _insert_candidate(candidates, count, scores[token] + gain, token)
            count = min(count + 1, _MAX_BIASED_CANDIDATES)
    return count


@compiled
def _insert_candidate(candidates: Floats, count: int, total: float, token: int) -> None:
    position = count
    while position and candidates[position - 1, 0] < total:
        candidates[position, 0], candidates[position, 1] = candidates[position - 1, 0], candidates[position - 1, 1]
        position -= 1
    candidates[position, 0], candidates[position, 1] = total, token


@compiled
def _add_successor(
    beam: Beam, row: int, token: int, duration: int, state: int, match: int, total: float, lookahead: float
) -> int:
    """Queue or recombine a row's successor by `token` (-1 for the blank). Return its `hypothesis_id`."""
    index, parent = beam.rows[row].window_index, beam.selected_hypotheses[row]
    window = beam.windows[index]
    if window.frame + duration >= window.frames:
        window.best_final = max(window.best_final, total)
        return END_ID
    context, history = parent.context, parent.history
    if token >= 0:
        context = (context << _TOKEN_BITS | token + 1) & ((1 << _TOKEN_BITS * _CONTEXT_TOKENS) - 1)
        history = history * 6364136223846793005 + token + 1
    bucket = (window.frame + duration) % DURATION_COUNT
    pending, count = beam.pending[index, bucket], beam.counts[index, bucket]
    position, key = 0, (context, state, match)
    while position < count and (pending[position].context, pending[position].state, pending[position].match) != key:
        position += 1
    if position == count:
        beam.node_by_hypothesis[index, window.edges] = -1
        if count < _BUCKET_SIZE:
            beam.counts[index, bucket] += 1
        else:
            position = _find_evicted(pending, total, lookahead)
            if position < 0:
                return int(window.edges)
        new = pending[position]
        new.score, new.best, new.context, new.state, new.hypothesis_id = -np.inf, -np.inf, context, state, window.edges
        new.match, new.lookahead_score = match, lookahead
    hypothesis = pending[position]
    hypothesis.score = np.logaddexp(hypothesis.score, total)
    if total > hypothesis.best:
        hypothesis.best, hypothesis.history = total, history
        hypothesis.slot, hypothesis.token = beam.rows[row].slot, token
    return int(hypothesis.hypothesis_id)


@compiled
def _find_evicted(pending: Records, total: float, lookahead: float) -> int:
    """Return the position to replace in a full bucket, or -1. Lookahead scores never evict the best score."""
    best_position = _argmax_score(pending, 1.0, 0.0)
    ignore_lookahead = total > pending[best_position].score or best_position == _argmax_score(pending, -1.0, 1.0)
    weight = 0.0 if ignore_lookahead else 1.0
    position = _argmax_score(pending, -1.0, weight)
    worst = pending[position]
    return -1 if worst.score + weight * worst.lookahead_score > total + weight * lookahead else position


@compiled
def _add_row(beam: Beam, index: int, hypothesis: Any, count: int) -> None:
    """Record `hypothesis` as a node, and assign it its cached predictor state or the least recently last_used slot."""
    window, row, slots = beam.windows[index], beam.rows[count], beam.slots[index]
    node = beam.nodes[index, window.nodes]
    node.frame, node.context, node.state = window.frame, hypothesis.context, hypothesis.state
    beam.node_by_hypothesis[index, hypothesis.hypothesis_id] = window.nodes
    beam.selected_hypotheses[count] = hypothesis
    row.window_index, row.node = index, window.nodes
    row.frame, row.token = window.offset + window.frame, hypothesis.token
    window.nodes += 1
    slot, row.parent = 0, hypothesis.slot
    for other in range(_SLOT_COUNT):
        if slots[other].history == hypothesis.history:
            slot, row.parent = other, -1
            break
        if slots[other].last_used < slots[slot].last_used:
            slot = other
    slots[slot].history, slots[slot].last_used = hypothesis.history, window.frame
    row.slot = index * _SLOT_COUNT + slot


@compiled
def _get_best_score(beam: Beam, index: int) -> float:
    """Return a window's best score. Scores fall with time, so one at a later frame is a safe pruning reference."""
    best = beam.windows[index].best_final
    for bucket in range(DURATION_COUNT):
        for position in range(beam.counts[index, bucket]):
            best = max(best, beam.pending[index, bucket, position].score)
    return float(best)


@compiled
def _argmax_score(hypotheses: Records, sign: float, lookahead_weight: float) -> int:
    """Return the position that maximizes `sign * (score + lookahead_weight * lookahead_score)`."""
    best, best_value = 0, -np.inf
    for position in range(len(hypotheses)):
        value = sign * (hypotheses[position].score + lookahead_weight * hypotheses[position].lookahead_score)
        if value > best_value:
            best, best_value = position, value
    return best
