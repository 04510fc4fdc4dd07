"""Seeded mutations of a file's bytes, lines and numbers, and of the values inside JSON and NumPy archives."""

import gzip
import io
import json
import re
import zipfile

import numpy as np

TOKENS = [*"\n\r\t \"',:;|[]{}()<>=\\-_.#*/&@$09ea\0\ufeff\u2028²٣ß", "\n\n", "-->", "<v ", "\\ud800"]
NUMBERS = ["", "0", "-1", "1e9", "1e29", "1e308", "1e999", "nan", "inf", "-inf", "9" * 9, "9" * 400, "9" * 5000, "1_0"]
VALUES = [None, True, -1, 10**400, 1e308, float("nan"), float("inf"), "", " ", "\n", "\ud800", [], [[]], {}, {"": {}}]
REPEAT_BYTES = 60_000
"""Repeating a fragment to this length exposes regex backtracking and quadratic loops."""


def mutate(data, rng):
    for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
        data = rng.choices(list(_MUTATION_WEIGHTS), list(_MUTATION_WEIGHTS.values()))[0](data, rng)
    return gzip.compress(data, 1, mtime=0)[: rng.choice([None, 40])] if rng.random() < 0.02 else data


def _choose_range(data, rng):
    start = rng.randint(0, len(data) if rng.random() < 0.8 else min(len(data), 64))
    return start, start + rng.choice([0, 0, 1, 1, 2, 5, 40])


def _splice_tokens(data, rng):
    start, end = _choose_range(data, rng)
    return data[:start] + "".join(rng.choices(TOKENS, k=rng.randint(0, 3))).encode() + data[end:]


def _randomize_bytes(data, rng):
    start, end = _choose_range(data, rng)
    return data[:start] + rng.randbytes(end - start) + data[end:]


def _truncate_data(data, rng):
    return data[: _choose_range(data, rng)[0]]


def _repeat_fragment(data, rng):
    start, end = _choose_range(data, rng)
    fragment = data[start:end] or rng.choice(TOKENS).encode()
    return data[:start] + fragment * (REPEAT_BYTES // len(fragment)) + data[rng.choice([start, len(data)]) :]


def _move_line(data, rng):
    """Delete, move or duplicate one line."""
    lines = data.split(b"\n")
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randint(0, 2)):
        lines.insert(rng.randint(0, len(lines)), line)
    return b"\n".join(lines)


def _replace_number(data, rng):
    numbers = list(re.finditer(rb"\d+(?:\.\d+)?", data))
    if not numbers:
        return data
    number = rng.choice(numbers)
    replacement = rng.choice(NUMBERS).encode() if rng.random() < 0.7 else rng.choice(numbers)[0]
    return data[: number.start()] + replacement + data[number.end() :]


def _replace_value(data, rng):
    """Replace one value, keeping the JSON or archive syntax valid."""
    try:
        if not data.startswith(b"PK"):
            return json.dumps(_mutate_json(json.loads(data), rng), indent=1).encode()
        arrays = dict(np.load(io.BytesIO(data)))
    except Exception:  # an earlier mutation made it unparsable
        return _splice_tokens(data, rng)
    name, archive = rng.choice(sorted(arrays)), io.BytesIO()
    if isinstance(arrays[name], bytes):  # a member of a .docx or .xlsx
        with zipfile.ZipFile(archive, "w") as package:
            for member, content in (arrays | {name: mutate(arrays[name], rng)}).items():
                package.writestr(member, content)
        return archive.getvalue()
    np.savez(archive, **arrays | {name: _mutate_array(arrays[name], rng)})
    return archive.getvalue()


def _mutate_json(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = _mutate_json(value[key], rng)
    return value


def _mutate_array(array, rng):
    if array.dtype == np.uint8 and array.size:
        return np.frombuffer(_replace_value(array.tobytes(), rng), np.uint8)
    flat = array.ravel()
    return rng.choice([flat[:0], flat[1:], array[None], flat[::-1].reshape(array.shape), array.astype(str)])


_MUTATION_WEIGHTS = {
    _splice_tokens: 5,
    _randomize_bytes: 2,
    _truncate_data: 1,
    _repeat_fragment: 0.5,
    _move_line: 3,
    _replace_number: 4,
    _replace_value: 4,
}
