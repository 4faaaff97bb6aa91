"""Every error that the library raises on purpose. Each message names a cause and a remedy."""


class ContextError(Exception):
    """The root of the hierarchy."""


class ConfigurationError(ContextError, ValueError):
    """A setting, an argument or the wiring of a graph is wrong."""


class InputError(ContextError, ValueError):
    """A message, a file or another piece of data cannot be used."""


class TenantError(ContextError, ValueError):
    """A tenant is required and none was given, or the one given is unusable."""


class NotFoundError(ContextError, LookupError):
    """The tenant has no such session, snapshot, message or memory."""


class BudgetError(ContextError, ValueError):
    """What must stay in the prompt is larger than the window allows."""


class StorageError(ContextError):
    """The database or an archive cannot be reached, read or written."""


class ConflictError(StorageError):
    """Another run changed the thread first, and this write would have lost its turn."""


class CorruptionError(StorageError):
    """Stored data does not match its checksum."""


class EmbeddingError(ContextError):
    """The embedder failed, or is not the one that made the stored vectors."""


class SummaryError(ContextError):
    """The summariser gave nothing that can serve as a summary."""


class MemoryPressureError(ContextError):
    """Generation did not start, because even the smallest prompt would exhaust memory."""
