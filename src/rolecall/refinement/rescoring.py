"""Decoding the teacher's pseudo-labels with the pipeline's stages: terms, acoustic adaptation and LM rescoring."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from rolecall.asr import SearchOptions
from rolecall.asr.utterance import Utterance
from rolecall.lattice import Lattice, get_best_path_words
from rolecall.library import Library
from rolecall.personalization.adaptation import adapt_speakers
from rolecall.personalization.adapted_lm import build_speaker_lms
from rolecall.personalization.clips import Clip
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.personalization.training_text import is_english
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.options import FilePath, Options
from rolecall.pipeline.recognition import RecognitionConfig
from rolecall.refinement.decoding import ClipDecoder
from rolecall.roles import BUILT_IN_PACKS, Pack, assign_roles
from rolecall.roles.pack import load_built_in_pack
from rolecall.transcript import Segment
from rolecall.utils.arrays import Floats
from rolecall.utils.spill import SpillFile


class PseudoLabelRescorer:
    """`roles` and `vocabulary` are as for a transcription. No recording is rescored with its own pseudo-labels."""

    def __init__(
        self, library: Library, roles: FilePath = "auto", vocabulary: FilePath | Sequence[str] | None = None
    ) -> None:
        self._config = PipelineConfig.load(Options(library=library.directory, roles=roles, vocabulary=vocabulary), "")
        self._library = library

    def decode_lattices(
        self, decoder: ClipDecoder, clips: Sequence[Clip], features: Sequence[Floats], *, use_stored_statistics: bool
    ) -> list[Lattice]:
        """Return a lattice for each clip, decoded from its (time, MEL_COUNT) entry in `features`.

        `use_stored_statistics` says that the library's statistics were accumulated with the adapter of `decoder`.
        """
        by_voice = defaultdict(list)
        for index, clip in enumerate(clips):
            by_voice[clip.reference.voice, clip.language].append(index)
        lattices: dict[int, Lattice] = {}
        for indices in by_voice.values():
            voice_clips, voice_features = [clips[i] for i in indices], [features[i] for i in indices]
            decoded = self._decode_voice(decoder, voice_clips, voice_features, use_stored_statistics)
            lattices |= zip(indices, decoded, strict=True)
        return [lattices[index] for index in range(len(clips))]

    def _decode_voice(
        self, decoder: ClipDecoder, clips: list[Clip], features: list[Floats], use_stored_statistics: bool
    ) -> list[Lattice]:
        digests, language = [clip.reference.recording for clip in clips], clips[0].language
        models = {digest: self._load_models(clips[0].reference.voice, digest) for digest in dict.fromkeys(digests)}
        if not use_stored_statistics:
            models = {digest: replace(speaker_models, statistics=None) for digest, speaker_models in models.items()}
        search = SearchOptions(
            biasing_trie=models[digests[0]].terms.get_biasing_trie(decoder.recognizer.tokenizer.pieces)
        )
        config = RecognitionConfig(search, domain_models=self._config.role_config.domain_models)
        with SpillFile() as spill:
            utterances = [  # recordings without statistics share one label, and so adapt to each other
                Utterance(
                    digest if models[digest].statistics else "", 0.0, window.end, window.encoder_output, window.lattice
                )
                for digest, window in zip(digests, decoder.decode_clips(clips, spill, features, config), strict=True)
            ]
            by_label = {"": replace(models[digests[0]], statistics=None), **models}
            utterances = adapt_speakers(decoder.recognizer, utterances, by_label, language)
        if not is_english(language):
            return [utterance.lattice for utterance in utterances]
        by_recording = defaultdict(list)
        for digest, utterance in zip(digests, utterances, strict=True):
            by_recording[digest].append(utterance.lattice)
        rescored = {digest: iter(self._rescore(digest, models[digest], by_recording[digest])) for digest in models}
        return [next(rescored[digest]) for digest in digests]

    def _load_models(self, voice_id: int, excluded_digest: str) -> SpeakerModels:
        models = SpeakerModels(self._config.terms).with_evidence(self._library, voice_id)
        profile = self._library.load_profile(voice_id, excluded_digest)
        return models.with_profile(profile) if profile else models

    def _rescore(self, digest: str, models: SpeakerModels, lattices: list[Lattice]) -> Sequence[Lattice]:
        turns = [Segment("", "", " ".join(get_best_path_words(lattice))) for lattice in lattices]
        texts = {"": models.training_text} if models.uses_language else {}
        speaker_lms = build_speaker_lms(self._config.corpus_lms, digest, turns, texts)
        pack = self._select_pack(models.role_counts)
        return assign_roles(turns, pack, lattices, past={"": models.role_counts}, extras=speaker_lms).lattices

    def _select_pack(self, role_counts: Mapping[str, int]) -> Pack | None:
        """One side of a conversation does not show its domain, so "auto" uses the voice's most frequent role."""
        if not self._config.role_config.is_automatic or not role_counts:
            return self._config.role_config.named_pack
        role = max(sorted(role_counts), key=role_counts.__getitem__)
        packs = map(load_built_in_pack, BUILT_IN_PACKS)
        return next((pack for pack in packs if pack.find_role(role) is not None), None)
