"""Learning from a reviewed transcript."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rolecall.audio import AudioSource
from rolecall.audio.timeline import Interval
from rolecall.library import Library, Supervision, names
from rolecall.personalization.clean_speech import exclude_intervals, list_masked_intervals, list_overlap_intervals
from rolecall.personalization.lessons import EnrollmentTarget
from rolecall.personalization.training_text import MIN_CONFIDENCE
from rolecall.pipeline.options import FilePath
from rolecall.pipeline.transcriber import Transcriber
from rolecall.pipeline.window_sources import encode_speaker_intervals
from rolecall.teaching.contributions import open_builder
from rolecall.transcript import BACKGROUND, Segment, Transcript, Turn, Word
from rolecall.utils.intervals import merge_intervals


def correct(transcriber: Transcriber, library: Library | FilePath, audio: AudioSource, transcript: Transcript) -> None:
    """Replace everything that `library` learned from `audio` by what it learns from the reviewed `transcript`.

    A named speaker updates the voice of that name, which is created if necessary and absorbs the unnamed voice that
    the speaker was stored as. Uncertain, masked and overlapped words are excluded, so give typed words confidence 1.
    """
    contributions = []
    with open_builder(transcriber, library, audio, transcriber.options.keep_features) as builder:
        unnamed_voices = builder.library.find_unnamed_voices(builder.context.recording.digest)
        for target in _select_targets(transcript, unnamed_voices):
            turns = [turn for turn in transcript.turns if turn.speaker in target.speakers and turn.words]
            other_turns = [turn for turn in transcript.turns if turn.speaker not in (*target.speakers, BACKGROUND)]
            excluded = merge_intervals(list_overlap_intervals(other_turns) + list_masked_intervals(transcript))
            if segments := [segment for turn in turns for segment in _iter_reliable_segments(turn, excluded)]:
                intervals: dict[tuple[str, int], list[Interval]] = defaultdict(list)
                for turn in turns:
                    intervals["", turn.channel] += turn.intervals
                windows = encode_speaker_intervals(builder.context, intervals).windows
                speech = exclude_intervals(builder.recognize(target.voice, windows, transcript.language)[0], excluded)
                contributions.append(builder.build_supervised(target, speech, transcript, segments))
        with_speech = [contribution for contribution in contributions if contribution.embedding[-1]]
        builder.store(transcript.name, with_speech, is_complete=True)


def _select_targets(transcript: Transcript, unnamed_voices: Mapping[str, int]) -> list[EnrollmentTarget]:
    """Return the named speakers, and those that are stored in `unnamed_voices` and still have no name."""
    labels_by_name = defaultdict(list)
    for speaker in dict.fromkeys(turn.speaker for turn in transcript.turns):
        if speaker in unnamed_voices or not names.is_anonymous(speaker):
            labels_by_name[names.normalize_name(speaker)].append(speaker)
    return [
        EnrollmentTarget(unnamed_voices.get(labels[0]) or names.validate_name(labels[0]), labels, Supervision.CORRECTED)
        for labels in labels_by_name.values()
    ]


def _iter_reliable_segments(turn: Turn, excluded: Sequence[Interval]) -> Iterator[Segment]:
    """Yield the turn's runs of confident words outside the sorted, disjoint `excluded` intervals."""
    edges = [time for interval in excluded for time in interval]

    def is_reliable(word: Word) -> bool:
        return word.confidence >= MIN_CONFIDENCE and bisect(edges, (word.start + word.end) / 2) % 2 == 0

    for is_kept, group in groupby(turn.words, is_reliable):
        if is_kept:
            words = list(group)
            yield Segment("", turn.speaker, " ".join(word.text for word in words), words[0].start, words[-1].end)
