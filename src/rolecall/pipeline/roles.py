"""The inputs of role assignment that come from the options: the pack, and the roles that are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rolecall.audio.recording import RecordingOutline
from rolecall.pipeline.options import Options
from rolecall.pipeline.turns import TurnSpan
from rolecall.roles import BUILT_IN_PACKS, Pack, choose_pack, load_pack
from rolecall.roles.mixtures import RoleLanguageModels
from rolecall.roles.pack import load_built_in_pack
from rolecall.transcript import Segment


@dataclass(frozen=True, slots=True)
class RoleConfig:
    named_pack: Pack | None
    is_automatic: bool
    channel_roles: Sequence[str]

    @classmethod
    def load(cls, options: Options) -> RoleConfig:
        keyword = str(options.roles).casefold()
        named_pack = None if keyword in ("auto", "none") else load_pack(str(options.roles))
        return cls(named_pack, keyword == "auto", options.channel_roles or ())

    @property
    def domain_models(self) -> RoleLanguageModels | None:
        """The language models of a user's own pack. The built-in domains are too ordinary to need a redecode."""
        pack = self.named_pack
        if pack is None or (pack.name in BUILT_IN_PACKS and pack is load_built_in_pack(pack.name)):
            return None
        return pack.models.language

    def select_pack(self, turns: Sequence[Segment]) -> Pack | None:
        """Return the pack for a conversation with these first-pass `turns`."""
        return choose_pack(turns) if self.is_automatic else self.named_pack

    def get_fixed_roles(self, spans: Sequence[TurnSpan], recording: RecordingOutline) -> dict[str, str]:
        """Return the role of each speaker of `spans` by their channel."""
        return self.map_channel_roles({span.speaker: span.channel for span in spans}, len(recording.channels))

    def map_channel_roles(self, channels: Mapping[str, int], active_channel_count: int) -> dict[str, str]:
        """Map speakers to the roles of their `channels`. Channels that carry one mixture give no roles."""
        is_mixture = active_channel_count == 1 < min(len(self.channel_roles), len(channels))
        if is_mixture or not self.channel_roles:
            return {}
        return {speaker: self.channel_roles[channel] for speaker, channel in channels.items()}
