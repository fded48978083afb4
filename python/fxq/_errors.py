"""What the library's statuses and warnings become."""


class Error(Exception):
    """Any failure but for lack of memory, which is a MemoryError."""

    node = ""
    """The node at fault, where there is one."""

    reason = ""
    """What is wrong, without the file, pass, node or setting that the message starts with."""

    _cause = 0  # an fxq_cause
    _index = -1  # of the setting or the sample that is the cause


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error, ValueError):
    """A file is damaged, or is not what it should be."""


class InvalidError(Error, ValueError):
    """A wrong argument, type or shape."""


class UnsupportedError(Error, NotImplementedError):
    """Legal, but beyond this version or this processor."""


class ModelWarning(UserWarning):
    """Something about a model or its data that did not stop the job."""
