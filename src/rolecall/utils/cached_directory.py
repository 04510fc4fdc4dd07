"""Directories that are built once and shared between processes."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs

from rolecall.utils.files import translate_storage_errors


def get_cache_directory() -> Path:
    return Path(os.environ.get("ROLECALL_CACHE") or platformdirs.user_cache_dir("rolecall"))


def build_directory_once(directory: Path, build: Callable[[Path], None]) -> Path:
    """Return `directory`. If it is missing, `build` fills a staging directory under a lock, which is then renamed."""
    if directory.is_dir():
        return directory

    from filelock import FileLock

    staging_directory = directory.with_suffix(".part")
    with translate_storage_errors(directory.parent):
        directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(directory.with_suffix(".lock")):
            if not directory.is_dir():
                shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
                try:
                    staging_directory.mkdir()
                    build(staging_directory)
                    staging_directory.rename(directory)
                finally:
                    shutil.rmtree(staging_directory, ignore_errors=True)
    return directory
