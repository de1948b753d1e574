"""Triton's interpreter patches the whole language at every call of a helper, which takes most of its time."""

from dataclasses import replace

from triton.runtime import interpreter

_patch_language, _launch = interpreter._patch_lang, interpreter.GridExecutor.__call__
_patched = {}  # by module, for the launch in progress


def _patch_once(function):
    if function.__module__ not in _patched:
        _patched[function.__module__] = _patch_language(function)
    return _patched[function.__module__]


def _launch_afresh(*arguments, **options):
    _patched.clear()
    return _launch(*arguments, **options)


def install():
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)  # it only feeds assertions that are off
    interpreter._patch_lang, interpreter.GridExecutor.__call__ = _patch_once, _launch_afresh
