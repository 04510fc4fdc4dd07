"""The language that speakers share: its privacy rules, its weight for one speaker, and its part in the search."""

import numpy as np
import pytest

from corpora import loaders
from rolecall import Segment, Transcript
from rolecall.diarization import SpeakerEmbedding
from rolecall.diarization.embedding import load_packaged_model
from rolecall.language.automaton import follow_label
from rolecall.language.corpus_lm import SpeakerText, build_corpus_lm, train_gapped_lm
from rolecall.lattice import Arc, from_arcs, get_best_path_words
from rolecall.personalization.adapted_lm import build_speaker_lms
from rolecall.personalization.collection import Collection
from rolecall.personalization.keywords import MAX_BOOST_NATS, build_keyword_scorer
from rolecall.roles.rescoring import rescore_turns
from rolecall.teaching import build_untimed_turns

SCRIPT = "hello this is harper valley national bank my name is <gap> how can i help you today\nmy number is <gap>"
SCRIPT_LM = build_corpus_lm([SpeakerText(voice, str(voice), SCRIPT) for voice in range(10)])


def rescore_text(text, penalty):
    """Rescore "a b/c" with SCRIPT_LM. The alternative after a slash, which may be empty, costs `penalty` nats."""
    slots = [slot.split("/") for slot in text.split()]
    arcs = [
        Arc(index, index + 1, word or None, index, index + 1, -penalty * rank, 0.0)
        for index, slot in enumerate(slots)
        for rank, word in enumerate(slot)
    ]
    turn = Segment("", "A", " ".join(slot[0] for slot in slots))
    extras = build_speaker_lms([SCRIPT_LM], "", [turn], {"A": ""})["A"]
    return " ".join(get_best_path_words(rescore_turns([from_arcs(arcs, 0, len(slots))], None, extras)[0]))


def make_transcript(text, language="en"):
    return Transcript("call", 60, build_untimed_turns([Segment("", "", text)], "Speaker 1"), (), language)


def make_embeddings(voice):
    model = load_packaged_model()
    statistics = np.append(np.random.default_rng(voice).normal(size=model.size), 30).astype(np.float32)
    return {"Speaker 1": SpeakerEmbedding(model.identity, statistics)}


def test_every_shared_ngram_has_three_voices_and_three_recordings():
    rng = np.random.default_rng(0)
    texts = [
        SpeakerText(rng.integers(5), str(rng.integers(6)), " ".join(f"w{rank}" for rank in rng.zipf(1.5, 80)))
        for _ in range(14)
    ]
    corpus_lm = build_corpus_lm(texts)
    for model in (corpus_lm.model, train_gapped_lm(corpus_lm.documents["0"].text, corpus_lm.model)):
        ngrams, words = [()], model.vocabulary.words
        for table in model.to_tables():
            ngrams = [(*ngrams[context], words[word]) for context, word in zip(table.context, table.word, strict=True)]
            assert len(ngrams) > 10
            for ngram in (ngram for ngram in ngrams if "<unk>" not in ngram):
                sources = [source for source in texts if f" {' '.join(ngram)} " in f" <s> {source.text} </s> "]
                assert len({source.voice for source in sources}) >= 3
                assert len({source.recording for source in sources}) >= 3
        scores = [model.log_probabilities([["w1", "w1", word]])[2] for word in words if word not in ("<s>", "</s>")]
        assert np.exp([*scores, model.log_probabilities([["w1", "w1"]])[2]]).sum() == pytest.approx(1, abs=1e-4)


def test_the_script_corrects_a_scripted_speaker_only():
    scripted = "Hello, this is Harbor/Harper Valley National Bank. How can I help you today?"
    assert "Harper" in rescore_text(scripted, 3)
    unscripted = "we sailed out early and this is harbor/harper seal country so the children watched from the deck"
    assert "harbor" in rescore_text(unscripted, 0.5)


def test_fillers_names_and_digits_are_not_deleted():
    text = (
        "Hello, uh/ this is Harper Valley National Bank. My name is Mary/ Ann/ Smith. My number is four/ four/ two/ six"
    )
    assert rescore_text(text, 0.5) == text.replace("/", "")


def test_a_keyword_is_not_duplicated():
    text = "Hello, this is Harper /harper Valley /Valley National Bank. How can I help you today?"
    assert rescore_text(text, 0.5).split() == [word for word in text.split() if "/" not in word]


def test_retrieval_favours_the_topic_of_the_call():
    topics = {"bank": "my debit card was lost", "clinic": "my sore throat is worse"}
    texts = [SpeakerText(n, f"{name}{n}", f"{line}\n" * 400) for name, line in topics.items() for n in range(5)]
    corpus_lm, turns = build_corpus_lm(texts), [Segment("", "A", topics["clinic"])]
    extras = build_speaker_lms([corpus_lm], "new", turns, {"A": ""}, retrieve_similar=True)["A"]
    retrieved_model, _ = max(extras, key=lambda extra: extra[1])
    sentences = [topics["clinic"].split()]
    assert retrieved_model.log_probabilities(sentences).sum() > corpus_lm.model.log_probabilities(sentences).sum() + 0.5


def test_a_collection_counts_voices_by_embedding_and_erases_a_removed_recording():
    collection, transcript = Collection(), make_transcript("Your xylophone is ready.")
    for number in range(8):
        collection.add(str(number), transcript, make_embeddings(number % 2))
    assert collection.build_lm() is None
    collection.add("third voice", transcript, make_embeddings(2))
    assert "xylophone" in collection.build_lm().model.vocabulary
    assert collection.build_lm("third voice") is None
    collection.remove("third voice")
    assert collection.build_lm() is None


def test_transcripts_without_embeddings_may_be_one_person_and_share_nothing():
    collection = Collection()
    for number in range(40):
        collection.add(str(number), make_transcript("Your xylophone is ready."))
    assert collection.build_lm() is None


@pytest.mark.parametrize(("language", "is_shared"), [("en", True), ("de", False)])
def test_only_english_is_shared(language, is_shared):
    collection = Collection()
    for number in range(3):
        collection.add(str(number), make_transcript("Your xylophone is ready.", language), make_embeddings(number))
    assert (collection.build_lm() is not None) == is_shared


def test_a_collection_evicts_its_oldest_text(monkeypatch):
    monkeypatch.setattr("rolecall.personalization.collection.MAX_CORPUS_WORDS", 48)
    collection = Collection()
    for number in range(24):
        collection.add(
            str(number),
            make_transcript(f"Your {'xylophone' if number < 12 else 'piano'} is ready."),
            make_embeddings(number % 3),
        )
    assert set(collection.build_lm().model.vocabulary.words) >= {"piano"}
    assert "xylophone" not in collection.build_lm().model.vocabulary


def test_only_a_complete_keyword_keeps_its_boost(recognizer):
    scorer = build_keyword_scorer(SCRIPT_LM.keywords, recognizer.tokenizer)

    def score_text(text):
        total, state = 0.0, scorer.start
        for token in recognizer.tokenizer.encode(text):
            score, state = follow_label(scorer, state, token)
            total += score
        return total

    assert score_text("it is Harper or harper too") == pytest.approx(2 * MAX_BOOST_NATS)
    assert score_text("it is Harbor or harp too") == pytest.approx(0)


def test_a_real_call_is_corrected_by_the_script(transcriber, corpora):
    samples = loaders.load_audio(loaders.get_audio_path("bank-calls", "8e1abbcd52ea412a"), "stereo")[0, : 15 * 16_000]
    draft = transcriber.create_draft(samples)
    assert "Harper" not in draft.transcript.text
    assert "Harper Valley" in transcriber.revise(draft, SCRIPT_LM).text
    assert "Harper Valley" in transcriber.transcribe(samples, corpus_lm=SCRIPT_LM).text
    assert transcriber.revise(draft, SCRIPT_LM, adapt=False) is draft.transcript
