"""Recognition of an utterance after its context: complete for finals, and provisional for partials."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.asr import FRAME_SECONDS, AsrModel, LowerOutput, SearchOptions
from rolecall.diarization.frames import to_timeline
from rolecall.language.identification import identify_language
from rolecall.language.words import normalize_word
from rolecall.lattice import Lattice, best_words
from rolecall.live.clips import FrameClip
from rolecall.live.conversation import LiveConversation
from rolecall.live.speakers import DiarizedWindow, SpeakerRun
from rolecall.personalization.training_text import is_english
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.options import SCRIPTS
from rolecall.pipeline.recognition import RecognitionConfig, recognize_windows
from rolecall.pipeline.turns import remove_overlaps
from rolecall.transcript import Word
from rolecall.utils.arrays import Floats
from rolecall.utils.spill import SpillFile
from rolecall.vocabulary import respell_terms

_MAX_DRIFT_SECONDS = 0.6
"""Between the times of one word in two decodings."""


@dataclass(frozen=True, slots=True)
class DecodingConfig:
    language_words: int = 60
    """The conversation's language is detected from this many of its latest words."""
    max_short_seconds: float = 3.0
    """An utterance up to this length is decoded in the conversation's language. A longer one shows its own."""
    partial_beam_threshold: float = 2.0
    """A partial needs no lattice, so its search is nearly greedy."""
    partial_context_frames: int = 12
    partial_tail_seconds: float = 2.0
    """The next partial keeps the words that end this long before the end of the audio."""
    max_partial_frames: int = 75
    """A partial that would need a longer window is dropped, since it would delay the final."""


class UtteranceDecoder:
    def __init__(
        self, model: AsrModel, pipeline: PipelineConfig, conversation: LiveConversation, config: DecodingConfig
    ) -> None:
        self.language = pipeline.options.language
        self._model, self._pipeline, self._conversation, self._config = model, pipeline, conversation, config
        self._recent_words: deque[str] = deque(maxlen=config.language_words)
        self._last_words: dict[int, Word] = {}
        """Each channel's latest final word."""

    def decode_final(self, window: DiarizedWindow) -> list[tuple[SpeakerRun, tuple[Word, ...]]]:
        """Return the runs of `window` that have words. Each speaker is decoded after their own context alone."""
        channel, results = window.clip.channel, dict[SpeakerRun, list[Word]]()
        for speaker in dict.fromkeys(run.speaker for run, _ in window.runs):
            rows = np.r_[*(span for run, span in (*window.context, *window.runs) if run.speaker == speaker)]
            clips = {run: window.clip[span] for run, span in window.runs if run.speaker == speaker}
            is_short = FRAME_SECONDS * sum(map(len, clips.values())) <= self._config.max_short_seconds
            lattice = self._recognize(window.clip[rows], window.intermediate[rows], speaker, SearchOptions(), is_short)
            words = best_words(self._conversation.rescore_lattice(lattice))
            for run, clip in clips.items():
                results[run] = select_new_words(words, clip.start, clip.end, self._last_words.get(channel))
        turns = []
        for run in (run for run, _ in window.runs if results[run]):
            self._last_words[channel] = results[run][-1]
            self._recent_words.extend(word.text for word in results[run])
            terms = self._conversation.identifier.get_models(run.speaker).terms
            turns.append((run, respell_terms(remove_overlaps(results[run]), terms, english=is_english(self.language))))
        self.language = self._pipeline.options.language or identify_language(list(self._recent_words), SCRIPTS)
        return turns

    def decode_partial(
        self, utterance: FrameClip, context: tuple[SpeakerRun, FrameClip] | None, previous: Sequence[Word]
    ) -> list[Word] | None:
        """Extend the `previous` partial to the end of `utterance`. Return None if that would take too long."""
        config, clip, speaker = self._config, utterance, 0
        tail_start = previous[-1].end - config.partial_tail_seconds if previous else 0.0
        kept = [word for word in previous if word.end <= tail_start]
        start = previous[len(kept)].start if kept else utterance.start
        if context is not None:
            run, earlier = context
            clip, speaker = FrameClip.concatenate([earlier[earlier.frames < clip.frames[0]], clip]), run.speaker
        first_row = int(np.searchsorted(clip.frames, round(start / FRAME_SECONDS)))
        clip = clip[max(first_row - config.partial_context_frames, 0) :]
        if len(clip) > config.max_partial_frames:
            return None
        intermediate = self._model.encode_samples(clip.to_window().samples)
        search = SearchOptions(beam_threshold=config.partial_beam_threshold)
        lattice = self._recognize(clip, intermediate, speaker, search, is_short=True)
        last_word = kept[-1] if kept else self._last_words.get(clip.channel)
        return kept + select_new_words(best_words(lattice), start, utterance.end, last_word)

    def _recognize(
        self, clip: FrameClip, intermediate: Floats, speaker: int, search: SearchOptions, is_short: bool
    ) -> Lattice:
        language = self.language if is_short else self._pipeline.options.language
        config = RecognitionConfig(
            search=search, language=language, domain_models=self._pipeline.role_config.domain_models
        )
        conditioning = self._conversation.identifier.get_models(speaker).build_conditioning(self._model)
        with SpillFile() as spill:
            spilled = spill.put(intermediate.astype(np.float16))
            window = LowerOutput(clip.channel, to_timeline(clip.frames), spilled, conditioning=conditioning)
            (decoded,), _ = recognize_windows(self._model, [window], spill, config)
        return decoded.lattice


def select_new_words(words: Sequence[Word], start: float, end: float, last_word: Word | None) -> list[Word]:
    """Return the `words` whose midpoints are in [start, end), with rounded numbers.

    Two decodings may time a word at the seam differently. If `last_word`, the latest one emitted, occurs next to the
    seam, the new words begin directly after it, so that none is doubled or lost.
    """
    midpoints = [(word.start + word.end) / 2 for word in words]
    first, stop = (sum(midpoint < time for midpoint in midpoints) for time in (start, end))
    if last_word is not None:
        matches = (
            index
            for index in (first - 1, first, first - 2)
            if 0 <= index < stop
            and normalize_word(words[index].text) == normalize_word(last_word.text)
            and abs(words[index].start - last_word.start) <= _MAX_DRIFT_SECONDS
        )
        first = next(matches, first - 1) + 1
    selected = []
    for word in words[first:stop]:
        word_start = max(word.start, start)
        times = {"start": round(word_start, 3), "end": round(max(word.end, word_start + FRAME_SECONDS / 2), 3)}
        selected.append(Word(word.text, **times, confidence=round(word.confidence, 3), alternatives=word.alternatives))
    return selected
