"""The published checkpoint."""

import os
from pathlib import Path

from rolecall.utils.hub import fetch_hub_files

REPOSITORY = "nvidia/parakeet-tdt-0.6b-v3"
REVISION = "541d1f99c6b0c3cd0b11a95167540bb8edefd82b"
"""Libraries' adaptation statistics are valid only for these weights."""
DIRECTORY_VARIABLE = "ROLECALL_MODEL"
WEIGHTS_FILE = "model.safetensors"
TOKENIZER_FILE = "tokenizer.json"


def fetch_checkpoint() -> Path:
    """Return the default checkpoint's directory, downloading it to the Hugging Face cache if it is missing."""
    files = ["config.json", TOKENIZER_FILE, WEIGHTS_FILE]
    return get_configured_checkpoint() or fetch_hub_files(REPOSITORY, files, DIRECTORY_VARIABLE, REVISION)


def get_configured_checkpoint() -> Path | None:
    """Return the directory that the environment selects in place of the published checkpoint."""
    return Path(value).expanduser() if (value := os.environ.get(DIRECTORY_VARIABLE)) else None
