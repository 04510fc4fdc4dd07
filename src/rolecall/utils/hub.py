"""Model downloads from the Hugging Face Hub: Rolecall's only use of the network."""

import errno
from pathlib import Path

from rolecall.errors import ModelError


def fetch_hub_files(repository: str, files: list[str], override_name: str, revision: str | None = None) -> Path:
    """Return the local directory of `files[0]`. No request is made if all `files` are cached.

    `override_name` is the parameter or environment variable that selects a local copy, for the error message.
    No access token is sent: the models are public, and a stale token would be refused.
    """
    import huggingface_hub

    try:
        cached_paths = [huggingface_hub.try_to_load_from_cache(repository, name, revision=revision) for name in files]
        if all(isinstance(path, str) for path in cached_paths):
            return Path(str(cached_paths[0])).parent
        # This fails at once on a machine with no network, where a download would retry for 23 s.
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url(repository, files[0], revision=revision), token=False
        )
        paths = [huggingface_hub.hf_hub_download(repository, name, revision=revision, token=False) for name in files]
        return Path(paths[0]).parent
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
            remedy = "free some space, or set HF_HOME to another directory"
            raise ModelError(f"{repository}: cannot store the download ({error.strerror}); {remedy}") from error
        remedy = f"check the name and connect to the internet for this first use, or set {override_name} to a directory"
        raise ModelError(f"{repository}: cannot be downloaded from huggingface.co; {remedy}") from error
