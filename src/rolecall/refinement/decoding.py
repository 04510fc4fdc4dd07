"""Decoding clips from their features, with a given adapter."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rolecall.asr import Adapter, Conditioning, DecodedWindow, ParakeetModel
from rolecall.asr.parakeet.features import Spectrogram
from rolecall.personalization.clips import Clip
from rolecall.pipeline.recognition import RecognitionConfig, recognize_windows
from rolecall.utils.arrays import Floats
from rolecall.utils.spill import SpillFile


@dataclass(frozen=True, slots=True)
class ClipDecoder:
    recognizer: ParakeetModel
    adapter: Adapter

    def decode_clips(
        self,
        clips: Sequence[Clip],
        spill: SpillFile,
        features: Sequence[Floats] | None = None,
        config: RecognitionConfig | None = None,
    ) -> list[DecodedWindow]:
        """Decode each clip in its own language, as a window that starts at time 0. `features` replace the clips'."""
        indices_by_language = defaultdict(list)
        for index, clip in enumerate(clips):
            indices_by_language[clip.language].append(index)
        conditioning = Conditioning(self.adapter)
        decoded: dict[int, DecodedWindow] = {}
        for language, indices in indices_by_language.items():
            spectrograms = (Spectrogram(features[index] if features else clips[index].features) for index in indices)
            lower_outputs = self.recognizer.encode_lower(spectrograms, spill)
            windows = [replace(window, conditioning=conditioning) for window in lower_outputs]
            language_config = replace(config or RecognitionConfig(), language=language)
            decoded |= zip(indices, recognize_windows(self.recognizer, windows, spill, language_config)[0], strict=True)
        return [decoded[index] for index in range(len(clips))]
