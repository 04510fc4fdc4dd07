"""`rolecall lattice`: other recognisers' lattices."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rolecall.cli.reporting import ReportingGroup, reporter
from rolecall.errors import FormatError, UsageError

if TYPE_CHECKING:
    from rolecall.formats.lattices import LatticeFiles
    from rolecall.lattice.stored import StoredLattice

app = typer.Typer(
    help="Rescore, search and convert HTK SLF and Kaldi text lattices.", cls=ReportingGroup, no_args_is_help=True
)

InputsArgument = Annotated[list[Path], typer.Argument(metavar="LATTICE", help="SLF files or Kaldi text archives.")]
OutputOption = Annotated[Path, typer.Option("--output", "-o", help="A file; a directory for several SLF lattices.")]
FormatOption = Annotated[
    Literal["slf", "kaldi"] | None, typer.Option(help="The format to write, unless .slf or .ark says.")
]
LmScaleOption = Annotated[
    float | None, typer.Option(min=0, max=1e6, help="Weight of language scores [default: the file's].")
]
WordBonusOption = Annotated[float | None, typer.Option(min=-1e6, max=1e6, help="Added per word [default: the file's].")]
WordsOption = Annotated[Path | None, typer.Option(help="Kaldi's words.txt [default: the one beside the archive].")]
FrameShiftOption = Annotated[float, typer.Option(min=0.001, max=1, help="Seconds per Kaldi frame.")]


@app.command()
def rescore(
    inputs: InputsArgument,
    lm: Annotated[Path, typer.Option(help="The new ARPA model.")],
    output: OutputOption,
    old_lm: Annotated[Path | None, typer.Option(help="Subtract only this model's scores, and keep the rest.")] = None,
    lm_scale: LmScaleOption = None,
    word_bonus: WordBonusOption = None,
    to: FormatOption = None,
    words: WordsOption = None,
    frame_shift: FrameShiftOption = 0.01,
) -> None:
    """Replace the language scores with those of an n-gram model."""
    from rolecall.formats.arpa import read_arpa
    from rolecall.formats.lattices import LatticeFiles, infer_lattice_format

    model, old_model = read_arpa(lm), read_arpa(old_lm) if old_lm else None
    files = LatticeFiles(words, frame_shift)
    lattices = [
        stored.replace_lm_scores(model, old_model)
        for path in inputs
        for stored in _read_lattices(files, path, lm_scale, word_bonus)
    ]
    files.write(lattices, output, to or infer_lattice_format(output) or files.format, [lm, old_lm])


@app.command()
def best(
    inputs: InputsArgument,
    lm_scale: LmScaleOption = None,
    word_bonus: WordBonusOption = None,
    words: WordsOption = None,
) -> None:
    """Print each lattice's name and the words of its best path."""
    from rolecall.lattice import get_best_path_words

    def print_lattice(stored: StoredLattice) -> None:
        print(stored.name, *get_best_path_words(stored.apply_weights()))

    _print_lattices(print_lattice, inputs, lm_scale, word_bonus, words)


@app.command()
def nbest(
    inputs: InputsArgument,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=100_000, help="How many sentences.")] = 10,
    lm_scale: LmScaleOption = None,
    word_bonus: WordBonusOption = None,
    words: WordsOption = None,
) -> None:
    """Print each lattice's best distinct sentences: name, rank, score and words, between tabs."""
    from rolecall import lattice

    def print_lattice(stored: StoredLattice) -> None:
        for rank, hypothesis in enumerate(lattice.nbest(stored.apply_weights(), count), 1):
            print(stored.name, rank, f"{hypothesis.score:.3f}", " ".join(hypothesis.words), sep="\t")

    _print_lattices(print_lattice, inputs, lm_scale, word_bonus, words)


@app.command()
def convert(
    inputs: InputsArgument,
    output: OutputOption,
    to: FormatOption = None,
    words: WordsOption = None,
    frame_shift: FrameShiftOption = 0.01,
) -> None:
    """Write SLF lattices as a Kaldi archive, or the other way round."""
    from rolecall.formats.lattices import LatticeFiles, infer_lattice_format

    files = LatticeFiles(words, frame_shift)
    lattices = [stored for path in inputs for stored in files.read(path)]
    files.write(lattices, output, to or infer_lattice_format(output) or ("kaldi" if files.format == "slf" else "slf"))


def _read_lattices(files: LatticeFiles, path: Path, scale: float | None, bonus: float | None) -> list[StoredLattice]:
    import math
    from dataclasses import replace

    if math.isnan((scale or 0) + (bonus or 0)):
        raise UsageError("--lm-scale and --word-bonus cannot be nan; give numbers")
    return [
        replace(stored, scale=stored.scale if scale is None else scale, bonus=stored.bonus if bonus is None else bonus)
        for stored in files.read(path)
    ]


def _print_lattices(
    print_lattice: Callable[[StoredLattice], None],
    inputs: list[Path],
    scale: float | None,
    bonus: float | None,
    words: Path | None,
) -> None:
    """Report an unreadable file, continue with the others, and then exit with status 1."""
    from rolecall.formats.lattices import LatticeFiles

    has_errors = False
    for path in inputs:
        try:
            for stored in _read_lattices(LatticeFiles(words), path, scale, bonus):
                print_lattice(stored)
        except FormatError as error:
            reporter.report_error(error)
            has_errors = True
    raise typer.Exit(int(has_errors))
