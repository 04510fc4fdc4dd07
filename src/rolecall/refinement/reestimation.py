"""Re-estimating the MLLR and MAP statistics, which a change of adapter invalidates."""

from collections import Counter
from collections.abc import Callable, Sequence

from rolecall.adaptation import Statistics, accumulate, accumulate_corrected
from rolecall.asr import DecodedWindow, ParakeetModel
from rolecall.errors import FormatError
from rolecall.library import Library
from rolecall.personalization.adapters import get_adapter_id, load_adapter
from rolecall.personalization.clips import Clip
from rolecall.personalization.training_text import is_english
from rolecall.refinement.dataset import load_clip_chunks, sum_clip_seconds
from rolecall.refinement.decoding import ClipDecoder
from rolecall.utils.spill import SpillFile

MAX_SECONDS_PER_VOICE = 300.0
"""The statistics gain little from more."""


def reestimate_statistics(
    recognizer: ParakeetModel, library: Library, voice_id: int | None, has_time: Callable[[], bool]
) -> None:
    """Update one voice or, for None, all voices without their own adapter. Missing recordings are skipped."""
    refinements, adapter = library.refinements, load_adapter(library, voice_id)
    decoder = ClipDecoder(recognizer, adapter.parameters)
    seconds_by_voice: Counter[int] = Counter()
    for reference in refinements.list_references(voice_id):
        if get_adapter_id(library, reference.voice) != adapter.id or not is_english(reference.excerpt.language):
            continue
        statistics = []
        chunks = load_clip_chunks([reference], refinements, lambda _: None)
        while (
            seconds_by_voice[reference.voice] < MAX_SECONDS_PER_VOICE and has_time() and (clips := next(chunks, None))
        ):
            statistics += _accumulate_clips(decoder, clips)
            seconds_by_voice[reference.voice] += round(sum_clip_seconds(clips))
        if statistics:
            refinements.add_adaptation_statistics(reference, sum(statistics[1:], statistics[0]).to_bytes(), adapter.id)


def _accumulate_clips(decoder: ClipDecoder, clips: Sequence[Clip]) -> list[Statistics]:
    with SpillFile() as spill:
        windows = decoder.decode_clips(clips, spill)
        return [
            _accumulate_clip(decoder.recognizer, window, clip.text) for window, clip in zip(windows, clips, strict=True)
        ]


def _accumulate_clip(recognizer: ParakeetModel, window: DecodedWindow, text: str) -> Statistics:
    try:
        return accumulate_corrected(recognizer, [window], text) if text else accumulate(recognizer, [window])
    except FormatError:
        return accumulate(recognizer, [window])
