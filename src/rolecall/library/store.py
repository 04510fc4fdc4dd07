"""The library's public queries and commands."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from rolecall.errors import LibraryError, StorageError, UsageError
from rolecall.language.corpus_lm import MIN_SOURCES, CorpusLm
from rolecall.library import adapters, contributions, corpus, excerpts, names, trials
from rolecall.library.database import read_transaction, write_transaction
from rolecall.library.lessons import store_lesson
from rolecall.library.records import Lesson, ModelIdentities, RecordingEntry, SpeakerProfile, Supervision, Trial, Voice
from rolecall.library.refinements import RefinementStore
from rolecall.utils.arrays import Floats

_ROLE_HISTORY_LENGTH = 50
_MAX_SHARED_TERMS = 10_000


@dataclass(frozen=True, init=False)
class Library:
    """The voice library in the directory `folder`, which is created by the first write.

    Each method is atomic, and may be called from any thread or process. Methods raise LibraryError for an unknown name
    or an unusable file, and StorageError for a failed write.
    """

    directory: Path

    def __init__(self, folder: str | PathLike[str]) -> None:
        object.__setattr__(self, "directory", Path(folder).expanduser())

    @property
    def refinements(self) -> RefinementStore:
        return RefinementStore(self.directory)

    def voices(self) -> list[Voice]:
        """List all voices by name, the unnamed ones last."""
        with read_transaction(self.directory) as connection:
            return _select_voices(connection)

    def voice(self, name: str) -> Voice:
        with read_transaction(self.directory) as connection:
            return _select_voices(connection, "WHERE voices.id = ?", self._get_voice_id(connection, name))[0]

    def entries(self, name: str) -> list[RecordingEntry]:
        """List the recordings that contributed to the voice `name`, oldest first."""
        with read_transaction(self.directory) as connection:
            rows = connection.execute(
                "SELECT recording, name, path, speaker, role, seconds, source, learned, folded, coalesce(words, 0)"
                " FROM contributions LEFT JOIN texts USING (id) WHERE voice = ? ORDER BY id",
                (self._get_voice_id(connection, name),),
            )
            entries = [RecordingEntry(*row) for row in rows]
        return [replace(entry, source=Supervision(entry.source), folded=bool(entry.folded)) for entry in entries]

    def find_voice_id(self, name: str) -> int | None:
        with read_transaction(self.directory) as connection:
            return names.find_voice_id(connection, name)

    def find_voices_in_recording(self, recording: str) -> set[int]:
        """Return the ids of the voices with a contribution from the digest `recording`."""
        with read_transaction(self.directory) as connection:
            return set(contributions.find_by_recording(connection, recording))

    def find_unnamed_voices(self, recording: str) -> dict[str, int]:
        """Map the speaker labels in the digest `recording` to the ids of its unnamed voices."""
        query = "SELECT speaker, voice FROM contributions JOIN voices ON voice = voices.id"
        with read_transaction(self.directory) as connection:
            return dict(connection.execute(f"{query} WHERE recording = ? AND NOT named", (recording,)))

    def create_snapshot(self) -> bytes:
        """Return a consistent copy of the database file, without retained features and inactive adapters."""
        with read_transaction(self.directory) as connection, closing(sqlite3.connect(":memory:")) as copy:
            copy.deserialize(connection.serialize())
            copy.executescript(
                f"DELETE FROM features; DELETE FROM refinements WHERE state != '{adapters.CURRENT}'; VACUUM"
            )
            return copy.serialize()

    def check_models(self, models: ModelIdentities) -> None:
        """Raise LibraryError if the library is unreadable or incompatible with `models`. Delete expired features."""
        with read_transaction(self.directory) as connection:
            self._check_models(connection, models)
        self.delete_expired_features()

    def check_recognizer(self, identity: str) -> None:
        """Like `check_models`, but compare only `ModelIdentities.adaptation`, with `identity`."""
        with read_transaction(self.directory) as connection:
            self._check_models(connection, ModelIdentities(_load_models(connection).get("voiceprints", ""), identity))
        self.delete_expired_features()

    def delete_expired_features(self) -> None:
        """A read-only library keeps its expired features, but never returns them."""
        with read_transaction(self.directory) as connection:
            has_expired = excerpts.has_expired_features(connection)
        if has_expired:
            with suppress(StorageError), write_transaction(self.directory, vacuum=True) as connection:
                excerpts.delete_expired_features(connection)

    def load_embeddings(self) -> tuple[list[int], Floats]:
        """Return the voice ids, and their summed `SpeakerEmbedding.statistics` as (voices, size + 1)."""
        with read_transaction(self.directory) as connection:
            return contributions.load_embeddings(connection)

    def load_profile(self, voice: int, recording: str = "", *, keep_corrected: bool = True) -> SpeakerProfile | None:
        """Return the profile of the voice id `voice`, or None if it has been deleted.

        The contribution from the digest `recording` is excluded, so that no recording is adapted to its own
        hypotheses, unless it is corrected and `keep_corrected` is set.
        """
        is_excluded = "recording = :recording" + (" AND source < 2" if keep_corrected else "")
        with read_transaction(self.directory) as connection:

            def select_column(query: str) -> list[Any]:
                return [row[0] for row in connection.execute(query, {"voice": voice, "recording": recording})]

            name = select_column("SELECT name FROM voices WHERE id = :voice")
            if not name:
                return None
            voice_rows = "contributions JOIN {} USING (id) WHERE voice = :voice"
            excluded = select_column(f"SELECT data FROM {voice_rows.format('sounds')} AND {is_excluded}")
            statistics = contributions.load_total_statistics(connection, voice, excluded[0] if excluded else None)
            text = "\n".join(select_column(f"SELECT text FROM {voice_rows.format('texts')} AND NOT ({is_excluded})"))
            terms = select_column(f"SELECT term, max(id) FROM {voice_rows.format('terms')} GROUP BY key")
            roles = select_column(
                f"SELECT role FROM contributions WHERE voice = :voice AND role IS NOT NULL AND NOT ({is_excluded})"
                f" ORDER BY id DESC LIMIT {_ROLE_HISTORY_LENGTH}"
            )
        is_named = not names.is_anonymous(name[0])
        return SpeakerProfile(name[0], is_named, statistics, text, tuple(terms), dict(Counter(roles)))

    def load_corpus_lm(self) -> CorpusLm | None:
        with read_transaction(self.directory) as connection:
            return corpus.load_lm(connection)

    def sum_trials(self, voice: int | None = None) -> Trial:
        """Return how adaptation did on the recordings of the voice id `voice`, or of all voices."""
        with read_transaction(self.directory) as connection:
            return trials.sum_trials(connection, voice)

    def load_shared_terms(self) -> list[str]:
        """Return the terms that MIN_SOURCES voices contributed, in as many recordings, each in its latest spelling."""
        with read_transaction(self.directory) as connection:
            rows = connection.execute(
                "SELECT term, max(id) AS latest FROM terms JOIN contributions USING (id) GROUP BY key"
                " HAVING min(count(DISTINCT voice), count(DISTINCT recording)) >= ? ORDER BY latest DESC LIMIT ?",
                (MIN_SOURCES, _MAX_SHARED_TERMS),
            )
            return [term for term, _ in rows]

    def store(self, lesson: Lesson) -> None:
        """Apply one recording's `lesson`. This is idempotent."""
        erases = lesson.complete or lesson.masking is not None
        if not lesson.contributions and not (erases and self.find_voices_in_recording(lesson.recording)):
            return
        with write_transaction(self.directory, vacuum=lesson.masking is not None) as connection:
            self._check_models(connection, lesson.models)
            if _load_models(connection).get("adaptation") != lesson.models.adaptation:
                connection.execute("UPDATE voices SET basis = ?", (adapters.STALE_ADAPTER_ID,))
                adapters.delete_stale_data(connection)
            connection.executemany("REPLACE INTO models VALUES (?, ?)", lesson.models._asdict().items())
            if store_lesson(connection, lesson) or corpus.is_stale(connection):
                corpus.rebuild_lm(connection)

    def rename(self, old: str, new: str) -> None:
        """Rename the voice `old`. Raise UsageError if `new` is invalid or belongs to another voice."""
        new = names.validate_name(new)
        self.voice(old)  # raises before a write transaction can create the file
        with write_transaction(self.directory) as connection:
            voice_id = self._get_voice_id(connection, old)
            if names.find_voice_id(connection, new) not in (None, voice_id):
                raise UsageError(f"there is already a voice called {new!r}; choose another name, or merge the two")
            names.set_name(connection, voice_id, new)

    def merge(self, sources: Iterable[str], into: str) -> None:
        """Merge the voices named in `sources`, which are one person or one group, into the voice `into`."""
        name = self.voice(into).name
        with write_transaction(self.directory) as connection:
            target_id = self._get_voice_id(connection, into)
            source_ids = {self._get_voice_id(connection, source) for source in sources} - {target_id}
            if not source_ids:
                raise UsageError(f"{name!r} cannot be merged with itself; name two different voices")
            for source_id in source_ids:
                names.relabel_contributions(connection, source_id, name)
                contributions.merge_voice(connection, source_id, target_id)
            contributions.recompute_totals(connection, target_id)
            _update_derived_data(connection)

    def forget(self, *voice_names: str) -> None:
        """Erase the named voices, their words in the corpus LM, and every adapter that was trained on them."""
        for name in voice_names:
            self.voice(name)
        with write_transaction(self.directory, vacuum=True) as connection:
            keys = [(names.normalize_name(name),) for name in voice_names]
            connection.executemany(
                "UPDATE marks SET voice = NULL WHERE voice = (SELECT id FROM voices WHERE key = ?)", keys
            )
            connection.executemany("DELETE FROM voices WHERE key = ?", keys)
            _update_derived_data(connection)

    def withdraw(self, recording: str, voice: str | None = None, *, force: bool = False) -> list[str]:
        """Erase one recording's contributions, and return the names of the affected voices.

        Args:
            recording: Its name, its path, or at least 8 leading characters of its digest.
            voice: The name of the only voice to change. None changes all.
            force: Required for a compacted recording, since all the voice's compacted statistics are erased with it.
        """
        with read_transaction(self.directory) as connection:
            self._find_contributions(connection, recording, voice)
        with write_transaction(self.directory, vacuum=True) as connection:
            rows = self._find_contributions(connection, recording, voice)
            for contribution_id, voice_id, name, is_compacted in rows:
                if is_compacted and not force:
                    raise LibraryError(
                        f"{recording} is compacted with the other old recordings of {name!r}; `force` withdraws it, and"
                        f" leaves the voice adapted to only its latest {contributions.MAX_UNCOMPACTED_RECORDINGS}"
                    )
                adapters.delete_dependent_adapters(connection, contribution_id)
                contributions.delete_contribution(connection, contribution_id)
                if is_compacted:
                    contributions.delete_compacted_statistics(connection, voice_id)
                contributions.recompute_totals(connection, voice_id)
            _update_derived_data(connection)
        return [name for _, _, name, _ in rows]

    def _find_contributions(
        self, connection: Connection, recording: str, voice: str | None
    ) -> list[tuple[int, int, str, bool]]:
        """Return (contribution id, voice id, voice name, is compacted) rows for the arguments of `withdraw`."""
        rows = connection.execute(
            "SELECT recording, contributions.id, voice, voices.name, folded"
            " FROM contributions JOIN voices ON voice = voices.id WHERE voice = coalesce(:voice, voice) AND"
            " (contributions.name = :query OR path = :path OR length(:query) >= 8 AND instr(recording, :query) = 1)",
            {
                "query": names.replace_surrogates(recording),
                "path": names.replace_surrogates(str(Path(recording).resolve())),
                "voice": None if voice is None else self._get_voice_id(connection, voice),
            },
        ).fetchall()
        digests = sorted({row[0][:12] for row in rows})
        if not digests:
            raise LibraryError(f"{self.directory}: no stored recording matches {recording!r}; `voices show` lists them")
        if len(digests) > 1:
            raise LibraryError(f"{recording!r} is ambiguous; give one of the ids {', '.join(digests[:5])}")
        return [row[1:] for row in rows]

    def _get_voice_id(self, connection: Connection, name: str) -> int:
        voice_id = names.find_voice_id(connection, name)
        if voice_id is None:
            raise LibraryError(f"{self.directory}: no voice is called {name!r}; `voices list` shows the stored names")
        return voice_id

    def _check_models(self, connection: Connection, models: ModelIdentities) -> None:
        for kind, identity in _load_models(connection).items():
            if not models.is_compatible(kind, identity):
                purpose = "speaker embeddings" if kind == "voiceprints" else kind
                raise LibraryError(
                    f"{self.directory}: its voices were enrolled with another model for {purpose} ({identity});"
                    " use that model, or add the voices to a new library"
                )


def _load_models(connection: Connection) -> dict[str, str]:
    """A library without voices is compatible with any model."""
    return dict(connection.execute("SELECT * FROM models WHERE EXISTS (SELECT * FROM voices)"))


def _select_voices(connection: Connection, where_clause: str = "", *parameters: int) -> list[Voice]:
    rows = connection.execute(
        "SELECT voices.id, voices.name, named, total(seconds), count(*), sum(source = 2), max(learned) FROM voices"
        f" JOIN contributions ON voice = voices.id {where_clause} GROUP BY voices.id ORDER BY NOT named, key",
        parameters,
    )
    return [Voice(voice_id, name, bool(is_named), *totals) for voice_id, name, is_named, *totals in rows]


def _update_derived_data(connection: Connection) -> None:
    adapters.delete_stale_data(connection)
    corpus.rebuild_lm(connection)
