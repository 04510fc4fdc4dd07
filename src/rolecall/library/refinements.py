"""The transactions that fine-tuning needs: training references, checkpoints and adapters."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from sqlite3 import Connection

from rolecall.errors import LibraryError
from rolecall.library import adapters, contributions, excerpts
from rolecall.library.adapters import CHECKPOINT, CURRENT
from rolecall.library.database import read_transaction, write_transaction
from rolecall.library.records import RefinementSummary, SpeechReference

TrainingSources = set[tuple[int, str]]
"""The (voice id, recording digest) pairs that an adapter was trained on."""
_MIN_DUE_SECONDS = 300.0
_DUE_GROWTH_FACTOR = 1.5
_WEIGHTED_SECONDS = "(SELECT total(seconds * iif(source = 2, 3, 1)) FROM contributions WHERE voice = voices.id)"
"""A voice's amount of speech, in which corrected speech counts three times."""


@dataclass(frozen=True, slots=True)
class RefinementStore:
    """Each method is one transaction. A `voice_id` of None selects the adapter that all voices share."""

    directory: Path

    def get_active_ids(self) -> dict[int | None, int]:
        """Map each fine-tuned voice to its adapter id."""
        with read_transaction(self.directory) as connection:
            return adapters.get_active_ids(connection)

    def load_parameters(self, adapter_id: int) -> bytes | None:
        """Return safetensors bytes, or None if the adapter has been deleted."""
        with read_transaction(self.directory) as connection:
            row = connection.execute("SELECT parameters FROM refinements WHERE id = ?", (adapter_id,)).fetchone()
        return row[0] if row else None

    def get_summary(self, voice_id: int | None) -> RefinementSummary | None:
        """Describe the voice's own active adapter."""
        with read_transaction(self.directory) as connection:
            adapter_id = adapters.get_active_ids(connection).get(voice_id)
            row = connection.execute("SELECT summary FROM refinements WHERE id = ?", (adapter_id,)).fetchone()
        return RefinementSummary(**json.loads(row[0])) if row else None

    def list_due_voices(self) -> list[tuple[int, str]]:
        """Return the id and name of each voice whose speech has grown enough since its last attempt, largest first."""
        query = (
            f"SELECT id, name FROM (SELECT id, name, {_WEIGHTED_SECONDS} AS amount FROM voices)"
            " LEFT JOIN refinement_attempts ON voice = id"
            " WHERE amount >= max(?, ? * coalesce(weighted_seconds, 0)) ORDER BY amount DESC"
        )
        with read_transaction(self.directory) as connection:
            return connection.execute(query, (_MIN_DUE_SECONDS, _DUE_GROWTH_FACTOR)).fetchall()

    def record_attempt(self, voice_id: int, reason: str) -> None:
        """Store the outcome of a finished run, whether or not it installed an adapter."""
        query = f"REPLACE INTO refinement_attempts SELECT id, {_WEIGHTED_SECONDS}, ? FROM voices WHERE id = ?"
        with write_transaction(self.directory) as connection:
            connection.execute(query, (reason, voice_id))

    def get_last_attempt(self, voice_id: int) -> str | None:
        """Return the `reason` of the last `record_attempt`."""
        with read_transaction(self.directory) as connection:
            row = connection.execute("SELECT reason FROM refinement_attempts WHERE voice = ?", (voice_id,)).fetchone()
        return row[0] if row else None

    def list_references(self, voice_id: int | None) -> list[SpeechReference]:
        with read_transaction(self.directory) as connection:
            return list(excerpts.iterate_references(connection, voice_id))

    def load_features(self, reference: SpeechReference) -> bytes | None:
        with read_transaction(self.directory) as connection:
            return excerpts.load_features(connection, reference)

    def load_checkpoint(self, voice_id: int | None, key: str) -> tuple[bytes | None, TrainingSources]:
        """Return the state that an interrupted run saved under `key`, and its training sources."""
        query = "SELECT id, parameters FROM refinements WHERE voice IS ? AND state = ? AND summary = ?"
        with read_transaction(self.directory) as connection:
            row_id, state = connection.execute(query, (voice_id, CHECKPOINT, key)).fetchone() or (None, None)
            sources = connection.execute("SELECT voice, recording FROM refined_from WHERE refinement = ?", (row_id,))
            return state, set(sources)

    def save_checkpoint(self, voice_id: int | None, key: str, state: bytes, sources: TrainingSources) -> None:
        with write_transaction(self.directory) as connection:
            self._check_sources(connection, sources)
            adapters.replace_adapter(connection, voice_id, CHECKPOINT, key, state, sources)

    def delete_checkpoint(self, voice_id: int | None) -> None:
        with write_transaction(self.directory) as connection:
            adapters.delete_adapter(connection, voice_id, CHECKPOINT)

    def install(
        self, voice_id: int | None, summary: RefinementSummary, parameters: bytes, sources: TrainingSources
    ) -> None:
        """Activate a new adapter, and keep the current one as the previous."""
        with write_transaction(self.directory) as connection:
            self._check_sources(connection, sources)
            if voice_id not in adapters.get_active_ids(connection):
                adapters.replace_adapter(connection, voice_id, CURRENT, "", None, ())
            adapters.delete_adapter(connection, voice_id, CHECKPOINT)
            adapters.swap_with_previous(connection, voice_id)
            adapters.replace_adapter(connection, voice_id, CURRENT, json.dumps(asdict(summary)), parameters, sources)
            adapters.delete_stale_data(connection)

    def restore(self, voice_id: int | None) -> None:
        """Revert to the previous adapter, or to none. A second call undoes the first."""
        with write_transaction(self.directory) as connection:
            query = "SELECT id FROM refinements WHERE voice IS ? AND state != ? AND parameters IS NOT NULL"
            if not connection.execute(query, (voice_id, CHECKPOINT)).fetchone():
                raise LibraryError(f"{self.directory}: there is no refinement to undo; `voices refine` creates one")
            adapters.swap_with_previous(connection, voice_id)
            adapters.delete_stale_data(connection)

    def add_adaptation_statistics(self, reference: SpeechReference, statistics: bytes, adapter_id: int | None) -> None:
        """Store a recording's `statistics`, if they were accumulated with the voice's effective adapter."""
        with write_transaction(self.directory) as connection:
            contribution_id = contributions.find_by_recording(connection, reference.recording).get(reference.voice)
            if contribution_id is not None and adapters.get_effective_id(connection, reference.voice) == adapter_id:
                contributions.insert_statistics(connection, reference.voice, contribution_id, statistics)
                contributions.recompute_totals(connection, reference.voice)

    def _check_sources(self, connection: Connection, sources: TrainingSources) -> None:
        if any(voice not in contributions.find_by_recording(connection, recording) for voice, recording in sources):
            raise LibraryError(f"{self.directory}: training speech was forgotten or moved during the run; refine again")
