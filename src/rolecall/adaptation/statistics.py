"""A speaker's sufficient statistics: per-token sums, with no order and no times."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from rolecall.adaptation.gaussians import FEATURE_DIM
from rolecall.errors import FormatError
from rolecall.utils.arrays import Floats, Ints

VERSION = 2
FEATURE_STEP = 0.25
"""The quantization step of features, in standard deviations. Integer sums subtract exactly."""
COUNT_STEP = 0.01
"""The quantization step of expected counts."""
_LABEL_FIELDS = ("tokens", "counts", "sums", "squares", "intermediate_sums")
_LATTICE_FIELDS = ("lattice_tokens", "expected_counts")
_RENAMED_FIELDS = {"intermediate_sums": "sounds", "lattice_tokens": "offered", "expected_counts": "expected"}
_STORED_KEYS = {name: _RENAMED_FIELDS.get(name, name) for name in (*_LABEL_FIELDS, *_LATTICE_FIELDS, "totals")}
"""The .npz key of each array field."""


@dataclass(frozen=True, slots=True, eq=False)
class Statistics:
    """Additive statistics with at most one row per token: `+` merges them, and `-` removes a part exactly."""

    model_id: str
    """Identifies the ASR model and the baseline Gaussians: see `get_model_id`."""
    tokens: Ints
    """Token ids, ascending."""
    counts: Ints
    sums: Ints
    """(tokens, FEATURE_DIM), in units of FEATURE_STEP."""
    squares: Ints
    """(tokens,): the sum of squared norms, in units of FEATURE_STEP ** 2."""
    intermediate_sums: Ints
    """Like `sums`, for the intermediate layer."""
    lattice_tokens: Ints
    """The ascending ids of all tokens in the lattices, correct or not."""
    expected_counts: Ints
    """The summed lattice posterior of each of `lattice_tokens`, in units of COUNT_STEP."""
    totals: Ints
    """Milliseconds of speech, word count, and 1000 * sum(1 - word posterior)."""

    @classmethod
    def from_frames(
        cls,
        model_id: str,
        tokens: Ints,
        features: Floats,
        totals: Ints,
        intermediate_features: Floats | None = None,
        lattice_posteriors: tuple[Ints, Floats] | None = None,
    ) -> Self:
        """Accumulate `tokens` (frames,) with their `features` and `intermediate_features` (frames, FEATURE_DIM).

        `lattice_posteriors` is (tokens, posteriors), and defaults to `tokens` with posterior 1.
        """
        steps = _quantize(features, FEATURE_STEP)
        intermediate = np.zeros_like(features) if intermediate_features is None else intermediate_features
        columns = [np.ones(len(tokens), np.int64), steps, np.square(steps).sum(axis=1)]
        label_fields = _sum_by_token(tokens, *columns, _quantize(intermediate, FEATURE_STEP))
        lattice_tokens, posteriors = lattice_posteriors or (tokens, np.ones(len(tokens)))
        lattice_fields = _sum_by_token(lattice_tokens, _quantize(posteriors, COUNT_STEP))
        return cls(model_id, *[*label_fields, *lattice_fields, totals])

    @classmethod
    def empty(cls, model_id: str) -> Self:
        return cls.from_frames(model_id, np.zeros(0, np.int64), np.zeros((0, FEATURE_DIM)), np.zeros(3, np.int64))

    @property
    def seconds(self) -> float:
        return float(self.totals[0] / 1000)

    @property
    def word_count(self) -> int:
        return int(self.totals[1])

    @property
    def uncertainty(self) -> float:
        """The mean of 1 - posterior over the recognized words, which indicates acoustic mismatch."""
        return float(self.totals[2] / 1000 / max(self.word_count, 1))

    def __add__(self, other: Statistics) -> Statistics:
        return self._combine(other, 1)

    def __sub__(self, other: Statistics) -> Statistics:
        difference = self._combine(other, -1)
        if any((column < 0).any() for column in (difference.counts, difference.expected_counts, difference.totals)):
            raise ValueError("cannot subtract statistics that were never added")
        return difference

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Statistics)
            and self.model_id == other.model_id
            and all(np.array_equal(array, other._get_arrays()[name]) for name, array in self._get_arrays().items())
        )

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        arrays = {
            name: array.astype(np.min_scalar_type(-1 - np.abs(array).max(initial=0)))
            for name, array in self._get_arrays().items()
        }
        np.savez(buffer, allow_pickle=False, version=VERSION, models=self.model_id, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(data)) as arrays:
                if (version := int(arrays["version"])) <= VERSION:
                    fields = _upgrade_version_1(arrays) if version == 1 else arrays
                    return cls(str(arrays["models"]), *(fields[key].astype(np.int64) for key in _STORED_KEYS.values()))
        except (KeyError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            raise FormatError("adaptation statistics are damaged; forget the voice and add it again") from error
        raise FormatError(f"adaptation statistics have version {version}, above {VERSION}; upgrade Rolecall")

    def _get_arrays(self) -> dict[str, Ints]:
        return {key: getattr(self, name) for name, key in _STORED_KEYS.items()}

    def _combine(self, other: Statistics, sign: int) -> Statistics:
        if self.model_id != other.model_id:
            raise ValueError(f"cannot combine statistics with `model_id` {self.model_id} and {other.model_id}")
        fields: dict[str, Ints] = {"totals": self.totals + sign * other.totals}
        for key, *names in (_LABEL_FIELDS, _LATTICE_FIELDS):
            tokens = np.concatenate([getattr(self, key), getattr(other, key)])
            columns = [np.concatenate([getattr(self, name), sign * getattr(other, name)]) for name in names]
            fields.update(zip((key, *names), _sum_by_token(tokens, *columns), strict=True))
        return Statistics(self.model_id, **fields)


def _quantize(values: Floats, unit: float) -> Ints:
    quantized: Ints = np.rint(values / unit).astype(np.int64)
    return quantized


def _sum_by_token(tokens: Ints, *columns: Ints) -> list[Ints]:
    """Return the distinct `tokens` and each column's sums, omitting tokens whose first column sums to 0."""
    order = np.argsort(tokens, kind="stable")
    distinct, group_starts = np.unique(tokens[order], return_index=True)
    sums = [np.add.reduceat(column[order], group_starts) for column in columns]
    return [column[sums[0] != 0] for column in (distinct.astype(np.int64), *sums)]


def _upgrade_version_1(arrays: Mapping[str, Ints]) -> dict[str, Ints]:
    """Version 1 has no intermediate sums or lattice counts: use zeros, and expected counts equal to the counts."""
    expected = _quantize(arrays["counts"].astype(np.float64), COUNT_STEP)
    return {**arrays, "sounds": np.zeros_like(arrays["sums"]), "offered": arrays["tokens"], "expected": expected}
