"""The final turns of a stream: their roles, names, redaction and revisions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from rolecall.language import Mixture
from rolecall.lattice import Lattice
from rolecall.live.events import Final, LabelledTurn, Revision
from rolecall.live.identification import VoiceIdentifier
from rolecall.live.redaction import LiveRedactor
from rolecall.live.speakers import SpeakerRun
from rolecall.pipeline.config import PipelineConfig
from rolecall.presentation import format_transcript
from rolecall.redaction import Kind
from rolecall.roles import Pack, assign_roles
from rolecall.roles.rescoring import adapt_mixture, rescore_turns
from rolecall.transcript import Segment, Speaker, Transcript, Turn, Word

_OPENING_TURNS, _RECENT_TURNS = 40, 80
"""Roles are inferred from these turns, so that the time per endpoint is bounded."""


@dataclass(frozen=True, slots=True)
class _RecognizedTurn:
    run: SpeakerRun
    channel: int
    words: tuple[Word, ...]
    """Neither redacted nor formatted."""

    def to_turn(self) -> Turn:
        return Turn(
            f"Speaker {self.run.speaker}", self.words[0].start, self.words[-1].end, self.words, None, self.channel
        )


class LiveConversation:
    def __init__(self, config: PipelineConfig) -> None:
        self.identifier = VoiceIdentifier(config)
        self.emitted: list[LabelledTurn] = []
        """Each turn as its latest event gave it."""
        self._config = config
        self._turns: list[_RecognizedTurn] = []
        self._pack: Pack | None = None
        self._domain_lm: Mixture | None = None
        self._roles: dict[int, str | None] = {}
        self._redactor = None if config.redaction is None else LiveRedactor(config.redaction)

    def add_turns(
        self, channel: int, results: Sequence[tuple[SpeakerRun, tuple[Word, ...]]], language: str | None
    ) -> list[Final | Revision]:
        """Add one utterance's `results`. Return the revisions of earlier turns, and then the new turns."""
        for run, words in results:
            recognized = _RecognizedTurn(run, channel, self._restore_capital(run, words))
            if self._format_turns([recognized.to_turn()], language):  # the clean style drops a turn of fillers
                self._turns.append(recognized)
        if not self._turns:
            return []
        self.identifier.identify_speakers(turn.run for turn in self._turns)
        self._assign_roles()
        names = self.identifier.get_names(self._roles)
        new_turns = self._present_new_turns(language, list(names.values()))
        if self._config.redaction is not None and Kind.NAME in self._config.redaction.kinds:
            names = {}
        events: list[Final | Revision] = []
        for index, turn in enumerate([*(event.turn for event in self.emitted), *new_turns]):
            speaker = self._turns[index].run.speaker
            label, role, name = f"Speaker {speaker}", self._roles.get(speaker), names.get(speaker)
            if index == len(self.emitted):
                events.append(Final(index, replace(turn, speaker=label, role=role), name))
                self.emitted.append(events[-1])
            elif (turn.speaker, turn.role, self.emitted[index].name) != (label, role, name):
                events.append(Revision(index, replace(turn, speaker=label, role=role), name))
                self.emitted[index] = events[-1]
        return events

    def rescore_lattice(self, lattice: Lattice) -> Lattice:
        """Rescore with the pack's generic model, once the conversation has shown its domain."""
        return rescore_turns([lattice], self._domain_lm)[0]

    def build_transcript(self, name: str, duration: float, language: str | None) -> Transcript:
        """Return the emitted turns in time order, with identified speakers under their names."""
        named = (replace(event.turn, speaker=event.name or event.turn.speaker) for event in self.emitted)
        turns = tuple(sorted(named, key=lambda turn: turn.start))
        speakers = tuple({turn.speaker: Speaker(turn.speaker, turn.role) for turn in turns}.values())
        pack_name, is_redacted = self._pack.name if self._pack else None, self._config.redaction is not None
        return Transcript(name, duration, turns, speakers, language, pack_name, is_redacted=is_redacted)

    def _restore_capital(self, run: SpeakerRun, words: tuple[Word, ...]) -> tuple[Word, ...]:
        """The decoder may continue the context's sentence, which has already been emitted with its full stop."""
        previous = next((turn for turn in reversed(self._turns) if turn.run.speaker == run.speaker), None)
        if words[0].text.islower() and (previous is None or previous.words[-1].text.endswith((".", "?", "!"))):
            return replace(words[0], text=words[0].text[0].upper() + words[0].text[1:]), *words[1:]
        return words

    def _assign_roles(self) -> None:
        role_config = self._config.role_config
        turns = self._turns[:_OPENING_TURNS] + self._turns[_OPENING_TURNS:][-_RECENT_TURNS:]
        speakers = {str(turn.run.speaker): turn.channel for turn in turns}
        segments = []
        turns.sort(key=lambda turn: turn.words[0].start)
        for speaker, group in groupby(turns, key=lambda turn: str(turn.run.speaker)):
            words = [word for turn in group for word in turn.words]
            segments.append(Segment("", speaker, " ".join(word.text for word in words), words[0].start, words[-1].end))
        self._pack = role_config.select_pack(segments) or self._pack
        if self._pack is not None:
            models = self._pack.models.language
            self._domain_lm = adapt_mixture(models, models.generic_weights, [segment.text for segment in segments])
        fixed = role_config.map_channel_roles(speakers, len(set(speakers.values())))
        past = {label: self.identifier.get_models(int(label)).role_counts for label in speakers}
        assignment = assign_roles(segments, self._pack, fixed=fixed, past=past)
        self._roles |= {int(speaker.name): speaker.role for speaker in assignment.speakers}

    def _present_new_turns(self, language: str | None, known_names: Sequence[str]) -> tuple[Turn, ...]:
        """Return the turns that have not been emitted, redacted and formatted."""
        if not (turns := [turn.to_turn() for turn in self._turns[len(self.emitted) :]]):
            return ()
        if self._redactor is not None:
            turns = [self._redactor.redact_turn(turn, language, known_names) for turn in turns]
        previous = [event.turn for event in self.emitted[-1:]]  # a question decides the form of its answer
        return self._format_turns([*previous, *turns], language)[-len(turns) :]

    def _format_turns(self, turns: Sequence[Turn], language: str | None) -> tuple[Turn, ...]:
        options, transcript = self._config.options, Transcript("", 0.0, tuple(turns), (), language)
        return format_transcript(transcript, numbers=options.numbers, style=options.style).turns
