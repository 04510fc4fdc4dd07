"""User-facing errors. Each message is one line that names the file or parameter, the cause and the remedy."""


class RolecallError(Exception):
    """Base class of the errors that are reported without a traceback."""


class UsageError(RolecallError, ValueError):
    """Invalid or contradictory arguments."""


class AudioError(RolecallError, ValueError):
    """A recording that cannot be read, or that exceeds a documented limit."""


class FormatError(RolecallError, ValueError):
    """A transcript, language model, lattice or pack that cannot be read or written."""


class ModelError(RolecallError, RuntimeError):
    """A pretrained model that cannot be downloaded, converted or loaded."""


class StorageError(RolecallError, OSError):
    """An output, cache or temporary file that cannot be written."""


class LibraryError(RolecallError, ValueError):
    """A voice library that cannot be used, or that lacks the requested entry."""
