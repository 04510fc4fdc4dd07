"""The stored models that are applied to one speaker's speech."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from rolecall.adaptation import Statistics
from rolecall.asr import AsrModel, Conditioning
from rolecall.library import Library
from rolecall.library.records import SpeakerProfile
from rolecall.personalization.adapters import NO_ADAPTER, StoredAdapter
from rolecall.vocabulary import TermList

VALIDATED_ACOUSTIC_WEIGHT = 0.5
"""The minimum weight of acoustic adaptation once corrected recordings show that it helps."""
_MIN_REFERENCE_WORDS = 300
"""A voice with fewer corrected words is judged by the whole library's."""
_MIN_HARM_ERRORS, _MIN_GAIN_ERRORS = 2, 3
"""Smaller differences from the baseline are treated as chance."""


@dataclass(frozen=True, slots=True)
class SpeakerModels:
    """The defaults describe an unknown speaker."""

    terms: TermList
    """The shared terms and the speaker's own. These may be names, so they never reach another speaker."""
    adapter: StoredAdapter = NO_ADAPTER
    statistics: Statistics | None = None
    training_text: str = ""
    role_counts: Mapping[str, int] = field(default_factory=dict)
    uses_language: bool = True
    """Whether the learned language models apply."""
    uses_acoustics: bool = True
    min_acoustic_weight: float = 0.0

    def with_evidence(self, library: Library, voice_id: int | None) -> SpeakerModels:
        """Return a copy without the kinds of adaptation that added errors on corrected recordings."""
        trials = library.sum_trials(voice_id)
        has_own = voice_id is not None and trials.reference_word_count >= _MIN_REFERENCE_WORDS
        if voice_id is not None and not has_own:
            trials = library.sum_trials()
        acoustic_gain = trials.baseline_errors - trials.acoustic_errors
        return replace(
            self,
            uses_language=trials.language_errors - trials.baseline_errors < _MIN_HARM_ERRORS,
            uses_acoustics=-acoustic_gain < _MIN_HARM_ERRORS,
            min_acoustic_weight=VALIDATED_ACOUSTIC_WEIGHT if has_own and acoustic_gain >= _MIN_GAIN_ERRORS else 0.0,
        )

    def with_profile(self, profile: SpeakerProfile) -> SpeakerModels:
        """Return a copy that includes a voice's stored `profile`."""
        statistics = profile.adaptation_statistics
        return replace(
            self,
            terms=self.terms.with_terms([term for term in profile.terms if term not in self.terms.terms]),
            statistics=Statistics.from_bytes(statistics) if statistics else None,
            training_text=profile.text,
            role_counts=profile.role_counts,
        )

    def build_conditioning(self, model: AsrModel) -> Conditioning:
        """Return the adapter and the biasing trie with which `model` decodes the speaker's windows."""
        return Conditioning(self.adapter.parameters, self.terms.get_biasing_trie(model.tokenizer.pieces))
