"""From windows to lattices: a first pass, and one redecode of the windows that need it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import fmean

import numpy as np

from rolecall.asr import AsrModel, DecodedWindow, EncoderOutput, LowerOutput, SearchOptions
from rolecall.asr.tokenizer import ASCII, get_script
from rolecall.audio.timeline import Interval
from rolecall.language.identification import identify_language
from rolecall.lattice import Lattice, best_words, get_best_path_words
from rolecall.personalization.keywords import build_keyword_scorer
from rolecall.pipeline.options import SCRIPTS
from rolecall.roles.mixtures import RoleLanguageModels
from rolecall.roles.rescoring import needs_domain_redecode, rescore_generic
from rolecall.roles.scorer import SCORER_BEAM_EXTENSION, build_token_scorer, subtract_scorer
from rolecall.transcript import Word
from rolecall.utils.spill import SpillFile

_MIN_NAME_LETTERS = 4


@dataclass(frozen=True, slots=True)
class RecognitionConfig:
    search: SearchOptions = field(default_factory=SearchOptions)
    language: str | None = None
    """None to detect it."""
    domain_models: RoleLanguageModels | None = None
    """A user's pack. Its generic model joins the redecode if the speech is far from the background model."""
    keywords: tuple[str, ...] = ()
    """Words that the search keeps as candidates. They change no score in the lattices."""
    min_gap_seconds: float = 2.0
    """No window holds a pause this long, so a gap between words means that the encoder may have skipped speech."""
    min_recovered_words: int = 3
    """A steered encoding must add this many words. It also draws one or two out of music."""
    min_confidence: float = 0.8
    """The mean posterior from which unexpected words, recovered by steering or in another script, are accepted."""


def recognize_windows(
    model: AsrModel,
    windows: Sequence[LowerOutput],
    spill: SpillFile,
    config: RecognitionConfig,
    on_progress: Callable[[float], None] = lambda _: None,
) -> tuple[list[DecodedWindow], str | None]:
    """Return the decoded `windows`, in order, and the language. `on_progress` receives the completed fraction."""
    search = replace(config.search, script=SCRIPTS.get(config.language or ""))
    first_pass = []
    for window in decode_with_keywords(model, model.encode_upper(windows, spill), search, config.keywords):
        first_pass.append(window)
        on_progress(len(first_pass) / len(windows))
    language = config.language or _detect_language(first_pass)
    decoded = _redecode(model, first_pass, spill, replace(config, search=search, language=language))
    return decoded, language or _detect_language(decoded)


def decode_with_keywords(
    model: AsrModel, outputs: Iterable[EncoderOutput], search: SearchOptions, keywords: tuple[str, ...]
) -> Iterable[DecodedWindow]:
    """Search with a boost for `keywords`, unless `search` has its own scorer, and remove it from the lattices."""
    if not keywords or search.scorer is not None:
        return model.decode(outputs, search)
    scorer = build_keyword_scorer(keywords, model.tokenizer)
    windows = model.decode(outputs, replace(search, scorer=scorer, scorer_threshold_offset=SCORER_BEAM_EXTENSION))
    return (replace(window, lattice=subtract_scorer(window.lattice, scorer)) for window in windows)


def _redecode(
    model: AsrModel, first_pass: Sequence[DecodedWindow], spill: SpillFile, config: RecognitionConfig
) -> list[DecodedWindow]:
    """Decode again with all that the first pass showed: the script, the domain, and gaps that call for steering."""
    search, domain = config.search, config.domain_models
    scripts = [_select_script(window.lattice, config) for window in first_pass]
    if domain is not None and needs_domain_redecode(domain, [window.lattice for window in first_pass]):
        scorer = build_token_scorer(domain, model.tokenizer)
        search = replace(search, scorer=scorer, scorer_threshold_offset=SCORER_BEAM_EXTENSION)
        scripts = ["LATIN"] * len(first_pass)

    gaps = {index: found for index, window in enumerate(first_pass) if (found := _find_gaps(window, config))}
    steered = model.reencode_with_steering((first_pass[index].encoder_output for index in gaps), spill)
    requests: dict[str | None, list[tuple[int, EncoderOutput]]] = defaultdict(list)
    for index, script in enumerate(scripts):
        if script is not None:
            requests[script].append((index, first_pass[index].encoder_output))
    for index, output in zip(gaps, steered, strict=True):
        requests[scripts[index] or SCRIPTS.get(config.language or "")].append((index, output))

    decoded = list(first_pass)
    for script, group in requests.items():  # a window's steered encoding follows its plain one
        candidates = decode_with_keywords(
            model, (output for _, output in group), replace(search, script=script), config.keywords
        )
        for (index, output), candidate in zip(group, candidates, strict=True):
            if not output.has_extra_steering or _fills_gaps(candidate, decoded[index], gaps[index], config):
                decoded[index] = candidate
    if domain is None or search.scorer is None:
        return decoded
    lattices = rescore_generic([window.lattice for window in decoded], domain, search.scorer)
    return [replace(window, lattice=lattice) for window, lattice in zip(decoded, lattices, strict=True)]


def _detect_language(windows: Sequence[DecodedWindow]) -> str | None:
    return identify_language([word for window in windows for word in get_best_path_words(window.lattice)], SCRIPTS)


def _find_gaps(window: DecodedWindow, config: RecognitionConfig) -> list[Interval]:
    words = [(word.start, word.end) for word in best_words(window.lattice)]
    gaps = np.array([(start, end) for (_, start), (end, _) in pairwise([(0, window.start), *words, (window.end, 0)])])
    durations = np.diff(window.encoder_output.timeline.to_offsets(gaps))[:, 0]
    return [(start, end) for start, end in gaps[durations >= config.min_gap_seconds].tolist()]


def _fills_gaps(
    candidate: DecodedWindow, baseline: DecodedWindow, gaps: Sequence[Interval], config: RecognitionConfig
) -> bool:
    words = best_words(candidate.lattice)
    recovered = [word for word in words if any(start <= word.start and word.end <= end for start, end in gaps)]
    added_count = len(words) - len(get_best_path_words(baseline.lattice))
    return min(len(recovered), added_count) >= config.min_recovered_words and not _is_uncertain(recovered, config)


def _select_script(lattice: Lattice, config: RecognitionConfig) -> str | None:
    """Return the script to enforce if unclear speech was spelled as another language, or None.

    Names and confident foreign words are left as they are.
    """
    if config.language is None:
        return None
    script, texts = SCRIPTS[config.language], get_best_path_words(lattice)

    def has_other_script(text: str) -> bool:
        return any(letter.isalpha() and get_script(letter) not in (script, "LATIN") for letter in text)

    def has_uncertain(is_selected: Callable[[str], bool]) -> bool:
        return any(map(is_selected, texts)) and _is_uncertain(
            [word for word in best_words(lattice) if is_selected(word.text)], config
        )

    if config.language == "en":
        if any(map(_is_accented, texts)):
            if has_uncertain(_is_accented):
                return ASCII
        elif any(text.startswith(("¿", "¡")) for text in texts) and identify_language(texts, SCRIPTS) in ("en", None):
            return ASCII
    return script if has_uncertain(has_other_script) else None


def _is_accented(text: str) -> bool:
    letters = "".join(filter(str.isalpha, text))
    return not letters.isascii() and not (letters.istitle() and len(letters) >= _MIN_NAME_LETTERS)


def _is_uncertain(words: Sequence[Word], config: RecognitionConfig) -> bool:
    return bool(words) and fmean(word.confidence for word in words) < config.min_confidence
