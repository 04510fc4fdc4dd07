"""Acoustic adaptation of each speaker's lattices."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from rolecall.adaptation import adapt
from rolecall.asr import AsrModel
from rolecall.asr.utterance import Utterance
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.personalization.training_text import is_english


def adapt_speakers(
    model: AsrModel,
    utterances: Sequence[Utterance],
    models: Mapping[str, SpeakerModels],
    language: str | None = None,
) -> list[Utterance]:
    """Rescore `utterances`, each for its speaker's speech among them and in their `models`. The order is kept."""
    if not is_english(language):
        return list(utterances)
    by_speaker = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker].append(utterance)
    adapted = {speaker: iter(_adapt_speaker(model, speech, models[speaker])) for speaker, speech in by_speaker.items()}
    return [next(adapted[utterance.speaker]) for utterance in utterances]


def _adapt_speaker(model: AsrModel, speech: list[Utterance], models: SpeakerModels) -> list[Utterance]:
    return adapt(model, speech, models.statistics, models.min_acoustic_weight) if models.uses_acoustics else speech
