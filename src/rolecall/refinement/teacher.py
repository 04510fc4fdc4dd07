"""The teacher: a clip's label is its reference if it has one, and otherwise a vote among several hypotheses."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rapidfuzz.distance import Levenshtein

from rolecall.language.words import normalize
from rolecall.personalization.clips import Clip
from rolecall.refinement import labels
from rolecall.refinement.augmentation import Augmentation
from rolecall.refinement.decoding import ClipDecoder
from rolecall.refinement.rescoring import PseudoLabelRescorer
from rolecall.refinement.targets import Target
from rolecall.refinement.voting import (
    TokenizedWord,
    combine_hypotheses,
    compute_mean_confidences,
    extract_tokenized_words,
)
from rolecall.utils.spill import SpillFile

TEACHER_AUGMENTATIONS = (Augmentation(), Augmentation(vtlp_factor=1.1), Augmentation(speed_factor=1.15))
_MIN_PSEUDO_LABEL_ERROR_RATE, _MIN_REFERENCE_ERROR_RATE = 0.03, 0.01
"""Below these estimated error rates, fine-tuning has too little to gain."""


@dataclass(slots=True, eq=False)
class LabeledClip:
    clip: Clip
    reference_target: Target | None = None
    hypotheses: list[list[TokenizedWord]] = field(default_factory=list)
    best_augmentation: Augmentation = TEACHER_AUGMENTATIONS[0]
    """The one that was decoded with the highest mean confidence."""

    @property
    def target(self) -> Target | None:
        return self.reference_target or labels.build_pseudo_label_target(combine_hypotheses(self.hypotheses))


def label_clips(decoder: ClipDecoder, rescorer: PseudoLabelRescorer, clips: Sequence[Clip]) -> list[LabeledClip]:
    """`decoder` has the voice's active adapter. A clip whose transcript cannot be aligned gets a pseudo-label."""
    examples = [LabeledClip(clip) for clip in clips]
    supervised = [example for example in examples if example.clip.text]
    with SpillFile() as spill:
        windows = decoder.decode_clips([example.clip for example in supervised], spill)
        for example, window in zip(supervised, windows, strict=True):
            example.reference_target = labels.build_reference_target(decoder.recognizer, window, example.clip.text)
            example.hypotheses = [extract_tokenized_words(window.lattice)]
    unsupervised = [example for example in examples if example.reference_target is None]
    by_augmentation = [
        _decode_hypotheses(
            decoder, rescorer, unsupervised, [augmentation] * len(unsupervised), use_stored_statistics=True
        )
        for augmentation in TEACHER_AUGMENTATIONS
    ]
    for example, *hypotheses in zip(unsupervised, *by_augmentation, strict=True):
        example.hypotheses = hypotheses
        example.best_augmentation = TEACHER_AUGMENTATIONS[compute_mean_confidences(hypotheses).argmax()]
    return examples


def update_pseudo_labels(decoder: ClipDecoder, rescorer: PseudoLabelRescorer, examples: Sequence[LabeledClip]) -> None:
    """Redecode each pseudo-labelled clip with its best augmentation, replacing its least confident hypothesis."""
    unsupervised = [example for example in examples if example.reference_target is None]
    new_hypotheses = _decode_hypotheses(
        decoder,
        rescorer,
        unsupervised,
        [example.best_augmentation for example in unsupervised],
        use_stored_statistics=False,
    )
    for example, hypothesis in zip(unsupervised, new_hypotheses, strict=True):
        del example.hypotheses[compute_mean_confidences(example.hypotheses).argmin()]
        example.hypotheses.insert(0, hypothesis)


def _decode_hypotheses(
    decoder: ClipDecoder,
    rescorer: PseudoLabelRescorer,
    examples: Sequence[LabeledClip],
    augmentations: Sequence[Augmentation],
    *,
    use_stored_statistics: bool,
) -> list[list[TokenizedWord]]:
    clips = [example.clip for example in examples]
    features = [augmentation.apply(clip.features) for clip, augmentation in zip(clips, augmentations, strict=True)]
    lattices = rescorer.decode_lattices(decoder, clips, features, use_stored_statistics=use_stored_statistics)
    return [
        extract_tokenized_words(lattice, augmentation.speed_factor)
        for lattice, augmentation in zip(lattices, augmentations, strict=True)
    ]


def sum_example_seconds(examples: Sequence[LabeledClip]) -> float:
    return sum(example.clip.seconds for example in examples)


def is_already_accurate(examples: Sequence[LabeledClip]) -> bool:
    unsupervised, supervised = (
        [example for example in examples if bool(example.reference_target) == has_reference]
        for has_reference in (False, True)
    )
    return (
        estimate_error_rate(unsupervised) < _MIN_PSEUDO_LABEL_ERROR_RATE
        and estimate_error_rate(supervised) < _MIN_REFERENCE_ERROR_RATE
    )


def estimate_error_rate(examples: Sequence[LabeledClip]) -> float:
    """Return the WER, using 1 - vote confidence as a word's error where there is no reference."""
    error_count, word_count = 0.0, 0
    for example in examples:
        combined = combine_hypotheses(example.hypotheses)
        if example.reference_target:
            reference = normalize(example.clip.text)
            error_count += Levenshtein.distance(reference, [part for word in combined for part in word.form])
            word_count += len(reference)
        else:
            error_count += sum(1 - word.confidence for word in combined)
            word_count += len(combined)
    return error_count / max(word_count, 1)
