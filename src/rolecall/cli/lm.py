"""`rolecall lm`: n-gram models in ARPA format."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rolecall.cli.reporting import ReportingGroup
from rolecall.errors import FormatError, UsageError
from rolecall.transcript import normalize_role
from rolecall.utils.files import check_overwrite

app = typer.Typer(
    help="Train, mix and measure n-gram language models in ARPA format.", cls=ReportingGroup, no_args_is_help=True
)

TextsArgument = Annotated[
    list[Path], typer.Argument(metavar="TEXT", help="Transcripts, or text with a sentence a line.")
]
OutputOption = Annotated[
    Path, typer.Option("--output", "-o", help="The ARPA file to write; gzipped if it ends in .gz.")
]
RawOption = Annotated[bool, typer.Option("--raw", help="Split at spaces, and do not normalise words.")]
RoleOption = Annotated[str | None, typer.Option(help="Use only the turns of this role or speaker.")]
PruneOption = Annotated[int | None, typer.Option(min=0, help="Keep only this many n-grams beyond the 1-grams.")]

_ARPA_SIGNATURE = rb"(?m)^\\data\\\s+ngram 1\s*="


@app.command()
def train(
    texts: TextsArgument,
    output: OutputOption,
    order: Annotated[int, typer.Option(min=1, max=100, help="The n-gram order.")] = 3,
    smoothing: Literal["kneser-ney", "katz"] = "kneser-ney",
    vocabulary: Annotated[Path | None, typer.Option(help="A word list [default: the text's words].")] = None,
    prune: PruneOption = None,
    role: RoleOption = None,
    raw: RawOption = False,
) -> None:
    """Estimate a model from text."""
    from rolecall import language
    from rolecall.formats.arpa import write_arpa

    check_overwrite(output, "an ARPA model", _ARPA_SIGNATURE, [*texts, vocabulary])
    words = language.Vocabulary.from_sentences(_read_sentences([vocabulary], raw)) if vocabulary else None
    model = language.train(_read_sentences(texts, raw, role), order, words, smoothing)
    write_arpa(model if prune is None else language.prune([model], prune)[0], output)


@app.command()
def mix(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL", help="ARPA files.")],
    output: OutputOption,
    weights: Annotated[str | None, typer.Option(help="One per model, as in 0.7,0.3 [default: equal].")] = None,
    dev: Annotated[list[Path] | None, typer.Option(help="Tune the weights on this text.")] = None,
    prune: PruneOption = None,
    role: RoleOption = None,
    raw: RawOption = False,
) -> None:
    """Interpolate models into one, and print their weights."""
    from rolecall import language
    from rolecall.formats.arpa import read_arpa, write_arpa

    if weights is not None and dev:
        raise UsageError("--weights and --dev both set the weights; give one of them")
    try:
        explicit_weights = (
            [1.0] * len(models) if weights is None else list(map(float, weights.replace(",", " ").split()))
        )
    except ValueError as error:
        raise UsageError(f"--weights {weights}: not numbers; write them as in 0.7,0.3") from error
    check_overwrite(output, "an ARPA model", _ARPA_SIGNATURE, [*models, *(dev or ())])
    components = [read_arpa(path) for path in models]
    mixture_weights = language.Mixture(
        components, language.tune_weights(components, _read_sentences(dev, raw, role)) if dev else explicit_weights
    ).weights
    model = language.mix(components, mixture_weights)
    write_arpa(model if prune is None else language.prune([model], prune)[0], output)
    for path, weight in zip(models, mixture_weights, strict=True):
        print(f"{weight:.4f}\t{path}")


@app.command()
def perplexity(
    model: Annotated[Path, typer.Argument(help="An ARPA file.")],
    texts: TextsArgument,
    per_word: Annotated[bool, typer.Option("--per-word", help="First print each word's log10 probability.")] = False,
    role: RoleOption = None,
    raw: RawOption = False,
) -> None:
    """Measure how well a model predicts text."""
    import math

    from rolecall.formats.arpa import read_arpa
    from rolecall.language.analysis import compute_in_vocabulary_perplexity
    from rolecall.language.vocabulary import END

    ngram_model, sentences = read_arpa(model), _read_sentences(texts, raw, role)
    tokens = [word for sentence in sentences for word in (*sentence, END)]
    if per_word:
        for token, score in zip(tokens, ngram_model.log_probabilities(sentences), strict=True):
            print(f"{token}\t{score / math.log(10):.6f}")
    print(f"sentences: {len(sentences)}")
    print(f"words: {len(tokens) - len(sentences)}")
    print(f"unknown words: {(ngram_model.vocabulary.get_labels(tokens) == ngram_model.vocabulary.unknown).sum()}")
    print(f"perplexity: {ngram_model.perplexity(sentences):.4f}")
    print(f"perplexity without unknown words: {compute_in_vocabulary_perplexity(ngram_model, sentences):.4f}")


def _read_sentences(paths: list[Path], raw: bool, role: str | None = None) -> list[list[str]]:
    from rolecall.language.vocabulary import BEGIN, END
    from rolecall.language.words import normalize

    tokenize = str.split if raw else normalize
    lines = (line for path in paths for line in _read_lines(path, role))
    sentences = [words for line in lines if (words := [word for word in tokenize(line) if word not in (BEGIN, END)])]
    if not sentences:
        cause = "no words; give a file with text" if role is None else f"no words by {role!r}; check --role"
        raise FormatError(f"{', '.join(map(str, paths))}: {cause}")
    return sentences


def _read_lines(path: Path, role: str | None) -> list[str]:
    from rolecall.formats.reading import read_segments, read_utterances

    if role is not None:
        role_key = normalize_role(role)
        return [
            segment.text
            for segment in read_segments(path)
            if role_key in (normalize_role(segment.role), normalize_role(segment.speaker))
        ]
    return read_utterances(path)
