"""Format detection and dispatch for SLF and Kaldi lattice files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rolecall.errors import FormatError
from rolecall.formats import kaldi, slf
from rolecall.formats.text import read_text, split_filename
from rolecall.lattice.stored import StoredLattice
from rolecall.utils.files import check_overwrite

LatticeFormat = Literal["slf", "kaldi"]
_SLF_LINE = re.compile(r"^[ \t]*(?:VERSION|N|NODES|I|J)=", re.MULTILINE)
_SIGNATURES: dict[LatticeFormat, tuple[str, bytes]] = {
    "slf": ("an SLF lattice", rb"(?m)(?:^|\s)(?:N|NODES)=\d+\s+(?:L|LINKS)=\d+"),
    "kaldi": ("a Kaldi text lattice", rb"\A\S+ ?\r?\n\d+\t(?:\d+\t\S+\t(?:\S+\t)?)?-?[\d.e+-]+,-?[\d.e+-]+"),
}
_WORD_TABLE_SIGNATURE = rb"\A(?:\S+ \d+\r?\n)+[^\n]*\Z"
_SNIFF_CHARACTERS = 100_000
_FORMAT_BY_SUFFIX: dict[str, LatticeFormat] = {".slf": "slf", ".htk": "slf", ".ark": "kaldi"}


@dataclass
class LatticeFiles:
    """Reads and writes lattices with one Kaldi word table and frame shift."""

    words: Path | None = None
    """By default the `ARCHIVE.words.txt` or `words.txt` beside the last Kaldi archive read."""
    frame_shift: float = kaldi.FRAME_SHIFT
    format: LatticeFormat = "slf"
    """The format of the last file read."""
    _discovered_word_table: Path | None = None
    _inputs: list[Path | None] = field(default_factory=list)

    def read(self, path: Path) -> list[StoredLattice]:
        self._inputs.append(path)
        self.format = "slf" if _SLF_LINE.search(read_text(path), endpos=_SNIFF_CHARACTERS) else "kaldi"
        if self.format == "slf":
            return [slf.read_slf(path)]
        self._discovered_word_table = next(
            filter(Path.is_file, (_get_word_table_path(path), path.with_name("words.txt"))), None
        )
        self._inputs.append(self._discovered_word_table)
        return kaldi.read_kaldi(path, self._load_word_table(), self.frame_shift)

    def write(
        self, lattices: Sequence[StoredLattice], path: Path, format: LatticeFormat, inputs: Sequence[Path | None] = ()
    ) -> None:
        """Write a Kaldi archive and `ARCHIVE.words.txt`, or SLF (a directory of `NAME.slf` for several lattices).

        No file that was read, none of `inputs` and no file of another kind is overwritten.
        """
        inputs = [*inputs, *self._inputs, self.words]
        paths = [path] if format == "kaldi" else _get_slf_paths(lattices, path)
        for output in paths:
            check_overwrite(output, *_SIGNATURES[format], inputs)
        if format == "slf":
            for stored, output in zip(lattices, paths, strict=True):
                slf.write_slf(stored, output)
            return
        table, table_path = self._load_word_table() or kaldi.build_word_table(lattices), _get_word_table_path(path)
        check_overwrite(table_path, "a Kaldi word table", _WORD_TABLE_SIGNATURE, inputs)
        kaldi.write_kaldi(lattices, path, table, self.frame_shift)
        kaldi.write_word_table(table, table_path)

    def _load_word_table(self) -> dict[int, str] | None:
        path = self.words or self._discovered_word_table
        return kaldi.read_word_table(path) if path else None


def infer_lattice_format(path: Path) -> LatticeFormat | None:
    """Return the format that the extension of `path` implies, if any."""
    return _FORMAT_BY_SUFFIX.get(split_filename(path)[1])


def _get_word_table_path(archive: Path) -> Path:
    return archive.with_name(f"{archive.name}.words.txt")


def _get_slf_paths(lattices: Sequence[StoredLattice], path: Path) -> list[Path]:
    if len(lattices) == 1 and not path.is_dir():
        return [path]
    names = [re.sub(r"[^\w.-]", "_", stored.name) for stored in lattices]
    name, count = Counter(map(str.casefold, names)).most_common(1)[0]
    if count > 1:
        raise FormatError(f"{path}: {count} lattices would be written to {name}.slf; make their names unique")
    return [path / f"{name}.slf" for name in names]
