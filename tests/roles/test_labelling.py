from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.optimize

from rolecall.roles import assign_roles, assign_turn_roles, choose_pack, compute_role_scores
from rolecall.transcript import Segment

EXPECTED_ROLES = ("agent", "customer") * 4


def get_speaker_roles(assignment):
    return {speaker.name: speaker.role for speaker in assignment.speakers}


def test_a_call_is_labelled_with_confidence_and_evidence(call, service):
    assignment = assign_roles(call, service)
    assert assignment.roles == EXPECTED_ROLES
    for speaker in assignment.speakers:
        speaker_text = " ".join(turn.text.lower() for turn in call if turn.speaker == speaker.name)
        assert 0.9 < speaker.confidence < 1
        assert speaker.evidence
        assert all(word in speaker_text for word in speaker.evidence[0].split())


def test_speaker_order_and_existing_roles_are_ignored(call, service):
    misleading = [replace(turn, role="agent") for turn in call[1:]]
    assert get_speaker_roles(assign_roles(misleading, service)) == {"a": "agent", "c": "customer"}


def test_uninformative_words_get_a_role_with_low_confidence(parse_turns, service):
    for speaker in assign_roles(parse_turns("x: Okay.\ny: Okay."), service).speakers:
        assert speaker.role in service.roles
        assert speaker.confidence < 0.6


def test_empty_turns_and_conversations(service):
    assert assign_roles([], service).roles == ()
    silent = [Segment("s", "x", ""), Segment("s", "y", "...")]
    assert set(assign_roles(silent, service).roles) == set(service.roles)
    assert len(assign_turn_roles(silent, service)) == 2
    assert choose_pack(silent) is choose_pack([]) is None


def test_fewer_speakers_than_roles(call, service):
    for side, role in (("a", "agent"), ("c", "customer")):
        assert get_speaker_roles(assign_roles([turn for turn in call if turn.speaker == side], service)) == {side: role}


def test_a_transferred_call_has_two_agents(call, service):
    call[4:] = [replace(turn, speaker=turn.speaker.replace("a", "b")) for turn in call[4:]]
    assert get_speaker_roles(assign_roles(call, service)) == {"a": "agent", "b": "agent", "c": "customer"}


def test_solver_calls_do_not_grow_with_the_speaker_count(call, service, monkeypatch):
    solver = Mock(wraps=scipy.optimize.linear_sum_assignment)
    monkeypatch.setattr(scipy.optimize, "linear_sum_assignment", solver)
    turns = [replace(turn, speaker=f"{turn.speaker}{index}") for index in range(200) for turn in call]
    assert assign_roles(turns, service).roles == EXPECTED_ROLES * 200
    assert 0 < solver.call_count < 10


def test_role_switches_are_detected(call, service):
    swapped = [replace(turn, speaker={"a": "c", "c": "a"}[turn.speaker]) for turn in call]
    assignment = assign_roles(call * 3 + swapped * 2, service)
    assert np.mean(np.array(assignment.roles) == EXPECTED_ROLES * 5) >= 0.95
    assert get_speaker_roles(assignment) == {"a": "agent", "c": "customer"}


def test_fixed_roles_take_precedence_and_need_not_be_in_the_pack(call, parse_turns, service):
    assert get_speaker_roles(assign_roles(call, service, fixed={"a": "Host"})) == {"a": "Host", "c": "customer"}
    assert get_speaker_roles(assign_roles(call, None, fixed={"c": "guest"})) == {"a": None, "c": "guest"}
    ambiguous = parse_turns("x: Okay.\ny: Okay.")
    assert get_speaker_roles(assign_roles(ambiguous, service, fixed={"y": "Agent"})) == {"x": "customer", "y": "Agent"}


def test_past_roles_break_ties_but_do_not_override_lexical_evidence(call, parse_turns, service):
    for name in "xy":
        assignment = assign_roles(parse_turns("x: Okay.\ny: Okay."), service, past={name: {"agent": 5}})
        assert get_speaker_roles(assignment)[name] == "agent"
    assert assign_roles(call, service, past={"c": {"agent": 1000}}).roles == EXPECTED_ROLES


def test_short_turns_are_classified_from_context(call, service):
    call[1], call[3] = replace(call[1], text="Okay."), replace(call[3], text="Okay.")
    assert tuple(assign_turn_roles([replace(turn, speaker="") for turn in call], service)) == EXPECTED_ROLES


def test_role_scores_are_log_probabilities(service):
    scores = compute_role_scores(["how may I help you today", "I lost my card and I need a new one", ""], service)
    assert np.exp(scores).sum(axis=1) == pytest.approx(1)
    assert scores[:2].argmax(axis=1).tolist() == [0, 1]
    assert scores[2] == pytest.approx(np.log(0.5))
