"""Fuzz every parser under a memory limit: `python -m tests.fuzz ROUNDS [SEED [SAMPLE...]]`. Linux only.

A parser may accept a file or raise a one-line `RolecallError`. Anything else is a failure, and its input is saved.
"""

import faulthandler
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import psutil

from rolecall.errors import RolecallError
from tests.fuzz.mutations import mutate
from tests.fuzz.targets import build_samples

MEMORY_LIMIT_BYTES = 1 << 30
"""Address space in addition to that used after parsing the valid samples."""
CPU_TIMEOUT_SECONDS = 5


def raise_timeout(*_):
    raise AssertionError(f"parser exceeded {CPU_TIMEOUT_SECONDS} s of CPU time")


def find_failure(parser, path):
    """Return the location and message of the failure of `parser` on `path`, or None."""
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_TIMEOUT_SECONDS)
    try:
        try:
            parser(path)
        except RolecallError as rejection:
            assert "\n" not in str(rejection)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = ([candidate for candidate in frames if "rolecall" in candidate.filename] or frames)[-1]
        return f"{type(error).__name__} at {frame.filename}:{frame.lineno}", str(error)[:100]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return None


def main(rounds, seed="0", *names):
    faulthandler.enable()
    signal.signal(signal.SIGVTALRM, raise_timeout)
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        selected = {name: sample for name, sample in build_samples(directory).items() if name in names or not names}
        for name, (data, parser) in selected.items():
            (directory / name).write_bytes(data)
            parser(directory / name)
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MEMORY_LIMIT_BYTES,) * 2)
        failure_locations = set()
        for name, (data, parser) in selected.items():
            for round_index in range(int(rounds)):
                case = mutate(data, random.Random(f"{seed} {name} {round_index}"))
                (directory / name).write_bytes(case)
                if (failure := find_failure(parser, directory / name)) and failure[0] not in failure_locations:
                    failure_locations.add(failure[0])
                    saved_path = Path(tempfile.mkdtemp(prefix="fuzz-")) / name
                    saved_path.write_bytes(case)
                    print(saved_path, *failure, flush=True)
    print(f"{int(rounds) * len(selected)} files, {len(failure_locations)} failures")
    return bool(failure_locations)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
