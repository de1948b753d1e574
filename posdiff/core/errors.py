"""The one error that a user can act on."""


class InputError(ValueError):
    """Bad input. The message names the cause, and the command line prints it without a traceback."""


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    lines = str(error).strip().splitlines()
    return lines[0][:200] if lines else type(error).__name__
