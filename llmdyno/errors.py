"""Every error that llmdyno raises on purpose. The message names the cause and the mend."""

import errno
import os
from collections.abc import Iterable
from difflib import get_close_matches

NO_DESCRIPTORS = "llmdyno has run out of file descriptors. Raise `ulimit -n`, or a service's LimitNOFILE."


class LlmdynoError(Exception):
    """The root of the tree."""


class InputError(LlmdynoError):
    """A flag, setting, query or file is wrong. Exit status 2."""


class StoreError(LlmdynoError):
    """The store cannot be read or written. Exit status 2."""


class UnreachableError(LlmdynoError):
    """A server or service could not be reached. Exit status 3."""


class UnavailableError(LlmdynoError):
    """This machine lacks a device, a program or a permission. Exit status 2."""


def out_of_descriptors(error: BaseException | None) -> bool:
    """Whether it, or what caused it, is this process's own shortage, and so no fault of a server or a file."""
    seen = []
    while error is not None and error not in seen:
        if getattr(error, "errno", None) in (errno.EMFILE, errno.ENFILE):
            return True
        # DuckDB and `import` tell it only in words. Our own errors may quote a server's.
        if not isinstance(error, LlmdynoError) and "Too many open files" in str(error):
            return True
        # The resolver does not tell it at all: it finds no such name, or with mDNS it is busy.
        unresolved = type(error).__name__ == "gaierror" or getattr(error, "errno", None) == errno.EBUSY
        if unresolved and not _has_spare_descriptor():
            return True
        seen.append(error)
        error = error.__cause__ or error.__context__
    return False


def _has_spare_descriptor() -> bool:
    try:
        os.close(os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return False
    return True


def refuse_shortage(error: BaseException) -> None:
    """Call it before blaming anything else for an error."""
    if out_of_descriptors(error):
        raise UnavailableError(NO_DESCRIPTORS) from error


def nearest(word: str, known: Iterable[str]) -> str:
    """The end of a sentence that refuses `word`."""
    known = list(known)
    close = get_close_matches(word[:100].lower(), known, 1)
    return f"did you mean `{close[0]}`?" if close else f"choose from {', '.join(known)}"
