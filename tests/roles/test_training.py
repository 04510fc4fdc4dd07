import json
from dataclasses import replace

import numpy as np
import pytest

from corpora.evaluation import count_role_errors
from corpora.loaders import load_conversations
from corpora.radio import generate_radio_turns
from rolecall.errors import FormatError, UsageError
from rolecall.language.background import BACKGROUND_MODEL_PATH
from rolecall.language.words import normalize
from rolecall.roles import BUILT_IN_PACKS, assign_roles, assign_turn_roles, load_pack, save_pack, training
from rolecall.roles.pack import DATA_DIRECTORY, read_arrays, write_arrays
from rolecall.roles.training import train_pack
from rolecall.transcript import Segment


def test_mixtures_have_the_papers_form_and_sum_to_one(radio_pack):
    models = radio_pack.models.language
    assert models.generic_weights[1] == pytest.approx(models.generic_weights[2])
    assert models.role_weights[0, 1] > models.role_weights[0, 2]
    assert models.role_weights[1, 2] > models.role_weights[1, 1]
    words = [word for word in models.generic.vocabulary.words if word not in ("<s>", "</s>")]
    for mixture in (models.generic, *models.by_role):
        after_squawk = mixture.log_probabilities([["squawk", word] for word in words])[1::3]
        end = mixture.log_probabilities([["squawk"]])[1]
        assert np.exp([*after_squawk, end]).sum() == pytest.approx(1, abs=1e-3)


def test_development_text_tunes_the_weights(call):
    conversations = [generate_radio_turns(str(seed), 100) for seed in range(4)]
    general = [[replace(turn, role={"a": "Pilot", "c": "controller"}[turn.speaker]) for turn in call]]
    assert train_pack("radio", conversations).models.language.generic_weights[0] < 0.2
    assert train_pack("radio", conversations, general).models.language.generic_weights[0] > 0.8
    with pytest.raises(FormatError, match="'ground'"):
        train_pack("radio", conversations, [[replace(call[0], role="ground")]])


@pytest.mark.parametrize("role_count", [2, 3, 12])
def test_any_role_count_trains_from_one_conversation(role_count):
    subjects = normalize("money doors paint music trains bread glass horses paper wires boats clocks")[:role_count]
    turns = [Segment("s", s, f"{start} {s}", role=s) for start in ("I do", "about", "more", "the") for s in subjects]
    pack = train_pack("trades", [turns])
    unseen = [Segment("t", f"speaker {index}", f"let me talk of {s}") for index, s in enumerate(subjects)]
    assert list(assign_roles(unseen, pack).roles) == assign_turn_roles(unseen, pack) == subjects


def test_a_large_corpus_uses_one_held_out_tenth(monkeypatch):
    conversations, unseen = (
        [generate_radio_turns(str(seed), 20) for seed in range(220)],
        generate_radio_turns("unseen", 200),
    )
    monkeypatch.setattr(training, "_SINGLE_FOLD_WORDS", 1000)
    ((train, held_out),) = training._create_folds(range(220), 5000)
    assert (sorted(train + held_out), len(held_out)) == (list(range(220)), 20)
    assert assign_turn_roles(unseen, train_pack("radio", conversations)) == [turn.role for turn in unseen]


def test_a_pack_trains_from_two_turns():
    pack = train_pack(
        "tiny", [[Segment("s", "x", "order in court", role="judge"), Segment("s", "y", "not guilty", role="accused")]]
    )
    assert assign_turn_roles([Segment("t", "", "not guilty"), Segment("t", "", "order")], pack) == ["accused", "judge"]


def test_consultations_are_learned(corpora):
    pack, test = (
        train_pack("primock", load_conversations("text/primock57/train")),
        load_conversations("text/primock57/dev"),
    )
    assert sum(count_role_errors(turns, assign_roles(turns, pack).roles).wrong for turns in test) == 0
    assert np.mean([count_role_errors(turns, assign_turn_roles(turns, pack)).rate for turns in test]) < 0.03


def test_a_saved_pack_assigns_the_same_roles(radio_pack, tmp_path):
    path, turns = tmp_path / "radio", generate_radio_turns("unseen", 80)
    save_pack(radio_pack, path)
    assert assign_roles(turns, load_pack(path)) == assign_roles(turns, radio_pack)


def test_a_saved_pack_has_numeric_arrays_and_stable_header_keys(radio_pack, tmp_path):
    save_pack(radio_pack, path := tmp_path / "radio.pack")
    with np.load(path, allow_pickle=True) as archive:  # so that an object array reaches the assertion
        assert {archive[name].dtype.kind for name in archive} <= set("iuf")
        header = json.loads(archive["header"].tobytes())
    assert header.keys() == {"format", "version", "name", "roles", "description", "sharing", "patience"}


class MarkerFilePickle:
    """Creates `path` when unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_loading_a_pack_never_unpickles(radio_pack, tmp_path):
    path, marker = tmp_path / "radio.pack", tmp_path / "unpickled"
    save_pack(radio_pack, path)
    arrays = dict(read_arrays(path.read_bytes()), header=np.array([MarkerFilePickle(marker)], object))
    with path.open("wb") as file:
        np.savez(file, **arrays)
    with pytest.raises(FormatError, match="not a role pack"):
        load_pack(path)
    assert not marker.exists()
    with np.load(path, allow_pickle=True) as archive:  # positive control
        archive["header"]
    assert marker.exists()


def test_invalid_packs_are_rejected(radio_pack, tmp_path):
    path = tmp_path / "a.pack"
    with pytest.raises(UsageError, match="service, clinical, meeting"):
        load_pack(path)
    save_pack(radio_pack, path)
    content, arrays = path.read_bytes(), dict(read_arrays(path.read_bytes()))
    for corrupt in (b"", b"text", content[:-50], content[:500] + bytes(100) + content[600:]):
        path.write_bytes(corrupt)
        with pytest.raises(FormatError, match=r"a\.pack: not a role pack"):
            load_pack(path)
    for name in arrays.keys() - {"header"}:
        for corrupt in (arrays[name][:-1], np.full(arrays[name].shape, np.nan)):
            if not name.endswith("words"):
                write_arrays(arrays | {name: corrupt}, path)
                with pytest.raises(FormatError, match="not a role pack"):
                    load_pack(path)
    header = json.loads(arrays["header"].tobytes()) | {"version": 99}
    write_arrays(arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}, path)
    with pytest.raises(FormatError, match="version 99; upgrade"):
        load_pack(path)


def test_built_in_packs_are_small_and_credited():
    assert sum(path.stat().st_size for path in (*DATA_DIRECTORY.iterdir(), BACKGROUND_MODEL_PATH)) < 15e6
    assert all("CC BY 4.0" in load_pack(name).description for name in BUILT_IN_PACKS)
