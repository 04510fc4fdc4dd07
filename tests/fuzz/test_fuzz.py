import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit needs Linux")
def test_every_parser_accepts_mutated_input_or_raises_a_one_line_error():
    command = [sys.executable, "-m", "tests.fuzz", "60"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.stdout.endswith(" files, 0 failures\n"), result.stdout + result.stderr
