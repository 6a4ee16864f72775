"""Every error that crux_memory raises. A call that raises has written nothing, unless its docs say so."""


class CruxError(Exception):
    """The base of all our errors."""


class InvalidInput(CruxError, ValueError):
    """An argument is malformed or past a limit."""


class NotFound(CruxError, LookupError):
    """This scope holds nothing under that id."""


class Conflict(CruxError):
    """The write contradicts what is stored."""


class StoreError(CruxError):
    """The store could not be opened, read or written."""


class EmbeddingError(CruxError):
    """The embedder failed, or its vectors do not match the stored ones."""
