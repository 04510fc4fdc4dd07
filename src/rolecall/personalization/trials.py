"""Measuring each kind of adaptation on a recording that it has not learned from."""

from collections.abc import Iterable, Sequence

from rolecall.adaptation import adapt
from rolecall.asr import AsrModel
from rolecall.asr.utterance import Utterance
from rolecall.language.corpus_lm import CorpusLm
from rolecall.lattice import Lattice, get_best_path_words
from rolecall.library.records import Trial
from rolecall.personalization.adapted_lm import build_speaker_lms
from rolecall.personalization.speaker_models import VALIDATED_ACOUSTIC_WEIGHT, SpeakerModels
from rolecall.roles.rescoring import rescore_turns
from rolecall.scoring import word_errors
from rolecall.transcript import Segment


def run_unsupervised_trial(speech: Sequence[Utterance], models: SpeakerModels, corpus_lms: Sequence[CorpusLm]) -> Trial:
    """Count the words of one voice's `speech` that its language models change."""
    baseline = _join_words(utterance.lattice for utterance in speech)
    rescored = _join_words(_rescore_language(speech, models, corpus_lms)) if models.uses_language else baseline
    changes = word_errors(baseline, rescored)
    return Trial(word_count=changes.length, changed_count=changes.errors)


def run_supervised_trial(
    model: AsrModel, speech: Sequence[Utterance], reference: str, models: SpeakerModels, corpus_lms: Sequence[CorpusLm]
) -> Trial:
    """Count the word errors in `speech` with each kind alone, even a disabled one, so that it can be enabled again."""

    def count_errors(lattices: Iterable[Lattice]) -> int:
        return word_errors(reference, _join_words(lattices)).errors

    adapted = adapt(model, speech, models.statistics, VALIDATED_ACOUSTIC_WEIGHT)
    return Trial(
        reference_word_count=word_errors(reference, "").length,
        baseline_errors=count_errors(utterance.lattice for utterance in speech),
        language_errors=count_errors(_rescore_language(speech, models, corpus_lms)),
        acoustic_errors=count_errors(utterance.lattice for utterance in adapted),
    )


def _rescore_language(
    speech: Sequence[Utterance], models: SpeakerModels, corpus_lms: Sequence[CorpusLm]
) -> list[Lattice]:
    lattices = [utterance.lattice for utterance in speech]
    turns = [Segment("", "", " ".join(get_best_path_words(lattice))) for lattice in lattices]
    return rescore_turns(lattices, None, build_speaker_lms(corpus_lms, "", turns, {"": models.training_text})[""])


def _join_words(lattices: Iterable[Lattice]) -> str:
    return " ".join(word for lattice in lattices for word in get_best_path_words(lattice))
