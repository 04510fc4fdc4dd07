import os
import subprocess
import sys
from pathlib import Path

import rolecall

SCRIPT = """
import sys, rolecall
rolecall.__path__.append(sys.argv[1])
from rolecall.caller import get_value
print(get_value())
"""


def run_compiled_call(directory, cache_directory, value):
    """Compile a function that inlines `value` from another file, and return its result."""
    header = "from rolecall.utils.arrays import compiled\n"
    (directory / "callee.py").write_text(f"{header}@compiled\ndef get_constant():\n    return {value}\n")
    if not (directory / "caller.py").exists():
        body = "from rolecall.callee import get_constant\n@compiled\ndef get_value():\n    return get_constant()\n"
        (directory / "caller.py").write_text(header + body)
    environment = os.environ | {
        "ROLECALL_CACHE": str(cache_directory),
        "PYTHONPATH": str(Path(rolecall.__file__).parents[1]),
    }
    return int(subprocess.check_output([sys.executable, "-B", "-c", SCRIPT, directory], env=environment))


def test_a_change_in_another_file_invalidates_the_cache(tmp_path):
    assert [run_compiled_call(tmp_path, tmp_path / "cache", value) for value in (1, 2)] == [1, 2]
    assert list((tmp_path / "cache").rglob("*.nbc"))
    assert not (tmp_path / "__pycache__").exists()


def test_functions_run_without_a_writable_cache(tmp_path):
    (tmp_path / "file").touch()
    assert run_compiled_call(tmp_path, tmp_path / "file" / "cache", 3) == 3
