"""Redacted copies of saved JSON transcripts and of their recordings."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rolecall.batch.inputs import find_inputs
from rolecall.errors import FormatError, UsageError
from rolecall.formats import EXTENSIONS, html, render_bytes
from rolecall.formats.conversion import read_corrected_transcript
from rolecall.formats.json import FORMAT
from rolecall.formats.playback import REDACTED_WAV_COMMENT, write_wav
from rolecall.redaction import MASK_PATTERN, RedactionConfig, redact
from rolecall.transcript import Transcript
from rolecall.utils.files import check_overwrite, replace_atomically

_REDACTED_CONTENT = re.compile(rf'{MASK_PATTERN.pattern}|"is_redacted": ?true'.encode())
_HEADER_BYTES = 4096


@dataclass(frozen=True, slots=True)
class RedactionTask:
    path: Path
    stem: Path
    """The output path, relative to the output directory and without an extension."""
    recordings: tuple[Path, ...] | None
    """The recordings that match the transcript's file name. None if no audio was given."""


def list_redaction_tasks(paths: Sequence[Path], audio: Path | None) -> list[RedactionTask]:
    """Return a task for each transcript in `paths`. `audio` is one recording, or a directory that mirrors them."""
    sources: dict[Path, Path] = {}
    for path, stem in (entry for given in paths for entry in _find_transcripts(given)):
        if sources.setdefault(stem, path).resolve() != path.resolve():
            raise UsageError(f"{sources[stem]} and {path} would have the same output name; redact them separately")
    if audio is None:
        return [RedactionTask(path, stem, None) for stem, path in sources.items()]
    if not audio.is_dir():
        if len(sources) > 1:
            raise UsageError(f"`audio` is one file, but there are {len(sources)} transcripts; give a directory")
        return [RedactionTask(path, stem, (audio,)) for stem, path in sources.items()]
    by_stem, by_name = defaultdict(list), defaultdict(list)
    for file in find_inputs([str(audio)]).files:
        if not _is_redacted_wav(recording := Path(file.path)):
            by_stem[file.stem].append(recording)
            by_name[file.stem.name].append(recording)
    return [RedactionTask(path, stem, tuple(by_stem[stem] or by_name[stem.name])) for stem, path in sources.items()]


def run_redaction_task(
    task: RedactionTask, config: RedactionConfig, directory: Path, formats: Sequence[str]
) -> Transcript:
    """Write the redacted transcript to `directory` in `formats`, and return it.

    Its earlier redacted outputs in other formats are rewritten too, so that none of them masks less. Raises UsageError,
    before writing, if `directory` has an unredacted transcript of the same name.
    """
    transcript = redact(read_corrected_transcript(task.path), config)
    paths = {format: directory / f"{task.stem}{extension}" for format, extension in EXTENSIONS.items()}
    paths = {format: path for format, path in paths.items() if format in formats or path.exists()}
    wav_path = directory / f"{task.stem}.wav"
    has_wav = "wav" in formats or _is_redacted_wav(wav_path)
    recording = _get_recording(task, wav_path) if has_wav or ("html" in paths and task.recordings is not None) else None
    contents = {
        path: html.render(transcript, recording).encode() if format == "html" else render_bytes(transcript, format)
        for format, path in paths.items()
    }
    for path in contents:
        check_overwrite(path, "a redacted transcript", lambda old: _is_replaceable(old, contents[old]), [task.path])
    if has_wav and recording:
        check_overwrite(wav_path, "redacted audio", _is_redacted_wav, [recording])
        with replace_atomically(wav_path) as temporary_path, temporary_path.open("wb") as file:
            write_wav(transcript, recording, file)
    for path, content in contents.items():
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return transcript


def _find_transcripts(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the (path, stem) of the file `path`, or of each Rolecall JSON transcript under the directory `path`."""
    if not path.is_dir():
        yield path, Path(path.stem)
        return
    relative_paths = (file.relative_to(path) for file in sorted(path.rglob("*.json", case_sensitive=False)))
    visible = [file for file in relative_paths if not any(part.startswith(".") for part in file.parts)]
    found = [file for file in visible if FORMAT.encode() in _read_header(path / file).replace(b"\0", b"")]
    if not found:
        raise FormatError(f"{path}: has no Rolecall JSON transcript; write them with `rolecall transcribe -f json`")
    yield from ((path / file, file.with_suffix("")) for file in found)


def _get_recording(task: RedactionTask, wav_path: Path) -> Path:
    if task.recordings is None:
        raise UsageError(f"{wav_path}: cannot be written without the recording; give `audio`")
    if len(task.recordings) != 1:
        raise UsageError(
            f"{task.path}: `audio` has {len(task.recordings)} recordings named {task.stem.name}, not one; give the file"
        )
    return task.recordings[0]


def _is_replaceable(path: Path, new_content: bytes) -> bool:
    content = path.read_bytes()
    if content == new_content:  # there was nothing to mask, or the format has no words
        return True
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
    return _REDACTED_CONTENT.search(content) is not None


def _is_redacted_wav(path: Path) -> bool:
    return REDACTED_WAV_COMMENT.encode() in _read_header(path)


def _read_header(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEADER_BYTES)
    except OSError:
        return b""
