"""The one error that a user can act on."""

import re

HIDDEN = "..."
_LOGIN = re.compile(r"(?<=://)(?:[^/\s:]*:(?!\d+/)\S*|[^/\s]*)@")  # a password may hold @ and /, but is no port
_QUERY = re.compile(r"\?\S*[^\s:;,)'\"]")
_COMMAND = re.compile(r"(?<![Bb]roken )pipe:(?!\.\.\.|`).*", re.DOTALL)


def without_secrets(text: str) -> str:
    """Passwords and signatures travel in URLs and shell commands, and text travels to logs, files and bug reports.

    Nothing shows where a command ends, so a message that goes on after one must hide it first.
    """
    before, mark, after = _LOGIN.sub(f"{HIDDEN}@", _COMMAND.sub(f"pipe:{HIDDEN}", text)).partition("://")
    return before + mark + _QUERY.sub(f"?{HIDDEN}", after)


def lacks_its_secret(location: str) -> bool:
    return location == f"pipe:{HIDDEN}" or f"://{HIDDEN}@" in location or location.endswith(f"?{HIDDEN}")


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
