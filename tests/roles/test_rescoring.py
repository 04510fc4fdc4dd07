from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from corpora.loaders import load_audio
from rolecall.asr import SearchOptions
from rolecall.asr.decoding.search import beam_search
from rolecall.language import train
from rolecall.language.words import normalize
from rolecall.lattice import Arc, from_arcs, get_best_path_words
from rolecall.roles import assign_roles, save_pack
from rolecall.roles.paper import compute_lattice_costs, paper_roles
from rolecall.roles.rescoring import BACKGROUND_SCALE, LM_SCALE, needs_domain_redecode
from rolecall.roles.scorer import SCORER_BEAM_EXTENSION, build_token_scorer, subtract_scorer
from rolecall.transcript import Segment

EXAMPLE_AUDIO = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"


def get_best_text(lattice):
    return " ".join(get_best_path_words(lattice))


def build_confusion_network(text):
    """Build a lattice from "a b/c": each alternative after a slash scores 0.5 nats below the previous one."""
    slots = [slot.split("/") for slot in text.split()]
    arcs = [
        Arc(index, index + 1, word, index, index + 1, -0.5 * rank, 0.0)
        for index, slot in enumerate(slots)
        for rank, word in enumerate(slot)
    ]
    return from_arcs(arcs, 0, len(slots))


def assign_with_lattices(texts, pack, **options):
    lattices = [build_confusion_network(text) for text in texts]
    turns = [Segment("s", f"speaker {index}", get_best_text(lattice)) for index, lattice in enumerate(lattices)]
    return assign_roles(turns, pack, lattices, **options)


def test_each_turn_is_rescored_with_its_role_model(radio_pack):
    assignment = assign_with_lattices(
        [
            "Shamrock two climbing/climb flight level one two three",
            "climb/climbing flight level one two three, Shamrock two.",
        ],
        radio_pack,
    )
    assert assignment.roles == ("controller", "pilot")
    assert [get_best_text(lattice) for lattice in assignment.lattices] == [
        "Shamrock two climb flight level one two three",
        "climbing flight level one two three, Shamrock two.",
    ]


def test_out_of_domain_text_is_not_rescored(radio_pack):
    for text in ("she was afraid that the fight/flight would wake the children", "das ist alles/alfa nicht so einfach"):
        assert get_best_text(assign_with_lattices([text], radio_pack).lattices[0]) == get_best_text(
            build_confusion_network(text)
        )
        assert not needs_domain_redecode(radio_pack.models.language, [build_confusion_network(text)])
    assert needs_domain_redecode(
        radio_pack.models.language, [build_confusion_network("turn left heading two five zero")]
    )


def test_extra_models_are_mixed_in_with_or_without_a_pack(service):
    extras = {"speaker 0": [(train([normalize("your Zyntra plan")] * 3), 0.3)]}
    for pack in (service, None):
        assignment = assign_with_lattices(["I see your center/Zyntra plan"] * 2, pack, extras=extras)
        assert [get_best_text(lattice).split()[3] for lattice in assignment.lattices] == ["Zyntra", "center"]


def test_the_papers_costs_match_brute_force(radio_pack):
    models, lattice = radio_pack.models.language, build_confusion_network("climb/climbing fright/flight level")
    paths = {"climb fright": 0, "climbing fright": -0.5, "climb flight": -0.5, "climbing flight": -1}
    sentences = [f"{path} level".split() for path in paths]
    background_scores = models.background.log_probabilities(sentences).reshape(4, -1).sum(axis=1)
    for model, cost in zip(models.by_role, compute_lattice_costs([lattice], models)[0], strict=True):
        role_scores = model.log_probabilities(sentences).reshape(4, -1).sum(axis=1)
        assert cost == pytest.approx(
            -role_scores[
                np.argmax(list(paths.values()) + LM_SCALE * role_scores - BACKGROUND_SCALE * background_scores)
            ],
            abs=1e-3,
        )
    turn = Segment("s", "x", get_best_text(lattice))
    assert paper_roles([turn], radio_pack, [lattice], by_speaker=True) == ["pilot"]


def test_token_scorer_favours_the_domain_and_can_be_subtracted(radio_pack, recognizer):
    scorer = build_token_scorer(radio_pack.models.language, recognizer.tokenizer)

    def build_token_lattice(text):
        tokens = np.array(recognizer.tokenizer.encode(text))
        return replace(build_confusion_network("word"), tokens=tokens, offsets=np.array([0, len(tokens)]))

    gains = [
        -subtract_scorer(build_token_lattice(text), scorer).language[0]
        for text in ("squawk niner", "squawk, niner.", "squash nice")
    ]
    assert gains[0] == pytest.approx(gains[1])
    assert gains[0] > 0 > gains[2]

    samples = load_audio(EXAMPLE_AUDIO)[:80_000]
    encoded = recognizer.run_upper_blocks(recognizer.encode_samples(samples))
    (lattice,) = beam_search(
        recognizer, [encoded], SearchOptions(scorer=scorer, scorer_threshold_offset=SCORER_BEAM_EXTENSION)
    )
    assert np.abs(lattice.language).max() > 1
    assert subtract_scorer(lattice, scorer).language == pytest.approx(0, abs=1e-3)


def test_a_mismatched_pack_does_not_change_the_words(radio_pack, transcriber, tmp_path):
    save_pack(radio_pack, tmp_path / "radio.pack")
    labelled = transcriber.transcribe(EXAMPLE_AUDIO, roles=tmp_path / "radio.pack")
    assert {speaker.role for speaker in labelled.speakers} == {"controller", "pilot"}
    assert labelled.text == transcriber.transcribe(EXAMPLE_AUDIO, roles="none").text
