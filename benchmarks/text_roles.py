"""Role misclassification rates on reference text. Settings were chosen on `folds`, which reads no test split."""

from collections import Counter
from dataclasses import replace
from functools import cache, reduce
from operator import add

import numpy as np

from corpora.evaluation import count_role_errors, get_turn_length
from corpora.loaders import load_conversations
from rolecall.roles import assign_roles, assign_turn_roles, choose_pack, load_pack
from rolecall.roles.paper import paper_roles
from rolecall.roles.training import train_pack

CONFIDENCE_BIN_EDGES = (0.0, 0.7, 0.9, 0.99, 1.0)


@cache
def train_corpus_pack(name):
    return train_pack(name, load_conversations(f"text/{name}/train"), load_conversations(f"text/{name}/dev"))


@cache
def find_majority_role(name):
    role_lengths = Counter()
    for turns in load_conversations(f"text/{name}/train"):
        for turn in turns:
            role_lengths[turn.role] += get_turn_length(turn)
    return role_lengths.most_common(1)[0][0]


def assign_majority_role(name, turns):
    return [find_majority_role(name)] * len(turns)


def print_table(title, rows):
    """`rows` holds each conversation's errors by label."""
    print(f"\n{title} ({len(rows)} conversations)")
    for label in rows[0]:
        total = reduce(add, (row[label] for row in rows))
        print(f"  {label:56} {100 * total.rate:6.2f}  of {total.length:,.0f}", flush=True)


def score_methods(turns, pack):
    untimed = [replace(turn, start=None, end=None) for turn in turns]
    return {
        "turn: the paper": count_role_errors(turns, paper_roles(turns, pack, by_speaker=False)),
        "turn: Rolecall": count_role_errors(turns, assign_turn_roles(turns, pack)),
        "turn: Rolecall, times hidden": count_role_errors(turns, assign_turn_roles(untimed, pack)),
        "speaker: the paper": count_role_errors(turns, paper_roles(turns, pack, by_speaker=True)),
        "speaker: Rolecall": count_role_errors(turns, assign_roles(turns, pack).roles),
    }


def list_speaker_outcomes(turns, pack):
    """Return (confidence, whether the role is correct) for each speaker."""
    expected_roles = {turn.speaker: turn.role for turn in turns}
    return [
        (speaker.confidence, speaker.role == expected_roles[speaker.name])
        for speaker in assign_roles(turns, pack).speakers
    ]


def print_calibration(title, outcomes):
    confidence, is_correct = np.array(outcomes).T
    bins = np.digitize(confidence, CONFIDENCE_BIN_EDGES)
    masks = (bins == index for index in np.unique(bins))
    cells = (f"{confidence[mask].mean():.3f} -> {is_correct[mask].mean():.3f} ({mask.sum()})" for mask in masks)
    print(f"  confidence -> accuracy (speakers), {title}: {', '.join(cells)}")


def print_cross_validation():
    """Four-fold cross-validation over the teams of AMI's training and development meetings."""
    meetings = load_conversations("text/ami/train") + load_conversations("text/ami/dev")
    teams = sorted({turns[0].session[:-1] for turns in meetings})
    rows, outcomes = [], []
    for fold in range(4):
        pack = train_pack("ami", [turns for turns in meetings if turns[0].session[:-1] not in teams[fold::4]])
        unseen = [turns for turns in meetings if turns[0].session[:-1] in teams[fold::4]]
        rows += [score_methods(turns, pack) for turns in unseen]
        outcomes += [outcome for turns in unseen for outcome in list_speaker_outcomes(turns, pack)]
    print_table("ami, cross-validated", rows)
    print_calibration("whole meetings", outcomes)


def print_test_results():
    for name, built_in in (("ami", "meeting"), ("primock57", "clinical"), ("osce", "clinical"), ("star", "service")):
        test = load_conversations(f"text/{name}/test")
        rows = [
            score_methods(turns, train_corpus_pack(name))
            | {"majority": count_role_errors(turns, assign_majority_role(name, turns))}
            for turns in test
        ]
        print_table(f"{name}, trained on its training split", rows)
        print_calibration(
            "whole", [outcome for turns in test for outcome in list_speaker_outcomes(turns, train_corpus_pack(name))]
        )
        excerpts = [turns[first : first + 4] for turns in test[:40] for first in range(0, min(len(turns), 200), 20)]
        print_calibration(
            "4 turns",
            [outcome for turns in excerpts for outcome in list_speaker_outcomes(turns, train_corpus_pack(name))],
        )
        print_table(f"{name}, built-in {built_in}", [score_methods(turns, load_pack(built_in)) for turns in test])


def print_small_training_sets():
    """Little training text, and a domain that played no part in choosing settings."""
    test = load_conversations("text/primock57/test")
    for count in (1, 4, 12):
        pack = train_pack("small", load_conversations("text/primock57/train")[:count])
        print_table(f"primock57: {pack.description}", [score_methods(turns, pack) for turns in test])
    visits = load_conversations("text/aci-bench/all")
    pack = train_pack("aci", visits[:140])
    print_table(f"aci-bench, three roles: {pack.description}", [score_methods(turns, pack) for turns in visits[140:]])


def print_role_changes():
    """Halfway through, the speakers of two roles trade them. Then one role's speaker is replaced by a newcomer."""
    for name, first_role, second_role in (
        ("ami", "project-manager", "marketing-expert"),
        ("primock57", "doctor", "patient"),
    ):
        rows, pack = [], train_corpus_pack(name)
        for turns in load_conversations(f"text/{name}/test"):
            speaker_by_role, half = {turn.role: turn.speaker for turn in turns}, len(turns) // 2
            row = {}
            for label, names in (
                ("trade", {first_role: speaker_by_role[second_role], second_role: speaker_by_role[first_role]}),
                ("newcomer", {first_role: "new"}),
            ):
                changed = turns[:half] + [
                    replace(turn, speaker=names.get(turn.role, turn.speaker)) for turn in turns[half:]
                ]
                row[f"{label}: the paper"] = count_role_errors(turns, paper_roles(changed, pack, by_speaker=True))
                row[f"{label}: Rolecall"] = count_role_errors(turns, assign_roles(changed, pack).roles)
            subset = [turn for turn in turns if turn.role in (first_role, "interface-designer")]
            rows.append(
                row | {"half the roles absent: Rolecall": count_role_errors(subset, assign_roles(subset, pack).roles)}
            )
        print_table(name, rows)


def print_pack_selection():
    """Switchboard is only measured: nothing is estimated from it."""
    sets = {name: load_conversations(f"text/{name}/test") for name in ("star", "primock57", "osce", "ami")}
    sets["switchboard"] = load_conversations("text/switchboard/all")[2::3]
    for name in ("librispeech-test", "arctic"):
        sets[f"{name}, as two speakers"] = [
            [replace(turn, speaker="ab"[number % 2]) for number, turn in enumerate(turns)]
            for turns in load_conversations(name)
        ]
    for name, conversations in sets.items():
        for size in (None, 10):
            chosen = Counter(getattr(choose_pack(turns[:size]), "name", None) for turns in conversations)
            print(f"{name}, {size or 'all'} turns: {dict(chosen)}", flush=True)


PARTS = {
    "folds": print_cross_validation,
    "tables": print_test_results,
    "small": print_small_training_sets,
    "changes": print_role_changes,
    "auto": print_pack_selection,
}


def add_arguments(parser):
    parser.add_argument("parts", nargs="*", choices=PARTS)


def run_benchmark(parts):
    for part in parts or PARTS:
        PARTS[part]()
