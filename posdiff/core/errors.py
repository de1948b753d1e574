"""The one error that a user can act on."""

import re

_LOGIN, _QUERY = re.compile(r"(?<=://)[^/\s@]*@"), re.compile(r"\?\S*[^\s:;,)'\"]")


def without_secrets(text: str) -> str:
    """Passwords and signatures travel in URLs, and messages travel to logs and bug reports."""
    before, mark, after = _LOGIN.sub("", text).partition("://")
    return before + mark + _QUERY.sub("?...", after)


class InputError(ValueError):
    """Bad input. The message names the cause, and the command line prints it without a traceback."""

    def __init__(self, *message: object) -> None:
        super().__init__(*(without_secrets(str(part)) for part in message))


class ChoiceNeeded(InputError):
    """Sound input that can be read in several ways. Unlike a bad sample, it is never skipped."""


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
