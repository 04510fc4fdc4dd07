"""The beam search loop: encoder outputs in, word lattices out."""

from collections.abc import Sequence

import numpy as np

from rolecall.asr.decoding.beam import END_ID, Beam, create_beam, expand_hypotheses, select_hypotheses
from rolecall.asr.decoding.final_sigma import restore_final_sigmas
from rolecall.asr.decoding.word_lattice import TokenGraph, build_word_lattice
from rolecall.asr.protocols import Transducer
from rolecall.asr.records import SearchOptions
from rolecall.language.automaton import Automaton
from rolecall.lattice.graph import Lattice
from rolecall.utils.arrays import Floats

SCORE_NORMALIZATION = 0.6
"""Each step's score is reduced by this fraction of the log probability of its most likely token.

A path that emits a sentence accumulates a cost at each uncertain token, while a path that skips it pays once, so an
unnormalized beam search drops sentences that greedy decoding keeps. At 1, the greedy path would always be the best.
"""
_NO_SCORER = Automaton(
    first=np.zeros(2, np.int32),
    label=np.zeros(0, np.int32),
    score=np.zeros(0, np.float32),
    target=np.zeros(0, np.int32),
    backoff=np.zeros(1, np.int32),
    backoff_score=np.zeros(1, np.float32),
    start=0,
)


def beam_search(transducer: Transducer, windows: Sequence[Floats], options: SearchOptions) -> list[Lattice]:
    """Decode a batch of encoder outputs, each (frames, JOINT_DIM), sharing every pass over the networks' weights.

    A window's lattice does not depend on the rest of the batch. Its times are seconds from the start of the window.
    """
    scorer, tokenizer = options.scorer or _NO_SCORER, transducer.tokenizer
    mask = tokenizer.get_logit_mask(options.script)
    frames = np.concatenate(windows, dtype=np.float32)
    beam = create_beam([len(window) for window in windows], tokenizer.blank, scorer)
    threshold, joint_dim = float(options.beam_threshold), frames.shape[1]
    token_threshold = threshold + options.scorer_threshold_offset
    while row_count := select_hypotheses(beam, threshold):
        rows = beam.rows[:row_count]
        uncached = rows[rows["parent"] >= 0]
        if len(uncached):
            parent_states = beam.states[uncached["parent"]]
            beam.states[uncached["slot"]] = transducer.predict(uncached["token"].copy(), parent_states)
        tokens, durations = transducer.join(frames[rows["frame"]] + beam.states[rows["slot"], :joint_dim], mask)
        durations -= SCORE_NORMALIZATION * tokens.max(axis=1, keepdims=True)
        expand_hypotheses(beam, tokens, durations, scorer, options.biasing_trie, threshold, token_threshold)
    lattices = (
        build_word_lattice(_get_token_graph(beam, index), tokenizer, threshold) for index in range(len(windows))
    )
    return [restore_final_sigmas(transducer, *pair) for pair in zip(lattices, windows, strict=True)]


def _get_token_graph(beam: Beam, index: int) -> TokenGraph:
    window = beam.windows[index]
    nodes, edges = beam.nodes[index, : window["nodes"]], beam.edges[index, : window["edges"]]
    target = np.where(
        edges["hypothesis_id"] == END_ID, len(nodes), beam.node_by_hypothesis[index, edges["hypothesis_id"]]
    )
    edges, target = edges[target >= 0], target[target >= 0]
    return TokenGraph(
        frame=nodes["frame"],
        context=nodes[["context", "state"]].tolist(),
        source=edges["source"].astype(np.int32),
        target=target.astype(np.int32),
        token=edges["token"],
        duration=edges["duration"],
        score=edges["score"].astype(np.float64) + edges["added"],
        added=edges["added"],
    )
