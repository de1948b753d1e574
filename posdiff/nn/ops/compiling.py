"""Imported only under torch.compile, as marking a function for it imports the whole compiler."""

from collections.abc import Callable
from typing import Any

import torch


@torch.compiler.assume_constant_result
def at_compile_time(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
