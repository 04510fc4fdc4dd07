"""The Python API of live transcription."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import IO, Any, Self

from rolecall.asr import FRAME_SECONDS
from rolecall.audio import SAMPLE_RATE
from rolecall.errors import UsageError
from rolecall.live.clips import FrameClip
from rolecall.live.conversation import LiveConversation
from rolecall.live.decoding import DecodingConfig, UtteranceDecoder
from rolecall.live.endpointing import EndpointConfig, Endpointer
from rolecall.live.events import Endpoint, Event, Partial, SpeechStart
from rolecall.live.ingest import AudioIngest, AudioPiece
from rolecall.live.labels import align_speaker_labels
from rolecall.live.scheduling import PartialScheduler
from rolecall.live.speakers import SpeakerTracker, TrackingConfig
from rolecall.live.warm_up import warm_up_models
from rolecall.personalization.lessons import get_model_identities
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.transcriber import Transcriber
from rolecall.transcript import Transcript, Word

MIN_ENDPOINT_SECONDS, MAX_ENDPOINT_SECONDS = 0.2, 10.0
REDACTION_ENDPOINT_SECONDS = 1.5
"""With redaction the endpoint is at least this long, so that a value dictated with pauses is seen whole."""
_PARTIAL_STEP_FRAMES = 8
"""A partial needs this much audio, including the padding, that no earlier one has covered."""
_MAX_BATCH_SECONDS = 5


@dataclass(slots=True)
class _OpenUtterance:
    decoded_frame_count: int = 0
    words: list[Word] = field(default_factory=list)


class LiveStream:
    """Transcribes audio as it arrives. Use it from one thread at a time; streams in other threads run in parallel.

    Leaving a `with` block without `close` discards the audio, and does not update the library.

    Args:
        transcriber: Supplies the recogniser and the default options.
        sample_rate: Of the pushed audio, in Hz.
        channels: 1, or 2 for a call with one side on each channel.
        partials: Whether to emit `Partial` events. With the option `redact` there are none.
        endpoint_seconds: The pause that ends an utterance.
        name: The transcript's name.
        options: Replace the transcriber's own for this stream.
    """

    def __init__(
        self,
        transcriber: Transcriber,
        *,
        sample_rate: int = SAMPLE_RATE,
        channels: int = 1,
        partials: bool = True,
        endpoint_seconds: float = 0.5,
        name: str = "live",
        **options: Any,
    ) -> None:
        self.name, self._transcriber, self._options = name, transcriber, options
        config = _load_config(transcriber, options, channels, endpoint_seconds)
        if config.redaction is not None:
            partials, endpoint_seconds = False, max(endpoint_seconds, REDACTION_ENDPOINT_SECONDS)
        with ExitStack() as exit_stack:
            self._ingest = AudioIngest(sample_rate, channels, exit_stack)
            model = transcriber.recognizer.to_serial()
            if config.library:
                config.library.check_models(get_model_identities(model, config.embedding_model))
            warm_up_models(model, config)
            self._conversation = LiveConversation(config)
            self._exit_stack = exit_stack.pop_all()
        self._endpointer = Endpointer(channels, EndpointConfig(silence_frames=round(endpoint_seconds / FRAME_SECONDS)))
        self._tracker = SpeakerTracker(model, config, channels, TrackingConfig())
        self._decoder = UtteranceDecoder(model, config, self._conversation, DecodingConfig())
        self._scheduler, self._emits_partials = PartialScheduler(), partials
        self._open_utterances: dict[int, _OpenUtterance] = {}
        self._started_at = datetime.now().astimezone().isoformat(timespec="seconds")
        self._is_finished = self._is_in_block = False
        self._closed_transcript: Transcript | None = None

    def __enter__(self) -> Self:
        self._is_in_block = True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_finished = True
        self._exit_stack.close()

    @property
    def duration(self) -> float:
        """The seconds of audio pushed so far."""
        return self._ingest.seconds

    def push(self, audio: AudioPiece) -> list[Event]:
        """Add any amount of `audio`, and return the events that it causes. The call blocks while it decodes.

        `audio` is float or integer samples shaped (samples,) or (samples, channels), or bytes of interleaved 16-bit
        little-endian PCM, which may be split anywhere.
        """
        self._check_open()
        samples, events = self._ingest.parse_piece(audio), list[Event]()
        batch_length = _MAX_BATCH_SECONDS * self._ingest.sample_rate
        for start in range(0, len(samples), batch_length):
            batch = samples[start : start + batch_length]
            self._scheduler.record_audio(len(batch) / self._ingest.sample_rate)
            for block in self._ingest.append(batch):
                events += self._handle_utterances(self._endpointer.add_block(block), self._endpointer.frame_count)
        # A partial after a final would delay the return of that final.
        if self._emits_partials and not any(isinstance(event, Endpoint) for event in events):
            events += self._decode_partial()
        return events

    def flush(self) -> list[Event]:
        """End the utterances in progress now, and return their events. More audio may follow."""
        self._check_open()
        utterances = self._endpointer.flush(self._ingest.remainder)
        return self._handle_utterances(utterances, self.duration / FRAME_SECONDS)

    def get_transcript(self) -> Transcript:
        """Return the final turns so far, with their revisions. This also works after a failure, or after `close`."""
        transcript = self._conversation.build_transcript(self.name, self.duration, self._decoder.language)
        return replace(transcript, recorded_at=self._started_at)

    def finish_audio(self) -> IO[bytes]:
        """End the input, and return all of it as a lossless WavPack file. It is open until the `with` block ends."""
        self._is_finished = True
        return self._ingest.finish()

    def close(self, progress: Callable[[float], None] | None = None) -> Transcript:
        """Run the offline pipeline on all the audio, update the library, and return the transcript.

        Speakers keep their live labels. `progress` receives the completed fraction. After an error, `close` can be
        called again.
        """
        if self._closed_transcript is None:
            transcript = live = self.get_transcript()
            if self.duration:
                audio = self.finish_audio()
                transcript = self._transcriber.transcribe(audio, name=self.name, progress=progress, **self._options)
            transcript = align_speaker_labels(transcript, [event.turn for event in self._conversation.emitted])
            self._closed_transcript = replace(transcript, recorded_at=live.recorded_at)
            self._is_finished = True
            if not self._is_in_block:
                self._exit_stack.close()
        return self._closed_transcript

    def _check_open(self) -> None:
        if self._is_finished:
            raise UsageError("the stream is closed; start another with `Transcriber.stream`")

    def _handle_utterances(self, utterances: list[FrameClip], frame_count: float) -> list[Event]:
        """Decode the complete `utterances`, and report the channels whose speech has started or was rejected."""
        events: list[Event] = []
        now = round(frame_count * FRAME_SECONDS, 3)
        for utterance in utterances:
            channel = utterance.channel
            if self._open_utterances.pop(channel, None) is None:
                events.append(SpeechStart(channel, utterance.start))
            with self._scheduler.run_final():
                is_side = self._endpointer.get_other_level_db(channel) is not None
                window = self._tracker.diarize_utterance(utterance, is_side=is_side)
                results = self._decoder.decode_final(window)
                events += self._conversation.add_turns(channel, results, self._decoder.language)
            events.append(Endpoint(channel, now))
        for channel in range(self._ingest.channel_count):
            clip = self._endpointer.get_open_utterance(channel)
            if clip is not None and channel not in self._open_utterances:
                self._open_utterances[channel] = _OpenUtterance()
                events.append(SpeechStart(channel, clip.start))
            elif clip is None and channel in self._open_utterances:
                del self._open_utterances[channel]
                events.append(Endpoint(channel, now))
        return events

    def _decode_partial(self) -> list[Partial]:
        """Decode the channel that has waited longest. A channel in a pause is skipped, since its final is near."""
        for channel, state in sorted(self._open_utterances.items(), key=lambda item: item[1].decoded_frame_count):
            clip, frame_count = self._endpointer.get_open_utterance(channel), self._endpointer.frame_count
            if clip is None or self._endpointer.is_pausing(channel):
                continue
            if min(len(clip), frame_count - state.decoded_frame_count) < _PARTIAL_STEP_FRAMES:
                continue
            with self._scheduler.try_partial(is_first=not state.decoded_frame_count) as is_admitted:
                if not is_admitted:
                    continue
                words = self._decoder.decode_partial(clip, self._tracker.get_latest_speech(channel), state.words)
            state.decoded_frame_count = frame_count
            if words:
                state.words = words
                return [Partial(channel, words[0].start, " ".join(word.text for word in words))]
        return []


def _load_config(
    transcriber: Transcriber, options: dict[str, Any], channel_count: int, endpoint_seconds: float
) -> PipelineConfig:
    if not MIN_ENDPOINT_SECONDS <= endpoint_seconds <= MAX_ENDPOINT_SECONDS:
        bounds = f"from {MIN_ENDPOINT_SECONDS:g} to {MAX_ENDPOINT_SECONDS:g}"
        raise UsageError(f"`endpoint_seconds` must be {bounds}, not {endpoint_seconds!r}")
    merged = replace(transcriber.options, **options)
    if merged.segments is not None:
        raise UsageError("`segments` describes a finished recording; leave it out of a live transcription")
    if merged.channel_roles and len(merged.channel_roles) != channel_count:
        raise UsageError(
            f"`channel_roles` names {len(merged.channel_roles)} roles, but the audio has {channel_count} channel(s);"
            " name one role for each channel, or leave the option out"
        )
    return PipelineConfig.load(merged, "")
