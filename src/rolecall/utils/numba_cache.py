"""The directory that caches one module's compiled functions.

Numba's default is beside the source, which may be read-only, and is invalidated only by the function's own file,
although the machine code includes the functions and constants of other files.
"""

import hashlib
import os
import re
import sys
from functools import cache
from pathlib import Path

from rolecall.utils.cached_directory import get_cache_directory

_PACKAGE_IMPORT = re.compile(rb"^from (rolecall\S*) import", re.MULTILINE)


@cache
def create_module_cache(module_name: str) -> Path | None:
    """Return a directory for this version of the module, or None if it cannot be written."""
    directory = get_cache_directory() / "numba" / f"{module_name}-{_hash_sources(module_name)[:16]}"
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return directory if os.access(directory, os.W_OK) else None


def _hash_sources(module_name: str) -> str:
    """Hash a module and, if it has compiled functions, its imports in turn."""
    source = Path(sys.modules[module_name].__file__ or "").read_bytes()
    imports = _PACKAGE_IMPORT.findall(source) if b"\n@compiled" in source else []
    return hashlib.sha256(source + "".join(_hash_sources(name.decode()) for name in imports).encode()).hexdigest()
