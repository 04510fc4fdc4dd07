"""Role packs and their file format: a zip of NumPy arrays, one of them a JSON header. It contains no pickles."""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rolecall.errors import FormatError, UsageError
from rolecall.language import Sentences, Vocabulary, from_arrays, to_arrays
from rolecall.language.background import load_background_model
from rolecall.roles.features import PackModels
from rolecall.roles.mixtures import RoleLanguageModels
from rolecall.roles.phrases import PhraseModel
from rolecall.roles.speakers import SpeakerWeights
from rolecall.roles.turns import TurnWeights
from rolecall.transcript import normalize_role
from rolecall.utils.files import replace_atomically

VERSION = 1
BUILT_IN_PACKS = ("service", "clinical", "meeting")
DATA_DIRECTORY = Path(__file__).with_name("data")
_MIN_ENGLISH_FRACTION = 0.6
_FORMAT = "rolecall-pack"
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
)
Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Pack:
    """The models and weights that classify one domain's roles and rescore lattices for each role."""

    name: str
    roles: tuple[str, ...]
    description: str
    models: PackModels
    turn_weights: TurnWeights
    speaker_weights: SpeakerWeights

    def find_role(self, role: str) -> int | None:
        """Return the index of `role`, ignoring case, spacing and punctuation, or None."""
        return next(
            (index for index, name in enumerate(self.roles) if normalize_role(name) == normalize_role(role)), None
        )


def load_pack(name_or_path: str | Path) -> Pack:
    """Load a pack file or, failing that, the built-in pack of that name."""
    path, name = Path(name_or_path), str(name_or_path).casefold()
    if name in BUILT_IN_PACKS and not is_pack(path):
        return load_built_in_pack(name)
    if not path.exists():
        raise UsageError(f"{path}: no such role pack; pass a pack's path or one of {', '.join(BUILT_IN_PACKS)}")
    with _translate_pack_errors(path):
        return _parse_pack(path, path.read_bytes())


def is_pack(path: Path) -> bool:
    """Return whether `path` has a pack header, of any version."""
    try:
        with zipfile.ZipFile(path) as archive:
            return "header.npy" in archive.namelist()
    except _CORRUPTION_ERRORS:
        return False


@cache
def load_built_in_pack(name: str) -> Pack:
    path = DATA_DIRECTORY / f"{name}.pack"
    return _parse_pack(path, path.read_bytes())


def is_english(sentences: Sentences) -> bool:
    """Return whether the background vocabulary covers enough of `sentences` for its scores to be meaningful."""
    in_vocabulary = [word in load_background_model().vocabulary for words in sentences for word in words]
    return sum(in_vocabulary) > _MIN_ENGLISH_FRACTION * len(in_vocabulary)


def save_pack(pack: Pack, path: Path) -> None:
    language = pack.models.language
    header = {
        "format": _FORMAT,
        "version": VERSION,
        "name": pack.name,
        "roles": pack.roles,
        "description": pack.description,
        "sharing": pack.speaker_weights.sharing_penalty,
        "patience": pack.speaker_weights.switch_penalty,
    }
    arrays = {
        "header": _encode_json(header),
        "role_weights": language.role_weights,
        "generic_weights": language.generic_weights,
        "turn_alone": pack.turn_weights.local,
        "turn_rounds": pack.turn_weights.contextual,
        "speaker_features": pack.speaker_weights.features,
        **to_arrays(language.components[1:]),
        **phrases_to_arrays(pack.models.turn_phrases, "turn"),
        **phrases_to_arrays(pack.models.speaker_phrases, "speaker"),
    }
    write_arrays(arrays, path)


@lru_cache(maxsize=2)
def _parse_pack(path: Path, content: bytes) -> Pack:
    """Cached, because every recording in a batch loads the same pack."""
    arrays = read_arrays(content)
    header = _decode_json(arrays["header"])
    if header["format"] != _FORMAT:
        raise ValueError(header["format"])
    if header["version"] > VERSION:
        raise FormatError(f"{path}: this pack has format version {header['version']}; upgrade Rolecall to use it")
    if not all(array.dtype.kind in "iuf" and np.isfinite(array).all() for array in arrays.values()):
        raise ValueError("an array is not numeric and finite")
    language = RoleLanguageModels(
        [load_background_model(), *from_arrays(arrays)], arrays["role_weights"], arrays["generic_weights"]
    )
    pack = Pack(
        header["name"],
        tuple(map(str, header["roles"])),
        header["description"],
        PackModels(language, phrases_from_arrays(arrays, "turn"), phrases_from_arrays(arrays, "speaker")),
        TurnWeights(arrays["turn_alone"], arrays["turn_rounds"]),
        SpeakerWeights(arrays["speaker_features"], float(header["sharing"]), float(header["patience"])),
    )
    _validate_pack(pack)
    return pack


def _validate_pack(pack: Pack) -> None:
    """Raise ValueError if the arrays are inconsistent, so that loading fails instead of a later transcription."""
    role_count, language = len(pack.roles), pack.models.language
    checks = [
        len(language.components) == role_count + 1 > 2,
        language.role_weights.shape == (role_count, role_count + 1),
        language.generic_weights.shape == (role_count + 1,),
        all((weights >= 0).all() and weights.any() for weights in (*language.role_weights, language.generic_weights)),
        pack.turn_weights.is_valid(role_count),
        pack.speaker_weights.is_valid(role_count),
    ]
    for phrases in (pack.models.turn_phrases, pack.models.speaker_phrases):
        phrase_count = max(len(phrases.keys), 1)
        checks += [
            phrases.idf.shape == phrases.keys.shape == (phrase_count,),
            phrases.weights.shape == (phrase_count, role_count),
        ]
        checks += [bool((phrases.idf > 0).all())]
    if not all(checks):
        raise ValueError("inconsistent array shapes or values")


@contextmanager
def _translate_pack_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except (PermissionError, IsADirectoryError) as error:
        raise FormatError(f"{path}: cannot read ({error.strerror}); pass a readable pack file") from error
    except _CORRUPTION_ERRORS as error:
        raise FormatError(
            f"{path}: not a role pack, or a corrupt one; create one with `rolecall roles train`"
        ) from error


def read_arrays(content: bytes) -> Arrays:
    with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)


def write_arrays(arrays: Arrays, path: Path) -> None:
    """Write `path` with mode 600, since a pack contains phrases of its training transcripts."""
    with replace_atomically(path, private=True) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def phrases_to_arrays(model: PhraseModel, prefix: str) -> Arrays:
    return {
        f"{prefix}.words": _encode_json(model.vocabulary.words),
        f"{prefix}.key_steps": np.diff(model.keys, prepend=0),  # deltas compress far better than the keys
        f"{prefix}.rarity": model.idf,
        f"{prefix}.weights": model.weights,
    }


def phrases_from_arrays(arrays: Arrays, prefix: str) -> PhraseModel:
    vocabulary = Vocabulary(_decode_json(arrays[f"{prefix}.words"]))
    keys = np.cumsum(arrays[f"{prefix}.key_steps"])
    return PhraseModel(vocabulary, keys, arrays[f"{prefix}.rarity"], arrays[f"{prefix}.weights"])


def _encode_json(value: object) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def _decode_json(array: NDArray[Any]) -> Any:
    return json.loads(array.tobytes())
